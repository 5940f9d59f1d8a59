"""A point that an experiment asks for once it has seen earlier results."""

from typing import NamedTuple

from orchestrator.model.base import Scalar


class Probe(NamedTuple):
    """A workload, a footprint and values of other axes. It is hashable, so that a search can look up its row."""

    workload: str
    footprint: int | None
    axes: tuple[tuple[str, Scalar], ...]  # The others keep their defaults.

    @classmethod
    def of(cls, workload: str, footprint: int | None = None, **axes: Scalar) -> "Probe":
        """A probe whose axes are in a fixed order, so that equal requests are equal."""
        return cls(workload, footprint, tuple(sorted(axes.items())))
