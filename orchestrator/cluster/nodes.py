"""The nodes that a sweep's cluster settings stand for, first described and then put to work."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cluster.connection import existing_ray, import_ray, private_ray
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Diagnosis, Gpu, Node
from orchestrator.model.sweep import ClusterSettings, Sweep
from orchestrator.worker.process import START_TIMEOUT_S, Worker

if TYPE_CHECKING:
    from orchestrator.cluster.members import Member

_DRIVER_PATHS = ("/proc/driver/nvidia", "/dev/nvidiactl")
_PLAYBACK = "orchestrator.worker.playback"
_CLOSE_TIMEOUT_S = 2


def resolve_kind(settings: ClusterSettings) -> str:
    if settings.kind != "auto":
        return settings.kind
    return "local" if _has_nvidia_driver() else "recorded"


def _has_nvidia_driver() -> bool:
    """Any trace counts, so that a broken driver is an error and never a quiet playback."""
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


@dataclass
class Cluster:
    sweep: Sweep
    nodes: list[Node]
    absent: dict[str, str]  # GPU nodes that could not join, and why.
    _stack: contextlib.ExitStack
    _members: "list[Member]" = field(default_factory=list)
    _first_worker: tuple[Worker, str, dict[str, str]] | None = None

    def require_nodes(self) -> list[Node]:
        if not self.nodes:
            raise InputError("No node can run anything.\n" + "\n".join(f"{n}: {why}" for n, why in self.absent.items()))
        return self.nodes

    def start(self, first_gpu: Gpu, counting: bool) -> "list[Member]":
        """On this machine Ray starts only now, once there is work, while `first_gpu` gets ready."""
        if self._first_worker:
            first_worker, module, env = self._first_worker
            first_worker.send("prepare", first_gpu, counting)
            self._stack.enter_context(private_ray())
            from orchestrator.cluster.members import enlist_this_machine

            self._members = [enlist_this_machine(self.nodes[0], first_worker, first_gpu, module, env)]
        self._stack.callback(self._close_agents)
        return self._members

    def diagnose(self) -> dict[str, list[Diagnosis]]:
        import ray

        members = self.start(self.nodes[0].gpus[0], False) if self.nodes else []
        refs = [member.agent.diagnose.remote(member.node, self.sweep.profiler) for member in members]
        answers = ray.get(refs, timeout=START_TIMEOUT_S)
        return {member.node.name: answer for member, answer in zip(members, answers, strict=True)}

    def close(self) -> None:
        self._stack.close()

    def _close_agents(self) -> None:
        """Waits briefly for the workers to end, so that the GPUs are free when we return."""
        import ray

        closing = [member.agent.close.remote() for member in self._members]
        ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_TIMEOUT_S)
        for member in self._members:
            ray.kill(member.agent)


@contextlib.contextmanager
def open_cluster(sweep: Sweep, kind: str, will_run: bool = True) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        if kind == "ray":
            import_ray(private=False)
            stack.enter_context(existing_ray(sweep.cluster.address))
            from orchestrator.cluster.members import enlist_cluster

            members, absent = enlist_cluster(sweep)
            yield Cluster(sweep, [member.node for member in members], absent, stack, members)
        else:
            module, env = _PLAYBACK if kind == "recorded" else sweep.cluster.worker, dict(os.environ)
            first_worker = Worker.start(module, env)
            stack.callback(first_worker.close)
            first_worker.send("describe", sweep.profiler)
            if will_run:
                import_ray(private=True)
            yield Cluster(sweep, [first_worker.receive()], {}, stack, _first_worker=(first_worker, module, env))
