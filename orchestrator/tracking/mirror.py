"""Copies a sweep's journal into MLflow: a parent run, and a child run for each curve, judged node or atlas.

It can start again from the top at any time. Runs are found by their tags, and a metric sent twice
is the same row to MLflow, since its time comes from the journal.
"""

from collections.abc import Sequence

from mlflow import MlflowClient

from orchestrator.model.journal import Entry, Start
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.tracking import descriptions, views
from orchestrator.tracking import run_contents as contents
from orchestrator.tracking.client import connect, experiment_id, is_server, run_link, runs_of_sweep, store_lock
from orchestrator.tracking.curve_runs import CurveRuns, stored_outcomes
from orchestrator.tracking.figure_runs import FigureRun, figure_runs_for
from orchestrator.tracking.parallel import ParallelCalls
from orchestrator.tracking.run_contents import CURVE_TAG, NAME_TAG, NUMBER_TAG, PARENT_KEY, PARENT_TAG
from orchestrator.tracking.run_writer import LogRequest, RunUpdate, StoredRun, create_run, send, set_status, write_runs
from orchestrator.tracking.user_edits import marked_as_ours, unedited
from orchestrator.tracking.x_axis import XAxis

_POINTS_A_ROUND = 2000
_SWEEPS_TAG = "cachesweep.sweeps"  # Of the experiment: the highest NUMBER_TAG so far.


class Mirror:
    """One sweep's runs. Making it finds or creates the parent; `catch_up` follows the journal, and `finish` ends."""

    def __init__(self, uri: str, experiment: str, folder: SweepFolder, may_fork: bool = False) -> None:
        self._uri, self._folder = uri, folder
        self._client: MlflowClient = connect(uri)
        self.experiment_id = experiment_id(self._client, uri, experiment)
        self._calls = ParallelCalls(self._client, is_server(uri), may_fork)
        self._history = History()
        # The journal may already hold later starts, whose workloads and nodes count from the first.
        whole = History.of(folder)
        self._start = whole.start
        self._figure_runs = figure_runs_for(self._start.sweep.questions)
        self._saved_views: dict[str, str] = {}
        self._shown_progress: tuple[int, int] | None = None
        with store_lock(uri):
            self._children = self._stored_runs()
            self._parent = self._opened_parent(self._children.pop(PARENT_KEY, StoredRun()), whole.starts[0])
        self.run_id = self._parent.id
        x_axis = XAxis.of_runs([run.tags for run in self._children.values()], self._start.sweep)
        self._x_axis = x_axis.with_words_of([each.sweep for each in whole.starts])
        steps = {key: self._steps_of(run) for key, run in self._children.items()} if whole.damaged_at else {}
        self._curves = CurveRuns(self._start, self._x_axis, self._children, steps)

    @property
    def link(self) -> str:
        """To the parent run's page."""
        return run_link(self._uri, self.experiment_id, self.run_id)

    def catch_up(self, is_over: bool = False) -> None:
        """Sends the journal's new lines. `is_over` says that no more will come, even if the journal has no end."""
        points = 0
        for line, size in read_journal(self._folder.journal, self._history.size):
            self._history.add(line, size)
            if isinstance(line, Start):
                self._curves.forget_skips()
            elif isinstance(line, Entry) and not self._figure_runs:
                self._curves.add(line)
                points += len(line.outcomes)
            if points >= _POINTS_A_ROUND:
                self._write(list(self._curves.updates(self._parent, "RUNNING", of_all=False)))
                points = 0
        remaining = self._history.remaining
        is_over = is_over or remaining is not None
        unfinished = None if remaining == 0 else "KILLED" if is_over else "RUNNING"
        self._write(list(self._curves.updates(self._parent, unfinished, of_all=is_over)))

    def show_progress(self, points_left: int) -> None:
        """Marks the parent as RUNNING, with the count of its points in its name and description."""
        counts = self._history.counts()
        progress = counts["ok"] + counts["failed"], points_left
        if self._history.remaining is None and progress != self._shown_progress:
            self._describe(descriptions.running(self._start, *progress), points_left)
            with store_lock(self._uri):
                set_status(self._client, self._parent, "RUNNING")
            self._shown_progress = progress

    def finish(self, messages: Sequence[str] = ()) -> None:
        """Sends the rest, the verdict and the files, and closes the runs.

        `messages` are the last that the sweep printed, which say why it stopped if it is unfinished.
        """
        self.catch_up(is_over=True)
        counts, remaining = self._history.counts(), self._history.remaining
        figure_runs = self._figure_runs.read(self._folder) if self._figure_runs else []
        self._write_figure_runs(figure_runs)
        texts = descriptions.ended(self._start, self._folder, counts["ok"] + counts["failed"], remaining, messages)
        self._describe(texts, remaining)
        for file in self._folder.artifacts():
            inside = file.parent.relative_to(self._folder.path)
            self._client.log_artifact(self.run_id, str(file), str(inside) if inside.parts else None)
        verdicts = [each.passed for each in figure_runs if each.passed is not None]
        has_failed = not all(verdicts) if verdicts else counts["failed"]
        # A node that never came leaves points to run, but the verdict on it is final.
        is_cut_off = remaining is None or (remaining and not verdicts)
        with store_lock(self._uri):
            set_status(self._client, self._parent, "KILLED" if is_cut_off else "FAILED" if has_failed else "FINISHED")

    def close(self) -> None:
        """Ends the threads or processes that write."""
        self._calls.close()

    def _stored_runs(self) -> dict[str, StoredRun]:
        runs: dict[str, StoredRun] = {}
        found = map(StoredRun.of, runs_of_sweep(self._client, self.experiment_id, self._start.id))
        for run in sorted(found, key=lambda run: (run.status == "RUNNING", not run.param_names)):
            is_duplicate = runs.setdefault(run.tags[CURVE_TAG], run) is not run
            if is_duplicate and run.status == "RUNNING":  # A request that timed out can still have created its run.
                self._client.delete_run(run.id)
        return runs

    def _opened_parent(self, parent: StoredRun, first_start: Start) -> StoredRun:
        start, identity = self._start, contents.common_tags(self._start, PARENT_KEY)
        tags = identity | contents.sweep_tags(start) | {NUMBER_TAG: parent.tags.get(NUMBER_TAG) or self._join()}
        if not parent.id:
            parent.id, parent.tags = create_run(self._client, self.experiment_id, start.id, start.at_ms, tags), tags
        params = parent.new_params(contents.sweep_params(first_start))
        send(self._client, LogRequest(parent.id, (), params, parent.changed_tags(tags)))
        parent.tags |= tags
        if "points_owed" in parent.tags:  # The name of points_left until cachesweep 0.5.
            self._client.delete_tag(parent.id, "points_owed")
        return parent

    def _join(self) -> str:
        """Gives the sweep the experiment's next number, and the experiment its list of sweeps."""
        tags = self._client.get_experiment(self.experiment_id).tags
        number = str(int(last) + 1 if (last := tags.get(_SWEEPS_TAG, "")).isdecimal() else 0)
        self._client.set_experiment_tag(self.experiment_id, _SWEEPS_TAG, number)
        if (listing := views.sweeps_view()).tag not in tags:
            self._client.set_experiment_tag(self.experiment_id, listing.tag, listing.value)
        return number

    def _steps_of(self, run: StoredRun) -> set[int]:
        if not stored_outcomes(run):
            return set()
        return {each.step for each in self._client.get_metric_history(run.id, XAxis.of_run(run.tags).metric)} or {0}

    def _write(self, updates: Sequence[RunUpdate]) -> None:
        if updates:
            with store_lock(self._uri):
                write_runs(self._calls, self.experiment_id, updates)

    def _describe(self, texts: descriptions.SweepTexts, points_left: int | None) -> None:
        """Writes the parent's name, description and counts, and saves the views that the description links to."""
        counts, metrics = self._history.counts(), [run.metric_names for run in self._children.values()]
        tags = {f"points_{status}": str(counts[status]) for status in ("ok", "skipped", "failed")}
        tags["points_left"] = "unknown" if points_left is None else str(points_left)
        if self._figure_runs:
            charts = views.figure_views(self._start, metrics, self._figure_runs)
        else:
            charts = views.curve_views(self._start, metrics, self._x_axis if self._curves.has_lines else None)
        wanted = descriptions.as_tags(texts, self._curves.failures(), charts, self.experiment_id, self.run_id)
        with store_lock(self._uri):
            for view in charts:
                if self._saved_views.get(view.tag) != view.value:
                    self._client.set_experiment_tag(self.experiment_id, view.tag, view.value)
                    self._saved_views[view.tag] = view.value
            tags |= unedited(self._client, self.run_id, self._start, wanted)
            send(self._client, LogRequest(self.run_id, tags=tags))

    def _write_figure_runs(self, figure_runs: Sequence[FigureRun]) -> None:
        """A resume that changes a figure gives it a later step."""
        updates = []
        at_ms, step = self._history.starts[-1].at_ms, len(self._history.starts) - 1
        for each in figure_runs:
            run, has_failed = self._children.setdefault(each.key, StoredRun()), each.passed is False
            tags = each.tags | contents.common_tags(self._start, each.key) | {PARENT_TAG: self.run_id}
            with store_lock(self._uri):
                tags |= (
                    unedited(self._client, run.id, self._start, each.texts) if run.id else marked_as_ours(each.texts)
                )
            values = [(name, value, at_ms, step) for name, value in each.metrics.items()]
            began_ms = at_ms + has_failed  # A parent's page lists its newest children first.
            status = "FAILED" if has_failed else "FINISHED"
            updates.append(RunUpdate(run, each.texts[NAME_TAG], began_ms, status, {}, tags, values))
        self._write(updates)
        # A run that is left over stood for absent nodes, which have joined since.
        for key in self._children.keys() - {each.key for each in figure_runs} if figure_runs else ():
            with store_lock(self._uri):
                self._client.delete_run(self._children.pop(key).id)
