"""nvprof's text tables: metrics, events, the time summary and the trace."""

import re
from collections.abc import Callable, Iterable

from orchestrator.explain.readers.builder import ProfileBuilder
from orchestrator.explain.readers.csv_layouts import is_metric_title

_LEVEL = re.compile(r"\b(Idle|Low|Mid|High|Max) \((\d+)\)")
_TIME = re.compile(r"[\d.,]+(?:e[-+]\d+)?[num]?s")
_GAP = re.compile(r"\s{2,}|\t")
_TRACE_NUMBER = re.compile(r" \[(\d+)\]$")


def read_nvprof_text(lines: Iterable[str], builder: ProfileBuilder) -> None:
    page = _Page(builder)
    for line in lines:
        page.read(line.strip())


class _Page:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._read_row: Callable[[str], None] | None = None
        self._titles: list[str] = []
        self._device = self._kernel = ""

    def read(self, text: str) -> None:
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
        elif words and self._read_row:
            self._read_row(text)

    def _counter_row(self, text: str) -> None:
        words = _LEVEL.sub("\\1\0(\\2)", text).split()
        if "Total" in self._titles:
            words.pop()
        if len(words) < 5 or not words[0].isdecimal():
            return
        low, high, average = (word.replace("\0", " ") for word in words[-3:])
        if all(re.match(r"[\d<]|\w+ \(\d", value) for value in (low, high, average)):
            kernel = self._builder.nvprof_kernel(self._device, self._kernel, words[0], words[1])
            self._builder.add(kernel, words[1], "", average, low, high)

    def _time_row(self, text: str) -> None:
        words = text.removeprefix("GPU activities:").split(maxsplit=6)
        if len(words) == 7 and all(map(_TIME.fullmatch, words[3:6])) and not words[6].startswith("[CUDA mem"):
            kernel = self._builder.nvprof_kernel("", words[6], words[2], "Duration")
            self._builder.add(kernel, "Duration", "", *words[3:6])

    def _counter_trace_row(self, text: str) -> None:
        cells = _GAP.split(text)
        if len(cells) == len(self._titles):
            self._builder.profile.tool = "nvprof"
            kernel = self._builder.new_kernel(cells[3])
            for title, value in zip(self._titles, cells, strict=True):
                if is_metric_title(title):
                    self._builder.add(kernel, title, "", value)

    def _time_trace_row(self, text: str) -> None:
        cells = _GAP.split(text)
        if len(cells) > 3 and _TIME.fullmatch(cells[1]) and (number := _TRACE_NUMBER.search(cells[-1])):
            self._builder.profile.tool = "nvprof"
            kernel = self._builder.new_kernel(cells[-1][: number.start()], number[1])
            self._builder.add(kernel, "Duration", "", cells[1])
