"""Finds the CSV tables among a program's own output, and feeds them their rows."""

import csv
import re
from collections.abc import Iterable

from orchestrator.explain.readers.builder import ProfileBuilder
from orchestrator.explain.readers.csv_layouts import CsvLayout, LongTable, TransposedTable, table_for
from orchestrator.model.errors import InputError

_KNOWN_TITLE = re.compile(r'(?:\bid|name|kernel|device|calls)[" ]{0,40}([,;\t|])', re.IGNORECASE)
_GLUED_HEADER = '"ID","Process ID"'  # A program's last line may lack its line break.
_NUMBERED_ROW = re.compile(r'"?\d+"?[,;\t|]')
_QUOTED_ROW = re.compile(r'"[^"]*"[,;\t|]|"\d*$')
_NO_ROW = re.compile(r"\W?==|#|\W*$")
_SENTENCE = re.compile(r'[^",;|\t]*[,;] +[A-Za-z]')
_REMARK = re.compile(r'\s(?:#|<[-=]|\u2190|//).*|(?<=["|])\s+[^\s",;|][^"|]*$')
# Per-instruction values make cells of megabytes.
csv.field_size_limit(2**31 - 1)


def read_csv_tables(lines: Iterable[str], builder: ProfileBuilder) -> list[str]:
    """Reads every profiler CSV table into `builder`, and gives back the lines that are in none."""
    feed: _Feed | None = None
    others = []
    for number, line in enumerate(lines, start=1):
        if feed and _NUMBERED_ROW.match(line) and _GLUED_HEADER not in line[:200]:
            taken = feed.add(line, number)
        elif following := _feed_for(line, builder):
            if feed:
                feed.table.close()
            feed, taken = following, True
        else:
            taken = feed is not None and feed.may_hold(line) and feed.add(line, number)
        if not taken:
            others.append(line)
    if feed:
        feed.table.close()
    return others


class _Splitter:
    """Splits a line at a time, so that a stray quote cannot swallow the rows after it."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._waiting: list[str] = []
        self._reader = csv.reader(iter(self._waiting.pop, None), delimiter=delimiter, skipinitialspace=True)

    def split(self, line: str) -> tuple[list[str], bool]:
        """The cells, and whether every quote closed."""
        if self._delimiter == "|":  # Markdown, where cells are padded and may be code or bold.
            return [cell.strip(' `*"') for cell in line.strip().removeprefix("|").removesuffix("|").split("|")], True
        self._waiting.append(line)
        try:
            return next(self._reader), True
        except IndexError:  # The reader asked for the next line.
            return next(csv.reader([line], delimiter=self._delimiter)), False


class _Feed:
    def __init__(self, table: CsvLayout, splitter: _Splitter, header: str, titles: int) -> None:
        self.table, self._split, self._titles = table, splitter.split, titles
        self._needs_quotes = header.startswith('"') and isinstance(table, LongTable)
        self._is_spaced = bool(_SENTENCE.match(header))
        self._border = "|" if header.lstrip().startswith("|") else ""
        self._previous: list[str] = []
        self._in_description = False  # A rule's, which may run over several lines.

    def may_hold(self, line: str) -> bool:
        if self._in_description:
            return True
        is_sentence = _SENTENCE.match(line) and not self._is_spaced
        return line.lstrip().startswith(self._border) and not (is_sentence or _NO_ROW.match(line))

    def add(self, line: str, number: int) -> bool:
        """Whether the line is the table's."""
        if self._in_description and not _NUMBERED_ROW.match(line):
            self._in_description = line.count('"') % 2 == 0
            return True
        self._in_description = False
        if self._needs_quotes and '"' not in line:
            return False
        cells, closed = self._split(line)
        if (overflows := len(cells) > self._titles and self._overflows(cells)) or not closed:
            without_remark, closes = self._split(_REMARK.sub("", line))
            if closes and len(without_remark) >= self.table.width and not self._overflows(without_remark):
                cells, closed, overflows = without_remark, True, False
        table = self.table
        if closed and len(cells) >= table.width and not overflows:
            table.add(cells)
            self._previous = cells
            return True
        if isinstance(table, LongTable) and len(cells) > table.width and not cells[table.name]:
            self._in_description = not closed
            return True
        if self._is_broken_row(line, cells, closed, overflows):
            fault = "has more cells than the header" if overflows else "is cut short"
            raise InputError(
                f"line {number} {fault}, so the file is truncated or damaged. "
                "Export it again, or delete that line to read the rest."
            )
        return False

    def _overflows(self, cells: list[str]) -> bool:
        return any(map(str.strip, cells[self._titles :]))

    def _is_broken_row(self, line: str, cells: list[str], closed: bool, overflows: bool) -> bool:
        """Whether a line that does not fit is a damaged row, and not a program's output or a section's small table."""
        if isinstance(self.table, TransposedTable):
            return (overflows or not closed) and "__" in cells[0]
        if not closed:
            return bool(_QUOTED_ROW.match(line))
        if not self._previous:
            return overflows
        process = [cell for cell in cells[1:3] if cell]
        return (overflows and "__" in line) or (bool(process) and process == self._previous[1 : 1 + len(process)])


def _feed_for(line: str, builder: ProfileBuilder) -> _Feed | None:
    """A reader for the rows under this line, or None unless it is a table's header."""
    line = line[max(line.find(_GLUED_HEADER), 0) :]
    title = _KNOWN_TITLE.search(line)
    if title is None:
        return None
    splitter = _Splitter(title[1])
    cells = splitter.split(line)[0]
    table = table_for(builder, cells)
    return _Feed(table, splitter, line, len(cells)) if table else None
