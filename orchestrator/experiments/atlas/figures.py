"""Every figure of the atlas, and what it is found from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from orchestrator.experiments.atlas import evidence
from orchestrator.experiments.atlas.bandwidth import Streams, TrafficCounter
from orchestrator.experiments.atlas.banks import Banks
from orchestrator.experiments.atlas.caches import Cache
from orchestrator.experiments.atlas.evidence import difference, not_applicable
from orchestrator.experiments.atlas.l2 import L2
from orchestrator.experiments.atlas.memories import dram_fetch, latency_of
from orchestrator.experiments.atlas.probe_rows import ProbeRows, UnknownError, or_null
from orchestrator.experiments.atlas.storage import SharedStorage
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
from orchestrator.model.hardware import reserved_shared_bytes

Finders = dict[str, Callable[[], Figure]]

_KIB, _MIB, _GIB = 2**10, 2**20, 2**30
_CONSTANT_BYTES = 64 * _KIB
_LOADS = ("ca", "cg", "cs", "lu", "cv", "nc", "no_allocate", "volatile")
_STORES = ("wb", "cg", "cs", "wt", "volatile")
_SMALL_CHAINS = (4 * _KIB, 8 * _KIB, 16 * _KIB)
_READ_ONLY = "Kernels cannot write through it."
_NO_CACHE = "It is not a cache."


def figures_of(probe_rows: ProbeRows) -> dict[str, dict[str, Figure]]:
    """Every figure, by part and name. The points that they still need are then in `probe_rows.wanted`."""
    return {
        part: {name: or_null(finders[name]) for name in dict.fromkeys((*COMMON_FIGURES, *finders))}
        for part, finders in _Parts(probe_rows).finders().items()
    }


def _never(reason: str, *names: str) -> Finders:
    return dict.fromkeys(names, partial(not_applicable, reason))


class _Parts:
    def __init__(self, probe_rows: ProbeRows) -> None:
        self._probe_rows, self._gpu = probe_rows, probe_rows.gpu

        def sizes() -> tuple[int, int]:
            return _KIB, _MIB

        self._l1 = Cache(probe_rows, "l1", "ca", L1_LOADS, L2_READS, sizes)
        self._readonly = Cache(probe_rows, "readonly", "nc", L1_LOADS, L2_READS, sizes)
        self._texture = Cache(probe_rows, "texture", "texture", evidence.TEXTURE_LOADS, L2_READS, sizes)
        constant = partial(Cache, probe_rows, path="constant", most_footprint=_CONSTANT_BYTES, levels=2)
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
        self._l2 = L2(probe_rows)
        self._storage = SharedStorage(
            self._l1, (self._readonly, self._texture), (self._constant_l1, self._constant_l15)
        )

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
    def _of_cache(cache: Cache, streams: Streams) -> Finders:
        return {
            "size_bytes": cache.size,
            "line_bytes": cache.line,
            "fetch_bytes": cache.fetch,
            "latency_cycles": cache.latency,
            "latency_ns": partial(cache.latency, "ns"),
            "miss_penalty_cycles": cache.miss_penalty,
            "read_gbps": partial(streams.rate, "read"),
        }

    def _of_read_only(self, cache: Cache, streams: Streams) -> Finders:
        store = {"one_store_with": partial(self._storage.shared_with, cache.part)}
        return self._of_cache(cache, streams) | _never(_READ_ONLY, "write_gbps") | store

    def _in_sm(self, cache: Cache) -> Streams:
        traffic = [TrafficCounter(cache.loads, SECTOR_BYTES), TrafficCounter(L2_READS, SECTOR_BYTES, share=0)]

        def footprint() -> float:
            return self._gpu.sms << ((cache.edge.inside // 2).bit_length() - 1)

        return Streams(self._probe_rows, cache.part, footprint, cache.path, {"read": traffic})

    def _of_l1(self) -> Finders:
        l1, streams = self._l1, self._in_sm(self._l1)
        return (
            self._of_read_only(l1, streams)
            | _never("Stores go through it to L2.", "write_gbps")
            | {
                "in_flight_bytes": lambda: streams.in_flight(l1.latency("ns")),
                "size_by_carve_out": self._storage.size_by_carve_out,
                "load_operators": partial(streams.operators, "read", _LOADS, with_latency=True),
            }
        )

    def _in_constant(self, cache: Cache, footprint: Callable[[], float], next_level: TrafficCounter) -> Finders:
        traffic = {"read": [TrafficCounter(evidence.CONSTANT_LOADS, 8), next_level]}
        streams = Streams(self._probe_rows, cache.part, footprint, "constant", traffic, {"accesses": 1}, (4, 8), True)
        return self._of_read_only(cache, streams)

    def _of_constant_l1(self) -> Finders:
        cache, next_cache = self._constant_l1, self._constant_l15
        found = self._in_constant(cache, lambda: cache.edge.inside / 2, TrafficCounter(cache.misses, 8, share=0))
        return found | {
            "miss_penalty_cycles": lambda: difference(
                next_cache.latency(), cache.latency(), "A hit in L1.5, less a hit."
            )
        }

    def _of_constant_l15(self) -> Finders:
        cache = self._constant_l15
        return self._in_constant(cache, lambda: cache.held_bytes / 2, TrafficCounter(cache.misses, 256, share=0))

    def _of_shared(self) -> Finders:
        probe_rows, banks = self._probe_rows, Banks(self._probe_rows)
        traffic = {
            "read": [TrafficCounter(evidence.SHARED_LOADS, 128)],
            "write": [TrafficCounter(evidence.SHARED_STORES, 128)],
        }
        streams = Streams(probe_rows, "shared", lambda: 32 * _KIB, "shared", traffic, is_of_each_sm=True)
        remote = [TrafficCounter(evidence.CLUSTER_SECTORS, SECTOR_BYTES)]
        cluster = replace(streams, traffic={"read": remote, "write": remote})
        latency = partial(latency_of, probe_rows, "shared", _SMALL_CHAINS, evidence.SHARED_LOADS, path="shared")
        return {
            "size_bytes": self._shared_size,
            **_never(_NO_CACHE, "line_bytes", "fetch_bytes", "miss_penalty_cycles"),
            "latency_cycles": latency,
            "latency_ns": partial(latency, "ns"),
            "read_gbps": partial(streams.rate, "read"),
            "write_gbps": partial(streams.rate, "write"),
            "one_store_with": partial(self._storage.shared_with, "shared"),
            "bank_row_bytes": banks.row_bytes,
            "bank_conflict_cycles": banks.conflict_cycles,
            "cluster_latency_cycles": partial(
                latency_of, probe_rows, "Cluster", _SMALL_CHAINS, evidence.CLUSTER_SECTORS, path="cluster"
            ),
            "cluster_read_gbps": partial(cluster.rate, "read", "cluster"),
            "cluster_write_gbps": partial(cluster.rate, "write", "cluster"),
        }

    def _shared_size(self) -> Figure:
        if not (size := self._gpu.shared_bytes_per_sm):
            raise UnknownError("The driver does not report it.")
        of_block = size - reserved_shared_bytes(self._gpu.compute_capability)
        whole = latency_of(self._probe_rows, "shared", (*_SMALL_CHAINS, of_block), evidence.SHARED_LOADS, path="shared")
        method = (
            f"As the driver reports it. A chain went through the {of_block // _KIB} KiB of it that one block can have."
        )
        assert whole.plot
        return replace(
            whole, value=size, method=method, low=of_block, high=size, plot=replace(whole.plot, name="shared_size")
        )

    @staticmethod
    def _of_stream(streams: Streams, latency_ns: Callable[[], Figure]) -> Finders:
        return {
            "read_gbps": partial(streams.rate, "read"),
            "write_gbps": partial(streams.rate, "write"),
            "in_flight_bytes": lambda: streams.in_flight(latency_ns()),
            "loaded_latency_cycles": lambda: streams.loaded_latency(latency_ns()),
            "latency_under_load": lambda: streams.under_load(latency_ns()),
        }

    @staticmethod
    def _of_copies(streams: Streams) -> Finders:
        return {
            "cp_async_read_gbps": partial(streams.rate, "read", "cp_async"),
            "tma_read_gbps": partial(streams.rate, "read", "tma"),
            "tma_write_gbps": partial(streams.rate, "write", "tma"),
            "store_operators": partial(streams.operators, "write", _STORES),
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
        l2, probe_rows = self._l2, self._probe_rows
        traffic = {
            "read": [TrafficCounter(L2_READS, SECTOR_BYTES), TrafficCounter(DRAM_READ_BYTES, 1, share=0)],
            "write": [TrafficCounter(L2_WRITES, SECTOR_BYTES), TrafficCounter(DRAM_WRITE_BYTES, 1, share=0)],
        }
        streams = Streams(probe_rows, "l2", lambda: 0.6 * l2.edge.inside, "cg", traffic)
        staged = partial(latency_of, probe_rows, footprints=(256 * _KIB, 512 * _KIB, _MIB), counter=L2_READS)
        return {
            **self._of_cache(l2, streams),
            "size_bytes": l2.whole_size,
            "partitions": l2.partitions,
            "partition_bytes": l2.partition_size,
            "far_latency_cycles": l2.far_latency,
            "sm_map": l2.sm_map,
            "evict_last_speedup": l2.evict_last_speedup,
            **self._of_stream(streams, partial(l2.latency, "ns")),
            "cp_async_latency_cycles": partial(staged, "cp.async", path="cp_async"),
            "tma_latency_cycles": partial(staged, "TMA", path="tma"),
            **self._of_copies(streams),
        }

    def _of_dram(self) -> Finders:
        probe_rows, gpu = self._probe_rows, self._gpu
        traffic = {"read": [TrafficCounter(DRAM_READ_BYTES, 1)], "write": [TrafficCounter(DRAM_WRITE_BYTES, 1)]}
        streams = Streams(probe_rows, "dram", lambda: 4 * max(gpu.l2_bytes, gpu.sms * gpu.l1_bytes), "cg", traffic)
        # Some operators would keep a part of the footprint in a cache, if they went over it again.
        once = replace(streams, find_footprint=lambda: 2 * streams.find_footprint(), axes={"cache_control": "all"})
        cold = {"path": "cg", "cache_control": "all"}
        latency = partial(latency_of, probe_rows, "dram", (4 * _MIB, 16 * _MIB, 64 * _MIB), DRAM_READ_BYTES, **cold)
        # Another process may be about to need the memory that is free now.
        most = gpu.memory_bytes * (0.1 if gpu.busy else 0.85)
        spans = [span for power in range(22, 42) if (span := 2**power) <= most]
        tlb = Tlb(probe_rows, "dram", "device", spans, least_step=0.02, resolution=0.05)
        size = gpu.memory_bytes
        return {
            "size_bytes": lambda: Figure(size, "As the driver reports it.", size, size),
            **_never(_NO_CACHE, "line_bytes", "miss_penalty_cycles"),
            "fetch_bytes": partial(dram_fetch, self._l2),
            "latency_cycles": latency,
            "latency_ns": partial(latency, "ns"),
            **self._of_tlb(tlb, levels=2),
            **self._of_stream(streams, partial(latency, "ns")),
            "load_operators": partial(once.operators, "read", _LOADS),
            **self._of_copies(streams),
        }

    def _of_sysmem(self) -> Finders:
        probe_rows, gpu = self._probe_rows, self._gpu
        crossing = [TrafficCounter(L2_SYSMEM, SECTOR_BYTES)]
        # Where the host is not behind PCIe, as on Grace Hopper, L2 may keep sysmem.
        size = 8 * _MIB if gpu.pcie_peak_gbps else 4 * gpu.l2_bytes
        streams = Streams(
            probe_rows, "sysmem", lambda: size, "cg", {"read": crossing, "write": crossing}, {"aperture": "sysmem"}
        )
        axes = {"path": "cg", "aperture": "sysmem", "cache_control": "all"}
        latency = partial(latency_of, probe_rows, "sysmem", (_MIB, 2 * _MIB, 4 * _MIB), L2_SYSMEM, **axes)
        through_l1 = Cache(
            probe_rows, "sysmem", "ca", L1_LOADS, L2_READS, lambda: (0, 0), outlives_launch=True, aperture="sysmem"
        )
        # Pinning takes most of a second for each GiB, so these are close enough to need no second round.
        spans = [round(2 * _GIB / 1.15**step) for step in reversed(range(24))]
        return {
            **_never("It is the host's.", "size_bytes"),
            **_never(_NO_CACHE, "line_bytes", "miss_penalty_cycles"),
            "fetch_bytes": through_l1.fetch,
            "latency_cycles": latency,
            "latency_ns": partial(latency, "ns"),
            **self._of_tlb(Tlb(probe_rows, "sysmem", "sysmem", spans, least_step=0.03, resolution=0.2), levels=1),
            **self._of_stream(streams, partial(latency, "ns")),
        }
