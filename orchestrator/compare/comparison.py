"""What differs between two sweeps, beyond noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from orchestrator.analysis.selection import grouped, place_of, where
from orchestrator.analysis.wording import label_of, listed
from orchestrator.compare.matching import Match, match_curves
from orchestrator.compare.series import Series, series_of
from orchestrator.compare.shifts import DEFAULT_THRESHOLD_PCT, shifts_between
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import site_label
from orchestrator.model.outcome import FORMAT_1_METHODS
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

Kind = Literal["failed", "slower", "skipped", "faster", "fixed"]
_KINDS: tuple[Kind, ...] = ("failed", "slower", "skipped", "faster", "fixed")
_CLOCK_CHANGE = 0.01


@dataclass(frozen=True)
class Difference:
    kind: Kind
    curve: str
    site: str  # The GPU or pair where the topology names one, else the model and link.
    footprints: tuple[int | None, ...]
    whole_curve: bool = False
    metric: str | None = None  # From here to `tolerance_pct`: only for slower and faster.
    before: float | None = None
    after: float | None = None
    change_pct: float | None = None
    tolerance_pct: float | None = None
    reason: str | None = None

    @property
    def is_regression(self) -> bool:
        return self.kind in ("failed", "slower")


@dataclass(frozen=True)
class Comparison:
    baseline: str
    candidate: str
    threshold_pct: float
    compared: int  # The candidate's points that have a like in the baseline.
    only_in_baseline: int
    only_in_candidate: int
    differences: list[Difference]  # Regressions first, the largest first.
    notes: list[str]  # What else changed between the sweeps.

    @property
    def regressions(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.is_regression]


def compare(baseline: Record, candidate: Record, threshold_pct: float = DEFAULT_THRESHOLD_PCT) -> Comparison:
    if (baseline.source, candidate.source) == ("measured", "recorded"):
        # A job that lost its GPU plays the recording, and must not pass a gate with it.
        raise InputError(
            f"{candidate.id} was played from the recording, so it says nothing about the GPU of {baseline.id}. "
            "Run it again on a GPU. To use a recorded sweep as the baseline, give it first."
        )
    _refuse_mixed_methods(baseline, candidate)
    differences: list[Difference] = []
    old_points: set[str] = set()
    new_points: set[str] = set()
    pooled: dict[int, Series | None] = {}
    matches = [match for match in match_curves(baseline, candidate) if match.before]
    for match in matches:
        if id(match.before) not in pooled:  # Many GPUs may share one baseline.
            pooled[id(match.before)] = series_of(where(match.before, status="ok"))
        before, after = pooled[id(match.before)], series_of(where(match.after, status="ok"))
        row = match.after[0]
        names = label_of(candidate.sweep, row, without=("topology", "profiler")), _site(row)
        changes = list(_status_changes(match, *names))
        sizes = {size or 0 for change in changes if change.kind != "skipped" for size in change.footprints}
        if before and after and before.metric == after.metric and _timed_alike(match):
            sizes |= before.samples.keys() & after.samples.keys()
            changes += _speed_changes(before, after, threshold_pct, *names)
        differences += changes
        for points, rows in ((old_points, match.before), (new_points, match.after)):
            points.update(
                each["point"] for each in rows if each["status"] != "skipped" and (each["footprint"] or 0) in sizes
            )
    if not new_points:
        raise InputError(
            f"{baseline.id} and {candidate.id} have no measured point in common. Points match by workload, aperture, "
            "cache control, parameters and footprint in bytes, on like GPUs. Run both with the same overrides."
        )
    differences.sort(key=lambda each: (_KINDS.index(each.kind), -abs(each.change_pct or 0)))
    left_over = _run_points(baseline) - len(old_points), _run_points(candidate) - len(new_points)
    notes = list(_notes(baseline, candidate))
    return Comparison(baseline.id, candidate.id, threshold_pct, len(new_points), *left_over, differences, notes)


def _refuse_mixed_methods(*records: Record) -> None:
    """The change of method would pass for a change in the GPU, or hide one."""
    methods = [set(each.results["timed"].dropna()) - {"ncu"} for each in records]
    old = [each.id for each, used in zip(records, methods, strict=True) if used & set(FORMAT_1_METHODS)]
    if len(old) == 1 and all(methods):
        raise InputError(
            f"{old[0]} was timed by cachesweep 0.1, which took one launch's time from another's. Today's times are "
            "the GPU's timestamps, and the two are not comparable. Run that sweep again, and compare with the new one."
        )
    if not old and all(methods) and methods[0].isdisjoint(methods[1]):
        raise InputError("One sweep was timed by timestamps and the other by CUDA events, which are not comparable.")


def _site(row: Row) -> str:
    if place_of(row):
        return site_label(row["node"], row["gpu"], row["peer_gpu"], row["link"])
    return f"{row['gpu_model']} {row['link'] or ''}".rstrip()


def _timed_alike(match: Match) -> bool:
    """ncu's duration of a program's kernels is not comparable with any other time."""
    return len({any(row["timed"] == "ncu" for row in rows) for rows in match}) == 1


def _speed_changes(before: Series, after: Series, threshold_pct: float, curve: str, site: str) -> Iterator[Difference]:
    for shift in shifts_between(before, after, threshold_pct):
        footprints = tuple(size or None for size in shift.footprints)
        numbers = shift.before, shift.after, shift.change_pct, shift.tolerance_pct
        kind: Kind = "slower" if shift.is_worse else "faster"
        yield Difference(kind, curve, site, footprints, shift.is_whole_curve, after.metric, *numbers)


def _status_changes(match: Match, curve: str, site: str) -> Iterator[Difference]:
    if all(row["status"] == "ok" for rows in match for row in rows):
        return
    before, after = (
        {size: _deciding(alike) for size, alike in grouped(rows, lambda row: row["footprint"]).items()}
        for rows in match
    )
    kinds: dict[tuple[str, str], Kind] = {
        ("ok", "failed"): "failed",
        ("ok", "skipped"): "skipped",
        ("failed", "ok"): "fixed",
    }
    shared = sorted(after.keys() & before.keys(), key=lambda size: size or 0)
    by_change = grouped(shared, lambda size: (before[size]["status"], after[size]["status"]))
    for statuses, sizes in by_change.items():
        if statuses in kinds:
            reason = after[sizes[0]]["reason"] or before[sizes[0]]["reason"]
            yield Difference(kinds[statuses], curve, site, tuple(sizes), reason=reason)


def _deciding(rows: Sequence[Row]) -> Row:
    """Of rows pooled at one footprint: a failure under any profiler counts, unless other GPUs ran the point."""
    by_place = grouped(rows, place_of).values()
    worst = [min(alike, key=lambda row: ("failed", "ok", "skipped").index(row["status"])) for alike in by_place]
    return min(worst, key=lambda row: ("ok", "failed", "skipped").index(row["status"]))


def _run_points(record: Record) -> int:
    return int(record.results["point"][record.results["status"] != "skipped"].nunique())


def _notes(baseline: Record, candidate: Record) -> Iterator[str]:
    if baseline.source != candidate.source:
        yield "The baseline is the bundled recording, which was measured on another machine."
    old, new = _circumstances(baseline), _circumstances(candidate)
    for name, values in new.items():
        if old.get(name) and values and old[name] != values:
            yield f"{name}: {listed(sorted(old[name]))} before, {listed(sorted(values))} now."
    clocks = [record.results["sm_clock_mhz"].dropna().tolist() for record in (baseline, candidate)]
    if all(clocks) and abs(median(clocks[1]) / median(clocks[0]) - 1) > _CLOCK_CHANGE:
        yield f"SM clock: {median(clocks[0]):,.0f} MHz before, {median(clocks[1]):,.0f} MHz now."
    for name, workload in candidate.sweep.workloads.items():
        earlier = baseline.sweep.workloads.get(name)
        if earlier and earlier.fingerprint != workload.fingerprint:
            yield f"The source or settings of workload {name} changed."
    for record in (baseline, candidate):
        if record.remaining != 0:
            yield f"{record.id} is unfinished; `cachesweep resume` finishes it."
        if warned := int(record.results["warnings"].notna().sum()):
            yield f"{record.id} has warnings on {counted(warned, 'row')}."


def _circumstances(record: Record) -> dict[str, set[str]]:
    found = {name: set(record.results[column].dropna()) for name, column in (("GPU", "gpu_model"), ("Link", "link"))}
    for node in record.nodes:
        for name, version in node.software.items():
            found.setdefault(name, set()).add(version)
    return found
