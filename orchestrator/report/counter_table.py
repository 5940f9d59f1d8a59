"""The counters that the user asked for, in a short table."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.analysis.asked_counters import asked_counters
from orchestrator.analysis.row_views import views_of
from orchestrator.model.counters import lookup, sources
from orchestrator.model.finding import Finding
from orchestrator.model.numbers import format_number, percent_cell
from orchestrator.model.record import Record
from orchestrator.report.lines import lines_of
from orchestrator.report.quantities import MISSING
from orchestrator.report.tables import MOST_ROWS, TextTable, left_out, point_rows

_MOST_COUNTER_COLUMNS = 6
# With more counters than that, or only one point, the table has a row for each counter.
_MOST_COUNTER_ROWS, _MOST_POINT_COLUMNS = 48, 3


def counter_table(record: Record, findings: Sequence[Finding]) -> TextTable | None:
    """None where no counter was asked for, or none of them has a value. A warning then says why."""
    results = record.results
    columns = {
        name: present
        for name in asked_counters(record.sweep)
        if (present := [each for source in sources(name) for each in source.needs if each in results])
        and results[present].notna().any(axis=None)
    }
    if not columns:
        return None
    labels, lines = record.sweep.counters | record.sweep.peer_counters, lines_of(record, findings)
    has_counts = results[list({each for present in columns.values() for each in present})].notna().any(axis="columns")
    lines = replace(lines, rows=lines.rows[has_counts[lines.rows.index]])
    is_by_counter = len(columns) > _MOST_COUNTER_COLUMNS or len(lines.rows) == 1
    points = point_rows(lines, _MOST_POINT_COLUMNS if is_by_counter else MOST_ROWS)
    rows, names = views_of(results.loc[points.index]), list(columns)[:_MOST_COUNTER_ROWS]
    cells = [[_cell(name, lookup(row, name)) for name in names] for row in rows]
    cut = left_out((len(names), len(columns), "counters"), (len(rows), len(lines.rows), "rows"))
    if is_by_counter:
        header = ["", *points.full_names()]
        return TextTable(header, [[labels[name], *own] for name, *own in zip(names, *cells, strict=True)], cut)
    header = [*points.header, *(labels[name] for name in names)]
    return TextTable(
        header, [[*name, *own] for name, own in zip(points.names, cells, strict=True)], cut, len(points.header)
    )


def _cell(name: str, value: float | None) -> str:
    if value is None:
        return MISSING
    return percent_cell(value) if ".pct" in name else format_number(value)
