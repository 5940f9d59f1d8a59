"""Every figure of the atlas, and what it is found from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from orchestrator.experiments.atlas import evidence
from orchestrator.experiments.atlas.bandwidth import Level, Traffic
from orchestrator.experiments.atlas.banks import Banks
from orchestrator.experiments.atlas.caches import Cache
from orchestrator.experiments.atlas.evidence import difference, not_applicable
from orchestrator.experiments.atlas.l2 import L2
from orchestrator.experiments.atlas.memories import dram_fetch, latency_of
from orchestrator.experiments.atlas.readings import Readings, UnknownError, or_null
from orchestrator.experiments.atlas.stores import Stores
from orchestrator.experiments.atlas.tlb import Tlb
from orchestrator.model.atlas import COMMON_FIGURES, Figure
from orchestrator.model.counters import (
    DRAM_READ_BYTES,
    DRAM_WRITE_BYTES,
    L1_LOADS,
    L2_READS,
    L2_SYSMEM,
    L2_WRITES,
    SECTOR_BYTES,
)

Finders = dict[str, Callable[[], Figure]]

_KIB, _MIB, _GIB = 2**10, 2**20, 2**30
_CONSTANT_BYTES = 64 * _KIB
_LOADS = ("ca", "cg", "cs", "lu", "cv", "nc", "no_allocate", "volatile")
_STORES = ("wb", "cg", "cs", "wt", "volatile")
_SMALL_CHAINS = (4 * _KIB, 8 * _KIB, 16 * _KIB)
_READ_ONLY = "Kernels cannot write through it."
_NO_CACHE = "It is not a cache."


def figures_of(readings: Readings) -> dict[str, dict[str, Figure]]:
    """By part. What they still need is then in `readings.wanted`."""
    return {
        part: {name: or_null(finders[name]) for name in dict.fromkeys((*COMMON_FIGURES, *finders))}
        for part, finders in _Parts(readings).finders().items()
    }


def _never(reason: str, *names: str) -> Finders:
    return dict.fromkeys(names, partial(not_applicable, reason))


class _Parts:
    def __init__(self, readings: Readings) -> None:
        self._readings, self._gpu = readings, readings.gpu

        def sizes() -> tuple[int, int]:
            return _KIB, _MIB

        self._l1 = Cache(readings, "l1", "ca", L1_LOADS, L2_READS, sizes)
        self._readonly = Cache(readings, "readonly", "nc", L1_LOADS, L2_READS, sizes)
        self._texture = Cache(readings, "texture", "texture", evidence.TEXTURE_LOADS, L2_READS, sizes)
        constant = partial(Cache, readings, path="constant", most_footprint=_CONSTANT_BYTES, levels=2)
        self._constant_l1 = constant(
            "constant_l1",
            loads=evidence.CONSTANT_LOADS,
            misses=evidence.CONSTANT_MISSES,
            find_range=lambda: (256, 16 * _KIB),
        )
        self._constant_l15 = constant(
            "constant_l15",
            loads=evidence.CONSTANT_L15_LOADS,
            misses=evidence.CONSTANT_L15_MISSES,
            find_range=lambda: (4 * self._constant_l1.edge.inside, _CONSTANT_BYTES),
            depth=1,
        )
        self._l2 = L2(readings)
        self._stores = Stores(self._l1, (self._readonly, self._texture), (self._constant_l1, self._constant_l15))

    def finders(self) -> dict[str, Finders]:
        return {
            "l1": self._of_l1(),
            "readonly": self._of_read_only(self._readonly, self._in_sm(self._readonly)),
            "texture": self._of_read_only(self._texture, self._in_sm(self._texture)),
            "constant_l1": self._of_constant_l1(),
            "constant_l15": self._of_constant_l15(),
            "shared": self._of_shared(),
            "l2": self._of_l2(),
            "dram": self._of_dram(),
            "sysmem": self._of_sysmem(),
        }

    @staticmethod
    def _of_cache(cache: Cache, level: Level) -> Finders:
        return {
            "size_bytes": cache.size,
            "line_bytes": cache.line,
            "fetch_bytes": cache.fetch,
            "latency_cycles": cache.latency,
            "latency_ns": partial(cache.latency, "ns"),
            "miss_penalty_cycles": cache.miss_penalty,
            "read_gbps": partial(level.rate, "read"),
        }

    def _of_read_only(self, cache: Cache, level: Level) -> Finders:
        store = {"one_store_with": partial(self._stores.shared_with, cache.part)}
        return self._of_cache(cache, level) | _never(_READ_ONLY, "write_gbps") | store

    def _in_sm(self, cache: Cache) -> Level:
        traffic = [Traffic(cache.loads, SECTOR_BYTES), Traffic(L2_READS, SECTOR_BYTES, share=0)]

        def footprint() -> float:
            return self._gpu.sms << ((cache.edge.inside // 2).bit_length() - 1)

        return Level(self._readings, cache.part, footprint, cache.path, {"read": traffic})

    def _of_l1(self) -> Finders:
        l1, level = self._l1, self._in_sm(self._l1)
        return (
            self._of_read_only(l1, level)
            | _never("Stores go through it to L2.", "write_gbps")
            | {
                "in_flight_bytes": lambda: level.in_flight(l1.latency("ns")),
                "size_by_carve_out": self._stores.size_by_carve_out,
                "load_operators": partial(level.operators, "read", _LOADS, with_latency=True),
            }
        )

    def _in_constant(self, cache: Cache, footprint: Callable[[], float], next_level: Traffic) -> Finders:
        traffic = {"read": [Traffic(evidence.CONSTANT_LOADS, 8), next_level]}
        level = Level(self._readings, cache.part, footprint, "constant", traffic, {"accesses": 1}, (4, 8), True)
        return self._of_read_only(cache, level)

    def _of_constant_l1(self) -> Finders:
        cache, next_cache = self._constant_l1, self._constant_l15
        found = self._in_constant(cache, lambda: cache.edge.inside / 2, Traffic(cache.misses, 8, share=0))
        return found | {
            "miss_penalty_cycles": lambda: difference(
                next_cache.latency(), cache.latency(), "A hit in L1.5, less a hit."
            )
        }

    def _of_constant_l15(self) -> Finders:
        cache = self._constant_l15
        return self._in_constant(cache, lambda: cache.held_bytes / 2, Traffic(cache.misses, 256, share=0))

    def _of_shared(self) -> Finders:
        readings, banks = self._readings, Banks(self._readings)
        traffic = {"read": [Traffic(evidence.SHARED_LOADS, 128)], "write": [Traffic(evidence.SHARED_STORES, 128)]}
        level = Level(readings, "shared", lambda: 32 * _KIB, "shared", traffic, is_of_each_sm=True)
        remote = [Traffic(evidence.CLUSTER_SECTORS, SECTOR_BYTES)]
        cluster = replace(level, traffic={"read": remote, "write": remote})
        latency = partial(latency_of, readings, "shared", _SMALL_CHAINS, evidence.SHARED_LOADS, path="shared")
        return {
            "size_bytes": self._shared_size,
            **_never(_NO_CACHE, "line_bytes", "fetch_bytes", "miss_penalty_cycles"),
            "latency_cycles": latency,
            "latency_ns": partial(latency, "ns"),
            "read_gbps": partial(level.rate, "read"),
            "write_gbps": partial(level.rate, "write"),
            "one_store_with": partial(self._stores.shared_with, "shared"),
            "bank_row_bytes": banks.row_bytes,
            "bank_conflict_cycles": banks.conflict_cycles,
            "cluster_latency_cycles": partial(
                latency_of, readings, "Cluster", _SMALL_CHAINS, evidence.CLUSTER_SECTORS, path="cluster"
            ),
            "cluster_read_gbps": partial(cluster.rate, "read", "cluster"),
            "cluster_write_gbps": partial(cluster.rate, "write", "cluster"),
        }

    def _shared_size(self) -> Figure:
        if not (size := self._gpu.shared_bytes_per_sm):
            raise UnknownError("The driver does not report it.")
        of_block = size - _KIB * (self._gpu.compute_capability >= 80)
        whole = latency_of(self._readings, "shared", (*_SMALL_CHAINS, of_block), evidence.SHARED_LOADS, path="shared")
        method = (
            f"As the driver reports it. A chain went through the {of_block // _KIB} KiB of it that one block can have."
        )
        assert whole.plot
        return replace(
            whole, value=size, method=method, low=of_block, high=size, plot=replace(whole.plot, name="shared_size")
        )

    @staticmethod
    def _of_stream(level: Level, latency_ns: Callable[[], Figure]) -> Finders:
        return {
            "read_gbps": partial(level.rate, "read"),
            "write_gbps": partial(level.rate, "write"),
            "in_flight_bytes": lambda: level.in_flight(latency_ns()),
            "loaded_latency_cycles": lambda: level.loaded_latency(latency_ns()),
            "latency_under_load": lambda: level.under_load(latency_ns()),
        }

    @staticmethod
    def _of_copies(level: Level) -> Finders:
        return {
            "cp_async_read_gbps": partial(level.rate, "read", "cp_async"),
            "tma_read_gbps": partial(level.rate, "read", "tma"),
            "tma_write_gbps": partial(level.rate, "write", "tma"),
            "store_operators": partial(level.operators, "write", _STORES),
        }

    @staticmethod
    def _of_tlb(tlb: Tlb, levels: int) -> Finders:
        names = ("tlb", "next_tlb")[:levels]
        return {
            f"{name}_{figure}": partial(find, level)
            for level, name in enumerate(names)
            for figure, find in (("reach_bytes", tlb.reach), ("miss_cycles", tlb.miss_cycles))
        }

    def _of_l2(self) -> Finders:
        l2, readings = self._l2, self._readings
        traffic = {
            "read": [Traffic(L2_READS, SECTOR_BYTES), Traffic(DRAM_READ_BYTES, 1, share=0)],
            "write": [Traffic(L2_WRITES, SECTOR_BYTES), Traffic(DRAM_WRITE_BYTES, 1, share=0)],
        }
        level = Level(readings, "l2", lambda: 0.6 * l2.edge.inside, "cg", traffic)
        staged = partial(latency_of, readings, footprints=(256 * _KIB, 512 * _KIB, _MIB), counter=L2_READS)
        return {
            **self._of_cache(l2, level),
            "size_bytes": l2.whole_size,
            "partitions": l2.partitions,
            "partition_bytes": l2.partition_size,
            "far_latency_cycles": l2.far_latency,
            "sm_map": l2.sm_map,
            "evict_last_speedup": l2.evict_last_speedup,
            **self._of_stream(level, partial(l2.latency, "ns")),
            "cp_async_latency_cycles": partial(staged, "cp.async", path="cp_async"),
            "tma_latency_cycles": partial(staged, "TMA", path="tma"),
            **self._of_copies(level),
        }

    def _of_dram(self) -> Finders:
        readings, gpu = self._readings, self._gpu
        traffic = {"read": [Traffic(DRAM_READ_BYTES, 1)], "write": [Traffic(DRAM_WRITE_BYTES, 1)]}
        level = Level(readings, "dram", lambda: 4 * max(gpu.l2_bytes, gpu.sms * gpu.l1_bytes), "cg", traffic)
        # Some operators would keep a part of the footprint in a cache, if they went over it again.
        once = replace(level, find_footprint=lambda: 2 * level.find_footprint(), axes={"cache_control": "all"})
        cold = {"path": "cg", "cache_control": "all"}
        latency = partial(latency_of, readings, "dram", (4 * _MIB, 16 * _MIB, 64 * _MIB), DRAM_READ_BYTES, **cold)
        # Another process may be about to need the memory that is free now.
        most = gpu.memory_bytes * (0.1 if gpu.busy else 0.85)
        spans = [span for power in range(22, 42) if (span := 2**power) <= most]
        tlb = Tlb(readings, "dram", "device", spans, least_step=0.02, resolution=0.05)
        size = gpu.memory_bytes
        return {
            "size_bytes": lambda: Figure(size, "As the driver reports it.", size, size),
            **_never(_NO_CACHE, "line_bytes", "miss_penalty_cycles"),
            "fetch_bytes": partial(dram_fetch, self._l2),
            "latency_cycles": latency,
            "latency_ns": partial(latency, "ns"),
            **self._of_tlb(tlb, levels=2),
            **self._of_stream(level, partial(latency, "ns")),
            "load_operators": partial(once.operators, "read", _LOADS),
            **self._of_copies(level),
        }

    def _of_sysmem(self) -> Finders:
        readings, gpu = self._readings, self._gpu
        crossing = [Traffic(L2_SYSMEM, SECTOR_BYTES)]
        # Where the host is not behind PCIe, as on Grace Hopper, L2 may keep sysmem.
        size = 8 * _MIB if gpu.pcie_peak_gbps else 4 * gpu.l2_bytes
        level = Level(
            readings, "sysmem", lambda: size, "cg", {"read": crossing, "write": crossing}, {"aperture": "sysmem"}
        )
        axes = {"path": "cg", "aperture": "sysmem", "cache_control": "all"}
        latency = partial(latency_of, readings, "sysmem", (_MIB, 2 * _MIB, 4 * _MIB), L2_SYSMEM, **axes)
        through_l1 = Cache(
            readings, "sysmem", "ca", L1_LOADS, L2_READS, lambda: (0, 0), outlives_launch=True, aperture="sysmem"
        )
        # Pinning takes most of a second for each GiB, so these are close enough to need no second round.
        spans = [round(2 * _GIB / 1.15**step) for step in reversed(range(24))]
        return {
            **_never("It is the host's.", "size_bytes"),
            **_never(_NO_CACHE, "line_bytes", "miss_penalty_cycles"),
            "fetch_bytes": through_l1.fetch,
            "latency_cycles": latency,
            "latency_ns": partial(latency, "ns"),
            **self._of_tlb(Tlb(readings, "sysmem", "sysmem", spans, least_step=0.03, resolution=0.2), levels=1),
            **self._of_stream(level, partial(latency, "ns")),
        }
