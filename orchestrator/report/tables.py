"""A sweep in one short table, for the terminal and for MLflow's description."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from orchestrator.analysis.levels import CacheLevel
from orchestrator.analysis.limit_wording import UNIT_NAMES
from orchestrator.analysis.limits import ARITHMETIC
from orchestrator.analysis.traffic import LEVELS
from orchestrator.analysis.wording import listed
from orchestrator.model.labels import numbered
from orchestrator.model.numbers import flop_rate
from orchestrator.model.rows import Ceilings
from orchestrator.model.sizes import format_size_range
from orchestrator.model.verdict import Verdict
from orchestrator.report.lines import LINE, Lines, evenly
from orchestrator.report.quantities import (
    BANDWIDTH,
    LATENCY,
    LATENCY_NS,
    MISSING,
    Quantity,
    format_x,
    headlines,
    speeds,
)

Levels = Mapping[str, Sequence[CacheLevel]]  # By GPU model.
_BY_COLUMN = {each.column: each for each in (BANDWIDTH, LATENCY_NS)}
MOST_ROWS = 10
_MOST_X_COLUMNS = 4


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are already written. The first column is text, and the others are numbers."""

    header: list[str]
    rows: list[list[str]]
    left_out: str = ""  # A line below it, which says what it was cut from.
    naming_columns: int = 1  # How many columns name a row. A table that is split repeats them.


@dataclass(frozen=True)
class PointRows:
    """Some rows of the results, with the cells that name each one in a table."""

    index: pd.Index  # In the results.
    header: list[str]  # Empty above the curve's label, then the x axis if there is one.
    names: list[list[str]]

    def full_names(self) -> list[str]:
        """Each row's cells as one text: `read at 4 MiB`, or `softmax n=4,096`."""
        joint = "".join(" at " if x == "footprint" else f" {x}=" for x in self.header[1:])
        return [joint.join(cell for cell in cells if cell != MISSING) for cells in self.names]


def short_table(lines: Lines, levels: Levels) -> TextTable | None:
    """The cache levels where the sweep shows some, or else its main results. A cut keeps the quoted rows."""
    if lines.rows.empty:
        return None
    if tables := level_tables(levels):
        others = f"Other GPU models: {len(tables) - 1} in the report." if len(tables) > 1 else ""
        return TextTable(tables[0].header, tables[0].rows, others)
    return table_of(lines)


def table_of(lines: Lines, only: Quantity | None = None) -> TextTable:
    """A row for each point, or for each curve where the points are many. `only` replaces the usual quantities."""
    if lines.x is None or lines.x == "launch" or lines.count == 1 or len(lines.rows) <= MOST_ROWS:
        return _row_a_point(lines, only)
    return _row_a_line(lines, lines.x, only)


def point_rows(lines: Lines, most: int) -> PointRows:
    """Up to `most` rows: the quoted ones, and others that are evenly spaced."""
    shown = lines.rows.loc[_cut(lines.rows.index, lines.quoted, most)]
    labels, x = _distinct_labels(lines, shown[LINE]), [lines.x] if lines.x else []
    names = [[labels[row[LINE]], *(format_x(axis, row[axis]) for axis in x)] for _, row in shown.iterrows()]
    return PointRows(shown.index, ["", *x], names)


def left_out(*counts: tuple[int, int, str]) -> str:
    """Says how much of a table is shown, from how many are shown, of how many, of what."""
    cut = [f"{shown} of {total:,} {noun}" for shown, total, noun in counts if shown < total]
    return f"{listed(cut)}; the report has more." if cut else ""


def figure_table(verdict: Verdict) -> TextTable | None:
    """Acceptance's table: each figure's worst and typical value, and the bound that it was held to."""
    rows = [
        [each.title, f"{each.count:,}", *map(_BY_COLUMN[each.metric].written, (each.worst, each.typical, each.needed))]
        for each in verdict.figures
    ]
    return TextTable(["", "Measured", "Worst", "Typical", "Fails past"], rows) if rows else None


def level_tables(levels: Levels) -> list[TextTable]:
    """A table of the cache levels of each GPU model."""
    return [
        TextTable([model, "Ends at", "Latency", "", "Bandwidth"], [_level_row(level) for level in found])
        for model, found in levels.items()
        if found
    ]


def ceiling_tables(ceilings: Mapping[str, Ceilings]) -> list[TextTable]:
    """For each GPU model, a table of its best memory rates, and one of its best arithmetic rates."""
    tables = []
    for model, rates in ceilings.items():
        levels = (
            [level, *(BANDWIDTH.written(rates.get(f"{level.lower()}_{way}_gbps")) for way in ("read", "write", "copy"))]
            for level in LEVELS
            if f"{level.lower()}_read_gbps" in rates
        )
        tables.append(TextTable([model, "Read", "Write", "Both at once"], list(levels)))
        if units := [[UNIT_NAMES[unit], flop_rate(rates[name])] for unit, name in ARITHMETIC.items() if name in rates]:
            tables.append(TextTable(["Arithmetic", "Ceiling"], units))
    return tables


def _level_row(level: CacheLevel) -> list[str]:
    return [
        level.name,
        format_size_range(*level.end_range) if level.end_range else MISSING,
        LATENCY.written(level.latency_cycles),
        LATENCY_NS.written(level.latency_ns),
        BANDWIDTH.written(level.bandwidth_gbps),
    ]


def _row_a_point(lines: Lines, only: Quantity | None) -> TextTable:
    points = point_rows(lines, MOST_ROWS)
    shown = lines.rows.loc[points.index]
    quantities = [only] if only else headlines(shown)
    rows = [
        [*name, *(each.written(row[each.column]) for each in quantities)]
        for name, (_, row) in zip(points.names, shown.iterrows(), strict=True)
    ]
    header = [*points.header, *(each.title for each in quantities)]
    return TextTable(header, rows, left_out((len(rows), len(lines.rows), "rows")), len(points.header))


def _row_a_line(lines: Lines, x: str, only: Quantity | None) -> TextTable:
    quoted = lines.rows.loc[[at for at in lines.quoted if at in lines.rows.index]]
    kept = _cut(pd.Index(lines.rows[LINE].unique()), quoted[LINE], MOST_ROWS)
    shown, labels = lines.rows[lines.rows[LINE].isin(kept)], _distinct_labels(lines, kept)
    columns = _x_columns(shown, x, quoted[x].dropna())
    header = ["" if x == "footprint" else x, *(format_x(x, value) for value in columns)]
    if shown[x].isna().any():
        header, columns = [*header, f"no {x}"], [*columns, None]
    rows = [[labels[line], *_cells(shown[shown[LINE] == line], x, columns, only)] for line in kept]
    return TextTable(header, rows, left_out((len(rows), lines.count, "curves")))


def _x_columns(shown: pd.DataFrame, x: str, wanted: Iterable[Any]) -> list[Any]:
    sharing = shown.groupby(x)[LINE].nunique()
    # Refinement gives each curve footprints of its own, which would leave the others' cells empty.
    is_common = (sharing == sharing.max()) | sharing.index.isin(list(wanted)) | (len(sharing) <= _MOST_X_COLUMNS)
    return _cut(sharing.index[is_common], wanted, _MOST_X_COLUMNS)


def _cells(points: pd.DataFrame, x: str, columns: Sequence[Any], only: Quantity | None) -> list[str]:
    for quantity in [only] if only else speeds(points):
        at = (points[x].isna() if value is None else points[x].isin([value]) for value in columns)
        # A program may launch a kernel many times.
        return [quantity.written(points.loc[is_there, quantity.column].dropna().median()) for is_there in at]
    return [MISSING] * len(columns)


def _cut(values: pd.Index, wanted: Iterable[Any], most: int) -> list[Any]:
    """Up to `most` of these distinct values, in their order: the first of `wanted`, then evenly spaced others."""
    first = list(dict.fromkeys(value for value in wanted if value in values))[:most]
    others = values[~values.isin(first)]
    return list(values[values.isin([*first, *others[evenly(len(others), most - len(first))]])])


def _distinct_labels(lines: Lines, shown: Iterable[int]) -> dict[int, str]:
    """Two kernels can differ only in what their short names leave out."""
    labels, seen = {}, Counter[str]()
    for line in dict.fromkeys(shown):
        seen[label := lines.labels[line]] += 1
        labels[line] = label if seen[label] == 1 else numbered(label, seen[label])
    return labels
