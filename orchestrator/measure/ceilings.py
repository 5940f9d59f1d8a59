"""The best rates of a GPU's levels and arithmetic: measured once, then kept in the cache folder.

Rates are in GB/s and GFLOP/s, under names such as `dram_read_gbps`. One that could not be measured is left out.
"""

import contextlib
import json
import math
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from orchestrator.analysis.checks import link_limit_gbps
from orchestrator.gpu.driver import CudaError
from orchestrator.gpu.health import Health
from orchestrator.gpu.versions import driver_version
from orchestrator.gpu.workspace import Workspace
from orchestrator.measure.ceiling_kernels import kernels_for
from orchestrator.measure.clocks import Clock
from orchestrator.measure.cupti_api import CuptiError
from orchestrator.measure.trace import busy_ns
from orchestrator.model.base import digest
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Site
from orchestrator.model.operation import Operation
from orchestrator.model.work import Job, Point
from orchestrator.paths import cache_dir, keep_in_cache

_RUNS = 4
_RETRY_S = 60  # After a measurement that failed or was disturbed.
_RETRY_AFTER_FAULT_S = 3600
_FASTER_CLOCK = 1.05


@dataclass
class _Measurement:
    rates: dict[str, float] = field(default_factory=dict)
    sm_clock_mhz: float = math.inf
    retry_at: float = math.inf


_known: dict[Path, _Measurement] = {}


def ceilings_for(job: Job, workspace: Workspace, clock: Clock) -> dict[str, float]:
    """The peak rates that a job's points are compared with, measured now unless cached. Failures are left out."""
    ceilings: dict[str, float] = {}
    parts = _parts_needed(job)
    sm_clock_mhz = parts and _health(job.site.gpu.uuid).sm_clock_mhz()
    for part in parts:
        path = _path_of(part, job.site)
        known = _known.get(path) or _read(path)
        # Clocks that were held down then, and are not now, would put kernels above their ceilings.
        if not known or time.time() > known.retry_at or (sm_clock_mhz or 0) > _FASTER_CLOCK * known.sm_clock_mhz:
            known = _measure_and_keep(part, path, job, workspace, clock)
        _known[path] = known
        ceilings |= known.rates
    return ceilings


def _parts_needed(job: Job) -> list[str]:
    # A chase has a latency but no rate, and a transfer is itself a link's best rate.
    workloads = [each for each in job.workloads.values() if each.pattern not in ("chase", "transfer")]
    # A function declares its flops only when it runs.
    may_compute = any(each.flops is not None or not each.pattern for each in workloads)
    if not workloads or (job.asks_question and not may_compute):  # The experiments' own probes need none.
        return []
    needed = {
        "device": True,
        "arithmetic": may_compute,
        "tensor": may_compute,
        "sysmem": any(point.curve.host_numa for point in job.points),
        "peer": job.site.peer is not None,
    }
    return [part for part, is_needed in needed.items() if is_needed]


@cache
def _health(uuid: str) -> Health:
    return Health(uuid)


@cache
def _method() -> str:
    """A digest of the driver's version and the measuring code, so that a change in either empties the cache."""
    return digest(driver_version(), [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("ceil*.*"))])


def _path_of(part: str, site: Site) -> Path:
    other_end = {"sysmem": site.host_numa_node, "peer": site.peer and site.peer.uuid}.get(part)
    return cache_dir() / f"ceilings-{digest(_method(), site.gpu.uuid, part, other_end)}.json"


def _read(path: Path) -> _Measurement | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        kept = json.loads(path.read_bytes())
        rates = {name: float(rate) for name, rate in kept["rates"].items()}
        if all(0 < rate < math.inf for rate in rates.values()):
            return _Measurement(rates, float(kept["sm_clock_mhz"]), float(kept["retry_at"]))
    return None


def _measure_and_keep(part: str, path: Path, job: Job, workspace: Workspace, clock: Clock) -> _Measurement:
    """Measures one part's ceilings. They are cached on disk unless the GPU was shared or throttled."""
    health, retry_at = _health(job.site.gpu.uuid), time.time() + _RETRY_S
    was_disturbed = _is_disturbed(job)
    try:
        rates = _measure(part, job, workspace, clock)
    except (CudaError, CuptiError, InputError):  # Such as too little free memory, or no compiler for this GPU.
        try:
            workspace.device.raise_any_fault()
        except CudaError:  # The job goes to a new worker, which must not meet the same end.
            _keep(path, _Measurement(retry_at=time.time() + _RETRY_AFTER_FAULT_S))
            raise
        return _Measurement(retry_at=retry_at)
    if rates is None or was_disturbed or _is_disturbed(job):
        return _Measurement(rates or {}, retry_at=retry_at)
    return _keep(path, _Measurement(rates, health.sm_clock_mhz() or math.inf))


def _keep(path: Path, measurement: _Measurement) -> _Measurement:
    keep_in_cache(path, json.dumps(vars(measurement)).encode())
    return measurement


def _is_disturbed(job: Job) -> bool:
    # The peer's GPU has our context, and may have its idle worker. The script that started the sweep only waits.
    return any(
        _health(uuid).processes() > (2 if place else 1) + job.callers_on(uuid) or _health(uuid).throttles()
        for place, uuid in enumerate(job.site.uuids)
    )


def _measure(part: str, job: Job, workspace: Workspace, clock: Clock) -> dict[str, float] | None:
    """One part's rates. None where a kernel's output was wrong, a launch has no time, or a rate is beyond its bus."""
    point = Point(job.points[0].curve.model_copy(update={"params": {}}), None)
    with workspace.with_own_memory() as own:
        prepared = [(name, each.prepare(point, job, own)) for name, each in kernels_for(part, job.site.gpu)]
        own.device.wake()
        found = [(name, _best_rate(each, clock)) for name, each in prepared if isinstance(each, Operation)]
    rates = dict(sorted(found))  # The best of each name comes last.
    limit = link_limit_gbps(part, job.site) or math.inf
    crossing = [rate for name, rate in rates.items() if name.startswith(("dram", part)) and "copy" not in name]
    return rates if all(rate for _, rate in found) and max(crossing, default=0) <= limit else None


def _best_rate(operation: Operation, clock: Clock) -> float:
    """The best GB/s or GFLOP/s of a few runs, or 0 where the output is wrong or no run has a time."""
    if not operation.verify():
        return 0
    with clock.recording() as runs:
        for _ in range(_RUNS):
            clock.time(operation)
        clock.end_series()
    work = operation.declaration.bytes_moved or operation.declaration.flops or 0
    return round(max((work / ns for ns in map(busy_ns, runs) if ns > 0), default=0), 1)
