"""How near one row is to each ceiling of its GPU, and what limits it."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from orchestrator.analysis.checks import link_limit_gbps
from orchestrator.analysis.kernel_names import arithmetic_of, is_library_matmul, time_share
from orchestrator.analysis.traffic import Traffic, sound_traffic_of
from orchestrator.model.hardware import Site
from orchestrator.model.outcome import LaunchedKernel, is_transfer
from orchestrator.model.rows import CEILING_COLUMNS, Ceilings, Row

ARITHMETIC = {"FP32": "fp32_gflops", "FP64": "fp64_gflops", "tensor": "tensor_gflops"}
NEAR_PCT = 60  # Below this share of its ceiling, a unit is not what holds a kernel back.
# A launch spends 1 to 4 us on starting, on its first loads and on ending, with no level busy.
SHORT_LAUNCH_NS = 10_000
_ABOVE = 1.05
_RATES = {
    level: itemgetter(*(f"{level}_{way}_gbps" for way in ("read", "write", "copy")))
    for level in ("l2", "sysmem", "peer")
}


def limit_columns(row: Row, kernels: Sequence[LaunchedKernel], site: Site, ceilings: Ceilings) -> dict[str, Any]:
    """A row's `serving_level`, `limited_by` and shares of each ceiling. A column that is unknown is left out."""
    if not (ns := row.get("time_ns")):
        return {}
    traffic = sound_traffic_of(row)
    shares = _level_shares(traffic, ns, ceilings) if traffic else {}
    columns: dict[str, Any] = {CEILING_COLUMNS[level]: share for level, share in shares.items()}
    is_matmul = time_share(kernels, is_library_matmul) > 0.5
    if gflops := (row.get("declared_flops") or 0) / ns:
        if unit := arithmetic_unit(kernels, gflops, ceilings):
            columns[CEILING_COLUMNS["flops"]] = share = 100 * gflops / ceilings[ARITHMETIC[unit]]
            # The other kernels of a call take time, but do next to none of its flops.
            own_time = time_share(kernels, lambda name: arithmetic_of(name) == unit)
            shares[unit] = share / own_time if own_time > 0.5 else share
        is_matmul |= _outruns("FP32", gflops, ceilings)
    if traffic:
        columns["serving_level"] = traffic.serving_level()
        if (asked := row.get("bytes_moved")) and (moved := traffic.moved):
            columns["asked_bytes_pct"] = 100 * asked / moved
    limit = "latency" if row.get("latency_cycles") else _limit(ns, traffic, shares, kernels, is_matmul, site)
    return columns | {"limited_by": limit}


def arithmetic_unit(kernels: Sequence[LaunchedKernel], gflops: float, ceilings: Ceilings) -> str | None:
    """Declared flops have no type, so it comes from the longest kernel's name, unless the rate rules that out.

    None where that unit's ceiling was not measured, as for 8-bit types.
    """
    unit = arithmetic_of(max(kernels, key=lambda each: each.time_share).name) if kernels else "FP32"
    if unit == "FP32" and _outruns(unit, gflops, ceilings):
        unit = "tensor"
    return unit if unit and ARITHMETIC[unit] in ceilings and not _outruns(unit, gflops, ceilings) else None


def _outruns(unit: str, gflops: float, ceilings: Ceilings) -> bool:
    return gflops > _ABOVE * ceilings.get(ARITHMETIC[unit], gflops)


def _level_shares(traffic: Traffic, ns: float, ceilings: Ceilings) -> dict[str, float]:
    """The time that each level would need at its best rates, as a percentage of the time taken."""
    needed = {}
    if "l1_read_gbps" in ceilings:
        needed["L1"] = traffic.l1_loads / ceilings["l1_read_gbps"]
        needed["L2"] = _both_ways_ns("l2", traffic.reads, traffic.writes, ceilings)
        # Reads and writes take turns on DRAM's bus.
        reading, writing = ceilings["dram_read_gbps"], ceilings["dram_write_gbps"]
        needed["DRAM"] = traffic.dram_reads / reading + traffic.dram_writes / writing
    for link, size, hits in traffic.far():
        if size and f"{link}_read_gbps" in ceilings:
            needed[link] = _link_ns(link, size - hits, traffic.reads_among(size, hits), ns, ceilings)
    return {level: 100 * each / ns for level, each in needed.items()}


def _both_ways_ns(level: str, reads: float, writes: float, ceilings: Ceilings) -> float:
    """Each direction has wires of its own, but both at once reach less than their sum."""
    reading, writing, both = _RATES[level](ceilings)
    in_all = (reads + writes) / max(reading, writing, both)
    return float(max(reads / reading, writes / writing, 2 * min(reads, writes) / both, in_all))


def _link_ns(link: str, size: float, reads: tuple[float, float], ns: float, ceilings: Ceilings) -> float:
    """An aperture's counter has no direction. It is taken to be one way, as far as the totals and the time allow."""
    least, most = reads
    needed = min(
        _both_ways_ns(link, read, size - read, ceilings)
        for read, one_way in ((most, most), (least, size - least))
        if one_way == max(most, size - least)
    )
    even = min(max(size / 2, least), most)
    return needed if needed <= 1.2 * ns else _both_ways_ns(link, even, size - even, ceilings)


def _bus_shares(traffic: Traffic, ns: float, site: Site) -> dict[str, float]:
    """Percentages of each bus's rated peak, which no ceiling exceeds."""
    sizes = {"device": traffic.dram}
    for link, size, hits in traffic.far():
        if size:
            least, most = traffic.reads_among(size, hits)
            sizes[link] = max(most, size - hits - least)
    return {
        "DRAM" if aperture == "device" else aperture: 100 * size / ns / limit
        for aperture, size in sizes.items()
        if (limit := link_limit_gbps(aperture, site))
    }


def _limit(
    ns: float,
    traffic: Traffic | None,
    shares: dict[str, float],
    kernels: Sequence[LaunchedKernel],
    is_matmul: bool,
    site: Site,
) -> str | None:
    if traffic and not _covers(shares, traffic):
        shares = _bus_shares(traffic, ns, site) | shares
    # A matrix multiply keeps the caches well ahead of its arithmetic, so they come second however busy.
    beyond_caches = {unit: share for unit, share in shares.items() if unit not in ("L1", "L2")} if is_matmul else {}
    is_inferred = is_matmul and shares.keys().isdisjoint(ARITHMETIC)
    for candidates in (beyond_caches, {} if is_inferred else shares):
        if candidates and max(candidates.values()) >= NEAR_PCT:
            return max(candidates, key=candidates.__getitem__)
    if not traffic:
        return None
    if time_share(kernels, is_transfer) > 0.5:
        return "copies"
    is_short = ns < SHORT_LAUNCH_NS * max(1, sum(each.launches for each in kernels))
    if is_inferred and not is_short:
        return "arithmetic"
    # No cache is slower than DRAM, so traffic that DRAM could carry with ease is near no cache's ceiling.
    if 100 * traffic.sectors / ns < NEAR_PCT * (site.gpu.dram_peak_gbps or 0):
        shares = {"L2": 0} | shares
    return None if not _covers(shares, traffic) else "launch" if is_short else "other"


def _covers(shares: dict[str, float], traffic: Traffic) -> bool:
    return "L2" in shares and ("sysmem" in shares or not traffic.sysmem) and ("peer" in shares or not traffic.peer)
