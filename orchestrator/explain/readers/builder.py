"""Gathers the kernels of one file, whatever its layout."""

import re
from typing import cast

from orchestrator.explain.metric_names import is_hardware_counter
from orchestrator.explain.nvprof_names import NVPROF_NAMES
from orchestrator.explain.readers.numbers import Column, Locale, Undecided, Unreadable, split_unit
from orchestrator.explain.readers.units import Unit, parse_unit
from orchestrator.model.errors import InputError
from orchestrator.model.profile import Kernel, MetricValue, Problem, Profile

UNNAMED = "(unnamed kernel)"
NCU_NAME = re.compile(r"(?:\w+[.:]){0,2}[a-z][a-z0-9]*__[\w.]+")
_LABEL_AND_NAME = re.compile(r" \(([\w.]+__[\w.]+)\)$")  # --print-metric-name label-name
_INSTANCE_COUNT = re.compile(r" ?\(\d+ instances?\)$")
_COUNT = re.compile(r".*\.(?:sum|min|max)|\w+__t_(?:sectors|requests)\w*")
_ROLLUP = re.compile(r"\.(?:sum|avg|min|max|pct|ratio)\b")
_LONGEST_QUOTE = 300


def unreadable(line: str, cause: str, fix: str) -> Problem:
    """The Problem for a line of a file that could not be read. A long line is cut."""
    return Problem("unreadable-line", line[:_LONGEST_QUOTE], cause, fix)


class ProfileBuilder:
    """Collects the values that a reader finds into a Profile, in base units and with one decimal mark."""

    def __init__(self) -> None:
        self.profile = Profile()
        self._locale = Locale()
        self._columns: dict[tuple[Unit, bool, bool, bool], Column] = {}
        self._metrics: dict[tuple[str, str], tuple[str, Column]] = {}
        self._summaries: dict[tuple[str, str], Kernel] = {}

    def new_kernel(self, name: str, launch_id: str | None = None, invocations: str = "") -> Kernel:
        """Adds a launch with no metrics yet, or with `invocations` a summary of several."""
        digits = re.sub(r"[\s,.']", "", invocations)
        count = int(digits) if digits.isdecimal() and len(digits) < 20 else None
        kernel = Kernel(name.strip() or UNNAMED, {}, id=launch_id, invocations=count)
        self.profile.kernels.append(kernel)
        return kernel

    def nvprof_kernel(self, device: str, name: str, invocations: str, metric: str) -> Kernel:
        """The kernel that a row of nvprof's belongs to.

        nvprof lists a kernel once for events and once for metrics, so those are joined. A repeated metric is another
        run.
        """
        self.profile.tool = "nvprof"
        kernel = self._summaries.get((device, name))
        if kernel is None or metric in kernel.metrics:
            kernel = self._summaries[device, name] = self.new_kernel(name, invocations=invocations)
        return kernel

    def metric(self, name: str, unit: str) -> tuple[str, Column]:
        """The key to keep a metric under, and the reader of its values."""
        known = self._metrics.get((name, unit))
        if known is None:
            known = self._metrics[name, unit] = self._describe(name.strip(), unit.strip())
        return known

    def add(self, kernel: Kernel, name: str, unit: str, value: str, low: str = "", high: str = "") -> None:
        """Gives a kernel a metric as it was printed, unless it has one. `low` and `high` are a summary's range."""
        if not unit and self.profile.tool == "nvprof" and (own := split_unit(value.rpartition(",")[2])[1]):
            self.profile.units.setdefault(self.metric(name, "")[0], parse_unit(own).base)
        key, column = self.metric(name, unit)
        if kernel.metrics.get(key) is not None:  # Sections repeat some metrics.
            return
        # `finish` replaces every Undecided and Unreadable.
        values = cast("dict[str, MetricValue]", column)
        kernel.metrics[key] = values[value]
        if low or high:
            kernel.minimum[key], kernel.maximum[key] = values[low], values[high]

    def report(self, line: str, cause: str, fix: str) -> None:
        """Notes a line that could not be read, for the user to see."""
        self.profile.errors.append(unreadable(line, cause, fix))

    def finish(self) -> Profile:
        """Reads the values that waited for the file's decimal mark, and gives the Profile."""
        locale = self._locale
        locale.mark = locale.mark or locale.implied
        for kernel in self.profile.kernels:
            if not (locale.undecided or locale.met_unreadable):
                break
            for values in (kernel.metrics, kernel.minimum, kernel.maximum):
                for name, value in cast("dict[str, object]", values).items():
                    if isinstance(value, (Undecided, Unreadable)):
                        values[name] = self._settle(name, value)
        return self.profile

    def _settle(self, name: str, value: Undecided | Unreadable) -> MetricValue:
        read = self._decide(name, value) if isinstance(value, Undecided) else value
        if not isinstance(read, Unreadable):
            return read
        if name not in self.profile.unread:
            self.profile.unread.add(name)
            self.report(
                f"{name} {read.text}",
                "The value is not one number, so it is left out and no rule has checked it.",
                "Write it as the profiler printed it, or export again.",
            )
        return None

    def _decide(self, name: str, value: Undecided) -> MetricValue | Unreadable:
        if self._locale.mark is None:
            raise InputError(
                f"cannot tell the locale: in {name} = {value.text}, the mark may be decimal or may group "
                "thousands, and no other number settles it. Export again under LC_ALL=C."
            )
        self._locale.undecided -= 1
        return value.column.read(value.text)

    def _describe(self, name: str, printed_unit: str) -> tuple[str, Column]:
        from_nvprof = self.profile.tool == "nvprof"
        unit = parse_unit(printed_unit, 1024 if from_nvprof or name in NVPROF_NAMES else 1000)
        both = _LABEL_AND_NAME.search(name)
        key = both[1] if both else _INSTANCE_COUNT.sub("", name)
        if "__" in key and (key.isupper() or key.istitle()):  # A spreadsheet's doing.
            key = key.lower()
        if unit.base and self.profile.units.setdefault(key, unit.base) != unit.base and "__" not in key:
            # The details page has "Memory Throughput" both in % and in bytes a second.
            key = f"{key} [{unit.base}]"
            self.profile.units[key] = unit.base
        whole = bool(_COUNT.fullmatch(key)) and not unit.is_scaled and not re.search("[%/]", unit.base)
        is_counter = from_nvprof or _ROLLUP.search(key) or is_hardware_counter(key) or key.endswith("Hit Rate")
        allows_text = not (unit.base or is_counter) or key.startswith(("group:", "breakdown:"))  # Lists of names.
        kind = (unit, whole, from_nvprof, allows_text)
        if kind not in self._columns:
            self._columns[kind] = Column(
                self._locale, unit, whole=whole, from_nvprof=from_nvprof, allows_text=allows_text
            )
        return key, self._columns[kind]
