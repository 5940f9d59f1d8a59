"""Fits a table to the terminal's width. Nothing is cut, since two rows could then read alike."""

import textwrap
from collections.abc import Iterator, Sequence

from orchestrator.model.text import printable
from orchestrator.report.tables import TextTable

_GAP = "  "
_NARROWEST_LABEL = 24


def laid_out(table: TextTable, width: int | None) -> Iterator[list[str]]:
    """The table's header and rows as text, in one part, or in several where its columns do not fit side by side.

    A label that is too long goes on in further lines. With no width, every row is one line.
    """
    rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for part in _parts(widths, table.naming_columns, width):
        room = width and width - _needed(widths, part)
        label_width = min(widths[0], max(room, _NARROWEST_LABEL)) if room is not None else widths[0]
        yield [_row(row[0], label_width, [row[at].rjust(widths[at]) for at in part]) for row in rows]


def _needed(widths: Sequence[int], columns: Sequence[int]) -> int:
    """With a spare cell, since some terminals break a line that fills the last one."""
    return sum(len(_GAP) + widths[at] for at in columns) + 1


def _parts(widths: Sequence[int], naming_columns: int, width: int | None) -> list[list[int]]:
    """The columns of each part, other than the labels."""
    naming = list(range(1, naming_columns))
    parts = [list(naming)]
    for at in range(naming_columns, len(widths)):
        needed = min(widths[0], _NARROWEST_LABEL) + _needed(widths, [*parts[-1], at])
        if width and needed > width and parts[-1] != naming:
            parts.append(list(naming))
        parts[-1].append(at)
    return parts


def _row(label: str, label_width: int, cells: Sequence[str]) -> str:
    is_long = len(label) > label_width
    first, *rest = (textwrap.wrap(label, label_width, subsequent_indent=_GAP) if is_long else None) or [label]
    return "\n".join([_GAP.join([first.ljust(label_width), *cells]).rstrip(), *rest])
