"""Sweep x Nodes -> what runs where, and what is skipped and why."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import filterfalse
from typing import get_args

from orchestrator.model.base import Aperture, Scalar, digest
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Node, Site
from orchestrator.model.sweep import MOST_POINTS, Sweep
from orchestrator.model.topology import places_on
from orchestrator.model.work import Curve, Point
from orchestrator.model.workload import Demand, Workload
from orchestrator.planning.atomics import why_no_atomics
from orchestrator.planning.free_memory import FreeMemory, demand_of
from orchestrator.planning.grid import (
    GridSetting,
    count_points,
    exclusion,
    exclusions_for,
    footprints_of,
    refuse_past_limit,
    settings_of,
    topology_of,
)
from orchestrator.planning.placement import GpuStates, Placement, placements, why_unfit_for_group

Unavailable = Callable[[Point], str | None]


@dataclass(frozen=True)
class Span:
    """Points of one curve, and the sites that may run them."""

    curve: Curve
    footprints: Sequence[int | None]
    sites: tuple[Site, ...]
    uses_host_memory: bool = False

    def points(self) -> list[Point]:
        return [Point(self.curve, footprint) for footprint in self.footprints]


@dataclass(frozen=True)
class Skip:
    """A point that will not run, and why."""

    point: Point
    site: Site | None
    reason: str


@dataclass
class Plan:
    """What a sweep will run and where, and what it skips."""

    spans: list[Span] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What the user should know about its workloads.

    @property
    def size(self) -> int:
        """How many points will run."""
        return sum(len(span.footprints) for span in self.spans)


def make_plan(
    sweep: Sweep, nodes: Sequence[Node], unavailable: Unavailable | None = None, states: GpuStates | None = None
) -> Plan:
    """Expands a sweep's grid over these nodes. `unavailable` may give further reasons to skip a point."""
    refuse_too_many(sweep, [len(node.gpus) for node in nodes], nodes[0].gpus[0].l2_bytes)
    return _Planner(sweep, nodes, unavailable, states or GpuStates()).plan()


class _Planner:
    def __init__(self, sweep: Sweep, nodes: Sequence[Node], unavailable: Unavailable | None, states: GpuStates) -> None:
        self._sweep, self._nodes, self._unavailable, self._states = sweep, nodes, unavailable, states
        self._free_memory = FreeMemory(nodes)
        self._deciding = {name: workload.names_in_demand() for name, workload in sweep.workloads.items()}
        self._placements: dict[tuple[Scalar, bool, Scalar | None], list[Placement]] = {}
        self._demands: dict[tuple[object, ...], Demand | str] = {}
        self._verdicts: dict[tuple[object, ...], tuple[Site, ...] | str] = {}
        self._plan = Plan()

    def plan(self) -> Plan:
        wanted: dict[str, tuple[Curve, Placement, list[tuple[int | None, ...]]]] = {}
        total = 0
        for name, workload in self._sweep.workloads.items():
            for setting, sizes in settings_of(self._sweep, name):
                places = self._place(workload, setting)
                excluded = exclusions_for(self._sweep.grid, setting)
                if None in excluded:
                    continue
                for placement in places:
                    footprints = self._footprints(placement, sizes, excluded)
                    curve = _curve(setting, workload, placement)
                    wanted.setdefault(curve.id, (curve, placement, []))[2].append(footprints)
                    total += len(footprints)
                refuse_past_limit(total)
        if "host_numa" in self._sweep.grid.axes and not any(curve.host_numa for curve, _, _ in wanted.values()):
            raise InputError("grid.host_numa: it places sysmem, and no point uses any. Add grid.aperture=sysmem.")
        for curve, placement, lists in wanted.values():
            merged = (
                lists[0] if len(lists) == 1 else sorted({size for each in lists for size in each}, key=lambda s: s or 0)
            )
            self._add(curve, placement, merged)
        return self._plan

    def _place(self, workload: Workload, setting: GridSetting) -> list[Placement]:
        topology = topology_of(setting["topology"])
        apertures = workload.apertures(setting)
        for unknown in apertures - set(get_args(Aperture)):
            raise InputError(
                f"{setting['workload']}: '{unknown}' is not an aperture ({', '.join(get_args(Aperture))})."
            )
        if "sysmem" not in apertures:
            del setting["host_numa"]
        if unfit := why_unfit_for_group(topology, workload, apertures):
            return [Placement("nowhere", (), unfit)]
        host_numa = setting.get("host_numa")
        key = (topology.label, "peer" in apertures, host_numa)
        if key not in self._placements:
            self._placements[key] = placements(
                topology, key[1], str(host_numa) if host_numa else None, self._nodes, self._states
            )
        return self._placements[key]

    def _footprints(
        self, placement: Placement, sizes: tuple[Scalar, ...], excluded: list[tuple[Scalar, ...] | None]
    ) -> tuple[int | None, ...]:
        if not sizes:
            return (None,)
        l2_bytes = (placement.sites[0].gpu if placement.sites else self._nodes[0].gpus[0]).l2_bytes
        return _kept_footprints(sizes, tuple(excluded), l2_bytes)

    def _add(self, curve: Curve, placement: Placement, footprints: Iterable[int | None]) -> None:
        workload = self._sweep.workloads[curve.workload]
        refusal = placement.impossible or _unfit_parameter(curve, workload)
        refusal = refusal or why_no_atomics(curve, workload, placement.sites)
        first = placement.sites[0] if placement.sites else None
        deciding = (value for axis, value in curve.axes().items() if axis in self._deciding[curve.workload])
        alike = (placement, curve.workload, *deciding)
        runnable: dict[int, list[int | None]] = defaultdict(list)
        sites_by_id = {}
        for footprint in footprints:
            point = Point(curve, footprint)
            verdict = refusal or self._sites_for(point, placement, workload, alike)
            if isinstance(verdict, str):
                self._plan.skips.append(Skip(point, first, verdict))
            else:
                sites_by_id[id(verdict)] = verdict
                runnable[id(verdict)].append(footprint)
        for key, sizes in runnable.items():
            self._plan.spans.append(Span(curve, sizes, sites_by_id[key], curve.host_numa is not None))

    def _sites_for(
        self, point: Point, placement: Placement, workload: Workload, alike: tuple[object, ...]
    ) -> tuple[Site, ...] | str:
        """The sites with enough free memory for a point, or why it cannot run."""
        key = (point.footprint, *alike)
        if key not in self._verdicts:
            gpu = placement.sites[0].gpu
            like_gpu = (gpu.model, point.footprint, *alike[1:])
            if like_gpu not in self._demands:
                self._demands[like_gpu] = demand_of(workload, point.evaluator(workload, gpu))
            demand = self._demands[like_gpu]
            self._verdicts[key] = demand if isinstance(demand, str) else self._free_memory.sites_for(placement, demand)
        verdict = self._verdicts[key]
        return verdict if isinstance(verdict, str) or not self._unavailable else self._unavailable(point) or verdict


@lru_cache(maxsize=1024)
def _kept_footprints(
    sizes: tuple[Scalar, ...], excluded: tuple[tuple[Scalar, ...] | None, ...], l2_bytes: int
) -> tuple[int, ...]:
    return tuple(filterfalse(exclusion(excluded, l2_bytes), footprints_of(sizes, l2_bytes)))


def refuse_too_many(sweep: Sweep, gpu_counts: Sequence[int], l2_bytes: int) -> None:
    """Raises InputError for too many points. It needs only GPU counts, as planning a large cluster takes long."""
    refuse_past_limit(on_one_gpu := count_points(sweep))
    sizes_of_nodes = Counter(gpu_counts)

    @cache
    def places(label: str, as_pairs: bool) -> int:
        return max(1, sum(nodes * places_on(label, gpus, as_pairs) for gpus, nodes in sizes_of_nodes.items()))

    topologies = [str(each) for each in sweep.grid.axes.get("topology", ())]
    if on_one_gpu * max((places(each, True) for each in topologies), default=1) <= MOST_POINTS:
        return
    total = 0
    for name, workload in sweep.workloads.items():
        for setting, sizes in settings_of(sweep, name):
            if None not in (excluded := exclusions_for(sweep.grid, setting)):
                footprints = len(_kept_footprints(sizes, tuple(excluded), l2_bytes)) if sizes else 1
                total += footprints * places(str(setting["topology"]), "peer" in workload.apertures(setting))
                refuse_past_limit(total)


def _curve(setting: GridSetting, workload: Workload, placement: Placement) -> Curve:
    common = {axis: setting.get(axis) for axis in Curve.model_fields if axis not in ("id", "params")}
    params = {name: setting[name] for name in workload.parameters if name in setting}
    return Curve.model_validate(common | {"id": digest(common, params, placement.key), "params": params})


def _unfit_parameter(curve: Curve, workload: Workload) -> str | None:
    """Why a workload cannot take a curve's values, or None. Workloads that share an axis may differ in that."""
    if curve.profiler == "cupti" and workload.IS_PROGRAM:
        return "CUPTI counts inside the worker, so a program needs profiler=ncu"
    for name, value in curve.params.items():
        if not workload.parameters[name].admits(value):
            return f"{curve.workload} does not take {name}={value}"
    return None
