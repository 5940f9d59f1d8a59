"""ncu's text pages: details, raw and summary, whole or as pasted in part."""

import re
from collections.abc import Iterable
from itertools import pairwise

from orchestrator.explain.readers.builder import NCU_NAME, UNNAMED, ProfileBuilder
from orchestrator.explain.readers.numbers import is_missing, is_number
from orchestrator.explain.readers.units import parse_unit
from orchestrator.model.profile import Kernel

_LAUNCH = re.compile(r", Context \d+, Stream \d+|, Invocations (\d[\d,.]*)|, (\d[\d,.]*) invocations")
_AFTER_NAME = re.compile(
    r" \([\d, ]{1,60}\)x\(|, \d{4}-\S{2,6}-\d\d |"
    r", (?:Block Size|Context|Device|Invocations) [\d(]|, \d+ invoc"
)
_RULE = re.compile(r"\s*-{3,}(?: -{3,}){2}(?:(?: -{3,}){2})?")
_NVTX_RANGE = re.compile(r"<\d+,(.*)>")
_MOST_DIGIT_GROUPS = 7
_GAP = re.compile(r"\s{2,}|\t")


def read_ncu_text(lines: Iterable[str], builder: ProfileBuilder) -> None:
    page = _Page(builder)
    for line in lines:
        page.read(line.rstrip())
    page.flush()
    kernels = builder.profile.kernels
    # Without a launch line or a section, only names that ncu alone uses tell its rows from a program's.
    kernels[:] = [k for k in kernels if k.name != UNNAMED or page.saw_section or any(map(_is_ncus, k.metrics))]


def _is_ncus(name: str) -> bool:
    return "__" in name or name in ("L2 Hit Rate", "L1/TEX Hit Rate", "L1 Hit Rate")


class _Page:
    def __init__(self, builder: ProfileBuilder) -> None:
        self.saw_section = False  # Above the first launch line, that is.
        self._builder = builder
        self._kernel: Kernel | None = None
        self._starts: list[int] = []  # Where the columns of the open table start.
        self._row: list[str] = []  # Held back, because a long name or value goes on in the next line.
        self._labels_allowed = True
        self._is_summary = False

    def read(self, line: str) -> None:
        text = line.lstrip()
        if self._starts and self._read_table_line(line, text):
            return
        self.flush()
        if _RULE.fullmatch(line):
            self._starts = [dashes.start() for dashes in re.finditer("-+", line)]
            self._labels_allowed, self._is_summary = True, len(self._starts) == 5
        elif launch := _LAUNCH.search(text):
            name = _AFTER_NAME.split(text, maxsplit=1)[0]
            self._kernel = self._builder.new_kernel(name, invocations=launch[1] or launch[2] or "")
            self._starts, self._labels_allowed = [], False
        elif text.startswith(("Section:", "Metric Name")):
            self.saw_section |= self._kernel is None
            self._starts, self._labels_allowed, self._is_summary = [], True, "Minimum" in text
        elif text.startswith("=="):
            self._kernel, self._starts, self._labels_allowed = None, [], False
        elif self._kernel and not self._kernel.metrics and (nvtx := _NVTX_RANGE.fullmatch(text)):
            self._kernel.nvtx_ranges += (nvtx[1],)
        elif text:
            self._row = self._loose_row(text)

    def flush(self) -> None:
        if not self._row:
            return
        (name, unit, *values), self._row = self._row, []
        kernel = self._kernel
        if kernel is None or (kernel.name == UNNAMED and "__" in name and name in kernel.metrics):
            kernel = self._kernel = self._builder.new_kernel("")
        self._builder.add(kernel, name, unit, values[-1], *values[:-1])

    def _read_table_line(self, line: str, text: str) -> bool:
        if text.startswith("Metric Name"):
            self._starts = []  # The rule below it opens the table again.
            return False
        if text.startswith("---"):
            self.flush()
            self._starts, self._labels_allowed = [], False
            return True
        if not text or text.startswith(("Section:", "==")) or _LAUNCH.search(text):
            return False
        if line[: self._starts[0]].strip() or any(line[at - 1 : at].strip() for at in self._starts[1:]):
            return False
        cells = [line[start:end].strip() for start, end in pairwise([*self._starts, len(line)])]
        name_is_full = bool(self._row) and len(self._row[0]) % (self._starts[1] - self._starts[0] - 1) == 0
        if self._row and (not cells[0] or (name_is_full and not cells[-1] and " " not in cells[0])):
            self._row[0] += cells[0]
            self._row[1] += cells[1]
            self._row[-1] += f" {cells[-1]}"
            return True
        if not cells[0] or "  " in cells[0] or " " in cells[1]:
            return False
        if not (cells[-1] and self._kernel) and not NCU_NAME.fullmatch(cells[0]):
            return False
        if not cells[-1] and not cells[1] and " " in text:
            return False
        self.flush()
        self._row = cells
        return True

    def _loose_row(self, text: str) -> list[str]:
        """A row that has lost its alignment, or its table."""
        cells = _GAP.split(text.replace("(!) ", ""))
        if len(cells) < 4 or not self._is_summary:
            cells = text.replace("(!) ", "").split()
        count = 3 if self._is_summary and len(cells) > 3 else 1
        tails = range(max(1, len(cells) - _MOST_DIGIT_GROUPS), len(cells)) if count == 1 else ()
        if start := next((at for at in tails if is_number(" ".join(cells[at:]))), None):
            cells[start:] = [" ".join(cells[start:])]  # Thousands may be set apart by spaces.
        words, values = " ".join(cells[:-count]).split(), cells[-count:]
        if not words or not all(is_number(value) or is_missing(value) for value in values):
            return []
        if NCU_NAME.fullmatch(words[0]) and len(words) <= 2:
            return [words[0], "".join(words[1:]).strip(":="), *values]
        if self._labels_allowed and len(words) > 1 and parse_unit(words[-1]).is_known:
            return [" ".join(words[:-1]), words[-1], *values]
        return []
