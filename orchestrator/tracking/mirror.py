"""Copies a sweep's journal into MLflow: a parent run, and a child run for each curve, judged node or atlas.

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
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.tracking import run_contents as contents
from orchestrator.tracking import view
from orchestrator.tracking.client import connect, experiment_id, is_server, run_link, taking_turns
from orchestrator.tracking.lanes import Lanes
from orchestrator.tracking.run_contents import CURVE_TAG, PARENT_KEY, POINTS_TAG, SWEEP_TAG, Tally
from orchestrator.tracking.run_writer import Batch, Sample, StoredRun, Update, create_run, log_batch, write_runs
from orchestrator.tracking.series import Series
from orchestrator.tracking.summary_runs import Summary, summaries_for
from orchestrator.tracking.user_edits import as_ours, unedited
from orchestrator.tracking.x_axis import XAxis

_POINTS_A_ROUND = 2000
_PARENT_TAG = "mlflow.parentRunId"

_Point = tuple[int, list[Row]]  # When it was recorded, and its rows.


class Mirror:
    def __init__(self, uri: str, experiment: str, folder: SweepFolder, may_fork: bool = False) -> None:
        self._uri, self._folder = uri, folder
        self._client: MlflowClient = connect(uri)
        self.experiment_id = experiment_id(self._client, uri, experiment)
        self._lanes = Lanes(self._client, is_server(uri), may_fork)
        self._history = History()
        # The journal may already hold later starts, whose workloads and nodes count from the first.
        whole = History.of(folder)
        self._start = start = whole.start
        self._has_several_models = len({gpu.model for node in start.nodes for gpu in node.gpus}) > 1
        self._summaries = summaries_for(start.sweep.questions)
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        with taking_turns(uri):
            found = self._stored_runs()
            self._metrics = {name for run in found.values() for name in run.data.metrics}
            self._runs = {key: _stored(run) for key, run in found.items()}
            self._parent = self._runs.pop(PARENT_KEY, StoredRun())
            self.run_id = self._parent.id or create_run(
                self._client, self.experiment_id, start.id, start.at_ms, self._identity(PARENT_KEY)
            )
            params = self._parent.lacking(contents.sweep_params(whole.starts[0]))
            log_batch(self._client, Batch(self.run_id, (), params, contents.sweep_tags(start)))
            children = [run for key, run in found.items() if key != PARENT_KEY]
            for run in children:
                if run.data.tags.get(_PARENT_TAG) != self.run_id:  # Its parent was deleted.
                    self._client.set_tag(run.info.run_id, _PARENT_TAG, self.run_id)
        # A wider grid might choose another axis, and would then send the stored points again.
        stored_axes = (XAxis.of_run(run.data.tags) for run in children)
        x_axis = min(stored_axes, key=lambda axis: axis.is_footprint, default=None) or XAxis.of(start.sweep)
        self._x_axis = x_axis.with_words_of([each.sweep for each in whole.starts])
        # With lines lost, the points that a run holds are no longer the journal's first.
        self._held_steps = {key: self._steps_of(found[key]) for key in self._runs} if whole.damaged_at else {}

    @property
    def link(self) -> str:
        return run_link(self._uri, self.experiment_id, self.run_id)

    def catch_up(self) -> None:
        entries: list[Entry] = []
        points = 0
        for line, size in read_journal(self._folder.journal, self._history.size):
            self._history.add(line, size)
            if isinstance(line, Entry) and not self._summaries:
                entries.append(line)
                points += len(line.outcomes)
            if points >= _POINTS_A_ROUND:
                self._deliver(entries)
                entries, points = [], 0
        self._deliver(entries)

    def finish(self) -> None:
        self.catch_up()
        counts, remaining = self._history.counts(), self._history.remaining
        summaries = self._summaries.read(self._folder) if self._summaries else []
        self._deliver_summaries(summaries)
        verdicts = [each.passed for each in summaries if each.passed is not None]
        tags = {f"points_{status}": str(counts[status]) for status in ("ok", "skipped", "failed")}
        tags["points_owed"] = "unknown" if remaining is None else str(remaining)
        review = view.review_tags(self._folder, self._start, self.experiment_id, self.run_id)
        has_curves = any(tally.points > 1 for tally in self._tallies.values())
        heading = self._summaries and self._summaries.heading
        saved_view = view.view_tag(self._start, self._metrics, self._x_axis if has_curves else None, heading)
        with taking_turns(self._uri):
            self._client.set_experiment_tag(self.experiment_id, *saved_view)
            tags |= unedited(self._client, self.run_id, self._start, review)
            log_batch(self._client, Batch(self.run_id, tags=tags))
        for file in self._folder.artifacts():
            inside = file.parent.relative_to(self._folder.path)
            self._client.log_artifact(self.run_id, str(file), str(inside) if inside.parts else None)
        has_failed = not all(verdicts) if verdicts else counts["failed"]
        # A node that never came leaves points to run, but the verdict on it is final.
        is_cut_off = remaining is None or (remaining and not verdicts)
        status = "KILLED" if is_cut_off else "FAILED" if has_failed else "FINISHED"
        if self._parent.status != status:
            with taking_turns(self._uri):
                self._client.set_terminated(self.run_id, status)

    def close(self) -> None:
        self._lanes.close()

    def _identity(self, key: str) -> dict[str, str]:
        return {SWEEP_TAG: self._start.id, CURVE_TAG: key, "source": self._start.source}

    def _stored_runs(self) -> dict[str, Run]:
        runs: dict[str, Run] = {}
        for run in sorted(self._search(), key=lambda run: (run.info.status == "RUNNING", not run.data.params)):
            is_twin = runs.setdefault(run.data.tags[CURVE_TAG], run) is not run
            if is_twin and run.info.status == "RUNNING":  # A request that timed out can still have created its run.
                self._client.delete_run(run.info.run_id)
        return runs

    def _steps_of(self, run: Run) -> set[int]:
        if not _stored(run).points:
            return set()
        history = self._client.get_metric_history(run.info.run_id, XAxis.of_run(run.data.tags).metric)
        return {each.step for each in history} or {0}

    def _search(self) -> Iterator[Run]:
        query, token = f"tags.`{SWEEP_TAG}` = '{self._start.id}'", None
        while True:
            page = self._client.search_runs([self.experiment_id], query, order_by=["start_time ASC"], page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _deliver(self, entries: Sequence[Entry]) -> None:
        by_series: dict[str, tuple[Series, dict[str, _Point]]] = {}
        for entry in entries:
            curves = {curve.id: curve for curve in entry.curves}
            for row in rows_of(self._start, entry):
                if row["status"] != "skipped":
                    series = Series.of(self._x_axis, curves[str(row["curve"])], entry.site, row)
                    points = by_series.setdefault(series.key, (series, {}))[1]
                    points.setdefault(str(row["point"]), (entry.at_ms, []))[1].append(row)
        updates = {key: self._update(series, list(points.values())) for key, (series, points) in by_series.items()}
        due = {
            key: each for key, each in updates.items() if each.samples or each.run.points < self._tallies[key].points
        }
        if due:
            with taking_turns(self._uri):
                write_runs(self._lanes, self.experiment_id, list(due.values()))
        for key, update in due.items():
            update.run.status, update.run.points = update.status, self._tallies[key].points

    def _deliver_summaries(self, summaries: Sequence[Summary]) -> None:
        """A resume that changes a figure gives it a later step."""
        updates, keys = [], [each.key for each in summaries]
        at_ms, step = self._history.starts[-1].at_ms, len(self._history.starts) - 1
        for each in summaries:
            run, has_failed = self._runs.setdefault(each.key, StoredRun()), each.passed is False
            tags = each.tags | self._identity(each.key) | {_PARENT_TAG: self.run_id, POINTS_TAG: "1"}
            with taking_turns(self._uri):
                tags |= unedited(self._client, run.id, self._start, each.texts) if run.id else as_ours(each.texts)
            samples = [(name, value, at_ms, step) for name, value in each.metrics.items()]
            began_ms = at_ms + has_failed  # A parent's page lists its newest children first.
            status = "FAILED" if has_failed else "FINISHED"
            updates.append(Update(run, each.texts["mlflow.runName"], began_ms, status, {}, tags, samples))
            self._metrics.update(each.metrics)
        if updates:
            with taking_turns(self._uri):
                write_runs(self._lanes, self.experiment_id, updates)
                for key in self._runs.keys() - set(keys):  # It stood for nodes that have joined since.
                    self._client.delete_run(self._runs.pop(key).id)

    def _update(self, series: Series, points: list[_Point]) -> Update:
        run, tally = self._runs.setdefault(series.key, StoredRun()), self._tallies[series.key]
        samples: list[Sample] = []
        for at_ms, rows in points:
            tally.add(rows)
            step, held = series.x_axis.step(rows[0][series.x_axis.name]), self._held_steps.get(series.key)
            if tally.points > run.points if held is None else step not in held:
                values = contents.point_metrics(self._start.sweep, series.x_axis, rows)
                samples += [(name, value, at_ms, step) for name, value in values.items()]
                self._metrics.update(values)
        first_ms, (first_row, *_) = points[0]
        tags = tally.tags(self._start)
        if not run.id:
            tags |= self._identity(series.key) | series.x_axis.tags | view.colour_tag(len(self._runs))
            tags[_PARENT_TAG] = self.run_id
        return Update(
            run=run,
            name=contents.series_name(self._start.sweep, series, first_row, self._has_several_models),
            at_ms=first_ms,
            status="FAILED" if tally.failed else "FINISHED",
            params={} if run.points else run.lacking(contents.series_params(series, first_row)),
            tags=tags,
            samples=samples,
        )


def _stored(run: Run) -> StoredRun:
    # A run is created with its count, which is true only once the run has been closed.
    points = int(run.data.tags.get(POINTS_TAG, 0)) if run.info.status in ("FINISHED", "FAILED") else 0
    return StoredRun(run.info.run_id, run.info.status, points, set(run.data.params))
