"""The GPU work that a workload makes of one point. It is all that the timer and the profilers know of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError
from orchestrator.model.work import Point

# An operation can move its buffers up by as much as this, for the timer to see what their addresses do to its time.
MOST_RELOCATION_BYTES = 8 * 2**20
IN_WORKER = "CACHESWEEP_WORKER"  # An environment variable that is set where users' Python is measured.
IMPORTING_THREAD = "importing"  # The name of a worker's thread that imports libraries ahead of the user's Python.


@dataclass(frozen=True)
class Declaration:
    """The bytes, flops and counts that a workload says one run has. Rates and checks are worked out from them."""

    bytes_moved: float | None = None
    flops: float | None = None
    link_bytes: dict[str, float] = field(default_factory=dict)  # By aperture.
    expected: dict[str, float] = field(default_factory=dict)  # By counter.
    auto_parameters: dict[str, Scalar] = field(default_factory=dict)
    parts: dict[str, float] = field(default_factory=dict)  # Shares of `bytes_moved` that get a rate of their own.


class OperationError(InputError):
    """One point cannot be measured. The other points of its batch go on."""

    def __init__(self, point: Point, reason: str) -> None:
        super().__init__(reason)
        self.point = point


class Latency(NamedTuple):
    """The time of one access, by the kernel's own clock readings."""

    cycles: float
    ns: float


class Operation(ABC):
    """GPU work inside the worker. The same `run` is checked, timed and counted."""

    point: Point
    bytes_used: int  # Of all its buffers.
    pins_lines: bool = False  # Whether it may load with evict_last, whose lines outlive a flush.
    # The user's Python may launch anything on any stream, and change process-wide state. So such operations are set up
    # one at a time, by `verify` or `reset`, and each set-up ends the one before.
    runs_python: bool = False
    set_up_s: float = 0  # How long the first set-up took.
    works_between_runs: bool = False  # Whether `rewind` or `lead_in` launch anything.
    times_itself: bool = False  # Whether `read_time_ns` is its time, since no one trace holds its work.
    kernel_rows: Sequence[str] = ()  # The kernels of `run`, where each is to get a row and they are known.

    @property
    def has_row_per_kernel(self) -> bool:
        """Whether each kernel of `run` gets a row of results, in place of one row for the point."""
        return bool(self.kernel_rows)

    @property
    @abstractmethod
    def declaration(self) -> Declaration:
        """What one run moves and computes. It may be known only after `verify`."""

    @abstractmethod
    def reset(self) -> None:
        """Gives the buffers their first contents."""

    @abstractmethod
    def run(self) -> None:
        """Queues the measured kernels."""

    @abstractmethod
    def verify(self) -> bool:
        """Resets, runs once, waits, and says whether the output is right."""

    def relocated(self, offset: int) -> "Operation | None":
        """The same work, with its buffers `offset` bytes further up, if it can move them."""
        return None

    def release(self) -> None:
        """Gives back the memory that it holds outside the workspace."""
        return

    def rewind(self) -> None:
        """Undoes a run that worked in place, before the caches are set up for the next one."""
        return

    def lead_in(self) -> None:
        """Queues unmeasured work that comes right before each run, which finds the caches as it leaves them."""
        return

    def warm_up(self) -> None:
        """Leaves the caches as `run` does. An operation may know a quicker way."""
        self.run()

    def read_time_ns(self) -> float:
        """Waits for the last run and gives its time. Only where `times_itself` is set."""
        raise NotImplementedError

    def read_latency(self) -> Latency | None:
        """The latency that the last run measured with its own clock readings, or None if it takes none."""
        return None


@dataclass(frozen=True)
class Command:
    """A process to start, and which of its kernels to profile."""

    argv: Sequence[str]
    filters: Sequence[str] = ()  # ncu's options.
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    time_limit_s: float | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # Values to hide, and what to show for each.


class Program(ABC):
    """GPU work in a process of its own, which only ncu can reach."""

    point: Point
    declaration: Declaration

    @abstractmethod
    def staged(self, folder: Path) -> Command:
        """Puts the program's files into an empty folder, and gives the command that starts it."""
