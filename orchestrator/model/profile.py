"""What a profiler's output holds."""

from dataclasses import dataclass, field
from typing import Literal

MetricValue = float | str | list[float] | None


@dataclass(frozen=True)
class Problem:
    """An error that a profiler reported, with its cause and fix."""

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


@dataclass
class Profile:
    kernels: list[Kernel] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # The base unit of each metric that has one.
    tool: Literal["ncu", "nvprof"] = "ncu"
