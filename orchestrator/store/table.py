"""Gathers rows into the table of results.parquet."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from orchestrator.analysis.rows import rows_of
from orchestrator.model.counters import spellings
from orchestrator.model.journal import Entry, Start
from orchestrator.model.rows import AXIS_COLUMNS, FIXED_COLUMNS, Row
from orchestrator.model.sweep import Sweep

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_ROWS_A_CHUNK = 2000


class ResultsTable:
    """Holds rows as Arrow chunks, which take a tenth of the memory of dicts."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self._columns = _declared_columns(start.sweep)
        self._chunks: list[pa.Table] = []
        self._pending: list[Row] = []
        self._rows = 0
        self._rows_of_point: dict[str, range] = {}

    def add(self, entry: Entry) -> None:
        previous = None
        for row in rows_of(self._start, entry):
            point = str(row["point"])
            first = self._rows_of_point[point].start if point == previous else self._rows
            self._rows += 1
            self._rows_of_point[point], previous = range(first, self._rows), point
            self._pending.append(row)
        if len(self._pending) >= _ROWS_A_CHUNK:
            self._pack()

    def table(self) -> pa.Table:
        """Each point's last outcome, in the order of the axes."""
        self._pack()
        table = pa.concat_tables(self._chunks, promote_options="default")
        kept = [row for rows in self._rows_of_point.values() for row in rows]
        table = table.take(pa.array(kept, pa.int64())) if len(kept) < self._rows else table
        for name in self._start.sweep.counters:
            if not any(spelling in table.column_names for spelling in spellings(name)):
                table = table.append_column(name, pa.nulls(len(table), pa.float64()))
        axes = list(self._columns)[2 : list(self._columns).index("footprint")]
        return table.sort_by([(name, "ascending") for name in (*axes, "curve", "footprint", "launch")])

    def _pack(self) -> None:
        counters = dict.fromkeys((name for row in self._pending for name in row if name not in self._columns), float)
        columns = self._columns | counters
        self._chunks.append(pa.table({name: _array(self._pending, name, kind) for name, kind in columns.items()}))
        self._pending = []


def _array(rows: Sequence[Row], name: str, kind: type) -> pa.Array:
    values: Iterable[object] = [row.get(name) for row in rows]
    if kind is str:
        values = [value if value is None else str(value) for value in values]
    return pa.array(values, _TYPES[kind])


def _declared_columns(sweep: Sweep) -> dict[str, type]:
    kinds: dict[str, set[type]] = {}
    for workload in sweep.workloads.values():
        for name, parameter in workload.parameters.items():
            kinds.setdefault(name, set()).update(map(type, (parameter.default, *(parameter.values or ()))))
    parameters = {
        name: min(each, key=str) if len(each) == 1 or each == {int, float} else str for name, each in kinds.items()
    }
    leading = {name: FIXED_COLUMNS[name] for name in ("point", "curve", *AXIS_COLUMNS) if name != "footprint"}
    return leading | parameters | FIXED_COLUMNS
