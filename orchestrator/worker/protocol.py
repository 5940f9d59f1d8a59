"""What passes between a worker and whoever started it.

A request is the name of a Backend method and its arguments. The worker answers with any number of
`started` messages, then one of `returned`, `refused` (an InputError) or `poisoned`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from orchestrator.model.hardware import Diagnosis, Gpu, Node
    from orchestrator.model.outcome import BatchResult
    from orchestrator.model.sweep import ProfilerSettings
    from orchestrator.model.work import Job

Reply = Literal["started", "returned", "refused", "poisoned"]
# Names the point that is about to run, which a fault or a hang is then blamed on.
Heartbeat = Callable[[str], None]
# In place of a point's id, while the worker queues launches without waiting for those before.
SOME_POINT = "some point"


class PoisonedError(Exception):
    """The process can do no more GPU work."""


class Backend(Protocol):
    def describe(self, settings: ProfilerSettings) -> Node: ...

    def prepare(self, job: Job) -> None: ...

    def run(self, job: Job, heartbeat: Heartbeat) -> BatchResult: ...

    def diagnose_node(self, node: Node, settings: ProfilerSettings) -> list[Diagnosis]: ...

    def diagnose_gpu(self, gpu: Gpu) -> list[Diagnosis]: ...
