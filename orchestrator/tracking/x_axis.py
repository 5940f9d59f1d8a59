"""The axis that a sweep's child runs go along, and each point's step on it."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from orchestrator.model.journal import StoredSweep

FOOTPRINT = "footprint_bytes"
_AXIS_TAG, _STEPS_TAG = "x_axis", "cachesweep.steps"
# MLflow's step axis is linear, so a footprint's step is logarithmic. The finer scale tells bytes apart up to 1 TiB.
_STEPS_AN_OCTAVE = {"log2": 10**12, "coarse_log2": 1000}
_EXACT_BITS = 53  # A browser holds a step as a float.
_MOST_RUNS_OF_WORDS = 64  # A run for each word can be filtered by it, but costs a server 40 ms.


@dataclass(frozen=True)
class XAxis:
    """The axis that child runs go along.

    MLflow pairs a value with its x by step, so a step depends on x alone, rises with it and is never shared.
    """

    name: str = "footprint"
    steps: str = "log2"  # How x becomes a step: log2, coarse_log2, value, float_bits or position.
    positions: Mapping[object, int] = field(default_factory=dict, compare=False)  # Of its words, where it has words.

    @classmethod
    def of(cls, sweep: StoredSweep) -> "XAxis":
        """Footprint where it varies, else the parameter that varies most: numeric, or a long list of words."""
        used = {axis for workload in sweep.workloads.values() for axis in workload.axes}
        counts = {axis: len(_numbers(sweep, axis)) for axis in sweep.grid.axes if axis in used - {"footprint"}}
        if "footprint" in used and varies_footprint(sweep):
            return cls()
        words = {axis: len(sweep.grid.axes[axis]) for axis in counts if not counts[axis]}
        if max(words.values(), default=0) > max([_MOST_RUNS_OF_WORDS, *counts.values()]):
            return cls(max(words, key=words.__getitem__), "position")
        name = max(counts, key=counts.__getitem__, default=None)
        if not name or counts[name] < 2:
            return cls()
        is_whole = all(_is_step(value) for value in _numbers(sweep, name))
        return cls(name, "value" if is_whole else "float_bits")

    @classmethod
    def of_run(cls, tags: Mapping[str, str]) -> "XAxis":
        """The axis that a run's tags name. A run of cachesweep 0.1 has neither tag."""
        return cls(tags.get(_AXIS_TAG, "footprint"), tags.get(_STEPS_TAG, "coarse_log2"))

    @classmethod
    def of_runs(cls, tags_by_run: Sequence[Mapping[str, str]], sweep: StoredSweep) -> "XAxis":
        """The axis that these runs have, else the sweep's. A wider grid might choose another, and resend them all."""
        return min(map(cls.of_run, tags_by_run), key=lambda axis: axis.is_footprint, default=None) or cls.of(sweep)

    def with_words_of(self, sweeps: Sequence[StoredSweep]) -> "XAxis":
        """Numbers an axis of words in the order in which they first came, so that a wider grid moves none."""
        if self.steps != "position":
            return self
        words = dict.fromkeys(word for sweep in sweeps for word in sweep.grid.axes.get(self.name, ()))
        return replace(self, positions={word: position for position, word in enumerate(words)})

    def number(self, value: object) -> object:
        """What is plotted for a value of the axis: a word's position, or the value itself."""
        return self.positions.get(value, value)

    @property
    def tags(self) -> dict[str, str]:
        """What `of_run` reads back."""
        return {_AXIS_TAG: self.name, _STEPS_TAG: self.steps}

    @property
    def is_footprint(self) -> bool:
        """Whether x is the footprint, and not a parameter."""
        return self.name == "footprint"

    @property
    def metric(self) -> str:
        """The name of the metric that holds x."""
        return FOOTPRINT if self.is_footprint else f"params/{self.name}"

    def admits(self, value: object) -> bool:
        """Whether a value has a place on the axis."""
        if self.steps == "position":
            return value in self.positions
        return _is_number(value) and (self.steps != "value" or _is_step(value))

    def step(self, value: object) -> int:
        """MLflow's step for the point at this x."""
        if self.steps == "position":
            return self.positions[value]
        if not isinstance(value, int | float):
            return 0
        if self.is_footprint:
            return round(_STEPS_AN_OCTAVE[self.steps] * math.log2(value))
        if self.steps == "value":
            return int(value)
        # A float's bits sort as it does, and the leading ones hold twelve digits.
        bits = int.from_bytes(struct.pack(">d", abs(value))) >> (63 - _EXACT_BITS)
        return -bits if value < 0 else bits

    def is_logarithmic(self, sweep: StoredSweep) -> bool:
        """Whether the values spread so unevenly that a chart needs a logarithmic axis."""
        if self.is_footprint:
            return True
        values = _numbers(sweep, self.name)
        return bool(values) and min(values) > 0 and median(values) < max(values) / 4


def varies_footprint(sweep: StoredSweep) -> bool:
    """Whether the grid has more than one footprint."""
    sizes = sweep.grid.axes.get("footprint", ())
    return len(sizes) > 1 or any(".." in str(size) for size in sizes)


def _numbers(sweep: StoredSweep, axis: str) -> set[float]:
    return {float(value) for value in sweep.grid.axes.get(axis, ()) if _is_number(value)}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_step(value: object) -> bool:
    return isinstance(value, int | float) and value == int(value) and abs(value) <= 2**_EXACT_BITS
