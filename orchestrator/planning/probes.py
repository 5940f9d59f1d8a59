"""Plans the points that an experiment's search asks for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from orchestrator.model.base import Scalar
from orchestrator.model.hardware import Gpu, Node, Site
from orchestrator.model.probe import Probe
from orchestrator.model.sweep import Grid, Sweep
from orchestrator.planning.planner import Plan, Unavailable, make_plan


def plan_probes(sweep: Sweep, node: Node, gpu: Gpu, probes: Iterable[Probe], unavailable: Unavailable) -> Plan:
    """A plan for these probes on one GPU, under the sweep's profiler."""
    alike: dict[tuple[str, tuple[str, ...], bool], list[dict[str, Scalar]]] = defaultdict(list)
    for probe in probes:
        axes = dict(probe.axes) | ({} if probe.footprint is None else {"footprint": probe.footprint})
        alike[probe.workload, tuple(axes), axes.get("aperture") == "sysmem"].append(axes)
    whole, given = Plan(), sweep.grid.axes
    shared: dict[bool, tuple[Site, ...]] = {}  # Spans share a batch only if they have the same tuple of sites.
    for (name, paired, uses_sysmem), settings in alike.items():
        kept = ("profiler", *["host_numa"] * uses_sysmem)
        fixed = {axis: given[axis][:1] for axis in kept if axis in given} | {
            "workload": (name,),
            "topology": (f"gpu{gpu.index}",),
        }
        grid = Grid(axes=fixed | {axis: tuple(each[axis] for each in settings) for axis in paired}, zip=(paired,))
        own = sweep.model_copy(update={"grid": grid, "workloads": {name: sweep.workloads[name]}})
        plan = make_plan(own, [node], unavailable)
        whole.skips += plan.skips
        whole.spans += [replace(span, sites=shared.setdefault(uses_sysmem, span.sites)) for span in plan.spans]
    return whole
