"""Roughly how long points take. The constants are an H100's; the progress bar corrects them as it goes."""

from collections import defaultdict
from collections.abc import Iterable

from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Curve
from orchestrator.planning.planner import Span

_START_S = 3.5
_NCU_START_S = 6.0
_CONTEXT_S = 0.3  # On each other GPU of a site.
_PROGRAM_S = 10.0
_PYTHON_S = 0.003
_POINT_S = {"none": 0.002, "auto": 0.003, "cupti": 0.003, "ncu": 0.15, "ncu_kernel_replay": 0.17}
_BYTES_PER_S = {"sysmem": 50e9, "peer": 100e9}
_DEVICE_BYTES_PER_S = 2500e9
_SWEEPS_OF_MEMORY = 30  # Set-up, check, samples and passes together.


def _uses_ncu(curve: Curve) -> bool:
    return curve.profiler.startswith("ncu")


def _seconds_for(sweep: Sweep, curve: Curve, footprints: Iterable[int | None]) -> float:
    workload = sweep.workloads[curve.workload]
    each = _PROGRAM_S if workload.IS_PROGRAM else _POINT_S[curve.profiler] + _PYTHON_S * workload.RUNS_PYTHON
    speed = _BYTES_PER_S.get(curve.aperture or "", _DEVICE_BYTES_PER_S)
    return sum(each + _SWEEPS_OF_MEMORY * (footprint or 0) / speed for footprint in footprints)


def estimate_seconds(sweep: Sweep, spans: Iterable[Span]) -> float:
    """A sweep's rough duration: start-up, and the busiest GPU or host with each span spread over its sites."""
    by_sites: dict[tuple[int, bool], float] = defaultdict(float)
    sites, start = {}, _START_S
    for span in spans:
        sites[id(span.sites)] = span.sites
        by_sites[id(span.sites), span.uses_host_memory] += _seconds_for(sweep, span.curve, span.footprints)
        start = _START_S + _NCU_START_S if _uses_ncu(span.curve) else start
    load: dict[object, float] = defaultdict(float)
    for (key, uses_host_memory), seconds in by_sites.items():
        for site in sites[key]:
            for resource in site.holds(uses_host_memory):
                load[resource] += (seconds + _CONTEXT_S * len(site.others)) / len(sites[key])
    return start + max(load.values(), default=0)
