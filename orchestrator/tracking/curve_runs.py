"""Works out, from a journal's entries, what each curve's child run should hold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.analysis.rows import rows_of
from orchestrator.model.journal import Entry, Start
from orchestrator.model.rows import Row
from orchestrator.model.sweep import Grid
from orchestrator.tracking import run_contents as contents
from orchestrator.tracking.child_curve import ChildCurve
from orchestrator.tracking.run_contents import NAME_TAG, PARENT_TAG, POINTS_TAG
from orchestrator.tracking.run_writer import LoggedValue, RunUpdate, StoredRun
from orchestrator.tracking.x_axis import FOOTPRINT, XAxis

_OUTCOMES_TAG = "cachesweep.outcomes"  # Only where a point was retried, and so has more than one.
_PLACE_TAGS = ("node", "gpu", "peer_gpu", "gpu_model", "gpu_uuid")


@dataclass
class _CurveState:
    """A curve as the journal has it so far, by the latest outcome of each point."""

    curve: ChildCurve
    name: str
    at_ms: int
    params: dict[str, str]
    planned: int
    stored_outcomes: int  # The run already had the values of the curve's first so many outcomes.
    outcomes: int = 0
    points: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # Why, by point.
    failing_checks: set[str] = field(default_factory=set)
    places: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    unsent: list[LoggedValue] = field(default_factory=list)

    def add(self, point: str, rows: Sequence[Row]) -> None:
        self.forget(point)
        self.outcomes += 1
        self.points.add(point)
        if rows[0]["status"] == "failed":
            self.failed[point] = str(rows[0]["reason"] or "No reason was given.")
        if any(row["failed_checks"] for row in rows):
            self.failing_checks.add(point)
        for name in _PLACE_TAGS:
            if rows[0][name] is not None:
                self.places[name].add(str(rows[0][name]))

    def forget(self, point: str) -> None:
        self.points.discard(point)
        self.failed.pop(point, None)
        self.failing_checks.discard(point)

    def tags(self, start: Start) -> dict[str, str]:
        counts = {
            "points_failed": len(self.failed),
            "points_failing_checks": len(self.failing_checks),
            POINTS_TAG: len(self.points),
        }
        if self.outcomes != len(self.points):
            counts[_OUTCOMES_TAG] = self.outcomes
        return {
            **{name: ", ".join(sorted(values)) for name, values in self.places.items()},
            **contents.software_tags(start, self.places.get("node", ())),
            **{name: str(count) for name, count in counts.items()},
        }


class CurveRuns:
    """Takes a journal's entries from the top, and gives the updates that bring the child runs in line with them.

    `runs` are those in the store, by key; new ones are added to it. `stored_steps` is for a damaged journal, where
    counting cannot tell which points a run has.
    """

    def __init__(
        self, start: Start, x_axis: XAxis, runs: dict[str, StoredRun], stored_steps: Mapping[str, set[int]]
    ) -> None:
        self._start, self._x_axis, self._runs, self._stored_steps = start, x_axis, runs, stored_steps
        self._grid = Grid.model_validate(start.sweep.grid.model_dump())
        self._has_several_models = len({gpu.model for node in start.nodes for gpu in node.gpus}) > 1
        self._states: dict[str, _CurveState] = {}
        self._skipped: dict[str, set[str]] = defaultdict(set)
        self._changed: dict[str, None] = {}

    @property
    def has_lines(self) -> bool:
        """Whether some curve has two points to draw a line between."""
        return any(len(state.points) > 1 for state in self._states.values())

    def failures(self) -> list[str]:
        """The reason of each point whose latest outcome is a failure."""
        return [reason for state in self._states.values() for reason in state.failed.values()]

    def forget_skips(self) -> None:
        """For each start in the journal, since a resume may run what was skipped before."""
        self._skipped.clear()

    def add(self, entry: Entry) -> None:
        """Takes the journal's next entry."""
        curves, by_point = {curve.id: curve for curve in entry.curves}, defaultdict(list)
        for row in rows_of(self._start, entry):
            by_point[str(row["point"])].append(row)
        for point, rows in by_point.items():
            curve = ChildCurve.of(self._x_axis, curves[str(rows[0]["curve"])], entry.site, rows[0])
            state = self._states.get(curve.key)
            if rows[0]["status"] != "skipped":
                self._add_point(state or self._begin(curve, entry, rows[0]), point, rows, entry.at_ms)
            else:
                self._skipped[curve.key].add(point)
                if state:
                    state.forget(point)

    def updates(self, parent: StoredRun, unfinished: str | None, of_all: bool) -> Iterator[RunUpdate]:
        """For the curves that have had a point since the last call, or for all.

        `unfinished` is the status for a curve that lacks points, and None once the sweep is complete.
        """
        keys, self._changed = list(self._states if of_all else self._changed), {}
        for place, key in enumerate(keys, start=1):
            state, run = self._states[key], self._runs.setdefault(key, StoredRun())
            name = contents.with_sweep_mark(state.name, self._start.id)
            tags = state.tags(self._start) | contents.common_tags(self._start, key) | {PARENT_TAG: parent.id}
            if not run.id:
                tags |= state.curve.x_axis.tags | contents.colour_tag(parent.tags, len(self._runs))
            elif run.tags.get(NAME_TAG) == state.name[: contents.LONGEST_NAME]:  # From cachesweep 0.5 or before.
                tags |= {NAME_TAG: name} | contents.colour_tag(parent.tags, place)
            values, state.unsent = state.unsent, []
            yield RunUpdate(run, name, state.at_ms, self._status(state, unfinished), state.params, tags, values)

    def _status(self, state: _CurveState, unfinished: str | None) -> str:
        has_its_grid = len(state.points) + len(self._skipped[state.curve.key] - state.points) >= state.planned
        # Refinement may add points to any curve until the sweep ends.
        if unfinished and (self._start.sweep.refine or not has_its_grid):
            return unfinished
        return "FAILED" if state.failed else "FINISHED"

    def _begin(self, curve: ChildCurve, entry: Entry, row: Row) -> _CurveState:
        has_x = row[curve.x_axis.name] is not None  # A workload need not have a footprint.
        self._states[curve.key] = _CurveState(
            curve,
            contents.curve_name(self._start.sweep, curve, row, self._has_several_models),
            entry.at_ms,
            contents.curve_params(curve, row),
            planned=curve.points_in(self._grid, entry.site.gpu.l2_bytes) if entry.site and has_x else 1,
            stored_outcomes=stored_outcomes(self._runs.get(curve.key, StoredRun())),
        )
        return self._states[curve.key]

    def _add_point(self, state: _CurveState, point: str, rows: Sequence[Row], at_ms: int) -> None:
        key, x_axis, is_retry = state.curve.key, state.curve.x_axis, point in state.points
        state.add(point, rows)
        step, steps = x_axis.step(rows[0][x_axis.name]), self._stored_steps.get(key)
        is_stored = state.outcomes <= state.stored_outcomes if steps is None else step in steps and not is_retry
        if is_stored:
            return
        values = contents.point_metrics(self._start.sweep, x_axis, rows)
        if is_retry:
            # MLflow keeps every value that it is sent, and the failed try gave this point its x.
            values = {name: value for name, value in values.items() if name not in (FOOTPRINT, x_axis.metric)}
            if point not in state.failed and "failed" in self._runs.get(key, StoredRun()).metric_names:
                values["failed"] = 0  # Until cachesweep 0.5, a failed point set this metric to 1.
        state.unsent += [(name, value, at_ms, step) for name, value in values.items()]
        self._changed[key] = None


def stored_outcomes(run: StoredRun) -> int:
    """How many of its curve's outcomes a run is sure to hold. One that is RUNNING may have been cut off anywhere."""
    return 0 if run.status == "RUNNING" else int(run.tags.get(_OUTCOMES_TAG) or run.tags.get(POINTS_TAG) or 0)
