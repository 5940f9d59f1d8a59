"""Decides which launch a row of text belongs to, where a paste has lost the lines that say so."""

from collections.abc import Sequence

from orchestrator.explain.nvprof_names import NVPROF_NAMES
from orchestrator.explain.readers.builder import UNNAMED, ProfileBuilder
from orchestrator.explain.readers.loose_rows import CACHE_LABELS
from orchestrator.model.errors import InputError
from orchestrator.model.profile import Kernel

_Row = tuple[str, str, Sequence[str]]


class LaunchSorter:
    """Sorts rows of text into launches. A section that repeats, or a metric with a new value, starts the next."""

    def __init__(self, builder: ProfileBuilder) -> None:
        self.current: Kernel | None = None
        self.in_section = False
        self._builder = builder
        self._sections: set[str] = set()
        # Rows that may be a program's own, until one follows with a name that only a profiler uses.
        self._doubtful: list[_Row] = []
        self._repeats: list[_Row] = []  # The latest rows, which `current` already had.
        self._columns: list[Kernel] = []
        self._from_sentences: list[tuple[str, str, str]] = []

    def start(self, name: str = "", invocations: str = "") -> Kernel:
        """Begins a launch, which gets the rows that follow."""
        self.current = self._builder.new_kernel(name, invocations=invocations)
        self._sections, self._repeats, self._doubtful = set(), [], []
        return self.current

    def end(self) -> None:
        """Ends the current launch, as a line of ncu's log does."""
        self.current, self.in_section, self._sections, self._doubtful = None, False, set(), []

    def enter_section(self, title: str) -> None:
        """Notes a section's heading. One that the launch already had means that another launch begins."""
        if title in self._sections:
            self.end()
        self.in_section = True
        if title:
            self._sections.add(title)

    def add(self, name: str, unit: str, values: Sequence[str]) -> None:
        """Adds a metric's row. `values` is one value, or a minimum, a maximum and an average."""
        kernel = self.current
        if kernel is None and not (self.in_section or _is_counter(name)):
            self._doubtful.append((name, unit, values))
            return
        key, column = self._builder.metric(name, unit)
        if kernel is None:
            kernel = self.current = self._builder.new_kernel("")
            for row in self._doubtful:
                self._put(kernel, row)
        elif key not in kernel.metrics:
            self._repeats = []
        elif kernel.name == UNNAMED and not self._sections:
            kernel = self.start()
        elif "__" in key and kernel.metrics[key] is not None:
            # Sections repeat some metrics, but another value means another launch.
            self._repeats.append((name, unit, values))
            if column[values[-1]] != kernel.metrics[key]:
                repeats, kernel = self._repeats, self.start()
                for row in repeats:
                    self._put(kernel, row)
        self._put(kernel, (name, unit, values))

    def _put(self, kernel: Kernel, row: _Row) -> None:
        name, unit, values = row
        self._builder.add(kernel, name, unit, values[-1], *values[:-1])

    def add_side_by_side(self, name: str, unit: str, values: Sequence[str]) -> None:
        """Adds a row of a table that has a column for each launch."""
        if not (self._columns or self.in_section or _is_counter(name)):
            return
        if self._columns and self._builder.metric(name, unit)[0] in self._columns[0].metrics:
            self._columns = []
        self._columns += [self._builder.new_kernel("") for _ in values[len(self._columns) :]]
        for kernel, value in zip(self._columns, values, strict=False):
            self._builder.add(kernel, name, unit, value)

    def add_from_sentence(self, name: str, unit: str, value: str) -> None:
        """Keeps a value from prose until `close`, because a question often quotes one from its own table."""
        self._from_sentences.append((name, unit, value))

    def close(self) -> None:
        """Adds the values from sentences that no row already has."""
        kernels = self._builder.profile.kernels
        from_rows = list(kernels)
        kernel = kernels[0] if len(kernels) == 1 else None
        for name, unit, value in self._from_sentences:
            key, column = self._builder.metric(name, unit)
            try:
                stated = column[value]
            except InputError as error:
                self._builder.report(f"{name} {value}", f"This is left out: {error}", "")
                continue
            spellings = (key, f"{key}.sum", f"{key}.pct")
            if any(k.metrics[each] == stated for k in from_rows for each in spellings if each in k.metrics):
                continue
            if kernel is None or key in kernel.metrics:
                kernel = self._builder.new_kernel("")
            self._builder.add(kernel, name, unit, value)


def _is_counter(name: str) -> bool:
    return "__" in name or name in CACHE_LABELS or name in NVPROF_NAMES or name.endswith(("hit_rate", ".sum", ".pct"))
