"""`run` and `resume`: from a sweep to its folder, its report and its MLflow runs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from orchestrator.app.interrupts import uninterrupted
from orchestrator.app.planning import plan_on, refuse_if_empty, refuse_if_narrower
from orchestrator.app.recorder import Recorder
from orchestrator.cluster.nodes import Cluster, open_cluster, resolve_kind
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Node, Site
from orchestrator.model.journal import Start, now_ms
from orchestrator.model.outcome import BatchResult
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Point, point_id
from orchestrator.planning.planner import Span
from orchestrator.planning.refine import footprints_around_steps
from orchestrator.planning.scheduler import Scheduler
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.secrets import redacted
from orchestrator.tracking.client import resolve_uri
from orchestrator.tracking.uploader import Upload, Uploader
from orchestrator.worker.recording import Recording

if TYPE_CHECKING:
    from orchestrator.app.report import Review
    from orchestrator.model.record import Record

_QUIET_WAIT_S = 5


class Observer(Protocol):
    def began(self, folder: SweepFolder, nodes: Sequence[Node]) -> None: ...

    def planned(self, points: int) -> None: ...

    def advanced(self, points: int) -> None: ...

    def tell(self, message: str) -> None: ...


@dataclass(frozen=True)
class Ending:
    folder: SweepFolder
    record: "Record"
    review: "Review"
    upload: Upload | None
    interrupted: bool = False


def run_sweep(
    sweep: Sweep, config_yaml: str, observer: Observer, resumed: tuple[SweepFolder, History] | None = None
) -> Ending:
    kind = resolve_kind(sweep.cluster)
    if kind == "declared":
        raise InputError("cluster=declared has no GPUs to run on. Use it with `cachesweep plan`.")
    with contextlib.ExitStack() as stack:
        uploader = stack.enter_context(uploader_for(sweep, Path(sweep.output_dir)))
        cluster = stack.enter_context(open_cluster(sweep, kind))
        present = cluster.require_nodes()
        source = present[0].source
        earlier = resumed[1].start if resumed else None
        if earlier and earlier.source != source:
            raise InputError(
                f"This sweep's results are {earlier.source}, and these would be {source}. They cannot mix."
            )
        nodes = _with_absent_nodes(present, resumed[1].nodes_ever() if resumed else ())
        plan = plan_on(sweep, nodes)
        if resumed:
            folder, history = resumed
            refuse_if_narrower(plan, sweep, history.start.sweep, nodes)
        else:
            refuse_if_empty(plan)
            folder, history = SweepFolder.create(Path(sweep.output_dir), sweep.name), History()
            stack.enter_context(folder.exclusively())
        start = Start(
            id=earlier.id if earlier else folder.path.name,
            at_ms=now_ms(),
            cwd=earlier.cwd if earlier else str(Path.cwd()),
            source=source,
            sweep=sweep,
            nodes=tuple(present),
        )
        recorder = Recorder(folder, history, start, uploader.nudge if uploader else lambda: None)
        stack.callback(recorder.close)
        folder.write(folder.config, redacted(config_yaml))
        if uploader:
            uploader.follow(folder, experiment_name(start))
        observer.began(folder, present)
        for node, why in cluster.absent.items():
            observer.tell(f"Left out {node}. {why}")
        measuring = _Measuring(start, plan.spans, recorder, observer)
        interrupted = False
        try:
            recorder.skip(plan.skips)
            measuring.run(cluster)
        except KeyboardInterrupt:
            interrupted = True
        record = recorder.end(sum(len(span.footprints) for span in measuring.missing()))
        from orchestrator.app.report import write_report

        review = write_report(folder, record)
        if uploader:
            uploader.release()
        cluster.close()  # Ray stops while MLflow gets the last files.
        return Ending(folder, record, review, upload_from(uploader, observer), interrupted)


def upload_from(uploader: Uploader | None, observer: Observer) -> Upload | None:
    if uploader and not uploader.is_done_within(_QUIET_WAIT_S):
        observer.tell("The results are on disk, and MLflow is still taking them. After Ctrl-C it goes on by itself.")
    return uploader.wait() if uploader else None


def experiment_name(start: Start) -> str:
    """Recorded runs never share an experiment with measured ones."""
    return start.sweep.tracking.experiment + ("-recorded" if start.source == "recorded" else "")


@contextlib.contextmanager
def uploader_for(sweep: Sweep, output_dir: Path) -> Iterator[Uploader | None]:
    """Started first, so that MLflow is imported while Ray and CUDA start."""
    if not sweep.tracking.enabled:
        yield None
        return
    uploader = Uploader(resolve_uri(sweep.tracking.uri, output_dir))
    try:
        yield uploader
    finally:
        uploader.leave()


def _with_absent_nodes(present: Sequence[Node], earlier: Sequence[Node]) -> list[Node]:
    """Work that only an absent GPU can do stays in the plan, and so stays owed."""
    here = {gpu.uuid for node in present for gpu in node.gpus}
    names = {node.name for node in present}
    nodes = list(present)
    for node in earlier:
        if any(gpu.uuid not in here for gpu in node.gpus):
            # Marked busy, so that no curve prefers them to a GPU that is here.
            gpus = tuple(gpu.model_copy(update={"busy": True}) for gpu in node.gpus)
            nodes.append(node.model_copy(update={"name": node.name + " (absent)" * (node.name in names), "gpus": gpus}))
    return nodes


class _Measuring:
    def __init__(self, start: Start, spans: Sequence[Span], recorder: Recorder, observer: Observer) -> None:
        self._start, self._spans, self._recorder, self._observer = start, spans, recorder, observer
        recording = Recording(start.sweep.workloads) if start.source == "recorded" and start.sweep.refine else None
        self._unavailable: Callable[[Point], str | None] = recording.why_unavailable if recording else lambda _: None

    def missing(self) -> list[Span]:
        """The plan's points that have not run, or else the footprints that would sharpen its curves."""
        return self._not_run(self._spans) or self._not_run(self._refinements() if self._start.sweep.refine else [])

    def run(self, cluster: Cluster) -> None:
        if not (spans := self.missing()):
            return
        self._observer.planned(sum(len(span.footprints) for span in spans))
        present = {gpu.uuid: gpu for node in cluster.nodes for gpu in node.gpus}
        first = next((site.gpu for site in spans[0].sites if site.gpu.uuid in present), next(iter(present.values())))
        with uninterrupted():  # An interrupt that lands inside Ray's start can be lost.
            members = cluster.start(first, counting=any(span.curve.profiler != "none" for span in spans))
        from orchestrator.cluster.dispatch import Dispatcher

        dispatcher = Dispatcher(self._start.sweep, members, self._start.cwd, self._observer.tell)
        while True:
            scheduler = Scheduler(self._start.sweep, spans)
            dispatcher.run(scheduler, self._deliver)
            if scheduler.waiting or not (spans := self.missing()):
                return
            self._observer.planned(sum(len(span.footprints) for span in spans))

    def _deliver(self, site: Site, points: Sequence[Point], result: BatchResult) -> None:
        self._recorder.deliver(site, points, result)
        self._observer.advanced(len(points))

    def _not_run(self, spans: Sequence[Span]) -> list[Span]:
        left = (
            replace(
                span,
                footprints=[s for s in span.footprints if not self._recorder.has_run(point_id(span.curve.id, s))],
            )
            for span in spans
        )
        return [span for span in left if span.footprints]

    def _refinements(self) -> list[Span]:
        spans = []
        pinned: dict[int, tuple[Site, ...]] = {}
        for span in {span.curve.id: span for span in self._spans}.values():
            added = footprints_around_steps(self._recorder.costs[span.curve.id])
            available = [size for size in added if not self._unavailable(Point(span.curve, size))]
            # On the GPU that measured the curve where it is still there, since GPUs differ at the steps.
            gpu = self._recorder.gpu_of_curve.get(span.curve.id)
            same = next((site for site in span.sites if site.gpu.uuid == gpu and site.node in self._start_nodes), None)
            spans.append(
                replace(
                    span,
                    footprints=available,
                    sites=pinned.setdefault(id(same), (same,)) if same else span.sites,
                )
            )
        return spans

    @property
    def _start_nodes(self) -> set[str]:
        return {node.name for node in self._start.nodes}
