"""A GPU's memory system, figure by figure. docs/atlas.md describes the figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.model.base import Scalar, Source
from orchestrator.model.finding import Finding

ATLAS_FILE = "atlas.json"
PARTS = {
    "l1": "L1",
    "readonly": "Read-only",
    "texture": "Texture",
    "constant_l1": "Constant L1",
    "constant_l15": "Constant L1.5",
    "shared": "Shared",
    "l2": "L2",
    "dram": "DRAM",
    "sysmem": "Sysmem",
}
# Every part has these, if only as null.
COMMON_FIGURES = (
    *("size_bytes", "line_bytes", "fetch_bytes", "latency_cycles", "miss_penalty_cycles"),
    *("read_gbps", "write_gbps"),
)

TableRow = Mapping[str, Scalar | None]


@dataclass(frozen=True)
class Plot:
    """The measurements behind one figure or several."""

    name: str  # Of its file.
    title: str
    x_title: str = ""  # One that ends in `bytes` is a logarithmic axis of sizes.
    lines: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    marks: Mapping[str, float] = field(default_factory=dict)
    bars: Mapping[str, float] = field(default_factory=dict)  # In place of lines.
    is_scatter: bool = False
    starts_at_zero: bool = True


@dataclass(frozen=True)
class CounterCheck:
    """Whether the counters confirm a figure that was found by timing."""

    agrees: bool | None  # None where they only rule out another cause.
    words: str


@dataclass(frozen=True)
class Figure:
    """One fact of an atlas: a number, a list of parts or a table. Without a value, it has the reason."""

    value: float | Sequence[str] | Sequence[TableRow] | None = None
    method: str = ""
    low: float | None = None
    high: float | None = None
    within_pct: float | None = None  # For a table, in place of the two above.
    counted: CounterCheck | None = None
    plot: Plot | None = None
    reason: str = ""
    applies: bool = True

    @property
    def number(self) -> float | None:
        """Its value, where that is a number."""
        return self.value if isinstance(self.value, int | float) else None

    @property
    def is_contradicted(self) -> bool:
        """Whether the counters disagree with it."""
        return bool(self.counted and self.counted.agrees is False)


@dataclass(frozen=True)
class Atlas:
    """One GPU's figures, by part and name."""

    name: str  # The GPU's model, and its place where a sweep has several of that model.
    source: Source
    measured_on: str
    parts: Mapping[str, Mapping[str, Figure]]


@dataclass(frozen=True)
class Survey:
    """What `experiment=atlas` found in a sweep."""

    atlases: Sequence[Atlas] = ()  # One for each GPU.
    findings: Sequence[Finding] = ()
