"""One GPU's rows, as the atlas asks for them.

A figure is an ordinary function of these. Where it asks for a point that has not run, it is stopped and the point is
noted. So the same code steers the search and, once nothing is missing, gives the result.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from orchestrator.model.atlas import Figure
from orchestrator.model.hardware import Gpu
from orchestrator.model.journal import StoredSweep
from orchestrator.model.probe import Probe
from orchestrator.model.rows import Row, short_reason

Item = TypeVar("Item")
Result = TypeVar("Result")
_CHOSEN_AT_EACH_POINT = "loops"


class UnknownError(Exception):
    """The measurements do not give this figure. Its message is the reason."""


class NotMeasuredError(UnknownError):
    """A figure needs points that have not run yet."""


class ProbeRows:
    """Looks up the row of each point that a figure asks for. `wanted` gathers those that have not run."""

    def __init__(self, sweep: StoredSweep, gpu: Gpu, rows: Iterable[Row]) -> None:
        self.gpu = gpu
        self.wanted: dict[Probe, None] = {}
        self._why_missing = "The sweep has not measured the points that it needs" + (
            "." if sweep.refine else ", since its search is off. Add refine=true."
        )
        self._defaults = {
            name: {"aperture": "device", "cache_control": "none"}
            | {key: values[0] for key, values in workload.parameters.items() if key != _CHOSEN_AT_EACH_POINT}
            for name, workload in sweep.workloads.items()
        }
        self._rows: dict[tuple[object, ...], Row] = {}
        for row in sorted(rows, key=lambda row: row["status"] != "skipped"):
            axes = self._defaults[row["workload"]].items()
            values = (default if row.get(axis) is None else row[axis] for axis, default in axes)
            self._rows[row["workload"], row["footprint"], *values] = row

    def tried(self, probes: Iterable[Probe]) -> list[Row]:
        """The rows of these points, even skipped and failed ones. Raises NotMeasuredError if some have none."""
        rows, is_whole = [], True
        for probe in probes:
            if probe.workload not in self._defaults:
                raise UnknownError(f"It needs the workload {probe.workload}, which grid.workload leaves out.")
            axes = self._defaults[probe.workload] | dict(probe.axes)
            if len(axes) > len(self._defaults[probe.workload]):
                raise UnknownError(f"It needs the built-in workload {probe.workload}. Rename your own of that name.")
            if row := self._rows.get((probe.workload, probe.footprint, *axes.values())):
                rows.append(row)
            else:
                self.wanted[probe], is_whole = None, False
        if not is_whole:
            raise NotMeasuredError(self._why_missing)
        return rows

    def rows(self, probes: Iterable[Probe]) -> list[Row]:
        """The rows of these points. Raises UnknownError unless all are ok."""
        rows = self.tried(probes)
        for row in rows:
            if row["status"] != "ok":
                raise _not_ok(row)
        return rows

    def sound_rows(self, probes: Iterable[Probe]) -> list[Row]:
        """The rows of these points that are ok. Raises UnknownError if none is."""
        rows = self.tried(probes)
        if not (sound := [row for row in rows if row["status"] == "ok"]):
            raise _not_ok(rows[0])
        return sound


def in_same_rounds(search: Callable[[Item], Result], items: Iterable[Item]) -> Sequence[Result]:
    """Runs a search on every item, even after one stops for lack of points, so that all ask in one round."""
    results, stopped = [], None
    for item in items:
        try:
            results.append(search(item))
        except NotMeasuredError as error:
            stopped = error
    if stopped:
        raise stopped
    return results


def or_null(find: Callable[[], Figure]) -> Figure:
    """The figure that `find` gives, or one with no value and the reason."""
    try:
        return find()
    except UnknownError as error:
        return Figure(reason=str(error))


def _not_ok(row: Row) -> UnknownError:
    verb = "failed" if row["status"] == "failed" else "was skipped"
    return UnknownError(f"A point that it needs {verb}: {short_reason(row)}.")
