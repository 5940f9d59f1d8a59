"""An atlas as tables and plots."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.analysis.figure_wording import figure_title, is_table, number_in_unit, uncertainty, written
from orchestrator.model.atlas import COMMON_FIGURES, PARTS, Atlas, Figure, Plot, TableRow
from orchestrator.model.numbers import format_number
from orchestrator.model.plurals import counted
from orchestrator.model.sizes import format_size
from orchestrator.model.text import printable
from orchestrator.report.lines import COLOURS
from orchestrator.report.plots import WIDTH, Panel, render_panels
from orchestrator.report.scales import linear_scale, log_scale
from orchestrator.report.tables import TextTable

_HEADER = ("Size", "Line", "Fetch", "Latency", "Miss", "Read", "Write")
_MARKS = {"?": "? is unknown", "!": "! is not confirmed by the counters"}
_MOST_OPEN_ROWS = 16
LEADING_PLOTS = ("l2_size", "l2_map")


def main_table(atlas: Atlas) -> TextTable:
    def cell(name: str, figure: Figure) -> str:
        if figure.number is None or name.endswith("bytes"):
            return written(name, figure)
        return format_number(round(figure.number)) + " !" * figure.is_contradicted

    rows = [[PARTS[part], *(cell(name, own[name]) for name in COMMON_FIGURES)] for part, own in atlas.parts.items()]
    marks = "".join(f"; {words}" for mark, words in _MARKS.items() if any(mark in each for row in rows for each in row))
    units = "Latency, and what a miss adds, in SM cycles; GB/s of all SMs"
    return TextTable(["", *_HEADER], rows, f"{units}{marks}.\n{caption_of(atlas)}.")


def caption_of(atlas: Atlas) -> str:
    return printable(f"{atlas.source.capitalize()} on {atlas.measured_on}")


def plots_of(atlas: Atlas) -> dict[str, str]:
    """Each SVG by its plot's name."""
    plots = {each.plot.name: each.plot for own in atlas.parts.values() for each in own.values() if each.plot}
    caption = printable(f"atlas: {atlas.name}, {atlas.source}")
    return {name: render_panels([_panel(plot)], caption) or "" for name, plot in plots.items()}


def _panel(plot: Plot) -> Panel:
    if plot.bars:
        longest = max(plot.bars.values())
        bars = [(label, WIDTH * value / longest, format_number(value)) for label, value in plot.bars.items()]
        return Panel(plot.title, "", bars=bars)
    xs, ys = zip(*(point for points in plot.lines.values() for point in points), strict=True)
    is_of_sizes = plot.x_title.endswith("bytes")
    across = log_scale(min(xs), max(xs), 2) if is_of_sizes else linear_scale(min(xs), max(xs))
    up = linear_scale(min(ys), max(ys), from_zero=plot.starts_at_zero or min(ys) == max(ys))
    panel = Panel(plot.title, "", plot.x_title.removesuffix(", bytes"), is_scatter=plot.is_scatter)
    panel.set_axes(across, up, format_size if is_of_sizes else format_number)
    for colour, (label, points) in zip(COLOURS, plot.lines.items(), strict=False):
        panel.lines.append((label, colour, panel.points(across, up, *zip(*points, strict=True)), True))
    for label, x in plot.marks.items():
        left = float(across.share(x)) * WIDTH
        panel.marks.append((left, left, f"{label} {format_size(x)}"))
    return panel


@dataclass(frozen=True)
class FigureLine:
    title: str
    value: str
    uncertainty: str
    method: str  # Or why it has no value.
    counters: str
    is_confirmed: bool | None
    plot: str | None  # The id of its plot.


@dataclass(frozen=True)
class PartView:
    title: str
    lines: list[FigureLine]
    tables: list[tuple[str, TextTable, bool]]  # With its title, and whether it is short enough to show.
    plots: dict[str, tuple[str, str]]  # By id: its title and its address.


@dataclass(frozen=True)
class AtlasView:
    name: str
    table: TextTable
    parts: list[PartView]
    leading_plots: list[str]


def view_of(atlas: Atlas, number: int, plots: Mapping[str, str]) -> AtlasView:
    addresses = {
        name: f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}" for name, svg in plots.items()
    }
    parts = []
    for part, own in atlas.parts.items():
        figures = {name: each for name, each in own.items() if each.applies}
        ids = {name: f"plot-{number}-{part}-{each.plot.name}" if each.plot else None for name, each in figures.items()}
        lines = [
            FigureLine(
                figure_title(name),
                written(name, each),
                uncertainty(name, each),
                each.method or each.reason,
                each.counted.words if each.counted else "",
                each.counted.agrees if each.counted else None,
                ids[name],
            )
            for name, each in figures.items()
        ]
        tables = [
            (figure_title(name), _table(rows), len(rows) <= _MOST_OPEN_ROWS)
            for name, each in figures.items()
            if is_table(each) and isinstance(each.value, list) and (rows := each.value)
        ]
        drawn = {
            key: (each.plot.title, addresses[each.plot.name])
            for name, each in figures.items()
            if each.plot and (key := ids[name])
        }
        parts.append(PartView(PARTS[part], lines, tables, drawn))
    return AtlasView(atlas.name, main_table(atlas), parts, [addresses[name] for name in LEADING_PLOTS if name in plots])


def first_table(views: Sequence[AtlasView]) -> TextTable:
    others = f"\nThe report has those of {counted(len(views) - 1, 'more GPU')}." * (len(views) > 1)
    return replace(views[0].table, left_out=views[0].table.left_out + others)


def _table(rows: Sequence[TableRow]) -> TextTable:
    def cell(name: str, value: object) -> str:
        return number_in_unit(name, value) if isinstance(value, int | float) else str(value)

    return TextTable(list(map(figure_title, rows[0])), [[cell(*each) for each in row.items()] for row in rows])
