"""Which caches share their storage, and how L1 divides its own with shared memory."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from orchestrator.analysis.wording import listed
from orchestrator.experiments.atlas.caches import Cache
from orchestrator.experiments.atlas.edges import Edge, find_edge, multiple_of
from orchestrator.experiments.atlas.evidence import HOPS, cycles_of, least
from orchestrator.experiments.atlas.probe_rows import UnknownError, in_same_rounds
from orchestrator.model.atlas import PARTS, CounterCheck, Figure, Plot
from orchestrator.model.counters import L2_READS, lookup
from orchestrator.model.hardware import reserved_shared_bytes
from orchestrator.model.numbers import percent
from orchestrator.model.rows import Row

_KEPT, _EVICTED = 0.2, 0.5  # Shares of the step from a hit to a miss.
_LEAST_LINKS = 32
_SMALLEST_L1 = 2048
_SAME_SIZE = 0.02


class SharedStorage:
    """Finds which caches are the same memory, by whether data through one pushes a chain out of another."""

    def __init__(self, l1: Cache, others: Sequence[Cache], constants: Sequence[Cache]) -> None:
        self._l1, self._probe_rows = l1, l1.probe_rows
        self._of_global, self._constants = [l1, *others], constants

    def _after_each(self, cache: Cache) -> dict[str, Row]:
        """A chain that fits, after other data has gone through each global path, by that path's part."""
        footprint = cache.held_bytes // 2
        spacing = min(cache.fetch_bytes, footprint // _LEAST_LINKS // 8 * 8)
        rows = self._probe_rows.rows(
            cache.chain(footprint, spacing, order="sequential", then_through=each.path) for each in self._of_global
        )
        return {each.part: row for each, row in zip(self._of_global, rows, strict=True)}

    def _miss_cycles(self, cache: Cache) -> float:
        return self._constants[-1].hit_cycles if cache.depth < cache.levels - 1 else cache.miss().number or 0

    def _evicted_by(self, cache: Cache) -> list[str]:
        step = self._miss_cycles(cache) - cache.hit_cycles
        # Of links that are fetched together, only the first misses.
        shares = {
            part: (row["latency_cycles"] - cache.hit_cycles) / step * cache.fetch_bytes / row["spacing"]
            for part, row in self._after_each(cache).items()
        }
        if any(_KEPT < share < _EVICTED for share in shares.values()):
            raise UnknownError(f"Other data pushes out only a part of a chain in {cache.name}.")
        return [part for part, share in shares.items() if share >= _EVICTED]

    @cached_property
    def _evictions(self) -> dict[str, list[str]]:
        caches = [*self._of_global, *self._constants]
        found = dict(zip((each.part for each in caches), in_same_rounds(self._evicted_by, caches), strict=True))
        if failed := [each.name for each in self._of_global if each.part not in found[each.part]]:
            raise UnknownError(f"The test does not work here, since {listed(failed)} data does not push out its own.")
        return found

    def shared_with(self, part: str) -> Figure:
        """The figure that lists the other parts which use the same memory as `part`."""
        pairs = [{victim, by} for victim, parts in self._evictions.items() for by in parts]
        pairs += [{"l1", "shared"}] * (len(self._carve_outs) > 1)
        store = {part}
        for _ in pairs:
            store = store.union(*(pair for pair in pairs if pair & store))
        others = [each for each in PARTS if each in store - {part}]
        if part == "shared":
            by_carve_out = self.size_by_carve_out()
            return Figure(
                others, "L1 shrinks as a block takes more.", counted=by_carve_out.counted, plot=by_carve_out.plot
            )
        cache = next(each for each in (*self._of_global, *self._constants) if each.part == part)
        rows = self._after_each(cache)
        bars = {"a hit": cache.hit_cycles, "a miss": self._miss_cycles(cache)}
        bars |= {f"after data through {PARTS[by]}": row["latency_cycles"] for by, row in rows.items()}
        plot = Plot(f"{part}_store", f"{cache.name}: latency after other data (cycles)", bars=bars)
        method = "Data that goes through one of them pushes a chain out of the other."
        return Figure(others, method, counted=self._counted_eviction(cache, rows), plot=plot)

    def _counted_eviction(self, cache: Cache, rows: dict[str, Row]) -> CounterCheck | None:
        refetched = {}
        for by, row in rows.items():
            if (misses := lookup(row, cache.misses)) is None:
                return None
            # The other data's own sectors are in a count of L2's reads.
            other = 4 * self._probe_rows.gpu.l1_bytes / 32 if cache.misses == L2_READS else 0
            fetches = row["footprint"] / cache.fetch_bytes
            refetched[by] = (misses - other - fetches) / min(fetches, HOPS)
        # A few misses of the kernel's own arguments would be taken for those of so short a chain.
        if fetches < 2 * _LEAST_LINKS:
            return None
        twice = [by for by, times in refetched.items() if times > _EVICTED]
        words = f"It is fetched again after data through {listed([PARTS[by] for by in twice] or ['no other path'])}."
        return CounterCheck(twice == self._evictions[cache.part], words)

    def _rows(self, footprints: Sequence[int], shared_kib: int) -> list[Row]:
        l1 = self._l1
        return self._probe_rows.rows(l1.chain(each, l1.spacing, shared_kib=shared_kib) for each in footprints)

    def _size_beside(self, shared_kib: int) -> Edge:
        def measure(footprints: Sequence[int]) -> list[float]:
            return cycles_of(self._rows(footprints, shared_kib))

        whole, threshold = self._l1.edge.inside // 1024 * 1024, self._l1.edge.threshold
        # A first guess that the two add up. The ends make sure that the edge is inside, whatever they do.
        guesses = (whole - 1024 * (shared_kib + more) for more in (-12, 4, 20))
        first = sorted(
            {_SMALLEST_L1, *(each for each in guesses if _SMALLEST_L1 < each < whole), whole * 9 // 8 // 1024 * 1024}
        )
        seen = dict(zip(first, measure(first), strict=True))
        if not seen[first[0]] <= threshold < seen[first[-1]]:
            raise UnknownError(f"L1 shows no edge beside {shared_kib} KiB of shared memory.")
        return find_edge(measure, seen, threshold, _SAME_SIZE / 4, multiple_of(1024))

    def _most_shared(self, step: tuple[tuple[int, Edge], tuple[int, Edge]]) -> int:
        """The most KiB that a block can take and still have the first of two L1 sizes."""
        (low, edge), (high, _) = step
        footprint = edge.inside

        def measure(amounts: Sequence[int]) -> list[float]:
            rows = in_same_rounds(lambda amount: self._rows([footprint], amount)[0], amounts)
            return cycles_of(rows)

        # This footprint is at the very edge of the larger size, so a few misses do not count.
        threshold = 2 * edge.threshold - self._l1.hit_cycles
        return find_edge(measure, {low: 0, high: math.inf}, threshold, 0, round).inside

    @cached_property
    def _carve_outs(self) -> list[tuple[int, Edge]]:
        """Each size of L1, with the most KiB of shared memory that leaves it."""
        gpu = self._probe_rows.gpu
        reserved = reserved_shared_bytes(gpu.compute_capability) // 1024
        most = gpu.l1_bytes // 1024 - reserved
        amounts = sorted({0, *(each - reserved for each in (8, 16, *range(32, most, 32))), most})
        sizes = list(zip(amounts, in_same_rounds(self._size_beside, amounts), strict=True))
        steps = [(one, other) for one, other in pairwise(sizes) if other[1].past < (1 - _SAME_SIZE) * one[1].inside]
        ends = in_same_rounds(self._most_shared, steps)
        return [*((end, one[1]) for end, (one, _) in zip(ends, steps, strict=True)), sizes[-1]]

    def size_by_carve_out(self) -> Figure:
        """A table of L1's size beside each amount of shared memory that a block takes."""
        found, counted = self._carve_outs, None
        table = [{"most_shared_bytes": 1024 * amount, "size_bytes": edge.inside} for amount, edge in found]
        checks = in_same_rounds(
            lambda each: self._rows([each[1].inside * 7 // 8, each[1].inside * 5 // 4], each[0]), found
        )
        inside, past = ([self._l1.miss_share(row) for row in side] for side in zip(*checks, strict=True))
        if (fewest := least(past)) is not None and least(inside) is not None:
            most = max(each or 0 for each in inside)
            words = (
                f"At most {percent(100 * most)} of loads miss a little below each size, "
                f"and at least {percent(100 * fewest)} above."
            )
            counted = CounterCheck(most < 0.1 < fewest, words)
        lines = {"L1, KiB": [(amount, edge.inside / 1024) for amount, edge in found]}
        plot = Plot("l1_carve_outs", "L1: size by carve-out (KiB)", "most shared memory of a block, KiB", lines)
        method = "L1's edge beside one block, and the most shared memory that leaves it, each found to 1 KiB."
        within = max(edge.past / edge.inside - 1 for _, edge in found)
        return Figure(table, method, within_pct=round(100 * within, 1), counted=counted, plot=plot)
