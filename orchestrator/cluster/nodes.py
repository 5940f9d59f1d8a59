"""The nodes that a sweep's cluster settings stand for, first described and then put to work."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.cluster.connection import existing_ray, import_ray, private_ray
from orchestrator.cluster.locks import GpuLocks
from orchestrator.cluster.slurm_job import SlurmJob
from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.model.hardware import Diagnosis, Node
from orchestrator.model.sweep import ClusterSettings, Sweep
from orchestrator.model.work import Job
from orchestrator.worker.process import GPU_WORKER, START_TIMEOUT_S, Worker

if TYPE_CHECKING:
    from orchestrator.cluster.enlisting import Roster
    from orchestrator.cluster.members import Member

_DRIVER_PATHS = ("/proc/driver/nvidia", "/dev/nvidiactl")
_PLAYBACK = "orchestrator.worker.playback"
_CLOSE_TIMEOUT_S = 2


def resolve_kind(settings: ClusterSettings) -> str:
    """The kind of cluster, with `auto` made `local` where there is an NVIDIA driver and else `recorded`."""
    if settings.kind != "auto":
        return settings.kind
    return "local" if _has_nvidia_driver() else "recorded"


def _has_nvidia_driver() -> bool:
    """Any sign of one counts, so that a broken driver is an error and never a silent playback."""
    if any(Path(path).exists() for path in _DRIVER_PATHS):
        return True
    for library in ("libcuda.so.1", "libnvidia-ml.so.1"):
        try:
            ctypes.CDLL(library)
        except OSError as error:
            if str(error).startswith(f"{library}: cannot open shared object file"):
                continue
        return True
    return False


def _tell_stderr(message: str) -> None:
    print(message, file=sys.stderr)


@dataclass(frozen=True)
class _FirstWorker:
    """The worker that starts on this machine before Ray does. It describes the node, then the agent adopts it."""

    worker: Worker
    module: str
    env: dict[str, str]
    locks: GpuLocks


@dataclass
class Cluster:
    """The nodes that a sweep can use."""

    sweep: Sweep
    nodes: list[Node]
    absent: dict[str, str]  # GPU nodes that could not join, and why.
    _stack: contextlib.ExitStack
    _members: "list[Member]" = field(default_factory=list)
    _first: _FirstWorker | None = None
    gpu_counts: tuple[int, ...] = ()  # Of each node of the cluster, whether or not this sweep was granted them.
    check_time: Callable[[], None] = lambda: None  # Raises OutOfTimeError.
    claimed: set[str] = field(default_factory=set)
    _is_started: bool = False

    @property
    def uuids(self) -> set[str]:
        """The UUIDs of all GPUs of the nodes that joined."""
        return {gpu.uuid for node in self.nodes for gpu in node.gpus}

    def taken_by_other_sweeps(self, without: frozenset[str] = frozenset()) -> frozenset[str]:
        """The UUIDs of the GPUs that other sweeps have locked. Those in `without` are not asked."""
        return frozenset().union(*self._use_locks("held_elsewhere", self.uuids - without).values())

    def claim(self, uuids: set[str]) -> bool:
        """Keeps other sweeps off all of these GPUs until this one ends, or else takes none of them."""
        wanted = uuids - self.claimed
        if all(self._use_locks("acquire", wanted).values()):
            self.claimed |= wanted
            return True
        self._use_locks("release", wanted)
        return False

    def describe_again(self) -> None:
        """Reads the nodes anew, since free memory and who is on each GPU change when another sweep ends."""
        if self._first and not self._is_started:
            self.nodes = [self._first.worker.call("describe", self.sweep.profiler)]
            return
        refs = [member.agent.describe.remote(self.sweep.profiler) for member in self._members]
        for member, node in zip(self._members, self._answers(refs), strict=True):
            member.node = node.model_copy(update={"name": member.node.name})
        self.nodes = [member.node for member in self._members]

    def require_nodes(self) -> list[Node]:
        """The nodes. Raises InputError, with each absent node's reason, where none has joined."""
        if not self.nodes:
            raise InputError("No node can run anything.\n" + "\n".join(f"{n}: {why}" for n, why in self.absent.items()))
        return self.nodes

    def tell_of_absent(self, tell: Callable[[str], None] = _tell_stderr) -> None:
        """Tells the user which nodes were left out, and why."""
        for node, why in self.absent.items():
            tell(f"Left out {node}. {why}")

    def start(self, first_job: Job | None = None) -> "list[Member]":
        """Gives the nodes with their agents running.

        On this machine Ray starts only now, once there is work, while a GPU gets ready for `first_job`.
        """
        if self._is_started:
            return self._members
        self._is_started = True
        if first := self._first:
            if first_job:
                first.worker.send("prepare", first_job)
            self._stack.enter_context(private_ray())
            from orchestrator.cluster.members import enlist_this_machine

            gpu = first_job.site.gpu if first_job else self.nodes[0].gpus[0]
            self._members = [enlist_this_machine(self.nodes[0], first.worker, gpu, first.module, first.env)]
        self._stack.callback(self._close_agents)
        return self._members

    def diagnose(self) -> dict[str, list[Diagnosis]]:
        """The checks of `doctor`, by node name."""
        members = self.start() if self.nodes else []
        refs = [member.agent.diagnose.remote(member.node, self.sweep.profiler) for member in members]
        return {member.node.name: answer for member, answer in zip(members, self._answers(refs), strict=True)}

    def close(self) -> None:
        """Ends the agents and their workers, and Ray too if this sweep started it."""
        self._stack.close()

    def _use_locks(self, method: str, uuids: set[str]) -> dict[str, Any]:
        """Calls a method of each node's GpuLocks with its share of `uuids`. A recording has no GPU to lock."""
        shares = {node.name: [gpu.uuid for gpu in node.gpus if gpu.uuid in uuids] for node in self.nodes}
        if self._first:
            node = self.nodes[0]
            return (
                {} if node.source == "recorded" else {node.name: getattr(self._first.locks, method)(shares[node.name])}
            )
        asked = [member for member in self._members if shares[member.node.name]]
        refs = [member.agent.use_locks.remote(method, shares[member.node.name]) for member in asked]
        return dict(zip((member.node.name for member in asked), self._answers(refs), strict=True))

    def _answers(self, refs: list[Any]) -> list[Any]:
        import ray

        try:
            answers: list[Any] = ray.get(refs, timeout=START_TIMEOUT_S)
        except ray.exceptions.RayError as error:
            raise CachesweepError(f"A node stopped answering: {str(error).strip().splitlines()[0]}") from None
        for error_or_answer in answers:
            if isinstance(error_or_answer, CachesweepError):
                raise error_or_answer
        return answers

    def _close_agents(self) -> None:
        """Waits briefly for the workers to end, so that the GPUs are free when we return."""
        import ray

        from orchestrator.cluster.head_calls import kill_agent

        closing = [member.agent.close.remote() for member in self._members]
        ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_TIMEOUT_S)
        for member in self._members:
            kill_agent(member.agent)


def _cluster_of(sweep: Sweep, roster: "Roster", stack: contextlib.ExitStack) -> Cluster:
    nodes = [member.node for member in roster.members]
    return Cluster(sweep, nodes, roster.absent, stack, roster.members, gpu_counts=roster.gpu_counts)


@contextlib.contextmanager
def open_cluster(
    sweep: Sweep,
    kind: str,
    will_run: bool = True,
    gpu_worker: Worker | None = None,
    tell: Callable[[str], None] = _tell_stderr,
) -> Iterator[Cluster]:
    """Finds and describes the nodes of a kind of cluster, and ends what it started on leaving.

    Without `will_run`, no autoscaler is asked for nodes. `gpu_worker` is a worker that was started ahead of time.
    """
    with contextlib.ExitStack() as stack:
        if not will_run:  # Ray prints news such as a node's death to stdout, which `plan --json` needs for itself.
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        if kind == "ray":
            import_ray(private=False)
            stack.enter_context(existing_ray(sweep.cluster.address))
            from orchestrator.cluster.autoscaling import await_expected_nodes
            from orchestrator.cluster.ray_cluster import enlist_ray_cluster

            if will_run:
                await_expected_nodes(sweep, tell)
            yield _cluster_of(sweep, enlist_ray_cluster(sweep), stack)
        elif kind == "slurm":
            job = SlurmJob(sweep.cluster.stop_early_s)
            job.check_time()
            import_ray(private=True)
            from orchestrator.cluster.slurm import enlist_slurm_job

            cluster = _cluster_of(sweep, enlist_slurm_job(sweep, job, stack, tell), stack)
            cluster.check_time = job.check_time
            yield cluster
        else:
            module, env = _PLAYBACK if kind == "recorded" else sweep.cluster.worker or GPU_WORKER, dict(os.environ)
            first = _FirstWorker(
                gpu_worker if gpu_worker and module == GPU_WORKER else Worker.start(module, env),
                module,
                env,
                GpuLocks(),
            )
            stack.callback(first.locks.release)
            stack.callback(first.worker.close)
            first.worker.send("describe", sweep.profiler)
            if will_run:
                import_ray(private=True)
            yield Cluster(sweep, [first.worker.receive()], {}, stack, _first=first)
