"""Gathers rows into the table of results.parquet."""

import json
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.rows import rows_of
from orchestrator.model.counters import spellings
from orchestrator.model.journal import Damage, Entry, Line, Start, StoredSweep
from orchestrator.model.rows import AXIS_COLUMNS, FIXED_COLUMNS, Row

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_ROWS_A_CHUNK = 2000
CEILINGS_KEY = b"ceilings"


class ResultsTable:
    """Holds rows as Arrow chunks, which take a tenth of the memory of dicts."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self._columns = _declared_columns(start.sweep)
        self._chunks: list[pa.Table] = []
        self._pending: list[Row] = []
        self._failed: dict[str, list[Row]] = {}  # By point. Apart, since a retry replaces them.
        self._ceilings: dict[str, dict[str, float]] = {}

    def add(self, line: Line | Damage) -> None:
        """Takes in the journal's next line."""
        if isinstance(line, Entry):
            for outcome in line.outcomes if self._failed else ():
                self._failed.pop(outcome.point, None)
            for row in rows_of(self._start, line, with_limits=True):
                (self._failed.setdefault(row["point"], []) if row["status"] == "failed" else self._pending).append(row)
            for name, rate in line.ceilings.items():
                best = self._ceilings.setdefault(line.site.gpu.model if line.site else "", {})
                best[name] = max(rate, best.get(name, 0))
        if isinstance(line, Start) or len(self._pending) >= _ROWS_A_CHUNK:
            self._pack()
        if isinstance(line, Start):
            self._chunks = [chunk.filter(pc.field("status") != "skipped") for chunk in self._chunks]

    def table(self) -> pa.Table:
        """The rows so far, in the order of the axes. Its metadata has each GPU model's ceilings."""
        self._pack()
        failed = self._chunk_of([row for rows in self._failed.values() for row in rows])
        table = pa.concat_tables([*self._chunks, failed], promote_options="default")
        for name in self._start.sweep.counters:
            if not any(spelling in table.column_names for spelling in spellings(name)):
                table = table.append_column(name, pa.nulls(len(table), pa.float64()))
        axes = list(self._columns)[2 : list(self._columns).index("footprint")]
        table = table.replace_schema_metadata({CEILINGS_KEY: json.dumps(self._ceilings)})
        return table.sort_by([(name, "ascending") for name in (*axes, "curve", "footprint", "launch")])

    def _pack(self) -> None:
        self._chunks.append(self._chunk_of(self._pending))
        self._pending = []

    def _chunk_of(self, rows: Sequence[Row]) -> pa.Table:
        # Besides counters, these can be parameters whose workload was in a damaged line.
        others = {name: value for row in rows for name, value in row.items() if name not in self._columns}
        counters = {name: str if isinstance(value, str | bool) else float for name, value in others.items()}
        return pa.table({name: _array(rows, name, kind) for name, kind in (self._columns | counters).items()})


def _array(rows: Sequence[Row], name: str, kind: type) -> pa.Array:
    values: Iterable[object] = [row.get(name) for row in rows]
    if kind is str:
        values = [value if value is None else str(value) for value in values]
    return pa.array(values, _TYPES[kind])


def _declared_columns(sweep: StoredSweep) -> dict[str, type]:
    kinds: dict[str, set[type]] = {}
    for workload in sweep.workloads.values():
        for name, own in workload.parameters.items():
            values = (*own, *sweep.grid.axes.get(name, ()))
            # As text where a 64-bit mask would not fit a signed column.
            kinds.setdefault(name, set()).update(str if type(v) is int and abs(v) >= 2**63 else type(v) for v in values)
    parameters = {name: _common_type(each) for name, each in kinds.items()}
    leading = {name: FIXED_COLUMNS[name] for name in ("point", "curve", *AXIS_COLUMNS) if name != "footprint"}
    return leading | parameters | FIXED_COLUMNS


def _common_type(kinds: set[type]) -> type:
    if len(kinds) == 1:
        return next(iter(kinds))
    return float if kinds == {int, float} else str
