"""The process behind the Python API. It runs sweeps one after another, on a cluster that it keeps for a session."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.app.head_start import HeadStart
from orchestrator.app.requests import Request
from orchestrator.tracking.uploader import Uploader

if TYPE_CHECKING:
    from orchestrator.app.measuring import Observer
    from orchestrator.app.running import Ending
    from orchestrator.cluster.nodes import Cluster


class OtherClusterError(Exception):
    """A sweep names another cluster than the one that is kept, and Ray cannot change within a process."""


class Server:
    """Runs the Python API's requests. `stack` closes the cluster that it keeps."""

    def __init__(self, early: HeadStart, stack: contextlib.ExitStack) -> None:
        self._early, self._stack = early, stack
        self._cluster: Cluster | None = None
        self._has_tried = False

    @property
    def is_ready(self) -> bool:
        """Whether it can take another sweep after an error. A worker that failed to describe its node is gone."""
        return not self._has_tried or bool(self._cluster and self._cluster.nodes)

    def run(self, request: Request, observer: "Observer") -> "Ending":
        """Runs one sweep in the caller's working folder, and starts the cluster if this is a session's first."""
        from orchestrator.app.planning import load_sweep
        from orchestrator.app.running import run_sweep
        from orchestrator.cluster.nodes import open_cluster, resolve_kind

        os.chdir(request.cwd)
        sweep, config_yaml = load_sweep(request.overrides, Path(request.config_dir) if request.config_dir else None)
        sweep = sweep.model_copy(update={"callers_gpus": tuple(request.callers_gpus)})
        if self._cluster and (self._cluster.sweep.cluster, self._cluster.sweep.expect) != (sweep.cluster, sweep.expect):
            raise OtherClusterError
        self._has_tried = True
        if not (self._cluster or request.is_last or (kind := resolve_kind(sweep.cluster)) == "declared"):
            self._cluster = self._stack.enter_context(open_cluster(sweep, kind, gpu_worker=self._early.gpu_worker))
        early = self._early
        if sweep.tracking.enabled and not request.is_last:
            # Now, since importing MLflow can take longer than this sweep.
            self._early = HeadStart(self._stack.enter_context(contextlib.closing(Uploader())))
        with contextlib.ExitStack() as stack:
            if early.uploader and sweep.tracking.enabled:
                stack.callback(early.uploader.close)
            return run_sweep(sweep, config_yaml, observer, early=early, session_cluster=self._cluster)
