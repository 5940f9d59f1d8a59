"""A table's rows as mappings that read from its columns. A million dicts would take 3 GiB."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from orchestrator.model.rows import Row


class _Columns(dict[str, Sequence[Any]]):
    """Each becomes a Python sequence when it is first read."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self.names = table, dict.fromkeys(table.columns)

    def __missing__(self, name: str) -> Sequence[Any]:
        column = self.table[name]
        if column.dtype == np.float64:
            self[name] = np.ascontiguousarray(column).data
        else:
            # Equal values share one object. The code of a missing value is -1.
            codes, distinct = pd.factorize(column)
            self[name] = np.array([*distinct.tolist(), None], dtype=object)[codes].tolist()
        return self[name]


class _RowView(Mapping[str, Any]):
    __slots__ = ("_columns", "_index")

    def __init__(self, columns: _Columns, index: int) -> None:
        self._columns, self._index = columns, index

    def __getitem__(self, name: str) -> Any:
        value = self._columns[name][self._index]
        return value if value == value else None

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._columns.names else default

    def __contains__(self, name: object) -> bool:
        return name in self._columns.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.names)

    def __len__(self) -> int:
        return len(self._columns.names)


def views_of(table: pd.DataFrame) -> list[Row]:
    """The table's rows, with None for every kind of missing value."""
    columns = _Columns(table)
    return [_RowView(columns, index) for index in range(len(table))]


def amended(row: Row, **values: object) -> Row:
    """A row with some values replaced or added. The original is neither copied nor changed."""
    return ChainMap(values, cast(dict[str, Any], row))
