"""ncu's text pages: details, raw and summary, whole or as pasted in part."""

import re
from collections.abc import Iterable
from itertools import pairwise

from orchestrator.explain.nvprof_names import NVPROF_NAMES
from orchestrator.explain.readers.builder import NCU_NAME, ProfileBuilder
from orchestrator.explain.readers.launches import LaunchSorter
from orchestrator.explain.readers.loose_rows import LooseRow, labelled_row, named_rows
from orchestrator.explain.readers.remarks import leading_value
from orchestrator.explain.readers.units import parse_unit

_LAUNCH = re.compile(r", Context \d+, Stream \d+|, Invocations (\d[\d,.]*)|, (\d[\d,.]*) invocations")
_AFTER_NAME = re.compile(
    r" \([\d, ]{1,60}\)x\(|, \d{4}-\S{2,6}-\d\d |"
    r", (?:Block Size|Context|Device|Invocations) [\d(]|, \d+ invoc"
)
_RULE = re.compile(r"\s*-{3,}(?: -{3,}){2}(?:(?: -{3,}){2})?")
_NVTX_RANGE = re.compile(r"<\d+,(.*)>")
_ADVICE = re.compile(r"(?:OPT|INF|WRN|ERR) |Metric Name +Value +Guidance")
_SUMMARY_TITLES = re.compile(r"\bMin(?:imum)?\W+Max(?:imum)?\W+(?:Average|Avg)\b", re.IGNORECASE)
_CSV_ROW = re.compile(r'"\d+"[,;]"')
_NAME_PART = re.compile(r"(?![A-Z][a-z]|\.\.)[\w.%/]*")
_LOG_LINE = re.compile(r"==\w+==|={8} (?:Error|Warning)|=+$")


def read_ncu_text(lines: Iterable[str], builder: ProfileBuilder) -> None:
    """Reads ncu's text tables into `builder`, and any metrics that stand in loose lines and sentences."""
    page = _NcuPage(builder)
    for line in lines:
        page.read(line.rstrip())
    page.close()
    names = [name for kernel in builder.profile.kernels for name in kernel.metrics]
    if names and all(name in NVPROF_NAMES for name in names):
        builder.profile.tool = "nvprof"


class _NcuPage:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._launches = LaunchSorter(builder)
        self._starts: list[int] = []  # Where the columns of the open table start.
        self._row: list[str] = []  # Held back, because a long name or value goes on in the next line.
        self._labels_allowed = True
        self._is_summary = False
        self._advice_indent: int | None = None
        self._after_blank = False
        self._lone_name = ""  # A name that had its line to itself, so its value may follow.

    def read(self, line: str) -> None:
        text = line.lstrip()
        if self._is_advice(text, len(line) - len(text)) or (self._starts and self._read_table_line(line, text)):
            return
        self._flush()
        if _RULE.fullmatch(line):
            self._starts = [dashes.start() for dashes in re.finditer("-+", line)]
            self._labels_allowed, self._is_summary = True, len(self._starts) == 5
        elif launch := _LAUNCH.search(text):
            self._launches.start(_AFTER_NAME.split(text, maxsplit=1)[0], launch[1] or launch[2] or "")
            self._starts, self._labels_allowed, self._is_summary = [], False, bool(launch[1] or launch[2])
            self._read_run_on(text[launch.end() :])
        elif text.startswith(("Section:", "Metric Name")):
            self._launches.enter_section(text if text.startswith("Section:") else "")
            self._starts, self._labels_allowed = [], True
            self._is_summary |= bool(_SUMMARY_TITLES.search(text))
            self._read_run_on(text)
        elif _LOG_LINE.match(text):
            self._launches.end()
            self._starts, self._labels_allowed = [], False
        elif (kernel := self._launches.current) and not kernel.metrics and (nvtx := _NVTX_RANGE.fullmatch(text)):
            kernel.nvtx_ranges += (nvtx[1],)
        elif text:
            self._read_loose_line(text)

    def close(self) -> None:
        self._flush()
        self._launches.close()

    def _flush(self) -> None:
        if self._row:
            (name, unit, *values), self._row = self._row, []
            self._launches.add(name, unit, values)

    def _is_advice(self, text: str, indent: int) -> bool:
        """Whether a line is part of ncu's advice, which quotes metrics rounded and with no units, and is skipped."""
        after_blank, self._after_blank = self._after_blank, not text
        if self._advice_indent is not None:
            goes_on = indent > self._advice_indent or (indent == self._advice_indent and not after_blank)
            if not text or (goes_on and not text.startswith(("Section:", "==")) and not _LAUNCH.search(text)):
                return True
            self._advice_indent = None
        if _ADVICE.match(text):
            self._flush()
            self._advice_indent, self._starts, self._labels_allowed = indent, [], False
        return self._advice_indent is not None

    def _read_table_line(self, line: str, text: str) -> bool:
        if text.startswith("Metric Name"):
            self._starts = []  # The rule below it opens the table again.
            return False
        if text.startswith("---"):
            self._flush()
            self._starts, self._labels_allowed = [], False
            return True
        if not text or text.startswith(("Section:", "==")) or _LAUNCH.search(text):
            return False
        if line[: self._starts[0]].strip() or any(line[at - 1 : at].strip() for at in self._starts[1:]):
            return False
        cells = [line[start:end].strip() for start, end in pairwise([*self._starts, len(line)])]
        name_is_full = bool(self._row) and len(self._row[0]) % (self._starts[1] - self._starts[0] - 1) == 0
        if self._row and (not cells[0] or (name_is_full and not cells[-1])):
            if not _NAME_PART.fullmatch(cells[0] + cells[1]):
                return False
            self._row[0] += cells[0]
            self._row[1] += cells[1]
            self._row[-1] += f" {cells[-1]}"
            return True
        if not cells[0] or "  " in cells[0] or " " in cells[1] or cells[1][:1].isdecimal():
            return False
        if "__" in cells[-1] and cells[-1][0].isdecimal():  # A remark that names another metric.
            return False
        if not NCU_NAME.fullmatch(cells[0]):
            is_marked_up = (
                "__" in cells[0] and not cells[0].endswith(")") and not cells[0].replace(".", "_").isidentifier()
            )
            if is_marked_up or not (cells[-1] and self._launches.current):
                return False
        if not cells[-1] and not cells[1] and " " in text:
            return False
        self._flush()
        self._row = cells
        return True

    def _read_loose_line(self, text: str) -> None:
        if _CSV_ROW.match(text):
            if "__" in text or "Hit Rate" in text:
                self._builder.report(text, "This CSV row fits no header line.", "Keep the line that starts with ID.")
            return
        lone_name, self._lone_name = self._lone_name, ""
        rows = list(named_rows(text))
        if lone_name and not rows and _is_bare_value(text):
            rows = list(named_rows(f"{lone_name} {text}"))
        elif lone_name and parse_unit(text).is_known:
            self._lone_name = f"{lone_name} {text}"
        elif len(rows) == 1 and not rows[0].values and text.startswith(rows[0].name) and len(text.split()) < 3:
            self._lone_name = text
        if not rows and _SUMMARY_TITLES.search(text):
            self._is_summary = True
        elif self._labels_allowed and all(" " in row.name for row in rows):
            label = labelled_row(text)
            is_row = label and (label.unit or (self._launches.in_section and ":" not in text))
            if label and is_row and not (rows and rows[0].name.lower() == label.name.lower()):
                rows = [label]
        for row in rows:
            self._add_loose(row, text)

    def _read_run_on(self, text: str) -> None:
        """The rows in a heading's line, where a paste has lost its line breaks."""
        if "__" in text or "Hit Rate" in text:
            for row in named_rows(text):
                self._add_loose(row._replace(in_sentence=False), text)

    def _add_loose(self, row: LooseRow, text: str) -> None:
        if not row.values:
            self._builder.profile.named.append(row.name)
        elif len(row.values) == 1 and row.in_sentence:
            self._launches.add_from_sentence(row.name, row.unit, row.values[0])
        elif len(row.values) == 1 or (len(row.values) == 3 and self._is_summary):
            self._launches.add(row.name, row.unit, row.values)
        elif "|" in text or "\t" in text:
            self._launches.add_side_by_side(row.name, row.unit, row.values)
        else:
            self._launches.add(row.name, row.unit, ["  ".join(row.values)])  # Which one is meant? It gets reported.


def _is_bare_value(text: str) -> bool:
    stated = leading_value(text) or leading_value(text.partition(" ")[2].lstrip())
    return stated is not None and not stated.remark
