"""An atlas as tables and plots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.analysis.figure_wording import figure_title, is_table, number_in_unit, uncertainty, written
from orchestrator.model.atlas import COMMON_FIGURES, PARTS, Atlas, Figure, Plot, TableRow
from orchestrator.model.numbers import format_number
from orchestrator.model.plurals import counted
from orchestrator.model.sizes import format_size
from orchestrator.model.text import printable
from orchestrator.report.charts import BYTES, Axis, Bar, BarChart, Chart, LineChart, Marks, Series
from orchestrator.report.tables import TextTable

_HEADER = ("Size", "Line", "Fetch", "Latency", "Miss", "Read", "Write")
_MARKS = {"?": "? is unknown", "!": "! is not confirmed by the counters"}
_MOST_OPEN_ROWS = 16
LEADING_PLOTS = ("l2_size", "l2_map")


def main_table(atlas: Atlas) -> TextTable:
    """A row for each part of the GPU, with the figures that all parts have."""

    def cell(name: str, figure: Figure) -> str:
        if figure.number is None or name.endswith("bytes"):
            return written(name, figure)
        return format_number(round(figure.number)) + " !" * figure.is_contradicted

    rows = [[PARTS[part], *(cell(name, own[name]) for name in COMMON_FIGURES)] for part, own in atlas.parts.items()]
    marks = "".join(f"; {words}" for mark, words in _MARKS.items() if any(mark in each for row in rows for each in row))
    units = "Latency, and what a miss adds, in SM cycles; GB/s of all SMs"
    return TextTable(["", *_HEADER], rows, f"{units}{marks}.\n{caption_of(atlas)}.")


def caption_of(atlas: Atlas) -> str:
    """Whether the atlas was measured or recorded, and on what."""
    return printable(f"{atlas.source.capitalize()} on {atlas.measured_on}")


def charts_of(atlas: Atlas) -> dict[str, Chart]:
    """Each plot's chart, by the plot's name."""
    plots = {each.plot.name: each.plot for own in atlas.parts.values() for each in own.values() if each.plot}
    return {name: _chart(plot) for name, plot in plots.items()}


def _chart(plot: Plot) -> Chart:
    if plot.bars:
        return BarChart(plot.title, [Bar(label, value, format_number(value)) for label, value in plot.bars.items()])
    title, is_size = plot.x_title.removesuffix(", bytes"), plot.x_title.endswith("bytes")
    across = Axis(title, 2, units=BYTES) if is_size else Axis(title, has_zero=True)
    style: Literal["dots", "line"] = "dots" if plot.is_scatter else "line"
    series = [Series(label, order, points, style) for order, (label, points) in enumerate(plot.lines.items())]
    marks: Marks = [(f"{label} {format_size(x)}", x, x) for label, x in plot.marks.items()]
    return LineChart(plot.title, across, Axis(has_zero=plot.starts_at_zero), series, marks)


@dataclass(frozen=True)
class FigureLine:
    """One figure and its evidence, as a row of text."""

    title: str
    value: str
    uncertainty: str
    method: str  # Or why it has no value.
    counters: str
    is_confirmed: bool | None
    plot: str | None  # The id of its plot.


@dataclass(frozen=True)
class PartView:
    """What the page shows of one part of the GPU, such as L2."""

    title: str
    lines: list[FigureLine]
    tables: list[tuple[str, TextTable, bool]]  # With its title, and whether it is short enough to show.
    plots: dict[str, Chart]  # By id.


@dataclass(frozen=True)
class AtlasView:
    """What the page shows of one GPU's atlas."""

    name: str
    table: TextTable
    parts: list[PartView]
    leading_plots: list[Chart]


def view_of(atlas: Atlas, number: int) -> AtlasView:
    """`number` keeps the ids of several atlases' plots apart."""
    charts = charts_of(atlas)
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
        drawn = {key: charts[each.plot.name] for name, each in figures.items() if each.plot and (key := ids[name])}
        parts.append(PartView(PARTS[part], lines, tables, drawn))
    return AtlasView(atlas.name, main_table(atlas), parts, [charts[name] for name in LEADING_PLOTS if name in charts])


def first_table(views: Sequence[AtlasView]) -> TextTable:
    """The first atlas's main table, which says how many more there are."""
    others = f"\nThe report has those of {counted(len(views) - 1, 'more GPU')}." * (len(views) > 1)
    return replace(views[0].table, left_out=views[0].table.left_out + others)


def _table(rows: Sequence[TableRow]) -> TextTable:
    def cell(name: str, value: object) -> str:
        return number_in_unit(name, value) if isinstance(value, int | float) else str(value)

    return TextTable(list(map(figure_title, rows[0])), [[cell(*each) for each in row.items()] for row in rows])
