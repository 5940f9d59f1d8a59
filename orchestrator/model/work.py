"""Curves, points and the batches that workers run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.model.base import Aperture, CacheControl, Frozen, HostNuma, ProfilerName, Scalar
from orchestrator.model.expressions import Evaluator
from orchestrator.model.hardware import MOST_L1_BYTES, Gpu, Site, site_label
from orchestrator.model.sweep import COMMON_AXES, ProfilerSettings, Sweep, TimingSettings
from orchestrator.model.topology import GROUP_APERTURES
from orchestrator.model.workload import Workload

if TYPE_CHECKING:
    from orchestrator.model.journal import StoredSweep

GPU_NAMES = ("sms", "l2_bytes", "cache_bytes", "shared_bytes_per_sm", "compute_capability")
GIVEN_NAMES = ("footprint", "aperture", "cache_control", *GPU_NAMES)  # Every workload can use them.
RESERVED_NAMES = {*COMMON_AXES, *GIVEN_NAMES, "zip", "exclude", "files", "id", "params"}


class Curve(Frozen):
    """Points that differ only in footprint: a value for every other axis, or None where the workload has no use."""

    id: str
    workload: str
    topology: str
    aperture: Aperture | None
    cache_control: CacheControl
    host_numa: HostNuma | None
    profiler: ProfilerName
    params: dict[str, Scalar]  # The workload's parameters, less any that is chosen anew at each point.

    def axes(self) -> dict[str, Scalar]:
        """The value of each axis that it uses, with the workload's parameters."""
        common = {name: value for name, value in vars(self).items() if name not in ("id", "params")}
        return {name: value for name, value in common.items() if value is not None} | self.params

    def label(self, sweep: "Sweep | StoredSweep") -> str:
        """Its name in tables and legends, such as `read load=cg`."""
        return curve_label(sweep, self.axes())


def curve_label(sweep: "Sweep | StoredSweep", axes: Mapping[str, object]) -> str:
    """A curve's name: its workload, then only the axes that the sweep varies."""
    varying = [axis for axis, values in sweep.grid.axes.items() if len(values) > 1 and axis in axes]
    plain = ("aperture", "topology", "profiler")
    words = (
        str(axes[axis]) if axis in plain else f"{axis}={axes[axis]}"
        for axis in varying
        if axis not in ("workload", "footprint")
    )
    return " ".join((str(axes["workload"]), *words))


def placed_label(label: str, row: Mapping[str, object], names_model: bool) -> str:
    """A curve's label, with the node, GPU, link or model that tells it from the same curve elsewhere."""
    if row["topology"] == "all_to_host":
        return f"{label} {row['node']}"
    if row["topology"] in ("each", "all_pairs", *GROUP_APERTURES):
        return f"{label} {site_label(row['node'], row['gpu'], row['peer_gpu'], row['link'])}"
    return " ".join(str(word) for word in (label, row["link"], names_model and row["gpu_model"]) if word)


def point_id(curve_id: str, footprint: int | None) -> str:
    """A point's key in the journal and the results, which a resume finds again."""
    return curve_id if footprint is None else f"{curve_id}-{footprint}"


class Point(NamedTuple):
    """One measurement: a curve at a footprint, which is None for a workload that takes none."""

    curve: Curve
    footprint: int | None

    @property
    def id(self) -> str:
        return point_id(self.curve.id, self.footprint)

    def evaluator(self, workload: Workload, gpu: Gpu, **changes: Scalar) -> Evaluator:
        """The scope of the workload's expressions at this point."""
        scope = self.curve.axes() | {
            "sms": gpu.sms,
            "l2_bytes": gpu.l2_bytes,
            "cache_bytes": gpu.l2_bytes + gpu.sms * MOST_L1_BYTES,
            "compute_capability": gpu.compute_capability,
            "shared_bytes_per_sm": gpu.l1_bytes,
        }
        if self.footprint is not None:
            scope["footprint"] = self.footprint
        return workload.evaluator(scope | changes)


@dataclass(frozen=True)
class Job:
    """Points that share a site and a profiler, with all that a worker needs to run them."""

    site: Site
    points: tuple[Point, ...]
    workloads: dict[str, Workload]
    counters: tuple[str, ...]
    timing: TimingSettings
    profiler: ProfilerSettings
    cwd: str = "."  # Where the sweep was started, for programs named by relative path.
    # The variables that the workloads refer to, as the sweep's own shell has them. They are never stored.
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    # A batch is what an interruption loses, so the worker leaves out the points that would take it past this.
    seconds: float = 3
    waits_for_each_point: bool = False  # Slower, but it shows which point a fault or a hang belongs to.
    callers_gpus: tuple[str, ...] = ()  # Where the waiting script has an idle context, by bare UUID.
    asks_question: bool = False
    reads_vitals: bool = False
    sweep_token: str = ""
    optional_counters: tuple[str, ...] = ()  # Named only by shipped sets, so a chip need not have them.

    def callers_on(self, uuid: str) -> int:
        """How many processes on a GPU are the script that started the sweep, which only waits: 0 or 1."""
        return int(uuid.partition("-")[2] in self.callers_gpus)

    @property
    def is_of_programs(self) -> bool:
        """Whether its points are programs for ncu to start. A job never mixes kinds of workload."""
        return self.workloads[self.points[0].curve.workload].IS_PROGRAM

    @property
    def runs_python(self) -> bool:
        """Whether its points call the user's Python functions."""
        return self.workloads[self.points[0].curve.workload].RUNS_PYTHON

    @classmethod
    def of(cls, sweep: Sweep, site: Site, points: Sequence[Point], cwd: str) -> "Job":
        """The job for some of a sweep's points at one site."""
        workloads = {point.curve.workload: sweep.workloads[point.curve.workload] for point in points}
        counters = tuple(sweep.counters | (sweep.peer_counters if site.peer else {}))
        names = {name for workload in workloads.values() for name in workload.variables_named()}
        variables = {name: os.environ[name] for name in names if name in os.environ}
        settings = counters, sweep.timing, sweep.profiler
        return cls(
            site,
            tuple(points),
            workloads,
            *settings,
            cwd,
            variables,
            callers_gpus=sweep.callers_gpus,
            asks_question=bool(sweep.questions),
            reads_vitals=sweep.vitals,
            sweep_token=sweep.token,
            optional_counters=sweep.optional_counters,
        )
