"""A point that an experiment asks for once it has seen earlier results."""

from typing import NamedTuple

from orchestrator.model.base import Scalar


class Probe(NamedTuple):
    workload: str
    footprint: int | None
    axes: tuple[tuple[str, Scalar], ...]  # The others keep their defaults.

    @classmethod
    def of(cls, workload: str, footprint: int | None = None, **axes: Scalar) -> "Probe":
        return cls(workload, footprint, tuple(sorted(axes.items())))
