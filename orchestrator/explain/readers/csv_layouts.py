"""The shapes that ncu and nvprof give a CSV table."""

import re
from abc import ABC, abstractmethod
from operator import itemgetter
from typing import cast

from orchestrator.explain.readers.builder import NCU_NAME, ProfileBuilder
from orchestrator.explain.readers.numbers import Column, is_number
from orchestrator.model.profile import Kernel, MetricValue

_KERNEL_TITLES = ("kernel name", "function name", "demangled name", "mangled name", "kernel", "name")
_IDENTITY_TITLES = {
    *_KERNEL_TITLES,
    *("", "id", "process id", "process name", "process", "host name", "thread id", "context", "stream"),
    *("device", "device name", "cc", "block size", "grid size", "grid offset", "grid dimensions", "time"),
    *("kernel time", "api call id", "original demangled name", "cuprogram", "cufunction", "correlation_id"),
    *("invocations", "section name"),
}
_ONCE_A_LAUNCH = re.compile("__|Hit Rate")
_BATCH_ROWS = 256
_TITLE_WITH_UNIT = re.compile(r"(.*) \[([^\[\]]*)\]")
# Domain:Name:PayloadType:Payload:ColourType:..., where the name may itself hold colons.
_NVTX_RANGE = re.compile(r"[^:]*:(.*):[^:]*:[^:]*:(?:none:none|A?RGB:\w+):[^:]*:")


class CsvLayout(ABC):
    """One shape of table. It takes the rows under its header, and adds their values to a ProfileBuilder."""

    width: int  # The fewest cells that a whole row has.

    @abstractmethod
    def add(self, cells: list[str]) -> None:
        """Reads one row, which has at least `width` cells."""

    def close(self) -> None:  # noqa: B027 (most tables hold no rows back)
        """Called after the last row."""


class Header:
    """A table's column titles, and which columns hold a launch's kernel name, id and NVTX ranges."""

    def __init__(self, cells: list[str]) -> None:
        self.cells = [cell.strip() for cell in cells]
        self.titles = [" ".join(cell.lower().replace("_", " ").split()) for cell in cells]
        while self.titles and not self.titles[-1]:
            self.titles.pop()
        self.kernel = self.find(*_KERNEL_TITLES)
        self.id = self.find("id", "correlation id")
        self.nvtx = next((at for at, title in enumerate(self.titles) if "push/pop range" in title), None)

    def find(self, *titles: str) -> int | None:
        """The index of the first of these lower-case titles that the table has, or None."""
        return next((self.titles.index(title) for title in titles if title in self.titles), None)

    def start_kernel(self, builder: ProfileBuilder, cells: list[str], invocations: str = "") -> Kernel:
        """Adds the launch that a row names, with no metrics yet."""
        kernel = builder.new_kernel(_cell(cells, self.kernel), _cell(cells, self.id).strip() or None, invocations)
        if self.nvtx is not None:
            quoted = _cell(cells, self.nvtx).split('"')[1::2]
            matches = ((text, _NVTX_RANGE.match(text)) for text in quoted)
            kernel.nvtx_ranges = tuple(m[1] if m else text.partition(":")[2] for text, m in matches)
        return kernel


def _cell(cells: list[str], at: int | None) -> str:
    return "" if at is None or at >= len(cells) else cells[at]


class LongTable(CsvLayout):
    """A row for each metric of each launch, or of each kernel in a summary."""

    def __init__(self, builder: ProfileBuilder, header: Header, name: int, value: int) -> None:
        self._builder, self._header, self.name, self._value = builder, header, name, value
        self._unit = header.find("metric unit", "unit")
        self._low, self._high = header.find("minimum", "min"), header.find("maximum", "max")
        self._invocations, self._device = header.find("invocations"), header.find("device")
        self._from_nvprof = "avg" in header.titles and "kernel" in header.titles
        identity = (header.id, header.kernel, self._device, self._invocations)
        shape = map(header.find, ("process id", "block size", "grid size"))
        places = [at for at in (*identity, *shape) if at is not None]
        self._identity_of = itemgetter(*places) if places else lambda _: None
        self.width = max(name, value, self._unit or 0, *places) + 1
        self._kernels: dict[object, Kernel] = {}

    def add(self, cells: list[str]) -> None:
        name = cells[self.name]
        if not name:  # One of ncu's rule results.
            return
        unit = "" if self._unit is None else cells[self._unit]
        kernel, value = self._kernel_of(cells, name), cells[self._value]
        if self._low is None:
            self._builder.add(kernel, name, unit, value)
        else:
            self._builder.add(kernel, name, unit, value, _cell(cells, self._low), _cell(cells, self._high))

    def _kernel_of(self, cells: list[str], metric: str) -> Kernel:
        if self._from_nvprof:
            places = (self._device, self._header.kernel, self._invocations)
            device, name, invocations = (_cell(cells, at) for at in places)
            return self._builder.nvprof_kernel(device, name, invocations, metric)
        identity = self._identity_of(cells)
        kernel = self._kernels.get(identity)
        if kernel is None or (self._header.id is None and metric in kernel.metrics and _ONCE_A_LAUNCH.search(metric)):
            kernel = self._header.start_kernel(self._builder, cells, _cell(cells, self._invocations))
            self._kernels[identity] = kernel
        return kernel


class WideTable(CsvLayout):
    """A row for each launch. Units are in a row of their own, or in the titles."""

    def __init__(self, builder: ProfileBuilder, header: Header) -> None:
        self._builder, self._header = builder, header
        self.width = len(header.titles)
        titled = {at: split_title(cell) for at, cell in enumerate(header.cells[: self.width])}
        self._titles = {at: title for at, title in titled.items() if is_metric_title(title[0])}
        self._keys: list[str] = []
        self._columns: list[Column] = []
        self._rows: list[list[str]] = []

    def add(self, cells: list[str]) -> None:
        named = bool(_cell(cells, self._header.kernel).strip())
        if not self._keys:
            has_units = not named and not any(is_number(cells[at].strip()) for at in self._titles)
            for at, (name, unit) in self._titles.items():
                key, column = self._builder.metric(name, unit or (cells[at] if has_units else ""))
                self._keys.append(key)
                self._columns.append(column)
            if has_units:
                return
        is_launch = named or _cell(cells, self._header.id).strip().isdecimal()
        if is_launch and not _cell(cells, self._header.kernel).startswith("[CUDA mem"):
            self._rows.append(cells)
        if len(self._rows) == _BATCH_ROWS:
            self.close()

    def close(self) -> None:
        """Reads the waiting rows a column at a time: a large file has over ten million cells."""
        if not self._rows:
            return
        printed = list(zip(*self._rows, strict=False))
        columns = [column.read_many(printed[at]) for column, at in zip(self._columns, self._titles, strict=True)]
        for cells, values in zip(self._rows, zip(*columns, strict=True), strict=False):
            metrics = cast("dict[str, MetricValue]", dict(zip(self._keys, values, strict=True)))
            self._header.start_kernel(self._builder, cells).metrics = metrics
        self._rows = []


class TransposedTable(CsvLayout):
    """The GUI's export: a row for each metric and a column for each launch."""

    width = 2

    def __init__(self, builder: ProfileBuilder, ids: list[str]) -> None:
        self._builder = builder
        self._kernels = [builder.new_kernel("", text.strip()) for text in ids if text.strip()]
        self._named = False

    def add(self, cells: list[str]) -> None:
        name, unit = split_title(cells[0].strip())
        if name.lower() in _KERNEL_TITLES and not self._named:
            self._named = True
            for kernel, text in zip(self._kernels, cells[1:], strict=False):
                kernel.name = text.strip() or kernel.name
        elif is_metric_title(name):
            for at, kernel in enumerate(self._kernels, start=1):
                self._builder.add(kernel, name, unit, _cell(cells, at))


class TimeSummaryTable(CsvLayout):
    """What nvprof prints when asked for no counters."""

    def __init__(self, builder: ProfileBuilder, header: Header) -> None:
        self._builder, self._titles, self.width = builder, header.titles, len(header.titles)
        self._unit = ""

    def add(self, cells: list[str]) -> None:
        row = dict(zip(self._titles, cells, strict=False))
        if not row["name"]:
            self._unit = row["avg"]
        elif row.get("type", "GPU").startswith("GPU") and not row["name"].startswith("[CUDA mem"):
            kernel = self._builder.new_kernel(row["name"], invocations=row["calls"])
            self._builder.add(kernel, "Duration", self._unit, row["avg"], row["min"], row["max"])


def split_title(title: str) -> tuple[str, str]:
    """Splits a title such as `Duration [us]` into name and unit. The unit may be empty."""
    match = _TITLE_WITH_UNIT.fullmatch(title)
    return (match[1], match[2]) if match else (title, "")


def is_metric_title(title: str) -> bool:
    """Whether a column holds a metric. Titles with a colon are NVTX columns, or lists such as `group:`."""
    return title.lower() not in _IDENTITY_TITLES and (":" not in title or title.startswith("pmsampling:"))


def table_for(builder: ProfileBuilder, cells: list[str]) -> CsvLayout | None:
    """The table that these cells are the header of, if any."""
    header = Header(cells)
    titles = set(header.titles)
    name, value = header.find("metric name", "event name"), header.find("metric value", "average", "avg")
    if name is not None and value is not None:
        return LongTable(builder, header, name, value)
    if header.titles[:1] == ["id"] and len(header.titles) > 1 and all(map(str.isdecimal, header.titles[1:])):
        return TransposedTable(builder, cells[1:])
    if header.kernel is None or (header.kernel == 0 and header.titles[0] not in ("kernel name", "kernel")):
        return None  # The GUI's transposed export has rows that start with "Function Name".
    if titles >= {"calls", "avg", "min", "max", "name"}:
        builder.profile.tool = "nvprof"
        return TimeSummaryTable(builder, header)
    if titles >= {"device", "context", "stream"} and titles & {"kernel", "name"}:
        builder.profile.tool = "nvprof"
        return WideTable(builder, header)
    if any(NCU_NAME.match(cell.lower()) for cell in header.cells) or titles >= {"id", "function name"}:
        return WideTable(builder, header)
    return None
