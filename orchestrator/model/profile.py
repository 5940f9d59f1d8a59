"""What a profiler's output holds."""

from dataclasses import dataclass, field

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


@dataclass
class Profile:
    kernels: list[Kernel] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
