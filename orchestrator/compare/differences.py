"""How the curves of one setting differ between two sweeps."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Literal

from orchestrator.analysis.selection import grouped, place_of, where
from orchestrator.analysis.wording import label_of
from orchestrator.compare.costs import Costs, costs_of
from orchestrator.compare.matching import SettingMatches, site_of
from orchestrator.compare.shifts import shifts_between
from orchestrator.model.hardware import site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.rows import Row, checks_of

DifferenceKind = Literal["failed", "check", "slower", "skipped", "incomparable", "missing", "faster", "fixed"]
Footprint = int | None
_BySite = dict[Hashable, set[Footprint]]


@dataclass(frozen=True)
class Difference:
    """One way in which a curve differs from its baseline, at some of its footprints."""

    kind: DifferenceKind
    curve: str
    site: str  # The GPU or pair where the topology names one, else the model and link.
    footprints: tuple[Footprint, ...]
    whole_curve: bool = False
    metric: str | None = None  # From here to `tolerance_pct`: only for slower and faster.
    before: float | None = None
    after: float | None = None
    change_pct: float | None = None
    tolerance_pct: float | None = None
    reason: str | None = None

    @property
    def is_regression(self) -> bool:
        """Whether it fails the candidate."""
        return self.kind not in ("faster", "fixed")


class _Side:
    """One sweep's rows for a curve. A baseline's may pool several GPUs, and serve several."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows, ok = rows, where(rows, status="ok")
        self.costs = costs_of(ok)
        self.is_from_ncu = any(row["timed"] == "ncu" for row in ok)
        self.at = {size: _deciding(alike) for size, alike in grouped(rows, itemgetter("footprint")).items()}
        self.checks = {(row["footprint"], check.rule): check.message for row in ok for check in checks_of(row)}


@dataclass
class Differences:
    """Gathers the differences between two sweeps, one setting at a time so that no rows are kept."""

    baseline: StoredSweep
    candidate: StoredSweep
    threshold_pct: float
    is_required: Callable[[Row], bool]  # Of a baseline's row.
    found: list[Difference] = field(default_factory=list)
    old_points: int = 0
    new_points: int = 0

    def add(self, setting: SettingMatches) -> None:
        """Compares the curves of one setting, and notes the points that the candidate lacks."""
        reached: _BySite = defaultdict(set)
        compared: _BySite = defaultdict(set)
        for matches in grouped(setting.matches, lambda match: id(match.before)).values():
            before = _Side(matches[0].before)
            in_both, judged = set[Footprint](), set[Footprint]()
            for match in matches:
                after = _Side(match.after)
                in_both |= before.at.keys() & after.at.keys()
                judged |= self._add_curve(before, after)
            for site in set(map(site_of, before.rows)):
                reached[site] |= in_both
                compared[site] |= judged
        for site, rows in grouped(setting.before, site_of).items():
            self.old_points += _points_run(rows, compared[site])
            self._add_missing([row for row in rows if row["footprint"] not in reached[site]])

    def _add_curve(self, before: _Side, after: _Side) -> set[Footprint]:
        """Returns the footprints at which there was something to judge."""
        names, shared = _names(self.candidate, after.rows[0]), before.at.keys() & after.at.keys()
        self.found += _status_changes(before, after, *names)
        self.found += _new_check_failures(before, after, *names)
        judged = {size for size in shared if "failed" in (before.at[size]["status"], after.at[size]["status"])}
        old, new = before.costs, after.costs
        # ncu's duration of a program's kernels is not comparable with any other time.
        if old and new and old.metric == new.metric and before.is_from_ncu == after.is_from_ncu:
            judged |= {size or None for size in old.estimates.keys() & new.estimates.keys()}
            self.found += _speed_changes(old, new, self.threshold_pct, *names)
        had_a_value = {size or None for size in old.estimates} if old else set()
        if unjudged := {size for size in (shared & had_a_value) - judged if after.at[size]["status"] == "ok"}:
            found = _measure_of(after) if _measure_of(after) != _measure_of(before) else "none"
            reason = f"The baseline has {_measure_of(before)}, and the candidate has {found}."
            self.found.append(Difference("incomparable", *names, _in_order(unjudged), reason=reason))
        self.new_points += _points_run(after.rows, judged)
        return judged

    def _add_missing(self, unreached: Sequence[Row]) -> None:
        if rows := list(filter(self.is_required, where(unreached, status="ok", kernel=None))):
            sizes, names = _in_order({row["footprint"] for row in rows}), _names(self.baseline, rows[0])
            self.found.append(Difference("missing", *names, sizes, reason="The candidate did not measure it."))


def _measure_of(side: _Side) -> str:
    return f"{side.costs.metric}{' from ncu' * side.is_from_ncu}" if side.costs else "none"


def _points_run(rows: Sequence[Row], sizes: set[Footprint]) -> int:
    """A program's point has one row for all its launches, whose kernel is None."""
    return sum(row["footprint"] in sizes and row["kernel"] is None and row["status"] != "skipped" for row in rows)


def _in_order(sizes: set[Footprint]) -> tuple[Footprint, ...]:
    return tuple(sorted(sizes, key=lambda size: size or 0))


def _names(sweep: StoredSweep, row: Row) -> tuple[str, str]:
    return label_of(sweep, row, without=("topology", "profiler")), _site(row)


def _site(row: Row) -> str:
    if place_of(row):
        return site_label(row["node"], row["gpu"], row["peer_gpu"], row["link"])
    return f"{row['gpu_model']} {row['link'] or ''}".rstrip()


def _speed_changes(before: Costs, after: Costs, threshold_pct: float, curve: str, site: str) -> Iterator[Difference]:
    for shift in shifts_between(before, after, threshold_pct):
        footprints = tuple(size or None for size in shift.footprints)
        numbers = shift.before, shift.after, shift.change_pct, shift.tolerance_pct
        kind: DifferenceKind = "slower" if shift.is_worse else "faster"
        yield Difference(kind, curve, site, footprints, shift.is_whole_curve, after.metric, *numbers)


def _status_changes(before: _Side, after: _Side, curve: str, site: str) -> Iterator[Difference]:
    def kind_at(size: Footprint) -> DifferenceKind | None:
        statuses = before.at[size]["status"] if size in before.at else None, after.at[size]["status"]
        if statuses[1] == "failed":
            return "failed"
        return "fixed" if statuses == ("failed", "ok") else "skipped" if statuses == ("ok", "skipped") else None

    for kind, sizes in grouped(_in_order(set(after.at)), kind_at).items():
        if kind:
            reason = (before if kind == "fixed" else after).at[sizes[0]]["reason"]
            yield Difference(kind, curve, site, tuple(sizes), reason=reason)


def _new_check_failures(before: _Side, after: _Side, curve: str, site: str) -> Iterator[Difference]:
    new = (key for key in after.checks if key not in before.checks)
    passed = (key for key in new if key[0] in before.at and before.at[key[0]]["status"] == "ok")
    for rule, keys in grouped(passed, lambda key: key[1]).items():
        sizes = _in_order({size for size, _ in keys})
        yield Difference("check", curve, site, sizes, reason=f"{rule}: {after.checks[sizes[0], rule]}")


def _deciding(rows: Sequence[Row]) -> Row:
    """The row whose status counts at one footprint: a failure under any profiler, unless another GPU ran it."""
    if len(rows) == 1:
        return rows[0]
    by_place = grouped(rows, place_of).values()
    worst = [min(alike, key=lambda row: ("failed", "ok", "skipped").index(row["status"])) for alike in by_place]
    return min(worst, key=lambda row: ("ok", "failed", "skipped").index(row["status"]))
