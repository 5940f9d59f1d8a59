"""The lines of a sweep's journal. A change to these, or to a type inside them, needs a new format and a migration."""

import time
from typing import Any, Literal, NamedTuple, Self

from pydantic import model_validator

from orchestrator.model.base import Frozen, Scalar, Source
from orchestrator.model.hardware import Node, Site
from orchestrator.model.outcome import Outcome, Vitals
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Curve

FORMAT_VERSION = 5


def now_ms() -> int:
    """The Unix time in milliseconds."""
    return time.time_ns() // 1_000_000


class StoredWorkload(Frozen):
    """What reports and `resume` need to know of a workload."""

    fingerprint: str
    pattern: str | None
    axes: tuple[str, ...]  # Those that change what it does.
    parameters: dict[str, tuple[Scalar, ...]]  # Each one's default, then the values that it lists.
    definition: dict[str, Any]  # Its YAML and sources, for people. Nothing reads it back.


class StoredGrid(Frozen):
    """A sweep's grid, as `Grid` has it."""

    axes: dict[str, tuple[Scalar, ...]]
    zip: tuple[tuple[str, ...], ...] = ()
    exclude: tuple[dict[str, tuple[Scalar, ...]], ...] = ()


class StoredSweep(Frozen):
    """A sweep's config as plain data, so that the config's own types can change freely."""

    name: str
    tags: dict[str, str] = {}
    questions: tuple[str, ...]
    grid: StoredGrid
    refine: bool
    workloads: dict[str, StoredWorkload]
    counters: dict[str, str]  # A short label for each ncu name.
    peer_counters: dict[str, str]
    timing: dict[str, int | float]
    profiler: dict[str, Any]
    cluster: dict[str, Any]
    tracking: dict[str, Any]
    output_dir: str
    expect: dict[str, Any] = {}
    overrides: tuple[str, ...] = ()
    config_dir: str | None = None

    @classmethod
    def of(cls, sweep: Sweep) -> "StoredSweep":
        """The part of a config that is stored."""
        workloads = {
            name: StoredWorkload(
                fingerprint=workload.fingerprint(),
                pattern=workload.pattern,
                axes=sweep.workload_axes[name],
                parameters={key: (each.default, *(each.values or ())) for key, each in workload.parameters.items()},
                definition=workload.model_dump(mode="json"),
            )
            for name, workload in sweep.workloads.items()
        }
        rest = sweep.model_dump(include=set(cls.model_fields) - {"workloads"})
        return cls.model_validate(rest | {"workloads": workloads})


class _Line(Frozen):
    # On every line, since a resume appends to a journal of an older format.
    format: int = FORMAT_VERSION
    at_ms: int


class Start(_Line):
    """The first line, and the first of each resume. Each plans afresh, so earlier skips no longer count."""

    line: Literal["start"] = "start"
    id: str
    cwd: str
    source: Source
    sweep: StoredSweep
    nodes: tuple[Node, ...]
    gpu_counts: tuple[int, ...] = ()  # Of each node of a Ray cluster, whether or not the sweep was granted them.
    absent: dict[str, str] = {}  # The nodes that could not join, and why.
    baseline: dict[str, float] = {}  # The figures of `expect.baseline`.


class Entry(_Line):
    """One batch's outcomes. A point that failed earlier may have a new one, which replaces the failure."""

    line: Literal["entry"] = "entry"
    site: Site | None
    curves: tuple[Curve, ...]
    outcomes: tuple[Outcome, ...]
    ceilings: dict[str, float] = {}  # The best rates measured at this site, by name.
    vitals: Vitals | None = None

    @model_validator(mode="after")
    def _has_its_curves(self) -> Self:
        if not {outcome.curve for outcome in self.outcomes} <= {curve.id for curve in self.curves}:
            raise ValueError("an outcome names no curve of this line")
        return self


class End(_Line):
    """Written when measuring stops, unless the process was killed."""

    line: Literal["end"] = "end"
    remaining: int  # Points that were planned and have no outcome.
    damaged_lines: int = 0  # Those that the count allows for.


class Damage(NamedTuple):
    """Stands in for a line that cannot be read."""

    offset: int


Line = Start | Entry | End
