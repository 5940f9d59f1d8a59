"""What a profiler's output holds."""

from dataclasses import dataclass, field
from typing import Literal

MetricValue = float | str | list[float] | None


@dataclass(frozen=True)
class Problem:
    """An error that a profiler reported, or a line of its output that cannot be read, with its cause and fix."""

    kind: str
    message: str  # The profiler's own words.
    cause: str
    fix: str


@dataclass
class Kernel:
    """One launch, or one summary row. Values are in base units; missing is None."""

    name: str
    metrics: dict[str, MetricValue]
    nvtx_ranges: tuple[str, ...] = ()  # Push/pop range names, outermost first, without the domain.
    id: str | None = None  # The profiler's number for the launch.
    # A summary row has averages in `metrics`, and these too.
    invocations: int | None = None
    minimum: dict[str, MetricValue] = field(default_factory=dict)
    maximum: dict[str, MetricValue] = field(default_factory=dict)


@dataclass(frozen=True)
class Replay:
    """What ncu did between the passes that one launch's counters come from."""

    flushes: bool
    restarts_program: bool


@dataclass
class Profile:
    """The kernels and errors that were read from one file of ncu or nvprof."""

    kernels: list[Kernel] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # The base unit of each metric that has one.
    tool: Literal["ncu", "nvprof"] = "ncu"
    named: list[str] = field(default_factory=list)  # Metrics that the text names with no value beside them.
    unread: set[str] = field(default_factory=set)  # Metrics with a value that is in `errors`, being no number.
    replay: Replay | None = None  # None where the file does not hold ncu's command line.
