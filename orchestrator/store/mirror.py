"""Copies a sweep's journal into MLflow: a parent run for the sweep and a child run for each curve.

It can start again from the top at any time. Runs are found by their tags, and a metric sent twice
is the same row to MLflow, since its time comes from the journal.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from orchestrator.analysis.rows import rows_of
from orchestrator.model.journal import Entry
from orchestrator.model.rows import Row
from orchestrator.store import run_contents as contents
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.store.tracking import connect, experiment_id, run_link, taking_turns

_SWEEP, _CURVE, _POINTS = "cachesweep.sweep", "cachesweep.curve", "points"
_PARENT_KEY = "sweep"
_POINTS_A_ROUND = 2000
_LONGEST_VALUE = 5000


@dataclass
class _RunState:
    id: str
    status: str
    delivered: int = 0  # Points that MLflow is known to hold.
    seen: int = 0
    failed: int = 0
    failed_checks: int = 0
    places: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class Mirror:
    def __init__(self, uri: str, experiment: str, folder: SweepFolder) -> None:
        self._uri, self._folder = uri, folder
        self._client: MlflowClient = connect(uri)
        self.experiment_id = experiment_id(self._client, uri, experiment)
        self._history = History()
        # The journal may already hold later starts, whose workloads and nodes count from the first.
        self._start = History.of(folder).start
        self._runs: dict[str, _RunState] = {}
        with taking_turns(uri):
            for run in self._existing_runs():
                key = run.data.tags[_CURVE]
                if key in self._runs:  # A request that timed out can still have created its run.
                    self._client.delete_run(run.info.run_id)
                else:
                    self._runs[key] = _RunState(run.info.run_id, run.info.status, int(run.data.tags.get(_POINTS, 0)))
            self._parent = self._run(_PARENT_KEY, self._start.id, {}, self._start.at_ms)
            self._log(self._parent, params=contents.sweep_params(self._start), tags=contents.sweep_tags(self._start))

    @property
    def run_id(self) -> str:
        return self._parent.id

    @property
    def link(self) -> str:
        return run_link(self._uri, self.experiment_id, self.run_id)

    def catch_up(self) -> None:
        entries: list[Entry] = []
        points = 0
        for line, size in read_journal(self._folder.journal, self._history.size):
            self._history.add(line, size)
            if isinstance(line, Entry):
                entries.append(line)
                points += len(line.outcomes)
            if points >= _POINTS_A_ROUND:
                self._deliver(entries)
                entries, points = [], 0
        self._deliver(entries)

    def finish(self) -> None:
        self.catch_up()
        counts, owed = self._history.counts(), self._history.owed
        tags = {f"points_{status}": str(counts[status]) for status in ("ok", "skipped", "failed")}
        if self._folder.summary.exists():
            tags["mlflow.note.content"] = self._folder.summary.read_text(encoding="utf-8")
        for file in self._folder.artifacts():
            inside = file.parent.relative_to(self._folder.path)
            self._client.log_artifact(self.run_id, str(file), str(inside) if inside.parts else None)
        with taking_turns(self._uri):
            self._log(self._parent, tags=tags | {"points_owed": "unknown" if owed is None else str(owed)})
            self._end(self._parent, "KILLED" if owed != 0 else "FAILED" if counts["failed"] else "FINISHED")

    def _existing_runs(self) -> Iterator[Run]:
        query, token = f"tags.`{_SWEEP}` = '{self._start.id}'", None
        while True:
            page = self._client.search_runs([self.experiment_id], query, order_by=["start_time ASC"], page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _deliver(self, entries: Sequence[Entry]) -> None:
        by_curve: dict[str, dict[str, tuple[int, list[Row]]]] = defaultdict(dict)
        curves = {curve.id: curve for entry in entries for curve in entry.curves}
        for entry in entries:
            for row in rows_of(self._start, entry):
                if row["status"] != "skipped":
                    by_curve[str(row["curve"])].setdefault(str(row["point"]), (entry.at_ms, []))[1].append(row)
        for key, points in by_curve.items():
            with taking_turns(self._uri):
                first_ms, (first_row, *_) = next(iter(points.values()))
                name = contents.curve_name(self._start.sweep, curves[key], first_row)
                run = self._run(key, name, {"mlflow.parentRunId": self.run_id}, first_ms)
                self._deliver_curve(run, contents.curve_params(curves[key], first_row), list(points.values()))

    def _deliver_curve(self, run: _RunState, params: dict[str, str], points: list[tuple[int, list[Row]]]) -> None:
        metrics = []
        for at_ms, rows in points:
            run.seen += 1
            run.failed += rows[0]["status"] == "failed"
            run.failed_checks += any(row["failed_checks"] for row in rows)
            for name in contents.PLACE_TAGS:
                run.places[name] |= {str(rows[0][name])} - {"None"}
            if run.seen > run.delivered:
                step, values = contents.point_metrics(self._start.sweep, rows)
                metrics += [Metric(name, value, at_ms, step) for name, value in values.items()]
        if metrics:
            tags = {name: ", ".join(sorted(values)) for name, values in run.places.items() if values}
            tags |= contents.software_tags(self._start, run.places["node"])
            self._log(run, metrics, params if not run.delivered else {})
            # A batch is not atomic, so the count goes in a later one than what it counts.
            counts = {
                "points_failed": run.failed,
                "points_failing_checks": run.failed_checks,
                _POINTS: run.seen,
            }
            self._log(run, tags=tags | {name: str(count) for name, count in counts.items()})
            run.delivered = run.seen
        self._end(run, "FAILED" if run.failed else "FINISHED")

    def _run(self, key: str, name: str, tags: dict[str, str], at_ms: int) -> _RunState:
        if key not in self._runs:
            tags = tags | {_SWEEP: self._start.id, _CURVE: key, "source": self._start.source}
            run = self._client.create_run(self.experiment_id, at_ms, tags, name[:250])
            self._runs[key] = _RunState(run.info.run_id, "RUNNING")
        return self._runs[key]

    def _log(
        self,
        run: _RunState,
        metrics: Sequence[Metric] = (),
        params: dict[str, str] | None = None,
        tags: dict[str, str] | None = None,
    ) -> None:
        self._client.log_batch(
            run.id,
            metrics,
            [Param(name, value[:_LONGEST_VALUE]) for name, value in (params or {}).items()],
            [RunTag(name, value[:_LONGEST_VALUE]) for name, value in (tags or {}).items()],
        )

    def _end(self, run: _RunState, status: str) -> None:
        if run.status != status:
            self._client.set_terminated(run.id, status)
            run.status = status
