"""The data that the page's scripts read."""

from collections.abc import Mapping, Sequence

import pandas as pd

from orchestrator.model.counters import DRAM_READ_BYTES, DRAM_WRITE_BYTES, DURATION, spellings
from orchestrator.model.record import Record
from orchestrator.model.sizes import format_size
from orchestrator.report.charts import Marks
from orchestrator.report.counters import counters_of, leading_counters
from orchestrator.report.curves import packed_curves, reads_best_as_bars
from orchestrator.report.flows import flows_of
from orchestrator.report.lines import PLACE_COLUMNS, Lines, varied_axes
from orchestrator.report.quantities import QUANTITIES, Quantity, headlines, speeds

_MOST_FOOTPRINT_CHOICES = 300


def page_data(record: Record, lines: Lines, marks: Mapping[str, Marks], has_charts: bool) -> dict[str, object]:
    """The rows of `lines` with all their columns, and how the page first shows them."""
    rows = record.results.loc[lines.rows.index]
    stored = [name for name in rows.columns[rows.notna().any()] if name != "failed_checks_json"]
    results, counters = ([each for each in some if each.column in stored] for some in (QUANTITIES, counters_of(record)))
    flows = flows_of(rows)
    # No parameter or counter can have such a name.
    sizes = {f"#{flow.source}:{flow.word}": flow.sizes for some in flows.values() for flow in some}
    writers = {each.column: each.written for each in results} | dict.fromkeys(sizes, format_size)
    table = pd.concat([rows[stored], pd.DataFrame(sizes, rows.index)], axis=1)
    facets = ["workload", *varied_axes(record.sweep), *PLACE_COLUMNS, "kernel"]
    facets += ["footprint"] * (rows["footprint"].nunique() <= _MOST_FOOTPRINT_CHOICES)
    return {
        "id": record.id,
        "curves": packed_curves(lines, table, [*results, *counters], marks, reads_best_as_bars(lines), writers),
        "stored": stored,
        "facets": [name for name in dict.fromkeys(facets) if name != lines.x and rows[name].nunique() > 1],
        "speeds": [each.column for each in speeds(rows)],
        "headlines": [each.column for each in headlines(rows)],
        "opens_on": _opening_columns(record, rows, results, counters) if has_charts else [],
        "flows": {
            edge: [
                {"word": each.word, "source": each.source, "view": each.view, "column": f"#{each.source}:{each.word}"}
                for each in some
            ]
            for edge, some in flows.items()
        },
    }


def _opening_columns(
    record: Record, rows: pd.DataFrame, results: Sequence[Quantity], counters: Sequence[Quantity]
) -> list[str]:
    """The experiment's own counter and the headlines, and one more where that fills the grid of two columns."""
    present = [each.column for each in (*results, *counters)]
    columns = [each.column for each in (*leading_counters(record), *headlines(rows)) if each.column in present]
    if columns and len(columns) % 2 == 0:
        return columns
    others = [name for name in present if name not in (*columns, DURATION) and rows[name].any()]
    # DRAM's traffic says most about what the hit rates leave open.
    dram = [name for name in (*spellings(DRAM_READ_BYTES), *spellings(DRAM_WRITE_BYTES)) if name in others]
    has_dram = any(name.startswith("dram__bytes") for name in columns)
    columns += [max(dram, key=lambda name: rows[name].sum())] if dram and not has_dram else others[:1]
    return columns
