"""The axis that a sweep's child runs go along, and each point's step on it."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from orchestrator.model.journal import StoredSweep

FOOTPRINT = "footprint_bytes"
_AXIS_TAG, _STEPS_TAG = "x_axis", "cachesweep.steps"
# MLflow's step axis is linear, so a footprint's step is logarithmic. The finer scale tells bytes apart up to 1 TiB.
_STEPS_AN_OCTAVE = {"log2": 10**12, "coarse_log2": 1000}
_EXACT_BITS = 53  # A browser holds a step as a float.


@dataclass(frozen=True)
class XAxis:
    """MLflow pairs a value with its x by step, so a step depends on x alone, rises with it and is never shared."""

    name: str = "footprint"
    steps: str = "log2"

    @classmethod
    def of(cls, sweep: StoredSweep) -> "XAxis":
        """As in the report: footprint where it varies, else the numeric parameter that varies most."""
        used = {axis for workload in sweep.workloads.values() for axis in workload.axes}
        counts = {axis: len(_numbers(sweep, axis)) for axis in sweep.grid.axes if axis in used - {"footprint"}}
        name = max(counts, key=counts.__getitem__, default=None)
        if ("footprint" in used and varies_footprint(sweep)) or not name or counts[name] < 2:
            return cls()
        is_whole = all(_is_step(value) for value in _numbers(sweep, name))
        return cls(name, "value" if is_whole else "float_bits")

    @classmethod
    def of_run(cls, tags: Mapping[str, str]) -> "XAxis":
        """A run of cachesweep 0.1 has neither tag."""
        return cls(tags.get(_AXIS_TAG, "footprint"), tags.get(_STEPS_TAG, "coarse_log2"))

    @property
    def tags(self) -> dict[str, str]:
        return {_AXIS_TAG: self.name, _STEPS_TAG: self.steps}

    @property
    def is_footprint(self) -> bool:
        return self.name == "footprint"

    @property
    def metric(self) -> str:
        return FOOTPRINT if self.is_footprint else f"params/{self.name}"

    def admits(self, value: object) -> bool:
        return _is_number(value) and (self.steps != "value" or _is_step(value))

    def step(self, value: object) -> int:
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
        if self.is_footprint:
            return True
        values = _numbers(sweep, self.name)
        return bool(values) and min(values) > 0 and median(values) < max(values) / 4


def varies_footprint(sweep: StoredSweep) -> bool:
    sizes = sweep.grid.axes.get("footprint", ())
    return len(sizes) > 1 or any(".." in str(size) for size in sizes)


def _numbers(sweep: StoredSweep, axis: str) -> set[float]:
    return {float(value) for value in sweep.grid.axes.get(axis, ()) if _is_number(value)}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_step(value: object) -> bool:
    return isinstance(value, int | float) and value == int(value) and abs(value) <= 2**_EXACT_BITS
