"""What a worker reports for each point: its times and counters, or why it has none."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from orchestrator.model.base import Frozen, ProfilerName, Scalar
from orchestrator.model.work import Point, point_id

Status = Literal["ok", "skipped", "failed"]
Counters = dict[str, float | None]
# `unsettled`: its time still drifted when priming had to stop. `edge`: its counters differ from pass to pass.
CacheStateName = Literal["flushed", "settled", "unsettled", "edge"]
# Stored sweeps mark a shared GPU by this warning alone, and findings look for it. Rewording it needs a migration.
SHARED_GPU = "Another process was on this GPU, so these numbers may include its work."
# Format 1 timed other launches than it counted, or took one launch's time from another's.
FORMAT_1_METHODS = ("launch", "steady", "own_clock")


def is_transfer(name: str) -> bool:
    """Whether a traced launch of this name is a memcpy or a memset rather than a kernel."""
    return name.partition(" ")[0] in ("memcpy", "memset")


class Timing(Frozen):
    """The time of one run, with the samples behind it and how much they scatter."""

    time_ns: float  # The mean of the middle half of the samples.
    timed: Literal["timestamps", "events", "ncu", "launch", "steady", "own_clock"] = "timestamps"
    spread_pct: float | None = None  # The samples' interquartile range.
    noise_pct: float | None = None  # The standard deviation to expect between runs.
    samples: int | None = None
    samples_ns: tuple[float, ...] = ()
    relocated_ns: tuple[float, ...] = ()  # The time with the buffers at other addresses.
    priming_launches: int | None = None
    latency_cycles: float | None = None
    latency_ns: float | None = None
    samples_cycles: tuple[float, ...] = ()
    sm_clock_mhz: int | None = None


class LaunchedKernel(Frozen):
    """One of the different kernels that a run launches, or its copies or memsets."""

    name: str
    symbol: str = Field("", exclude=True)  # Its mangled name, which only the worker needs.
    launches: int = 1
    time_share: float = 1  # Of the time of all the run's launches together.
    instructions: dict[str, int] = {}  # How often each memory instruction stands in its SASS.


class KernelResult(Frozen):
    """One kernel launch of a point that has a row for each."""

    kernel: str
    counters: Counters = {}
    timing: Timing | None = None
    bytes_moved: float | None = None
    flops: float | None = None
    launched_as: str | None = None  # Its name in the point's `launched`.


class Outcome(Frozen):
    """All that was measured at one point, or the reason that it was skipped or failed."""

    curve: str
    footprint: int | None
    status: Status = "ok"
    reason: str | None = None
    profiler: ProfilerName | None = None  # The one that ran.
    auto_parameters: dict[str, Scalar] = {}
    cache_state: CacheStateName | None = None
    timing: Timing | None = None
    bytes_moved: float | None = None
    flops: float | None = None
    allocated_bytes: int | None = None
    launched: tuple[LaunchedKernel, ...] = ()
    link_bytes: dict[str, float] = {}
    parts: dict[str, float] = {}  # Bytes by GPU and by direction, where several move at once.
    expected: dict[str, float] = {}
    counters: Counters = {}
    collections: tuple[Counters, ...] = ()  # Where it was counted several times. `counters` are their medians.
    passes: int | None = None
    kernels: tuple[KernelResult, ...] = ()
    warnings: tuple[str, ...] = ()
    artifact: str | None = None

    @classmethod
    def of(cls, point: Point, status: Status = "ok", reason: str | None = None, **fields: Any) -> "Outcome":
        """The outcome of `point`, with any further fields."""
        return cls(curve=point.curve.id, footprint=point.footprint, status=status, reason=reason, **fields)

    @property
    def point(self) -> str:
        """The id of its point."""
        return point_id(self.curve, self.footprint)


class Vitals(Frozen):
    """NVML's readings of a GPU under load. None is what it does not give, and a flag is 0 or 1."""

    ecc_corrected: int | None = None  # Since the driver was loaded.
    ecc_uncorrected: int | None = None
    remapped_rows: int | None = None
    remap_pending: int | None = None
    remap_failed: int | None = None
    pcie_generation: int | None = None  # These two are read only while sysmem is in use.
    pcie_width: int | None = None
    pcie_max_generation: int | None = None
    pcie_max_width: int | None = None
    nvlinks: int | None = None
    nvlinks_up: int | None = None
    nvlinks_to_switch: int | None = None
    max_sm_clock_mhz: int | None = None
    power_capped: int | None = None
    throttled_by: str | None = None  # Other than the power cap, which healthy GPUs reach.

    def columns(self) -> dict[str, int | str]:
        """The readings that NVML gave, as `nvml_*` columns of the results."""
        return {f"nvml_{name}": value for name, value in self if value is not None}


@dataclass
class BatchResult:
    """A worker's answer to a job. Points that it had no time for have no outcome, and are queued again."""

    outcomes: list[Outcome] = field(default_factory=list)
    artifacts: dict[str, bytes] = field(default_factory=dict)
    ceilings: dict[str, float] = field(default_factory=dict)
    vitals: Vitals | None = None
