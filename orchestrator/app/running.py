"""`run` and `resume`: from a sweep to its folder, its report and its MLflow runs."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from orchestrator.app.baseline import baseline_for
from orchestrator.app.claiming import Claims
from orchestrator.app.head_start import HeadStart
from orchestrator.app.interrupts import interrupts_held
from orchestrator.app.measuring import Measuring, Observer
from orchestrator.app.planning import refuse_if_empty, refuse_if_narrower
from orchestrator.app.recorder import Recorder
from orchestrator.cluster.nodes import Cluster, open_cluster, resolve_kind
from orchestrator.model.errors import InputError, OutOfTimeError
from orchestrator.model.hardware import Node
from orchestrator.model.journal import Start, StoredSweep, now_ms
from orchestrator.model.sweep import Sweep
from orchestrator.planning.coverage import points_of_unseen_gpus
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.ownership import remember_as_own
from orchestrator.tracking.client import experiment_name, how_to_serve, resolve_uri
from orchestrator.tracking.uploader import Upload, Uploader

if TYPE_CHECKING:
    from orchestrator.app.report import Review
    from orchestrator.model.record import Record

_QUIET_WAIT_S = 5


@dataclass(frozen=True)
class Ending:
    """How a sweep ended: its results, their findings, and where it is in MLflow (None with tracking off)."""

    folder: SweepFolder
    record: "Record"
    review: "Review"
    upload: Upload | None
    interrupted: bool = False


def run_sweep(
    sweep: Sweep,
    config_yaml: str,
    observer: Observer,
    resumed: tuple[SweepFolder, History] | None = None,
    early: HeadStart | None = None,
    session_cluster: Cluster | None = None,
) -> Ending:
    """Plans and measures a sweep, or the rest of the `resumed` one, and writes its folder and MLflow runs.

    `early` has processes that were started ahead. A session's cluster is used as it is, and left running.
    """
    kind, early = resolve_kind(sweep.cluster), early or HeadStart()
    if kind == "declared":
        raise InputError("cluster=declared has no GPUs to run on. Use it with `cachesweep plan`.")
    with contextlib.ExitStack() as stack:
        uploader = None
        if sweep.tracking.enabled:
            uri = resolve_uri(sweep.tracking.uri, Path(sweep.output_dir))
            uploader = early.uploader or stack.enter_context(contextlib.closing(Uploader()))
        cluster = session_cluster or stack.enter_context(
            open_cluster(sweep, kind, gpu_worker=early.gpu_worker, tell=observer.tell)
        )
        source = cluster.require_nodes()[0].source
        history = resumed[1] if resumed else History()
        earlier = history.start if resumed else None
        if earlier and earlier.source != source:
            raise InputError(
                f"This sweep's results are {earlier.source}, and these would be {source}. They cannot mix."
            )
        baseline = baseline_for(sweep, earlier, cluster.nodes)
        claims = Claims(sweep, cluster, history, observer.tell)
        plan = claims.first_plan()
        if resumed:
            folder = resumed[0]
            refuse_if_narrower(plan, sweep, history.start.sweep, claims.nodes)
        else:
            refuse_if_empty(plan)
            folder = SweepFolder.create(Path(sweep.output_dir), sweep.name)
            stack.enter_context(folder.exclusively())
        start = Start(
            id=earlier.id if earlier else folder.path.name,
            at_ms=now_ms(),
            cwd=earlier.cwd if earlier else str(Path.cwd()),
            source=source,
            sweep=StoredSweep.of(sweep),
            nodes=tuple(cluster.nodes),
            gpu_counts=cluster.gpu_counts,
            absent=cluster.absent,
            baseline=baseline,
        )
        recorder = Recorder(folder, history, start, uploader.notify if uploader else lambda: None)
        stack.callback(recorder.close)
        remember_as_own(folder, history)
        folder.write(folder.config, config_yaml)
        if uploader:
            uploader.follow(folder, uri, experiment_name(sweep.tracking, source), partial(_tell_link, observer, folder))
            observer = stack.enter_context(_AlsoToMlflow(observer, uploader))
        observer.began(folder, cluster.nodes)
        cluster.tell_of_absent(observer.tell)
        if unseen := points_of_unseen_gpus(plan, history.gpu_counts()):
            granted = f"{len(cluster.uuids):,} of the cluster's {sum(history.gpu_counts()):,} GPUs"
            observer.tell(f"This sweep has {granted}. The points of the others are left for `cachesweep resume`.")
        measuring = Measuring(sweep, start, plan.spans, claims, recorder, observer)
        interrupted = False
        try:
            recorder.skip(plan.skips)
            measuring.run(cluster)
        except KeyboardInterrupt:
            interrupted = True
        except OutOfTimeError as error:
            observer.tell(f"Stopping. {error}")
        # Slurm's signal can come after it has ended the nodes, and so the measuring.
        with interrupts_held() as held:
            reviewing = recorder.end(unseen + sum(len(span.footprints) for span in measuring.missing()))
            if uploader:
                reviewing.add_done_callback(lambda _: uploader.end_input())
            if not session_cluster:
                cluster.close()  # Ray stops while the report is written and MLflow gets the last files.
            record, review = reviewing.result()
        return Ending(folder, record, review, upload_from(uploader, observer), interrupted or bool(held))


def upload_from(uploader: Uploader | None, observer: Observer) -> Upload | None:
    """Waits for MLflow to have the whole sweep, and says so if that takes long."""
    if uploader and not uploader.is_done_within(_QUIET_WAIT_S):
        observer.tell("The results are on disk, and MLflow is still taking them. After Ctrl-C it goes on by itself.")
    return uploader.wait() if uploader else None


def _tell_link(observer: Observer, folder: SweepFolder, upload: Upload) -> None:
    observer.tell(f"Watch it in MLflow at {upload.link}{how_to_serve(upload.uri, folder.path.parent)}")


class _AlsoToMlflow:
    """An Observer that passes progress, messages and a fatal error on to the uploader, since the journal has none."""

    def __init__(self, observer: Observer, uploader: Uploader) -> None:
        self._observer, self._uploader, self._points_left = observer, uploader, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception):
            self._uploader.notify(message=str(error))

    def began(self, folder: SweepFolder, nodes: Sequence[Node]) -> None:
        self._observer.began(folder, nodes)

    def planned(self, points: int) -> None:
        self._points_left = points
        self._uploader.notify(points)
        self._observer.planned(points)

    def advanced(self, points: int) -> None:
        self._points_left = max(0, self._points_left - points)
        self._uploader.notify(self._points_left)
        self._observer.advanced(points)

    def tell(self, message: str) -> None:
        self._uploader.notify(message=message)
        self._observer.tell(message)
