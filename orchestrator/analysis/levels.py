"""Cache levels: sizes and latencies from the plateaus of a latency curve, bandwidths from the reads each served."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median, median_high

from orchestrator.analysis.plateaus import Plateau, plateaus_of
from orchestrator.analysis.selection import (
    PAST_L1,
    gpus_by_model,
    grouped,
    load_latencies,
    ok_rows,
    plain_reads,
    setting_axes,
    setting_of,
)
from orchestrator.analysis.serving import is_one_sound_launch, levels_serving
from orchestrator.model.hardware import Gpu
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

# L1 still serves a share of the loads at several times its size, and that slope has ledges.
_L1_FADES_BY = 4
_FASTEST_READS = 3
# Where the next footprint is further off than this, an end is only known as a range.
_SHARP_GAP = 1.05
# An L2 whose latency rises below this share of its reported size is in several partitions.
LEAST_OF_UNDIVIDED_L2 = 0.7


@dataclass(frozen=True)
class CacheLevel:
    """One level of the memory hierarchy, as a plateau of the latency curve shows it."""

    name: str  # L1, near L2, far L2, L2 or DRAM.
    end_bytes: int | None  # The largest footprint at this level's latency. None for the last level.
    latency_cycles: float | None
    latency_ns: float | None
    bandwidth_gbps: float | None
    start_bytes: int | None = None  # The smallest such footprint.
    beyond_bytes: int | None = None  # The next footprint after `end_bytes`: the true end lies between the two.

    @property
    def end_range(self) -> tuple[int, int] | None:
        """The footprints between which it ends. Both are the same where they would be within 5%."""
        if not (self.end_bytes and self.beyond_bytes):
            return None
        is_sharp = self.beyond_bytes <= _SHARP_GAP * self.end_bytes
        return self.end_bytes, self.end_bytes if is_sharp else self.beyond_bytes


def cache_levels(record: Record) -> dict[str, list[CacheLevel]]:
    """Each GPU model's levels, the nearest first. A model whose curves show no plateau is left out."""
    gpus, axes = gpus_by_model(record), setting_axes(record)
    by_model = grouped(ok_rows(record), lambda row: row["gpu_model"])
    found = {model: levels_in(rows, gpus[model], axes) for model, rows in by_model.items() if model in gpus}
    return {model: levels for model, levels in found.items() if levels}


def levels_in(rows: Sequence[Row], gpu: Gpu, axes: Sequence[str]) -> list[CacheLevel]:
    """One model's levels, from the curve that shows the most. Its GPUs are pooled, so an odd one moves nothing."""
    curves = grouped(load_latencies(rows, aperture="device"), lambda row: setting_of(row, axes)).values()
    longest_first = sorted((curve for curve in curves if len(curve) > 1), key=len, reverse=True)
    levels: list[CacheLevel] = max((_levels_of_curve(curve, gpu) for curve in longest_first), key=len, default=[])
    reads = [row for row in plain_reads(rows, aperture="device") if row["bandwidth_gbps"] and is_one_sound_launch(row)]
    return [replace(level, bandwidth_gbps=_bandwidth(level.name, reads, gpu)) for level in levels]


def _levels_of_curve(curve: Sequence[Row], gpu: Gpu) -> list[CacheLevel]:
    at_size = grouped(curve, lambda row: row["footprint"])
    sizes = sorted(at_size)
    cycles = [median(row["latency_cycles"] for row in at_size[size]) for size in sizes]
    plateaus = plateaus_of(sizes, cycles, settled_from=2 * gpu.l2_bytes)
    named = _named(plateaus, sizes, gpu, may_use_l1=curve[0].get("load") not in PAST_L1)
    levels = []
    for place, (name, (first, last)) in enumerate(named.items(), start=1):
        times = [row["latency_ns"] for size in sizes[first : last + 1] for row in at_size[size] if row["latency_ns"]]
        end, beyond = (None, None) if place == len(named) else sizes[last : last + 2]
        latency = median(cycles[first : last + 1])
        levels.append(CacheLevel(name, end, latency, median(times) if times else None, None, sizes[first], beyond))
    return levels


def _named(plateaus: Sequence[Plateau], sizes: Sequence[int], gpu: Gpu, may_use_l1: bool) -> dict[str, Plateau]:
    """By where each lies among the sizes that the driver reports, so a curve may start or end anywhere."""
    l1, l2, dram = [], [], []
    for plateau in plateaus:
        start, end = sizes[plateau.first], sizes[plateau.last]
        if may_use_l1 and end <= _L1_FADES_BY * gpu.l1_bytes:
            if start <= gpu.l1_bytes:
                l1.append(plateau)
        elif start * end > gpu.l2_bytes**2:
            dram.append(plateau)
        else:
            l2.append(plateau)

    def widest(candidates: Sequence[Plateau]) -> Plateau | None:
        return max(candidates, key=lambda each: sizes[each.last] / sizes[each.first], default=None)

    near, far = widest(l2[:1]), widest(l2[1:])
    named = {"L1": widest(l1[:1]), "near L2" if far else "L2": near, "far L2": far, "DRAM": widest(dram)}
    return {name: plateau for name, plateau in named.items() if plateau}


def _bandwidth(level: str, reads: Sequence[Row], gpu: Gpu) -> float | None:
    # Small footprints cannot keep a level busy, so its rate is at the top of the curve.
    fastest = sorted(row["bandwidth_gbps"] for row in reads if level in levels_serving(row, gpu))[-_FASTEST_READS:]
    return median_high(fastest) if fastest else None
