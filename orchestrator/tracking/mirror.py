"""Copies a sweep's journal into MLflow: a parent run for the sweep and a child run for each curve.

It can start again from the top at any time. Runs are found by their tags, and a metric sent twice
is the same row to MLflow, since its time comes from the journal.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mlflow import MlflowClient
from mlflow.entities import Run

from orchestrator.analysis.rows import rows_of
from orchestrator.model.journal import Entry
from orchestrator.model.rows import Row
from orchestrator.model.work import Curve, placed_label
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.tracking import run_contents as contents
from orchestrator.tracking import view
from orchestrator.tracking.client import connect, experiment_id, is_server, run_link, taking_turns
from orchestrator.tracking.run_contents import CURVE_TAG, PARENT_KEY, POINTS_TAG, SWEEP_TAG, Tally
from orchestrator.tracking.run_writers import ClientWriter, MetricPoint, StoredRun, Update

_POINTS_A_ROUND = 2000
_REQUESTS_AT_ONCE = 4


class Mirror:
    def __init__(self, uri: str, experiment: str, folder: SweepFolder) -> None:
        self._uri, self._folder = uri, folder
        self._client: MlflowClient = connect(uri)
        self.experiment_id = experiment_id(self._client, uri, experiment)
        self._history = History()
        # The journal may already hold later starts, whose workloads and nodes count from the first.
        whole = History.of(folder)
        self._start = start = whole.start
        self._has_several_models = len({gpu.model for node in start.nodes for gpu in node.gpus}) > 1
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._metrics: set[str] = set()
        self._parents = ClientWriter(self._client, self.experiment_id)
        with taking_turns(uri):
            self._children = ClientWriter(self._client, self.experiment_id, _REQUESTS_AT_ONCE if is_server(uri) else 1)
            self._runs = self._stored_runs()
            self._parent = self._runs.pop(PARENT_KEY, StoredRun())
            self.run_id = self._parent.id or self._parents.create(start.id, start.at_ms, self._identity(PARENT_KEY))
            self._parents.log(self.run_id, contents.sweep_params(whole.starts[0]), contents.sweep_tags(start))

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
        counts, remaining = self._history.counts(), self._history.remaining
        tags = {f"points_{status}": str(counts[status]) for status in ("ok", "skipped", "failed")}
        tags["points_owed"] = "unknown" if remaining is None else str(remaining)
        tags |= view.review_tags(self._folder, self._start, self.experiment_id, self.run_id)
        for file in self._folder.artifacts():
            inside = file.parent.relative_to(self._folder.path)
            self._client.log_artifact(self.run_id, str(file), str(inside) if inside.parts else None)
        has_curves = any(tally.points > 1 for tally in self._tallies.values())
        status = "KILLED" if remaining != 0 else "FAILED" if counts["failed"] else "FINISHED"
        with taking_turns(self._uri):
            self._client.set_experiment_tag(self.experiment_id, *view.view_tag(self._start, self._metrics, has_curves))
            self._parents.log(self.run_id, {}, tags)
            if self._parent.status != status:
                self._client.set_terminated(self.run_id, status)

    def _identity(self, key: str) -> dict[str, str]:
        return {SWEEP_TAG: self._start.id, CURVE_TAG: key, "source": self._start.source}

    def _stored_runs(self) -> dict[str, StoredRun]:
        runs: dict[str, StoredRun] = {}
        for run in list(self._search()):
            key, status = run.data.tags[CURVE_TAG], run.info.status
            if key in runs:  # A request that timed out can still have created its run.
                self._client.delete_run(run.info.run_id)
            else:
                # A run is created with its count, which is true only once the run has been closed.
                points = int(run.data.tags.get(POINTS_TAG, 0)) if status in ("FINISHED", "FAILED") else 0
                runs[key] = StoredRun(run.info.run_id, status, points)
                self._metrics.update(run.data.metrics)
        return runs

    def _search(self) -> Iterator[Run]:
        query, token = f"tags.`{SWEEP_TAG}` = '{self._start.id}'", None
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
        updates = {key: self._update(curves[key], list(points.values())) for key, points in by_curve.items()}
        if due := {key: update for key, update in updates.items() if update.run.points < self._tallies[key].points}:
            with taking_turns(self._uri):
                self._children.write(list(due.values()))
        for key, update in due.items():
            update.run.status, update.run.points = update.status, self._tallies[key].points

    def _update(self, curve: Curve, points: list[tuple[int, list[Row]]]) -> Update:
        run, tally, samples = self._runs.setdefault(curve.id, StoredRun()), self._tallies[curve.id], []
        for at_ms, rows in points:
            tally.add(rows)
            if tally.points > run.points:
                step, values = contents.point_metrics(self._start.sweep, rows)
                samples += [MetricPoint(step, at_ms, value, name) for name, value in values.items()]
                self._metrics.update(values)
        first_ms, (first_row, *_) = points[0]
        tags = tally.tags(self._start)
        if not run.id:
            tags |= self._identity(curve.id) | {"mlflow.parentRunId": self.run_id} | view.colour_tag(len(self._runs))
        return Update(
            run=run,
            name=placed_label(curve.label(self._start.sweep), first_row, self._has_several_models),
            at_ms=first_ms,
            status="FAILED" if tally.failed else "FINISHED",
            params={} if run.points else contents.curve_params(curve, first_row),
            tags=tags,
            samples=samples,
        )
