"""A level's bandwidth through each path, the bytes in flight that fill it, and its latency under load."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from orchestrator.experiments.atlas.edges import Edge, find_edge
from orchestrator.experiments.atlas.evidence import curve, noise_of, ratio
from orchestrator.experiments.atlas.probe_rows import ProbeRows, UnknownError, in_same_rounds
from orchestrator.model.atlas import PARTS, CounterCheck, Figure, Plot, TableRow
from orchestrator.model.base import Scalar
from orchestrator.model.counters import L1_LOADS, L2_WRITES, SECTOR_BYTES
from orchestrator.model.numbers import percent
from orchestrator.model.probe import Probe
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

WIDTHS = (4, 8, 16)
_WARP_BYTES, _MOST_WARPS, _MANY_ACCESSES = 512, 32, 4
_FULL = 0.9  # At this share of its bandwidth, a level counts as filled.
_RATE_MARGIN = 0.04
_LOADS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_TOLERANCE, _MOST_LEAK = 0.05, 0.01  # The second is what the next level may serve.


@dataclass(frozen=True)
class TrafficCounter:
    """A counter that shows where a stream's bytes went."""

    counter: str
    bytes_a_count: float
    share: float = 1  # Of the bytes: all where this level serves them, or none where the next level must not.


@dataclass
class Streams:
    """Measures one part of the memory system with the `stream` workload, on all SMs."""

    probe_rows: ProbeRows
    part: str
    find_footprint: Callable[[], float]  # One that this level serves.
    path: str
    traffic: Mapping[str, Sequence[TrafficCounter]]  # By direction.
    axes: Mapping[str, Scalar] = field(default_factory=dict)
    widths: Sequence[int] = WIDTHS
    is_of_each_sm: bool = False  # Whether the footprint is each SM's own.

    @cached_property
    def _threads(self) -> int:
        """As many as the footprint has room for, with no address in flight twice."""
        if self.is_of_each_sm:
            return 32 * _MOST_WARPS
        room = self.find_footprint() / (self.probe_rows.gpu.sms * _WARP_BYTES * _MANY_ACCESSES)
        return 32 * min(_MOST_WARPS, 2 ** (max(1, int(room)).bit_length() - 1))

    @cached_property
    def _most_in_flight(self) -> int:
        return self.probe_rows.gpu.sms * self._threads * 16 * _MANY_ACCESSES

    @cached_property
    def _footprint(self) -> int:
        grain = 256 if self.is_of_each_sm else self._most_in_flight
        return max(1, round(self.find_footprint() / grain)) * grain

    def _probe(self, **axes: Scalar) -> Probe:
        return Probe.of("stream", self._footprint, **{"path": self.path, "threads": self._threads, **self.axes, **axes})

    def _counted(self, rows: Sequence[Row], direction: str) -> CounterCheck | None:
        found = []
        for each in self.traffic[direction]:
            shares = [ratio(row, each.counter, row["bytes_moved"] / each.bytes_a_count) for row in rows]
            if None not in shares:
                found.append((each, max((one or 0 for one in shares), key=lambda one: abs(one - each.share))))
        if not found:
            return None
        words = "; ".join(f"{each.counter} shows {percent(100 * share)} of the bytes" for each, share in found)
        is_near = all(abs(share - each.share) < (_TOLERANCE if each.share else _MOST_LEAK) for each, share in found)
        return CounterCheck(is_near and not any(row["failed_checks"] for row in rows), f"{words}.")

    def rate(self, direction: str, path: str | None = None) -> Figure:
        """The best bandwidth over the access widths. Through another `path`, only the widest is tried."""
        widths = self.widths[-1:] if path else self.widths
        rows = self.probe_rows.sound_rows(
            self._probe(direction=direction, width=each, path=path or self.path) for each in widths
        )
        best = max(rows, key=lambda row: row["bandwidth_gbps"])
        gbps, noise = best["bandwidth_gbps"], noise_of([best])
        method = (
            f"All SMs {direction} {format_size(self._footprint)}{' each' * self.is_of_each_sm} by path={best['path']}, "
            f"{best['width']} bytes a thread."
        )
        lines = {best["path"]: curve(rows, "width", "bandwidth_gbps")}
        if path and not self.is_of_each_sm:
            usual = self.probe_rows.sound_rows(self._probe(direction=direction, width=each) for each in self.widths)
            lines[self.path] = curve(usual, "width", "bandwidth_gbps")
        name = "_".join(filter(None, (self.part, path, direction)))
        plot = Plot(name, f"{PARTS[self.part]}: {direction}s by {best['path']} (GB/s)", "width, bytes", lines)
        low, high = round(gbps * (1 - noise), 1), round(gbps * (1 + noise), 1)
        return Figure(round(gbps, 1), method, low, high, counted=self._counted([best], direction), plot=plot)

    def operators(self, direction: str, paths: Sequence[str], with_latency: bool = False) -> Figure:
        """A table of each load or store operator's bandwidth at this footprint. The next level serves some."""

        def rows_of(path: str) -> list[Row]:
            widths = [self._probe(direction=direction, width=each, path=path) for each in self.widths]
            return self.probe_rows.rows([*widths, *[Probe.of("latency", 2**14, path=path)] * with_latency])

        table: list[TableRow] = []
        lines, streams = {}, []
        for path, rows in zip(paths, in_same_rounds(rows_of, paths), strict=True):
            latency = {"latency_cycles": round(rows.pop()["latency_cycles"], 1)} if with_latency else {}
            table.append(
                {"operator": path}
                | latency
                | {f"width_{row['width']}_gbps": round(row["bandwidth_gbps"], 1) for row in rows}
            )
            lines[path] = curve(rows, "width", "bandwidth_gbps")
            streams += rows
        counted, counter = None, L1_LOADS if direction == "read" else L2_WRITES
        shares = [ratio(row, counter, row["bytes_moved"] / SECTOR_BYTES) for row in streams]
        if None not in shares:
            right = sum(abs((each or 0) - 1) < _TOLERANCE for each in shares)
            counted = CounterCheck(
                right == len(shares), f"{counter} shows all the bytes at {right} of {len(shares)} points."
            )
        noun = "load" if direction == "read" else "store"
        title = f"{noun.capitalize()} operators over {format_size(self._footprint)} (GB/s)"
        plot = Plot(f"{self.part}_{noun}_operators", title, "width, bytes", lines)
        method = f"All SMs {direction} {format_size(self._footprint)}."
        return Figure(table, method, within_pct=round(100 * noise_of(streams), 1), counted=counted, plot=plot)

    def _shape(self, in_flight: float, sms: int) -> dict[str, int]:
        """The launch that comes nearest to so many bytes in flight."""
        warps = in_flight / _WARP_BYTES / sms
        if warps < _MANY_ACCESSES and self.path == "cg":  # Whole warps on every SM would be too coarse.
            each = math.ceil(warps)
            return {"blocks": max(1, round(warps * sms / each)), "threads": 32 * each, "accesses": 1}
        # L1 answers so soon that a loop around one access would take as long as the access.
        most_single = _MOST_WARPS if self.path == "cg" else _MANY_ACCESSES - 1
        accesses = 1 if warps <= most_single else _MANY_ACCESSES
        return {"blocks": sms, "threads": 32 * min(_MOST_WARPS, round(warps / accesses)), "accesses": accesses}

    def _on_grain(self, in_flight: float) -> int:
        return _bytes_in_flight(self._shape(in_flight, self.probe_rows.gpu.sms))

    def _with_in_flight(self, amounts: Sequence[int]) -> list[Row]:
        shapes = (self._shape(each, self.probe_rows.gpu.sms) for each in amounts)
        return self.probe_rows.rows(self._in_whole_turns("stream", each, path=self.path) for each in shapes)

    def _in_whole_turns(self, workload: str, shape: Mapping[str, int], **axes: Scalar) -> Probe:
        """Rounds the footprint to a multiple of the bytes in flight, so that a loop's last turn is full."""
        grain = _bytes_in_flight(shape)
        return Probe.of(workload, max(1, round(self._footprint / grain)) * grain, **self.axes, **shape, **axes)

    def _filled(self, latency: Figure) -> tuple[Edge, float]:
        """Where bandwidth stops rising with the bytes in flight, and the bytes that Little's law predicts."""
        gbps = self.rate("read").number or 0
        product = gbps * (latency.number or 0)
        fewest = max(product / 4, self.probe_rows.gpu.sms * _WARP_BYTES if self.path != "cg" else _WARP_BYTES)
        guesses = (fewest, *(each * product for each in (1, 2, 4) if each * product > fewest), self._most_in_flight)
        first = sorted({self._on_grain(min(each, self._most_in_flight)) for each in guesses})

        def measure(amounts: Sequence[int]) -> list[float]:
            return [row["bandwidth_gbps"] for row in self._with_in_flight(amounts)]

        seen = dict(zip(first, measure(first), strict=True))
        if noise_of(self._with_in_flight(first[-1:])) > 1 - _FULL:
            raise UnknownError("Its bandwidth scatters too much to show where it is reached.")
        if not seen[first[0]] < _FULL * gbps < max(seen.values()):
            raise UnknownError("Bandwidth does not rise with the bytes in flight.")
        return find_edge(measure, seen, _FULL * gbps, 0.15, self._on_grain, is_rate=True), product

    def in_flight(self, latency_ns: Figure) -> Figure:
        """The fewest bytes in flight that reach 90% of its read bandwidth."""
        edge, product = self._filled(latency_ns)
        method = (
            f"The fewest bytes in flight from all SMs that reach {percent(100 * _FULL)} of its read bandwidth. "
            f"Bandwidth times idle latency is {format_size(product)}."
        )
        title = f"{PARTS[self.part]}: reads by bytes in flight"
        plot = Plot(f"{self.part}_in_flight", title, "in flight, bytes", {"GB/s": edge.points()}, {"filled": edge.past})
        counted = self._counted(self._with_in_flight([edge.past]), "read")
        # The curve is flat up there, so a rate that is a little off moves the edge far.
        low, high = edge.range_within(_RATE_MARGIN * edge.threshold)
        return Figure(edge.past, method, low, high, counted=counted, plot=plot)

    def _loaded_rows(self, latency_ns: Figure) -> list[Row]:
        filled, others = self._filled(latency_ns)[0].past, self.probe_rows.gpu.sms - 1
        shapes = (self._shape(min(share * filled, self._most_in_flight), others) for share in _LOADS)
        return self.probe_rows.rows(self._in_whole_turns("loaded_latency", each) for each in shapes)

    def under_load(self, latency_ns: Figure) -> Figure:
        """A table of one thread's latency while the other SMs read ever faster."""
        rows = list({row["point"]: row for row in self._loaded_rows(latency_ns)}.values())
        table = [
            {"read_gbps": round(row["bandwidth_gbps"], 1), "latency_cycles": round(row["latency_cycles"], 1)}
            for row in rows
        ]
        lines = {"latency": [(row["bandwidth_gbps"], row["latency_cycles"]) for row in rows]}
        plot = Plot(f"{self.part}_loaded", f"{PARTS[self.part]}: latency under load (cycles)", "load, GB/s", lines)
        method = "One thread's dependent loads, on an SM of its own, while the others read with ever more in flight."
        # The probe's own loads show beside the lightest streams.
        counted = self._counted(rows[-2:], "read")
        return Figure(table, method, within_pct=round(100 * noise_of(rows), 1), counted=counted, plot=plot)

    def loaded_latency(self, latency_ns: Figure) -> Figure:
        """One thread's latency while the other SMs keep just enough in flight to fill it."""
        at = _LOADS.index(1)
        lighter, row, heavier = (each["latency_cycles"] for each in self._loaded_rows(latency_ns)[at - 1 : at + 2])
        method = "With the bytes in flight that fill it. Its range is from half as many to twice as many."
        low, high = (round(pick(lighter, row, heavier), 1) for pick in (min, max))
        return replace(
            self.under_load(latency_ns), value=round(row, 1), method=method, low=low, high=high, within_pct=None
        )


def _bytes_in_flight(shape: Mapping[str, int]) -> int:
    return 16 * shape["blocks"] * shape["threads"] * shape["accesses"]
