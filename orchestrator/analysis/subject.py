"""What a question is asked about, and what its answers have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.model.finding import Finding
from orchestrator.model.hardware import Gpu
from orchestrator.model.record import Record
from orchestrator.model.rows import Row, is_warm_replay


@dataclass(frozen=True)
class Subject:
    """The part of a sweep that an experiment answers its question for."""

    record: Record
    gpu: Gpu
    rows: Sequence[Row]  # Those that are ok, of one GPU model and, for peer memory, one kind of link.

    @property
    def sound_rows(self) -> list[Row]:
        """Its rows without those of warm kernel replay, whose counters describe no one launch."""
        return [row for row in self.rows if not is_warm_replay(row)]


def inconclusive(rule: str, why: str, add: str, detail: str = "") -> Finding:
    """A finding that says why a question is open, and which overrides (`add`) would settle it."""
    return Finding(rule, "inconclusive", f"Inconclusive: {why}.", detail, f"Run it with {add}.")


def known(**numbers: float | None) -> dict[str, float]:
    """The numbers that are not None, for `Finding.evidence`."""
    return {name: number for name, number in numbers.items() if number is not None}
