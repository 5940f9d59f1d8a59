"""Finds the CSV tables among a program's own output, and feeds them their rows."""

import csv
import re
from collections.abc import Iterable

from orchestrator.model.errors import InputError
from orchestrator.readers.builder import ProfileBuilder
from orchestrator.readers.csv_layouts import LongTable, Table, TransposedTable, table_for

_KNOWN_TITLE = re.compile(r'(?:\bid|name|kernel|device|calls)"? {0,40}([,;\t|])', re.IGNORECASE)
_GLUED_HEADER = '"ID","Process ID"'  # A program's last line may lack its line break.
_LOG_LINE = re.compile(r"\W?==")
_QUOTED_ROW = re.compile(r'"[^"]*"[,;\t|]')
# Per-instruction values make cells of megabytes.
csv.field_size_limit(2**31 - 1)


def read_csv_tables(lines: Iterable[str], builder: ProfileBuilder) -> None:
    table: Table | None = None
    delimiter = ","
    previous: list[str] = []
    for number, line in enumerate(lines, start=1):
        numbered = line[:2].lstrip('"')[:1].isdigit()
        if (table is None or not numbered or _GLUED_HEADER in line[:300]) and (
            found := _header(line, builder)
        ):
            (table, delimiter), previous = found, []
            continue
        if table is None or not (numbered or _may_be_row(line, delimiter)):
            continue
        cells, whole = _split(line, delimiter)
        if whole and len(cells) >= table.width:
            table.add(cells)
            previous = cells
        elif _is_cut_row(table, line, cells, previous):
            raise InputError(
                f"line {number} is cut short, so the file is truncated or damaged. "
                "Export it again, or delete that line to read the rest."
            )


def _header(line: str, builder: ProfileBuilder) -> tuple[Table, str] | None:
    line = line[max(line.find(_GLUED_HEADER), 0) :]
    title = _KNOWN_TITLE.search(line)
    table = title and table_for(builder, _split(line, title[1])[0])
    return (table, title[1]) if title and table else None


def _may_be_row(line: str, delimiter: str) -> bool:
    return bool(line.strip(f' "{delimiter}')) and not _LOG_LINE.match(line) and not line.startswith("#")


def _split(line: str, delimiter: str) -> tuple[list[str], bool]:
    """The cells, and whether every quote closed. Line by line, so a stray quote cannot swallow rows."""
    try:
        return next(
            csv.reader((line.strip(" "),), delimiter=delimiter, strict=True, skipinitialspace=True)
        ), True
    except csv.Error:
        return next(csv.reader((line,), delimiter=delimiter, skipinitialspace=True)), line.count('"') % 2 == 0


def _is_cut_row(table: Table, line: str, cells: list[str], previous: list[str]) -> bool:
    if isinstance(table, TransposedTable):
        return False
    if isinstance(table, LongTable) and len(cells) > table.width and not cells[table.name]:
        return False  # A rule's description that runs over several lines.
    return bool(_QUOTED_ROW.match(line)) or (len(cells) > 3 and cells[1:3] == previous[1:3])
