"""Keeps the cluster at work until a sweep's points, and those that refine them, have run."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from orchestrator import experiments
from orchestrator.app.claiming import Claims
from orchestrator.app.interrupts import uninterrupted
from orchestrator.app.recorder import Recorder
from orchestrator.app.searching import next_spans
from orchestrator.cluster.nodes import Cluster
from orchestrator.model.hardware import Node, Site
from orchestrator.model.journal import Start
from orchestrator.model.outcome import BatchResult
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Job, Point, point_id
from orchestrator.planning.grid import exclusion, exclusions_for
from orchestrator.planning.planner import Span
from orchestrator.planning.refine import footprints_around_steps
from orchestrator.planning.scheduler import Scheduler
from orchestrator.store.folder import SweepFolder
from orchestrator.worker.recording import Recording


class Observer(Protocol):
    """Whoever shows a sweep's progress."""

    def began(self, folder: SweepFolder, nodes: Sequence[Node]) -> None:
        """The sweep has its folder, and is about to measure."""

    def planned(self, points: int) -> None:
        """That many points are now left to run."""

    def advanced(self, points: int) -> None:
        """That many more points are done."""

    def tell(self, message: str) -> None:
        """Passes on a line for the user."""


class Measuring:
    """One `run` or `resume` at work: hands out the missing points and writes down their results."""

    def __init__(
        self, sweep: Sweep, start: Start, spans: Sequence[Span], claims: Claims, recorder: Recorder, observer: Observer
    ) -> None:
        self._claims = claims
        self._sweep, self._start, self._spans, self._recorder, self._observer = sweep, start, spans, recorder, observer
        recording = Recording(sweep.workloads) if start.source == "recorded" and sweep.refine else None
        self._unavailable: Callable[[Point], str | None] = recording.why_unavailable if recording else lambda _: None

    def missing(self) -> list[Span]:
        """The plan's points that have not run, or else those that refine its results."""
        return self._not_run(self._spans) or self._not_run(self._refinements() if self._sweep.refine else [])

    def run(self, cluster: Cluster) -> None:
        """Until nothing is missing, or no GPU is left for what is."""
        try:
            self._run(cluster)
        finally:
            self._recorder.history.to_retry.clear()  # Those that were not reached stay failed, and are not missing.

    def _run(self, cluster: Cluster) -> None:
        if not (spans := self.missing()):
            return
        scheduler = self._scheduler_for(spans)
        with uninterrupted():  # An interrupt that lands inside Ray's start can be lost.
            members = cluster.start(self._first_job(spans, cluster.nodes[0]))
        from orchestrator.cluster.dispatch import Dispatcher

        self._recorder.start_tabulating()
        dispatcher = Dispatcher(self._sweep, members, self._start.cwd, self._observer.tell)
        while True:
            dispatcher.run(scheduler, self._deliver, cluster.check_time)
            if scheduler.waiting:
                if not (plan := self._claims.plan_without(dispatcher.lost_gpus)):
                    return
                self._spans = plan.spans
            if not (spans := self.missing()):
                return
            scheduler = self._scheduler_for(spans)

    def _scheduler_for(self, spans: Sequence[Span]) -> Scheduler:
        scheduler = Scheduler(self._sweep, spans)
        self._observer.planned(scheduler.waiting)
        return scheduler

    def _first_job(self, spans: Sequence[Span], node: Node) -> Job | None:
        batch = next(Scheduler(self._sweep, spans).take(node.name), None)
        return Job.of(self._sweep, batch.site, batch.points(), self._start.cwd) if batch else None

    def _deliver(self, site: Site, points: Sequence[Point], result: BatchResult) -> None:
        self._recorder.deliver(site, points, result)
        self._observer.advanced(len(points))

    def _not_run(self, spans: Sequence[Span]) -> list[Span]:
        is_due = self._recorder.history.is_due
        left = (
            replace(span, footprints=[size for size in span.footprints if is_due(point_id(span.curve.id, size))])
            for span in spans
        )
        return [span for span in left if span.footprints]

    def _refinements(self) -> list[Span]:
        if experiment := experiments.having("search", self._sweep.questions):
            return next_spans(
                experiment, self._sweep, self._start.sweep, self._claims.nodes, self._recorder, self._unavailable
            )
        spans, present = [], {node.name for node in self._start.nodes}
        retried: dict[str, set[int]] = defaultdict(set)
        for curve, footprint in map(self._recorder.history.failures.__getitem__, self._recorder.history.to_retry):
            retried[curve].update([footprint] if footprint else ())
        pinned: dict[int, tuple[Site, ...]] = {}
        for span in {span.curve.id: span for span in self._spans}.values():
            if not span.sites:
                continue
            added = sorted({*footprints_around_steps(self._recorder.costs[span.curve.id]), *retried[span.curve.id]})
            is_excluded = exclusion(exclusions_for(self._sweep.grid, span.curve.axes()), span.sites[0].gpu.l2_bytes)
            available = [
                size for size in added if not (is_excluded(size) or self._unavailable(Point(span.curve, size)))
            ]
            # On the GPU that measured the curve where it is still there, since GPUs differ at the steps.
            gpu = self._recorder.gpu_of_curve.get(span.curve.id)
            same = next((site for site in span.sites if site.gpu.uuid == gpu and site.node in present), None)
            sites = pinned.setdefault(id(same), (same,)) if same else span.sites
            spans.append(replace(span, footprints=available, sites=sites))
        return spans
