"""A stored sweep, as analysis and reports see it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from orchestrator.model.base import Source
from orchestrator.model.hardware import Node
from orchestrator.model.journal import StoredSweep
from orchestrator.model.rows import Ceilings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Record:
    """A sweep's config, nodes and results, whether or not it has finished."""

    id: str
    source: Source
    sweep: StoredSweep
    nodes: tuple[Node, ...]
    started_ms: int
    remaining: int | None  # None where the sweep was cut off before it could count.
    results: "pd.DataFrame"  # results.parquet
    damaged_at: tuple[int, ...] = ()  # Where the journal has lines that cannot be read, in bytes.
    most_gpus: int = 0  # At one time. `nodes` also has those of each resume.
    ceilings: dict[str, Ceilings] = field(default_factory=dict)  # By GPU model: the best that any of them reached.
    absent: dict[str, str] = field(default_factory=dict)  # The nodes that never joined, and why.
    baseline: dict[str, float] = field(default_factory=dict)
    parts: tuple["Record", ...] = ()  # The sweeps that it was combined from, if any.
    why_not_pooled: str | None = None  # Where those stand side by side, each with findings of its own.

    @property
    def is_pooled(self) -> bool:
        return self.why_not_pooled is None
