"""The Ray actor that owns one node's GPUs."""

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from orchestrator.cluster.locks import GpuLocks
from orchestrator.model.errors import CachesweepError
from orchestrator.model.hardware import Diagnosis, Node
from orchestrator.model.outcome import BatchResult
from orchestrator.model.sweep import ProfilerSettings
from orchestrator.model.work import Job
from orchestrator.worker.process import Handover, Worker
from orchestrator.worker.supervisor import Supervisor


class Agent:
    """Runs a node's jobs, each in the worker of its GPU.

    Errors are returned, not raised, so that they arrive as themselves and not wrapped in Ray's.
    """

    def __init__(self, worker_module: str, env: dict[str, str] | None, uuids: Sequence[str]) -> None:
        # With no `env`, workers inherit the CUDA_VISIBLE_DEVICES in which Ray names what it granted.
        self._module, self._env, self._uuids = worker_module, env, uuids
        self._supervisors: dict[str, Supervisor] = {}
        self._spare: list[Worker] = []  # The one that described the node; it has no context yet.
        # On a private Ray the driver holds the locks, since it needs them before Ray has started.
        self._locks = GpuLocks() if env is None else None

    def _start_worker(self, uuid: str | None = None) -> Worker:
        with contextlib.suppress(IndexError):
            return self._spare.pop()
        if not uuid or uuid not in self._uuids:
            return Worker.start(self._module, self._env)
        # Its own GPU first, since users' Python means that one by cuda:0. An only GPU may come after an unusable one.
        visible = ",".join(sorted(self._uuids, key=uuid.__ne__))
        return Worker.start(self._module, {**(self._env or os.environ), "CUDA_VISIBLE_DEVICES": visible})

    def _supervisor(self, uuid: str) -> Supervisor:
        return self._supervisors.setdefault(uuid, Supervisor(partial(self._start_worker, uuid)))

    def ping(self) -> None:
        """Answers at once, to show that the node is alive."""

    def adopt(self, uuid: str, handover: Handover) -> None:
        """Takes over a worker that the driver started for this GPU before Ray was up."""
        self._supervisors[uuid] = Supervisor(partial(self._start_worker, uuid), Worker.adopt(handover))

    def describe(self, settings: ProfilerSettings) -> Node | CachesweepError:
        """Has a worker find the node's GPUs and links. That worker is kept for the first job."""
        worker = self._start_worker()
        try:
            node: Node = worker.call("describe", settings)
        except CachesweepError as error:
            worker.close()
            return error
        self._spare.append(worker)
        self._uuids = [gpu.uuid for gpu in node.gpus]
        return node

    def use_locks(self, method: str, uuids: Sequence[str]) -> object:
        """Calls a method of this node's GpuLocks, by its name."""
        try:
            return getattr(self._locks, method)(uuids)
        except CachesweepError as error:
            return error

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Starts the workers of these jobs side by side, and has each compile and start CUPTI."""
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job: self._supervisor_for(job).prepare(job), jobs))

    def run(self, job: Job) -> BatchResult | CachesweepError:
        """Measures a job. An error means that no worker can run on its GPU."""
        try:
            return self._supervisor_for(job).run(job)
        except CachesweepError as error:
            return error

    def _supervisor_for(self, job: Job) -> Supervisor:
        if self._locks:
            # They are held already, unless this agent replaces one that died.
            self._locks.wait_for(job.site.uuids)
        if job.is_of_programs or any(gpu.exclusive for gpu in job.site.others):
            # The other GPUs' idle workers would hold the counters that a program may need, or the only context.
            for uuid in job.site.uuids[1:]:
                self._supervisor(uuid).close()
        return self._supervisor(job.site.gpu.uuid)

    def diagnose(self, node: Node, settings: ProfilerSettings) -> list[Diagnosis]:
        """Runs the checks of `doctor` for the node and for each of its GPUs."""
        requests = [(node.gpus[0], "node", ("diagnose_node", node, settings))]
        requests += [(gpu, f"gpu{gpu.index}", ("diagnose_gpu", gpu)) for gpu in node.gpus]  # type: ignore[misc]
        found: list[Diagnosis] = []
        for gpu, check, request in requests:
            supervisor = self._supervisor(gpu.uuid)
            try:
                found += supervisor.worker.call(*request)
            except CachesweepError as error:
                supervisor.close()
                found.append(
                    Diagnosis(check=check, ok=False, found=str(error), fix="Check that nvidia-smi works there.")
                )
        return found

    def close(self) -> None:
        """Ends every worker and releases the GPUs' locks."""
        for supervisor in self._supervisors.values():
            supervisor.stop()
        if self._locks:
            self._locks.release()
