"""Atlases side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.analysis.figure_wording import is_table
from orchestrator.model.atlas import PARTS, Atlas, Figure


@dataclass(frozen=True)
class FigureRow:
    """One figure of several atlases."""

    part: str
    name: str
    figures: list[Figure]  # Of each atlas.
    change_pct: float | None  # From the first to the last, where that is beyond their uncertainty and the threshold.


def side_by_side(atlases: Sequence[Atlas], threshold_pct: float) -> list[FigureRow]:
    """A row for each figure that applies to any of the atlases. Figures that are tables are left out."""
    rows = []
    for part in PARTS:
        of_each = [atlas.parts.get(part, {}) for atlas in atlases]
        for name in dict.fromkeys(name for own in of_each for name in own):
            figures = [own.get(name, Figure()) for own in of_each]
            if any(each.applies for each in figures) and not any(map(is_table, figures)):
                rows.append(FigureRow(part, name, figures, _change_pct(figures[0], figures[-1], threshold_pct)))
    return rows


def _change_pct(first: Figure, last: Figure, threshold_pct: float) -> float | None:
    if not first.number or last.number is None:
        return None
    lows, highs = zip(*(_range_of(each) for each in (first, last)), strict=True)
    change = 100 * (last.number / first.number - 1)
    return change if max(lows) > min(highs) and abs(change) >= threshold_pct else None


def _range_of(figure: Figure) -> tuple[float, float]:
    """A value that was edited may have left its range behind."""
    value, low, high = figure.number or 0, figure.low or 0, figure.high or 0
    return (low, high) if low <= value <= high else (value, value)
