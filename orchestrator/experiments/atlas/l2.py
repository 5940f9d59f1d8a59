"""L2's partitions, each SM's place among them, and what `evict_last` keeps."""

from dataclasses import replace
from functools import cached_property
from statistics import fmean, median

from orchestrator.analysis.levels import LEAST_OF_UNDIVIDED_L2
from orchestrator.experiments.atlas.caches import Cache
from orchestrator.experiments.atlas.edges import Edge
from orchestrator.experiments.atlas.evidence import CYCLES, curve, cycles_of, least, noise_of, ratio
from orchestrator.experiments.atlas.probe_rows import ProbeRows, UnknownError
from orchestrator.model.atlas import CounterCheck, Figure, Plot
from orchestrator.model.counters import DRAM_READ_BYTES, L2_MISSES, L2_READS, SECTOR_BYTES
from orchestrator.model.numbers import percent
from orchestrator.model.probe import Probe
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size, on_grain

_PAST_PARTITION = (1.35, 1.5, 1.65)
# Shares of the step from a hit to DRAM: how flat a second plateau must be, and how far from both.
_FLAT, _APART = 0.05, 0.15
# Pages spread unevenly over L2, so its first misses come early, and at another footprint in each run.
_FULL = 0.2
_MAP_BYTES = 272 * 128
_SAME_PARTITION, _OTHER_PARTITION = 0.04, 0.1  # What lines from another SM add to the latency.
_HOT_SHARES = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8)


class L2(Cache):
    """Measures L2. The inherited figures are of the SM's own partition, which keeps a copy of all that it reads."""

    def __init__(self, probe_rows: ProbeRows) -> None:
        reported = probe_rows.gpu.l2_bytes
        super().__init__(
            probe_rows, "l2", "cg", L2_READS, L2_MISSES, lambda: (reported // 16, 2 * reported), outlives_launch=True
        )

    @cached_property
    def _between(self) -> list[Row]:
        """The rows of a second plateau before DRAM's, where the other partitions still hold their own addresses."""
        rows = self.rows_at([share * self.edge.inside for share in _PAST_PARTITION])
        between, dram = cycles_of(rows), self.ladder[-1]["latency_cycles"]
        step = dram - self.hit_cycles
        is_plateau = (
            max(between) - min(between) <= _FLAT * step and _APART < (dram - median(between)) / step < 1 - _APART
        )
        return rows if is_plateau else []

    @cached_property
    def _inner_edge(self) -> Edge:
        beyond = median(cycles_of(self._between or self.ladder[-1:]))
        return self.edge_from(self.edge.seen, self.hit_cycles + _FULL * (beyond - self.hit_cycles))

    @cached_property
    def _outer_edge(self) -> Edge | None:
        if not self._between:
            if self._inner_edge.inside < LEAST_OF_UNDIVIDED_L2 * self.probe_rows.gpu.l2_bytes:
                raise UnknownError(
                    "Latency rises well inside the size that the driver reports, but has no second plateau."
                )
            return None
        seen = {row["footprint"]: row["latency_cycles"] for row in (*self._between, self.ladder[-1])}
        middle, dram = median(cycles_of(self._between)), self.ladder[-1]["latency_cycles"]
        return self.edge_from(seen, middle + _FULL * (dram - middle))

    def partition_size(self) -> Figure:
        """The figure for the capacity of one partition."""
        edge, onset = self._inner_edge, self.size()
        method = f"The chain of which one thread misses {percent(100 * _FULL)}. Its range starts at the first misses."
        return replace(onset, value=edge.inside, method=method, high=edge.past)

    def size_plot(self) -> Plot:
        """Latency by footprint, with the ends of the partition and of the whole L2 marked."""
        plot = super().size_plot()
        try:
            inner, outer = self._inner_edge, self._outer_edge
        except UnknownError:
            return plot
        marks = {"partition": inner.inside, "size": outer.inside} if outer else {"size": inner.inside}
        return replace(plot, lines={CYCLES: sorted({**inner.seen, **(outer or inner).seen}.items())}, marks=marks)

    def whole_size(self) -> Figure:
        """The figure for the capacity of all partitions together."""
        if not (edge := self._outer_edge):
            return self.partition_size()
        counted = None
        inside, past = (least(ratio(row, DRAM_READ_BYTES, L2_READS) for row in side) for side in self.around(edge))
        if inside is not None and past is not None:
            words = f"DRAM gives {inside:.0f} bytes a load a little below it, and {past:.0f} a little above."
            counted = CounterCheck(past - inside > 0.1 * self.fetch_bytes, words)
        method = (
            f"The end of the second plateau of latency. The driver reports {format_size(self.probe_rows.gpu.l2_bytes)}."
        )
        middle, dram = median(cycles_of(self._between)), self.ladder[-1]["latency_cycles"]
        flat = [size for size, cycles in edge.seen.items() if cycles < middle + _FLAT * (dram - middle)]
        return Figure(
            edge.inside, method, min(edge.inside, max(flat)), edge.past, counted=counted, plot=self.size_plot()
        )

    @property
    def partition_count(self) -> int:
        """How many partitions it has."""
        return round(self._outer_edge.inside / self._inner_edge.inside) if self._outer_edge else 1

    def partitions(self) -> Figure:
        """The figure for `partition_count`."""
        count = self.partition_count
        method = "The end of latency's last plateau before DRAM, over the end of its first."
        return Figure(count, method, count, count, counted=self.whole_size().counted, plot=self.size_plot())

    @cached_property
    def _by_sm(self) -> list[tuple[Row, Row]]:
        """Each SM's loads of lines that it has read before, and of lines that only SM 0 has."""
        sms = range(self.probe_rows.gpu.sms)
        probes = (
            Probe.of("sm_latency", _MAP_BYTES, sm=sm, cache_control=state) for sm in sms for state in ("none", "all")
        )
        rows = self.probe_rows.rows(probes)
        return list(zip(rows[::2], rows[1::2], strict=True))

    @cached_property
    def _is_far(self) -> list[bool]:
        added = [first["latency_cycles"] / own["latency_cycles"] - 1 for own, first in self._by_sm]
        if any(_SAME_PARTITION < each < _OTHER_PARTITION for each in added):
            raise UnknownError("The SMs' latencies do not fall into clear groups.")
        return [each >= _OTHER_PARTITION for each in added]

    def _far_shares(self) -> list[float] | None:
        """Of each SM's loads of SM 0's lines, those that missed in its own partition."""
        misses = [ratio(first, L2_MISSES, L2_READS) for _, first in self._by_sm]
        return None if None in misses else [(each or 0) * SECTOR_BYTES / self.fetch_bytes for each in misses]

    def _map_plot(self) -> Plot:
        own, first = zip(*self._by_sm, strict=True)
        lines = {"lines that SM 0 loaded": curve(first, "sm"), "lines that it loaded itself": curve(own, "sm")}
        return Plot("l2_map", "L2: each SM's latency (cycles)", "SM", lines, is_scatter=True, starts_at_zero=False)

    def sm_map(self) -> Figure:
        """A table of each SM's latency, and whether it is in SM 0's partition."""
        table = [
            {
                "sm": sm,
                "partition": int(is_far),
                "latency_cycles": round(own["latency_cycles"], 1),
                "from_sm0_cycles": round(first["latency_cycles"], 1),
            }
            for sm, ((own, first), is_far) in enumerate(zip(self._by_sm, self._is_far, strict=True))
        ]
        counted = None
        if shares := self._far_shares():
            misses = [share > _APART for share in shares]
            counted = CounterCheck(
                misses == self._is_far, f"{sum(misses)} of {len(misses)} SMs miss on the lines that SM 0 loaded."
            )
        method = "An SM of another partition than SM 0's is slower on lines that only SM 0 has loaded."
        noise = noise_of(row for pair in self._by_sm for row in pair)
        return Figure(table, method, within_pct=round(100 * noise, 1), counted=counted, plot=self._map_plot())

    def far_latency(self) -> Figure:
        """The latency of a hit in another partition than the SM's own."""
        far = [pair for pair, is_far in zip(self._by_sm, self._is_far, strict=True) if is_far]
        if not far:
            return Figure(reason="Every SM is in one partition.", applies=self.partition_count > 1)
        # Addresses are spread evenly over the partitions, and one that is at home in the SM's own is a near hit.
        share = 1 - 1 / max(2, self.partition_count)
        each = [own + (first - own) / share for own, first in map(cycles_of, far)]
        counted = None
        if shares := self._far_shares():
            seen = fmean(one for one, is_far in zip(shares, self._is_far, strict=True) if is_far)
            counted = CounterCheck(
                abs(seen - share) < 0.1, f"{percent(100 * seen)} of those loads miss in the near partition."
            )
        method = (
            f"From the map, where {percent(100 * share)} of the lines that SM 0 loaded are only in a far partition."
        )
        low, middle, high = (round(pick(each), 1) for pick in (min, median, max))
        return Figure(middle, method, low, high, counted=counted, plot=self._map_plot())

    def evict_last_speedup(self) -> Figure:
        """How much faster a hot set is read after a large stream, if it was loaded with `evict_last`."""
        sizes = [on_grain(share * self.probe_rows.gpu.l2_bytes) for share in _HOT_SHARES]
        policies = ("normal", "last")
        rows = self.probe_rows.rows(
            Probe.of("hot_set", size, eviction=policy, cache_control="all") for size in sizes for policy in policies
        )
        pairs = list(zip(rows[::2], rows[1::2], strict=True))
        plain, marked = max(pairs, key=lambda pair: pair[0]["time_ns"] / pair[1]["time_ns"])
        gain, noise, counted = plain["time_ns"] / marked["time_ns"], noise_of([plain, marked]), None
        before, after = (ratio(row, DRAM_READ_BYTES, row["footprint"]) for row in (plain, marked))
        if before is not None and after is not None:
            words = f"{percent(100 * after)} of it then comes from DRAM, against {percent(100 * before)} unmarked."
            counted = CounterCheck(before - after > 0.1 if gain > 1.1 else before - after < 0.5, words)
        method = (
            f"Reading a hot set again after 4 times L2's size has streamed through, at its best size, "
            f"{format_size(marked['footprint'])}. No part of L2 is set aside."
        )
        lines = {f"evict_{name}": curve(rows[at::2], "footprint", "bandwidth_gbps") for at, name in enumerate(policies)}
        plot = Plot("l2_evict_last", "L2: a hot set after a stream (GB/s)", "hot set, bytes", lines)
        low, high = round(gain * (1 - noise), 2), round(gain * (1 + noise), 2)
        return Figure(round(gain, 2), method, low, high, counted=counted, plot=plot)
