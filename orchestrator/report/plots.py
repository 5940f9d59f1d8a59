"""Chooses the charts of each SVG file in plots/, and puts their pictures together."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from orchestrator.model.record import Record
from orchestrator.report.charts import Bar, BarChart, Chart, LineChart, Marks, Series, as_json
from orchestrator.report.counters import leading_counters
from orchestrator.report.curves import heading_of, reads_best_as_bars, x_axis, y_axis
from orchestrator.report.drawing import start_drawing
from orchestrator.report.lines import LINE, Lines
from orchestrator.report.quantities import HIT_RATES, Quantity, format_x, speeds
from orchestrator.report.specs import spec_of
from orchestrator.report.specs.frame import LIGHT

_MOST_LINES, _MOST_BARS, _MOST_ROWS = 12, 40, 2000
_PANEL_WIDTH = 536
_SIZE = re.compile(r' width="([\d.]+)" height="([\d.]+)"')


@dataclass(frozen=True)
class PlotFile:
    """Charts side by side in one SVG. A plot is passed around alone, so `caption` gives its source."""

    charts: Sequence[Chart]
    caption: str = ""


def start_files(files: Mapping[str, PlotFile]) -> Callable[[], dict[str, str]]:
    """Starts drawing in other processes. The function that it returns waits, and gives each file's SVG by its name."""
    drawn = start_drawing(
        [
            as_json(spec_of(chart, _PANEL_WIDTH, "" if at else file.caption))
            for file in files.values()
            for at, chart in enumerate(file.charts)
        ]
    )

    def finished() -> dict[str, str]:
        pictures = iter(drawn.result())
        return {name: _side_by_side([next(pictures) for _ in file.charts]) for name, file in files.items()}

    return finished


def svg_of(file: PlotFile) -> str:
    """Draws one file, and waits for it."""
    return start_files({"": file})()[""]


def _side_by_side(pictures: Sequence[str]) -> str:
    right, bottom, placed = 0.0, 0.0, []
    for picture in pictures:
        width, height = map(float, next(_SIZE.finditer(picture)).groups())
        placed.append(f'<g transform="translate({right:g} 0)">{picture}</g>')
        right, bottom = right + width, max(bottom, height)
    size = f'width="{right:g}" height="{bottom:g}"'
    paper = f'<rect {size} fill="{LIGHT["card"]}"/>'
    root = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {right:g} {bottom:g}" {size}>'
    return f"{root}{paper}{''.join(placed)}</svg>\n"


def curve_files(record: Record, lines: Lines, marks: Mapping[str, Marks]) -> dict[str, list[Chart]]:
    """The charts of speed.svg and hit_rates.svg, by file name. An experiment's own counter leads the hit rates."""
    counters = leading_counters(record)
    counted = replace(lines, rows=lines.rows.assign(**{each.column: record.results[each.column] for each in counters}))
    return {
        "speed.svg": curve_charts(lines, speeds(lines.rows), marks),
        "hit_rates.svg": curve_charts(counted, [*counters, *HIT_RATES], marks),
    }


def curve_charts(lines: Lines, quantities: Sequence[Quantity], marks: Mapping[str, Marks]) -> list[Chart]:
    """A chart for each quantity that has values."""
    as_bars, placed = reads_best_as_bars(lines), lines.having(lines.x) if lines.x else lines
    charts: list[Chart] = []
    for quantity in quantities:
        known = placed.rows[quantity.column].abs() < float("inf")
        if not known.any():
            continue
        # A line keeps its rows that have no value, which are its gaps.
        is_drawn = known if as_bars else placed.rows[LINE].isin(placed.rows[LINE][known])
        shown = replace(placed, rows=placed.rows[is_drawn]).at_most(_MOST_BARS if as_bars else _MOST_LINES)
        shown = shown.thinned(_MOST_BARS if as_bars else _MOST_ROWS)
        values = shown.rows[quantity.column].astype(float)
        values = values.where(values.abs() < float("inf"))
        count, total = values.count(), known.sum()
        note = f"{count:,} of {total:,} points" if count < total else ""
        if count:
            chart = _bar_chart(shown, quantity, values) if as_bars else _line_chart(shown, quantity, values, marks)
            charts.append(replace(chart, note=note))
    return charts


def _bar_chart(lines: Lines, quantity: Quantity, values: "pd.Series[float]") -> BarChart:
    rows, x = lines.rows, lines.x
    name = "" if x == "footprint" else f"{x} "
    places = [f", {name}{format_x(x, each)}" for each in rows[x].tolist()] if x else [""] * len(rows)
    columns = rows[LINE], places, values, rows["failed_checks"].notna(), rows.index.isin(lines.quoted)
    bars = [
        Bar(lines.labels[line] + place, value, quantity.written(value), is_suspect, bool(is_quoted))
        for line, place, value, is_suspect, is_quoted in zip(*columns, strict=True)
    ]
    return BarChart(heading_of(quantity), bars, y_axis(quantity).is_share)


def _line_chart(lines: Lines, quantity: Quantity, values: "pd.Series[float]", marks: Mapping[str, Marks]) -> LineChart:
    rows = lines.rows
    by_line: dict[int, list[tuple[float, float | None]]] = {}
    crosses = []
    columns = rows[LINE], rows[lines.x].tolist(), values, values.notna(), rows["failed_checks"].notna()
    for line, x, y, has_value, is_suspect in zip(*columns, strict=True):
        by_line.setdefault(line, []).append((x, y if has_value else None))
        crosses += [(x, y)] * (is_suspect and has_value)
    failures = {line: lines.failures.get(line, []) for line in by_line}
    series = [
        Series(
            lines.labels[line], order, sorted([*points, *((x, None) for x in failures[line])], key=lambda each: each[0])
        )
        for order, (line, points) in enumerate(by_line.items())
    ]
    models = rows["gpu_model"][values.notna()].unique()
    levels = marks.get(models[0], []) if lines.x == "footprint" and len(models) == 1 else []
    failed = sorted({x for some in failures.values() for x in some})
    return LineChart(
        heading_of(quantity), x_axis(lines), y_axis(quantity), series, levels, crosses=crosses, failures=failed
    )
