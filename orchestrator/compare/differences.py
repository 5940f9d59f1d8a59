"""How the curves of one setting differ between two sweeps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.analysis.selection import grouped, place_of, where
from orchestrator.analysis.wording import label_of
from orchestrator.compare.matching import Setting
from orchestrator.compare.series import Series, series_of
from orchestrator.compare.shifts import shifts_between
from orchestrator.model.hardware import site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.rows import Row, check_lines

Kind = Literal["failed", "check", "slower", "skipped", "missing", "faster", "fixed"]
Footprint = int | None


@dataclass(frozen=True)
class Difference:
    kind: Kind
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
        return self.kind not in ("faster", "fixed")


class _Side:
    """One sweep's rows for a curve. A baseline's may pool several GPUs, and serve several."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows, ok = rows, where(rows, status="ok")
        self.series = series_of(ok)
        self.is_from_ncu = any(row["timed"] == "ncu" for row in ok)
        self.at = {size: _deciding(alike) for size, alike in grouped(rows, _footprint).items()}
        self.checks = {(row["footprint"], rule): words for row in ok for rule, words in check_lines(row)}
        self.reached: set[Footprint] = set()
        self.compared: set[Footprint] = set()

    def points_at(self, sizes: set[Footprint]) -> set[int]:
        """A program's point has a row for all its launches, whose kernel is None."""
        return {id(row) for row in self.rows if row["footprint"] in sizes and row["kernel"] is None}


@dataclass
class Differences:
    """Gathers them a setting at a time, and keeps no rows."""

    baseline: StoredSweep
    candidate: StoredSweep
    threshold_pct: float
    is_required: Callable[[Row], bool]  # Of a baseline's row.
    found: list[Difference] = field(default_factory=list)
    old_points: int = 0
    new_points: int = 0

    def add(self, setting: Setting) -> None:
        pools: dict[int, _Side] = {}
        for match in setting.matches:
            after, names = _Side(match.after), _names(self.candidate, match.after[0])
            if id(match.before) not in pools:
                pools[id(match.before)] = _Side(match.before)
            before = pools[id(match.before)]
            shared = before.at.keys() & after.at.keys()
            before.reached |= shared
            self.found += _status_changes(before, after, *names)
            self.found += _new_check_failures(before, after, *names)
            sizes = {size for size in shared if after.at[size]["status"] == "failed"}
            old, new = before.series, after.series
            # ncu's duration of a program's kernels is not comparable with any other time.
            if old and new and old.metric == new.metric and before.is_from_ncu == after.is_from_ncu:
                sizes |= {size or None for size in old.samples.keys() & new.samples.keys()}
                self.found += _speed_changes(old, new, self.threshold_pct, *names)
            sizes |= {size for size in shared if (before.at[size]["status"], after.at[size]["status"]) == _FIXED}
            before.compared |= sizes
            self.new_points += _run_among(after.rows, after.points_at(sizes))
        self.old_points += _run_among(setting.before, set().union(*(p.points_at(p.compared) for p in pools.values())))
        self._add_missing(setting.before, set().union(*(pool.points_at(pool.reached) for pool in pools.values())))

    def _add_missing(self, rows: Sequence[Row], reached: set[int]) -> None:
        left = (row for row in where(rows, status="ok", kernel=None) if id(row) not in reached)
        by_site = grouped(filter(self.is_required, left), _site)
        for alike in by_site.values():
            sizes = _in_order({row["footprint"] for row in alike})
            names = _names(self.baseline, alike[0])
            self.found.append(Difference("missing", *names, sizes, reason="The candidate did not measure it."))


_FIXED = ("failed", "ok")


def _run_among(rows: Sequence[Row], chosen: set[int]) -> int:
    return sum(id(row) in chosen and row["status"] != "skipped" for row in rows)


def _footprint(row: Row) -> Footprint:
    size: Footprint = row["footprint"]
    return size


def _in_order(sizes: set[Footprint]) -> tuple[Footprint, ...]:
    return tuple(sorted(sizes, key=lambda size: size or 0))


def _names(sweep: StoredSweep, row: Row) -> tuple[str, str]:
    return label_of(sweep, row, without=("topology", "profiler")), _site(row)


def _site(row: Row) -> str:
    if place_of(row):
        return site_label(row["node"], row["gpu"], row["peer_gpu"], row["link"])
    return f"{row['gpu_model']} {row['link'] or ''}".rstrip()


def _speed_changes(before: Series, after: Series, threshold_pct: float, curve: str, site: str) -> Iterator[Difference]:
    for shift in shifts_between(before, after, threshold_pct):
        footprints = tuple(size or None for size in shift.footprints)
        numbers = shift.before, shift.after, shift.change_pct, shift.tolerance_pct
        kind: Kind = "slower" if shift.is_worse else "faster"
        yield Difference(kind, curve, site, footprints, shift.is_whole_curve, after.metric, *numbers)


def _status_changes(before: _Side, after: _Side, curve: str, site: str) -> Iterator[Difference]:
    def kind_at(size: Footprint) -> Kind | None:
        statuses = before.at[size]["status"] if size in before.at else None, after.at[size]["status"]
        if statuses[1] == "failed":
            return "failed"
        return "fixed" if statuses == _FIXED else "skipped" if statuses == ("ok", "skipped") else None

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
    """Of rows pooled at one footprint: a failure under any profiler counts, unless other GPUs ran the point."""
    if len(rows) == 1:
        return rows[0]
    by_place = grouped(rows, place_of).values()
    worst = [min(alike, key=lambda row: ("failed", "ok", "skipped").index(row["status"])) for alike in by_place]
    return min(worst, key=lambda row: ("ok", "failed", "skipped").index(row["status"]))
