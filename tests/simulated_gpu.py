"""A worker whose GPU is a model with planted sizes: `cluster.worker=simulated_gpu`. It gives times and no counters.

Its caches are simulated set by set, access by access. It knows nothing of how the atlas searches.
"""

import math
import os
import random
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from standin import StandIn, make_node

from orchestrator.model.outcome import BatchResult, Outcome, Timing
from orchestrator.worker.serve import serve

KIB, MIB = 2**10, 2**20
_SETS_SIMULATED = 16


@dataclass(frozen=True)
class Cache:
    size: int
    line: int
    fetch: int
    cycles: float
    ways: int = 4
    is_lru: bool = True  # Or else it evicts at random.

    @cache  # noqa: B019
    def miss_share(self, count, spacing, jump):
        """Of a chain that has gone round for long."""
        sets = max(1, round(self.size / self.line / self.ways))
        addresses = np.arange(count) * jump % count * spacing
        # Folding the upper bits in, as GPUs do, keeps even spacings from using only some sets.
        places = (addresses // self.line + addresses // self.line // sets) % sets
        sampled = places % max(1, sets // _SETS_SIMULATED) == 0
        accesses = list(zip(places[sampled].tolist(), addresses[sampled].tolist(), strict=True))
        held, chance, misses = {}, random.Random(0), 0
        for lap in range(6):
            for place, address in accesses:
                lines, line = held.setdefault(place, {}), address // self.line
                fetched = lines.pop(line, set())
                if len(lines) == self.ways:
                    del lines[next(iter(lines)) if self.is_lru else chance.choice(list(lines))]
                misses += lap >= 3 and address // self.fetch not in fetched
                lines[line] = fetched | {address // self.fetch}
        return misses / 3 / max(1, len(accesses))


@dataclass(frozen=True)
class Model:
    l1: Cache = Cache(120 * KIB, 128, 32, 30)
    texture: Cache | None = None  # A store of its own, or else L1's.
    constant_l1: Cache = Cache(2 * KIB, 64, 64, 26)
    constant_l15: Cache = Cache(128 * KIB, 256, 256, 90, ways=8)
    partition: Cache = Cache(3 * MIB, 128, 64, 210, ways=16)
    partitions: int = 2
    far_cycles: float = 400
    dram_cycles: float = 560
    sysmem_cycles: float = 2000
    carve_outs_kib: tuple[int, ...] = (8, 16, 32, 64, 100)
    tlb: tuple[int, float] = (256 * MIB, 24)  # Its reach, and the cost of a miss.
    conflict_cycles: float = 2
    gbps: tuple[tuple[str, float], ...] = (("sm", 4000), ("l2", 2000), ("device", 700), ("sysmem", 25))
    sms: int = 16
    compute_capability: int = 90
    noise: float = 0
    seed: int = 0
    disturbed_share: float = 0  # Of points that take half as long again.

    def node(self, indexes=(0,)):
        return make_node(
            indexes=indexes,
            model="Simulated GPU",
            sms=self.sms,
            compute_capability=self.compute_capability,
            l2_bytes=self.partitions * self.partition.size,
            shared_bytes_per_sm=self.carve_outs_kib[-1] * KIB,
            memory_bytes=16 << 30,
            free_bytes=15 << 30,
            pcie_peak_gbps=32,
        )

    def is_far(self, sm):
        return self.partitions > 1 and sm % 8 >= 5

    def outcome(self, point, workload, gpu):
        values = point.evaluator(workload, gpu)
        cycles, ns = getattr(self, f"_{point.curve.workload}")(values.value)
        chance = random.Random(f"{self.seed} {point.id}")
        factor = chance.gauss(1, self.noise) * (1.5 if chance.random() < self.disturbed_share else 1)
        latency = {"latency_cycles": cycles * factor, "latency_ns": cycles * factor / 2} if cycles else {}
        timing = Timing(time_ns=ns * factor, noise_pct=100 * self.noise, **latency)
        moved = workload.bytes_moved and values.number(workload.bytes_moved)
        return Outcome.of(point, profiler="none", timing=timing, bytes_moved=moved)

    def _on_path(self, path, shared_kib=0):
        taken = next(each for each in self.carve_outs_kib if each >= shared_kib + (self.compute_capability >= 80))
        l1 = replace(self.l1, size=self.l1.size - (taken - self.carve_outs_kib[0]) * KIB)
        own = {"constant": [self.constant_l1, self.constant_l15], "texture": [self.texture or l1]}
        return own.get(path, [l1] * (path in ("ca", "nc", "cs")))

    def _latency(self, of):
        path, chain = of("path"), (of("count"), of("spacing"), of("jump"))
        if path in ("shared", "cluster"):
            return 22 if path == "shared" else 180, 1000

        def first_lap(level):
            return min(1, of("spacing") / level.fetch)

        levels = self._on_path(path, of("shared_kib"))
        is_evicted = of("then_through") != "none" and levels[0] == self._on_path(of("then_through"))[0]
        shares = [first_lap(each) if of("is_first") or is_evicted else each.miss_share(*chain) for each in levels]
        cycles = [*(each.cycles for each in levels), self.partition.cycles]
        total = cycles[0] + sum(min(shares[: at + 1]) * (cycles[at + 1] - cycles[at]) for at in range(len(levels)))
        if of("aperture") == "sysmem":
            total += min([1, *shares]) * (self.sysmem_cycles - self.partition.cycles)
        elif of("cache_control") == "all":
            total += first_lap(self.partition) * (self.dram_cycles - self.partition.cycles)
        elif of("count") > 8192:
            whole = replace(self.partition, size=self.partitions * self.partition.size)
            near, far = (each.miss_share(*chain) for each in (self.partition, whole))
            beyond = self.dram_cycles if self.partitions == 1 else self.far_cycles
            total += near * (beyond - self.partition.cycles) + far * (self.dram_cycles - beyond)
        reach, cost = self.tlb
        return total + cost * (of("footprint") > reach) * (10 if of("aperture") == "sysmem" else 1), 1000

    def _sm_latency(self, of):
        is_remote = of("cache_control") == "all" and self.is_far(of("sm")) != self.is_far(of("loaded_by"))
        return self.partition.cycles + of("sm") % 4 + is_remote * (self.far_cycles - self.partition.cycles) / 2, 1000

    def _banks(self, of):
        return 22 + self.conflict_cycles * (math.gcd(of("spacing") // 4, 32) - 1), 1000

    def _served(self, of, path):
        """The level's latency and bandwidth with these bytes in flight."""
        if of("aperture") == "sysmem":
            level, cycles = "sysmem", self.sysmem_cycles
        elif path in ("shared", "cluster", "constant") or (self._on_path(path) and of("footprint") < self.sms * 2**17):
            level, cycles = "sm", self.l1.cycles
        elif of("footprint") <= self.partition.size:
            level, cycles = "l2", self.partition.cycles
        else:
            level, cycles = "device", self.dram_cycles
        gbps = min(dict(self.gbps)[level], of("in_flight") / (cycles / 2))
        return 2 * of("in_flight") / gbps, gbps

    def _stream(self, of):
        return None, of("moved") / self._served(of, of("path"))[1]

    def _loaded_latency(self, of):
        cycles, gbps = self._served(of, "cg")
        return cycles, 4 * of("words") * of("loops") / gbps

    def _hot_set(self, of):
        is_kept = of("eviction") == "last" and of("footprint") <= self.partition.size / 2
        return None, of("footprint") / dict(self.gbps)["l2" if is_kept else "device"]


class SimulatedGpu(StandIn):
    model = Model()

    def describe(self, settings):
        return self.model.node(range(int(os.environ.get("STANDIN_GPUS", 1))))

    def run(self, job, heartbeat):
        gpu = job.site.gpu
        return BatchResult([self.model.outcome(each, job.workloads[each.curve.workload], gpu) for each in job.points])


if __name__ == "__main__":
    serve(SimulatedGpu())
