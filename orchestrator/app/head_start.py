"""Processes that are slow to start, begun before the config is even read. Keep its imports light."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.report.drawing import stop_engines, warm_up
from orchestrator.tracking.uploader import Uploader
from orchestrator.worker.process import GPU_WORKER, Worker

_NO_LOCAL_GPU = {"cluster=ray", "cluster=slurm", "cluster=recorded"}
_ATLAS_PLOTS = 70  # Roughly.


@dataclass(frozen=True)
class HeadStart:
    """A sweep takes those that it turns out to need."""

    uploader: Uploader | None = None
    gpu_worker: Worker | None = None


@contextlib.contextmanager
def head_start(overrides: Sequence[str], libraries: Sequence[str] = ()) -> Iterator[HeadStart]:
    """`libraries` are those that the worker will need for a function."""
    with contextlib.ExitStack() as stack:
        worker = uploader = None
        if Path("/dev/nvidiactl").exists() and _NO_LOCAL_GPU.isdisjoint(overrides):
            worker = stack.enter_context(contextlib.closing(Worker.start(GPU_WORKER, dict(os.environ))))
            worker.send("start_up", libraries)
        if "tracking=none" not in overrides:
            uploader = stack.enter_context(contextlib.closing(Uploader()))
        stack.callback(stop_engines)
        warm_up(_ATLAS_PLOTS if "experiment=atlas" in overrides else 0)
        yield HeadStart(uploader, worker)
