"""What became of a point."""

from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.model.base import Frozen, ProfilerName
from orchestrator.model.work import Point, point_id

Status = Literal["ok", "skipped", "failed"]
Counters = dict[str, float | None]


class Timing(Frozen):
    time_ns: float  # The median.
    spread_pct: float  # The samples' interquartile range, over the median.
    noise_pct: float  # The median's standard error, over the median.
    samples: int
    timed: Literal["launch", "steady", "own_clock"] = "launch"
    latency_cycles: float | None = None
    latency_ns: float | None = None
    sm_clock_mhz: int | None = None


class Launch(Frozen):
    """One kernel of a user's program."""

    kernel: str
    counters: Counters


class Outcome(Frozen):
    curve: str
    footprint: int | None
    status: Status = "ok"
    reason: str | None = None
    profiler: ProfilerName | None = None  # The one that ran.
    timing: Timing | None = None
    bytes_moved: float | None = None
    link_bytes: float | None = None
    expected: dict[str, float] = {}
    counters: Counters = {}
    passes: int | None = None
    launches: tuple[Launch, ...] = ()
    warnings: tuple[str, ...] = ()
    artifact: str | None = None

    @classmethod
    def of(cls, point: Point, status: Status = "ok", reason: str | None = None, **fields: Any) -> "Outcome":
        return cls(curve=point.curve.id, footprint=point.footprint, status=status, reason=reason, **fields)

    @property
    def point(self) -> str:
        return point_id(self.curve, self.footprint)


@dataclass
class BatchResult:
    outcomes: list[Outcome] = field(default_factory=list)
    artifacts: dict[str, bytes] = field(default_factory=dict)
