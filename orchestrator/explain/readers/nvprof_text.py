"""nvprof's text tables: metrics, events, the time summary and the trace."""

import re
from collections.abc import Callable, Iterable

from orchestrator.explain.nvprof_names import NVPROF_NAMES
from orchestrator.explain.readers.builder import ProfileBuilder
from orchestrator.explain.readers.csv_layouts import is_metric_title

_TIME = re.compile(r"[\d.,]+(?:e[-+]\d+)?[num]?s")
_GAP = re.compile(r"\s{2,}|\t")
_TRACE_NUMBER = re.compile(r" \[(\d+)\]$")
_VALUE = r"(?:[-+]?\d[^\s()]*|<[A-Z]+>|(?:Idle|Low|Mid|High|Max) \(\d+\))"
_COUNTER_ROW = re.compile(
    rf"(?:(?P<count>\d+)\s+)?(?P<name>[a-z]\w*)\s+(?P<description>(?:\S++\s++){{0,16}}?)"
    rf"(?P<values>{_VALUE}(?:\s+{_VALUE}){{2,}})(?!\S)"
)
_ROW_START = re.compile(r"\d+\s+[a-z][a-z0-9]*_[a-z0-9]")


def read_nvprof_text(lines: Iterable[str], builder: ProfileBuilder) -> list[str]:
    """Reads nvprof's text tables into `builder`, and gives back the lines that are in none."""
    page = _NvprofPage(builder)
    return [line for line in lines if not page.read(line.strip())]


class _NvprofPage:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._read_row: Callable[[str], bool] | None = None
        self._titles: list[str] = []
        self._device = self._kernel = ""

    def read(self, text: str) -> bool:
        """Whether the line is a row."""
        words = text.split()
        if text.startswith(("==", "API calls:", "OpenACC (")):
            self._read_row = None
        elif text.startswith('Device "'):
            self._device = text
        elif text.startswith("Kernel: "):
            self._kernel = text.removeprefix("Kernel:").strip()
            self._read_row = self._counter_row
        elif words[:1] == ["Invocations"] and "Avg" in words:
            self._titles, self._read_row = words, self._counter_row
        elif words[-5:] == ["Calls", "Avg", "Min", "Max", "Name"]:
            self._read_row = self._time_row
        elif words[:4] == ["Device", "Context", "Stream", "Kernel"]:
            self._titles, self._read_row = words, self._counter_trace_row
        elif words[:2] == ["Start", "Duration"] and "Grid" in words:
            self._read_row = self._time_trace_row
        elif words:
            return (self._read_row or self._counter_row)(text)
        return False

    def _counter_row(self, text: str) -> bool:
        row = None if "__" in text else _COUNTER_ROW.match(text)
        in_table = self._read_row is not None
        if row is None:
            if is_damaged := in_table and bool(_ROW_START.match(text)) and "__" not in text:
                cause = "This row lacks a minimum, a maximum or an average, so it is left out."
                self._builder.report(" ".join(text.split()), cause, "Put the whole row on one line.")
            return is_damaged
        # A row pasted alone needs two signs of being nvprof's.
        is_described = len(row["description"].split()) > 1 and row["description"][0].isupper()
        signs = (row["count"], in_table, row["name"] in NVPROF_NAMES, is_described and "_" in row["name"])
        if sum(map(bool, signs)) < 2:
            return False
        values = re.findall(_VALUE, row["values"])
        ends_in_total = len(values) > 3 and ("Total" in self._titles or not row["description"])
        low, high, average = values[:3] if ends_in_total else values[-3:]
        kernel = self._builder.nvprof_kernel(self._device, self._kernel, row["count"] or "", row["name"])
        self._builder.add(kernel, row["name"], "", average, low, high)
        return True

    def _time_row(self, text: str) -> bool:
        words = text.removeprefix("GPU activities:").split(maxsplit=6)
        if len(words) < 7 or not all(map(_TIME.fullmatch, words[3:6])):
            return False
        if not words[6].startswith("[CUDA mem"):
            kernel = self._builder.nvprof_kernel("", words[6], words[2], "Duration")
            self._builder.add(kernel, "Duration", "", *words[3:6])
        return True

    def _counter_trace_row(self, text: str) -> bool:
        cells = _GAP.split(text)
        if len(cells) < len(self._titles):
            return False
        self._builder.profile.tool = "nvprof"
        kernel = self._builder.new_kernel(cells[3])
        for title, value in zip(self._titles, cells, strict=False):
            if is_metric_title(title):
                self._builder.add(kernel, title, "", value)
        return True

    def _time_trace_row(self, text: str) -> bool:
        cells = _GAP.split(text)
        if len(cells) <= 3 or not _TIME.fullmatch(cells[1]) or not (number := _TRACE_NUMBER.search(cells[-1])):
            return False
        self._builder.profile.tool = "nvprof"
        kernel = self._builder.new_kernel(cells[-1][: number.start()], number[1])
        self._builder.add(kernel, "Duration", "", cells[1])
        return True
