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

ReplyKind = Literal["started", "returned", "refused", "poisoned"]
# Names the point that is about to run, which a fault or a hang is then blamed on.
Heartbeat = Callable[[str], None]
# In place of a point's id, while the worker queues launches without waiting for those before.
SOME_POINT = "some point"


class PoisonedError(Exception):
    """The worker can do no more GPU work, as after a kernel fault, and has to be replaced."""


class Backend(Protocol):
    """What a worker process can be asked to do. There is one for real GPUs, and one for the recording."""

    def describe(self, settings: ProfilerSettings) -> Node:
        """Finds this node's GPUs, links and software."""

    def prepare(self, job: Job) -> None:
        """Does the slow parts of a first job ahead of it, such as compiling and starting CUPTI."""

    def run(self, job: Job, heartbeat: Heartbeat) -> BatchResult:
        """Measures as many of the job's points as it has time for, naming each to `heartbeat` first."""

    def diagnose_node(self, node: Node, settings: ProfilerSettings) -> list[Diagnosis]:
        """The checks of `doctor` for the node as a whole."""

    def diagnose_gpu(self, gpu: Gpu) -> list[Diagnosis]:
        """The checks of `doctor` for one GPU."""
