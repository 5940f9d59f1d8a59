"""What a chart holds. specs/ says how each kind looks, for the page and for plots/ alike."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from orchestrator.model.numbers import TIME_UNITS

Units = Sequence[tuple[str, float]]  # What ticks are counted in, smallest first: each unit's name and size.
Marks = list[tuple[str, float, float]]  # A label, and the least and the most that its place along x can be.

BYTES: Units = [(name, 1024**power) for power, name in enumerate(("B", "KiB", "MiB", "GiB", "TiB"))]
NANOSECONDS: Units = TIME_UNITS[::-1]
DECIMAL_BYTES: Units = [(name, 1000**power) for power, name in enumerate(("B", "kB", "MB", "GB", "TB"))]
COUNTS: Units = [("M", 1e6), ("G", 1e9), ("T", 1e12)]


@dataclass(frozen=True)
class Axis:
    """An axis of a line chart. An end that is None is chosen to fit the values."""

    title: str = ""
    log_base: Literal[0, 2, 10] | None = 0  # 0 is linear, as is any that reaches zero. None is chosen to fit.
    low: float | None = None
    high: float | None = None
    units: Units = ()
    has_zero: bool = False  # Where it is linear.
    is_share: bool = False  # It reaches 100.
    is_whole: bool = False  # It counts something.


@dataclass(frozen=True)
class Series:
    """Points (x, y), drawn as a line, as dots alone, or as a dashed limit with its label at its end."""

    label: str
    order: int | None  # Chooses its colour. None is grey.
    points: Sequence[tuple[float, float | None]]  # One with no y is a gap, where a line would suggest a value.
    style: Literal["line", "dots", "roof"] = "line"
    is_label_below: bool = False


@dataclass(frozen=True)
class LineChart:
    """Series over two axes, with places along x marked."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marks: Marks
    note: str = ""  # Under the title.
    has_legend: bool = True
    crosses: Sequence[tuple[float, float]] = ()  # The points that failed a check.
    failures: Sequence[float] = ()  # Where along x a point failed to run.
    kind: str = "lines"


@dataclass(frozen=True)
class Bar:
    """One named value, with that value as it is written."""

    label: str
    value: float
    text: str
    is_suspect: bool = False  # It failed a check.
    is_quoted: bool = False  # By a finding.


@dataclass(frozen=True)
class BarChart:
    """Horizontal bars from zero."""

    title: str
    bars: Sequence[Bar]
    is_share: bool = False  # A full bar is 100.
    note: str = ""
    kind: str = "bars"


@dataclass(frozen=True)
class Cell:
    """One ordered pair of GPUs in a heat map."""

    row: int
    column: int
    text: str
    link: str
    hint: str
    share: float | None  # Of the highest value. None where the pair has no value.
    is_troubled: bool


@dataclass(frozen=True)
class PairMap:
    """A heat map of one node's GPUs: the row's GPU runs the kernel on the column's memory."""

    title: str
    note: str
    gpus: list[int]
    cells: list[Cell]
    kind: str = "pairs"


Chart = LineChart | BarChart | PairMap


def as_json(value: object) -> str:
    """Compact JSON for Vega and the scripts, in which a chart is an object of its fields."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=_plain)


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else vars(value)
