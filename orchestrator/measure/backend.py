"""The worker process for a real GPU. It imports no ray, mlflow or pandas."""

import contextlib
import threading
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from orchestrator.worker.imported_files import ImportedFiles
from orchestrator.worker.protocol import PoisonedError
from orchestrator.worker.serve import serve

if TYPE_CHECKING:
    from orchestrator.measure.batch import Measurer
    from orchestrator.model.hardware import Diagnosis, Gpu, Node
    from orchestrator.model.outcome import BatchResult
    from orchestrator.model.sweep import ProfilerSettings
    from orchestrator.model.work import Job
    from orchestrator.worker.protocol import Heartbeat


class GpuBackend:
    """The Backend for real GPUs. It imports inside methods: the watchdog forks first, and must not inherit CUDA."""

    def __init__(self) -> None:
        self._measurers: dict[str, Measurer] = {}
        self._counting_factors: dict[str, float] = {}  # It outlives a measurer, which ends whenever ncu runs.
        self._imported, self._sweep_token = ImportedFiles(), ""

    def _measurer(self, uuid: str) -> "Measurer":
        from orchestrator.measure.batch import Measurer

        if uuid not in self._measurers or self._measurers[uuid].workspace.is_closed:
            self._measurers[uuid] = Measurer(uuid)
        return self._measurers[uuid]

    def _measurer_for(self, job: "Job") -> "Measurer":
        from orchestrator.gpu.driver import device_of

        if job.runs_python and int(device_of(job.site.gpu.uuid)):
            # Only the worker that described the node can be in this state, and the next is started for its GPU.
            raise PoisonedError("This worker's GPU is not the one that Python code would get as cuda:0.")
        if job.runs_python and job.sweep_token != self._sweep_token:
            self._sweep_token = job.sweep_token
            if self._imported.have_changed():
                raise PoisonedError("A file that this worker has imported has changed.")
        return self._measurer(job.site.gpu.uuid)

    def start_up(self, libraries: Sequence[str] = ()) -> None:
        """Loads what a sweep will need, but makes no context, since the GPU may be another sweep's."""
        from orchestrator.model.operation import IMPORTING_THREAD

        threading.Thread(target=_import_all, args=(libraries,), name=IMPORTING_THREAD, daemon=True).start()
        import orchestrator.gpu.discover
        import orchestrator.measure.batch  # noqa: F401
        from orchestrator.gpu.driver import visible_devices
        from orchestrator.measure.cupti_api import call

        with contextlib.suppress(Exception):  # `describe` and the first job meet the same trouble, and explain it.
            visible_devices()
            call("ProfilerInitialize")

    def describe(self, settings: "ProfilerSettings") -> "Node":
        from orchestrator.gpu.discover import discover
        from orchestrator.measure import cupti_api
        from orchestrator.measure.ncu import find_ncu, ncu_version

        node = discover()
        node.software["cupti"] = str(cupti_api.version())
        if (ncu := find_ncu(settings)) and (version := ncu_version(ncu)):
            node.software["ncu"] = version
        return node

    def prepare(self, job: "Job") -> None:
        self._measurer_for(job).warm_up(job)

    def run(self, job: "Job", heartbeat: "Heartbeat") -> "BatchResult":
        result = self._measurer_for(job).run(job, heartbeat, self._counting_factors)
        if job.runs_python:
            self._imported.note()
        return result

    def diagnose_node(self, node: "Node", settings: "ProfilerSettings") -> "list[Diagnosis]":
        from orchestrator.measure.diagnose import diagnose_node

        return diagnose_node(node, settings)

    def diagnose_gpu(self, gpu: "Gpu") -> "list[Diagnosis]":
        from orchestrator.measure.diagnose import diagnose_gpu

        return list(diagnose_gpu(gpu, self._measurer))


def _import_all(libraries: Sequence[str]) -> None:
    """Imports a function's libraries ahead of it. PyTorch takes seconds, in which CUDA and CUPTI can start."""
    for name in libraries:
        with contextlib.suppress(Exception):  # The user's own import says why.
            import_module(name)
            if name == "triton":  # Its first launch hashes its own files, which needs no GIL.
                threading.Thread(target=import_module("triton.runtime.cache").triton_key, daemon=True).start()


if __name__ == "__main__":
    serve(GpuBackend())
