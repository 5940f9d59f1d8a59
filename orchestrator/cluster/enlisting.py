"""Puts an agent on many nodes side by side, and learns what each has or why it cannot join."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import ray
from ray.exceptions import RayError

from orchestrator.cluster.head_calls import kill_agent
from orchestrator.cluster.members import Member, on_node, start_agent
from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.model.sweep import Expectation, Sweep
from orchestrator.worker.process import GPU_WORKER, START_TIMEOUT_S


@dataclass(frozen=True)
class Roster:
    """The nodes that joined a sweep, and why each of the others did not."""

    members: list[Member]
    absent: dict[str, str]  # Why, by the name that the node would have had.
    gpu_counts: tuple[int, ...]  # Of every node, present or not.

    @classmethod
    def of(
        cls,
        expect: Expectation,
        members: list[Member],
        absent: Mapping[str, str],
        gpu_counts: Sequence[int | None],
        why_missing: str,
    ) -> Self:
        """Also lists as absent the expected nodes that were not seen. One of unknown size counts as the largest."""
        seen = {*absent, *(member.node.name for member in members)}
        missing = expect.not_among(seen)
        counts = [*gpu_counts, *[None] * max(len(missing), (expect.node_count or 0) - len(gpu_counts))]
        usual = expect.gpus_per_node or max(filter(None, counts), default=1)
        return cls(
            sorted(members, key=lambda member: member.node.name),
            {name: why.strip() for name, why in sorted({**absent, **dict.fromkeys(missing, why_missing)}.items())},
            tuple(usual if count is None else count for count in counts),
        )


class Enlistment:
    """Checks the code on each node, starts an agent there, and notes why any fails. Keys are Ray's node ids."""

    def __init__(self, sweep: Sweep, names: Mapping[str, str]) -> None:
        self._sweep, self._names = sweep, names
        self._patience_s = 2 * sweep.cluster.node_timeout_s
        self.failures: dict[str, str] = {}

    def absent(self) -> dict[str, str]:
        """Why each node that failed cannot join, by its name."""
        return {self._names[key]: why for key, why in self.failures.items()}

    def check_builds(self) -> list[str]:
        """The ids of the nodes that answer. Raises InputError if one has another build of cachesweep."""
        ask_build: Any = ray.remote(_build_reader())
        builds = self._gather({key: ask_build.options(**on_node(key)).remote() for key in self._names})
        own = _build_reader()()
        if others := [f"{self._names[key]} has {build}" for key, build in builds.items() if build != own]:
            raise InputError(f"This machine has {own}, but {'; '.join(others)}. Install the same one on every node.")
        return list(builds)

    def start_agents(self, gpus: Mapping[str, int]) -> list[Member]:
        """Starts the agents and has each describe its node. `gpus` is how many each asks Ray for."""
        module = self._sweep.cluster.worker or GPU_WORKER
        agents = {key: start_agent(key, count, module, None, None) for key, count in gpus.items()}
        started = self._gather({key: agent.ping.remote() for key, agent in agents.items()})
        nodes = self._gather(
            {key: agents[key].describe.remote(self._sweep.profiler) for key in started}, START_TIMEOUT_S
        )
        for key in agents.keys() - nodes.keys():
            kill_agent(agents[key])
        return [Member(node, key, gpus[key], module, None, agents[key]) for key, node in nodes.items()]

    def _gather(self, refs: Mapping[str, Any], describing_s: float | None = None) -> dict[str, Any]:
        deadline, answers = time.monotonic() + (describing_s or self._patience_s), {}
        for key, ref in refs.items():
            try:
                answer = ray.get(ref, timeout=max(deadline - time.monotonic(), 0.01))
            except ray.exceptions.GetTimeoutError:
                answer = CachesweepError(
                    f"Its NVIDIA driver did not answer in {describing_s:g} s."
                    if describing_s
                    else f"It did not answer in {self._patience_s:g} s (cluster.node_timeout_s)."
                )
            except RayError as error:
                answer = CachesweepError(str(error).strip().splitlines()[-1])
            if isinstance(answer, CachesweepError):
                self.failures[key] = str(answer)
            else:
                answers[key] = answer
        return answers


def _build_reader() -> Any:
    # Nested, so that it travels by value and runs on a node that has another version, or none.
    def read_build() -> str:
        import hashlib
        from pathlib import Path

        try:
            import orchestrator
        except ImportError:
            return "no cachesweep"
        root = Path(orchestrator.__file__).parent
        # Workloads travel with a job, and only a wheel has them inside the package.
        sources = (path for path in root.rglob("*") if not path.is_relative_to(root / "workloads"))
        code = b"".join(path.read_bytes() for path in sorted(sources) if path.suffix in (".py", ".cu", ".cuh"))
        return f"cachesweep {getattr(orchestrator, '__version__', '?')} (code {hashlib.sha256(code).hexdigest()[:8]})"

    return read_build
