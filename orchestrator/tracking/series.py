"""Which child run a point belongs to."""

import hashlib
from dataclasses import dataclass

from orchestrator.model.base import Scalar
from orchestrator.model.hardware import Site
from orchestrator.model.rows import Row
from orchestrator.model.topology import FLOATING_WORDS
from orchestrator.model.work import Curve
from orchestrator.tracking.x_axis import XAxis


@dataclass(frozen=True)
class Series:
    """Points that differ only in x."""

    key: str
    x_axis: XAxis
    axes: dict[str, Scalar]  # All the others.

    @classmethod
    def of(cls, x_axis: XAxis, curve: Curve, site: Site | None, row: Row) -> "Series":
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
