"""Which child run a point belongs to, and how many points that run should get."""

import hashlib
from dataclasses import dataclass

from orchestrator.model.base import Scalar
from orchestrator.model.hardware import Site
from orchestrator.model.rows import Row
from orchestrator.model.sweep import Grid
from orchestrator.model.topology import FLOATING_WORDS
from orchestrator.model.work import Curve
from orchestrator.planning.grid import exclusion, exclusions_for, footprints_of
from orchestrator.tracking.x_axis import XAxis


@dataclass(frozen=True)
class ChildCurve:
    """The points of one child run: those that differ only in x. Where x is the footprint, it is the plan's Curve."""

    key: str
    x_axis: XAxis
    axes: dict[str, Scalar]  # All the others.

    @classmethod
    def of(cls, x_axis: XAxis, curve: Curve, site: Site | None, row: Row) -> "ChildCurve":
        """The one that `row`, a point of `curve`, lies on."""
        axes = curve.axes()
        if x_axis.is_footprint:
            return cls(curve.id, x_axis, axes)
        if not x_axis.admits(axes.get(x_axis.name)):  # Its workload has no such parameter, or the value is a word.
            return cls(curve.id, XAxis(), axes)
        del axes[x_axis.name]
        if isinstance(row["footprint"], int):
            axes["footprint"] = row["footprint"]
        gpus = (
            [gpu.model if curve.topology in FLOATING_WORDS else gpu.uuid for gpu in site.gpus.values()] if site else []
        )
        identity = repr((sorted(axes.items()), gpus, row["link"]))
        return cls(hashlib.sha256(identity.encode()).hexdigest()[:16], x_axis, axes)

    def points_in(self, grid: Grid, l2_bytes: int) -> int:
        """How many points the grid asks of this curve, on a GPU with that much L2."""
        x = self.x_axis.name
        zipped = [axis for group in grid.zip if x in group for axis in group if axis in self.axes]
        values = tuple(
            value
            for place, value in enumerate(grid.axes.get(x, ()))
            if all(grid.axes[axis][place] == self.axes[axis] for axis in zipped)
        )
        if self.x_axis.is_footprint:
            is_excluded = exclusion(exclusions_for(grid, self.axes), l2_bytes)
            return sum(not is_excluded(size) for size in footprints_of(values, l2_bytes))
        return sum(self.x_axis.admits(value) and not self._is_excluded(grid, value, l2_bytes) for value in set(values))

    def _is_excluded(self, grid: Grid, x: Scalar, l2_bytes: int) -> bool:
        rules, footprint = exclusions_for(grid, self.axes | {self.x_axis.name: x}), self.axes.get("footprint")
        return None in rules or bool(rules and isinstance(footprint, int) and exclusion(rules, l2_bytes)(footprint))
