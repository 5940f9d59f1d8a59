"""Draws the SVG files of plots/. They are written as text, since a plotting library would slow every run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from orchestrator.model.numbers import format_number
from orchestrator.model.text import shortened
from orchestrator.report.lines import COLOURS, LINE, Lines
from orchestrator.report.marks import Marks
from orchestrator.report.pairs import PairMap
from orchestrator.report.quantities import HIT_RATES, Quantity, format_x, speeds
from orchestrator.report.scales import Scale, linear_scale, log_scale
from orchestrator.report.templating import TEMPLATES

_PLOT = TEMPLATES.get_template("plot.svg.j2")
_PAIRS = TEMPLATES.get_template("pairs.svg.j2")
WIDTH, _HEIGHT = 440, 260
_MOST_LINES, _MOST_BARS, _MOST_ROWS, _MOST_DOTS = len(COLOURS), 12, 4000, 100
# Beyond this ratio of highest to lowest, a linear axis flattens the lower lines.
_LOG_RATIO = 50


@dataclass
class Panel:
    """One chart, in pixels."""

    title: str
    left_out: str
    x_title: str = ""
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    marks: list[tuple[float, float, str]] = field(default_factory=list)  # Left, right, label.
    lines: list[tuple[str, str, str, bool]] = field(default_factory=list)  # Label, colour, points, whether dotted.
    bars: list[tuple[str, float, str]] = field(default_factory=list)  # Label, length, value.
    roofs: list[tuple[str, str, str]] = field(default_factory=list)  # Label, colour, points.
    is_scatter: bool = False

    def set_axes(self, across: Scale, up: Scale, written: Callable[[float], str]) -> None:
        self.x_ticks = [(float(across.share(tick)) * WIDTH, written(tick)) for tick in across.ticks]
        self.y_ticks = [(float(1 - up.share(tick)) * _HEIGHT, format_number(tick)) for tick in up.ticks]

    @staticmethod
    def points(across: Scale, up: Scale, xs: ArrayLike, ys: ArrayLike) -> str:
        pixels = np.column_stack([across.share(xs) * WIDTH, (1 - up.share(ys)) * _HEIGHT])
        return " ".join(f"{left:.1f},{top:.1f}" for left, top in pixels.tolist())


def draw_plots(lines: Lines, marks: Mapping[str, Marks], maps: Sequence[PairMap], caption: str) -> dict[str, str]:
    """Each file by its name."""
    plots = {"speed.svg": speeds(lines.rows), "hit_rates.svg": HIT_RATES}
    files = {name: svg for name, each in plots.items() if (svg := plot_of(lines, each, marks, caption))}
    for number, pair_map in enumerate(maps[:4], start=1):
        files[f"pairs_{number}.svg"] = _PAIRS.render(map=pair_map, caption=caption)
    return files


def plot_of(lines: Lines, quantities: Sequence[Quantity], marks: Mapping[str, Marks], caption: str) -> str | None:
    """A panel for each quantity that has values."""
    drawable = ((each, (lines.having(lines.x) if lines.x else lines).having(each.column)) for each in quantities)
    return render_panels([_panel(some, each, marks) for each, some in drawable if some.count], caption)


def render_panels(panels: Sequence[Panel], caption: str) -> str | None:
    """Side by side, as one SVG."""
    return _PLOT.render(panels=panels, caption=caption, width=WIDTH, height=_HEIGHT) if panels else None


def _panel(lines: Lines, quantity: Quantity, marks: Mapping[str, Marks]) -> Panel:
    shown = lines.at_most(_MOST_LINES if lines.x else _MOST_BARS).thinned(_MOST_ROWS)
    left_out = f"{len(shown.rows):,} of {len(lines.rows):,} points" if len(shown.rows) < len(lines.rows) else ""
    panel = Panel(quantity.heading, left_out)
    if lines.x:
        _add_lines(panel, shown, lines.x, quantity, marks)
    else:
        values = shown.rows[quantity.column]
        lengths = linear_scale(0, max(0, values.max())).share(values.clip(lower=0).to_numpy(float)) * WIDTH
        panel.bars = [
            (shortened(shown.labels[line], 58), length, quantity.written(value))
            for line, length, value in zip(shown.rows[LINE], lengths, values, strict=True)
        ]
    return panel


def _add_lines(panel: Panel, lines: Lines, x: str, quantity: Quantity, marks: Mapping[str, Marks]) -> None:
    across, up = _x_scale(x, lines.rows[x]), _y_scale(quantity, lines.rows[quantity.column])
    panel.x_title = x
    panel.set_axes(across, up, partial(format_x, x))
    models = lines.rows["gpu_model"].unique()
    for label, low, high in marks.get(models[0], ()) if x == "footprint" and len(models) == 1 else ():
        if across.low <= low <= across.high:
            left, right = (float(across.share(size)) * WIDTH for size in (low, min(high, across.high)))
            panel.marks.append((left, right, label))
    for colour, (label, rows) in zip(COLOURS, lines.each(), strict=False):
        points = panel.points(across, up, rows[x].to_numpy(float), rows[quantity.column].to_numpy(float))
        panel.lines.append((shortened(label, 64), colour, points, len(rows) <= _MOST_DOTS))


def _x_scale(x: str, values: "pd.Series[float]") -> Scale:
    low, high = float(values.min()), float(values.max())
    return log_scale(low, high, 2) if x != "launch" and low > 0 else linear_scale(low, high)


def _y_scale(quantity: Quantity, values: "pd.Series[float]") -> Scale:
    low, high = float(values.min()), float(values.max())
    if quantity.unit == "%":
        return linear_scale(low, max(high, 100))
    return log_scale(low, high, 10) if low > 0 and high > _LOG_RATIO * low else linear_scale(low, high)
