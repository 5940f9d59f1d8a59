"""A cache's fetch granularity, size, line size, latency and miss penalty, each found from those before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from statistics import median

from orchestrator.experiments.atlas.edges import Edge, find_edge, multiple_of
from orchestrator.experiments.atlas.evidence import CYCLES, HOPS, curve, cycles_of, difference, least, plateau, ratio
from orchestrator.experiments.atlas.knees import knees_of
from orchestrator.experiments.atlas.probe_rows import ProbeRows, UnknownError, in_same_rounds
from orchestrator.model.atlas import PARTS, CounterCheck, Figure, Plot
from orchestrator.model.base import Scalar
from orchestrator.model.counters import SECTOR_BYTES, lookup
from orchestrator.model.numbers import percent
from orchestrator.model.probe import Probe
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

_SPACINGS = tuple(2**power for power in range(3, 11))
_LEAST_STEP = 1.25  # Of latency, for a chain to count as too large for the cache.
_ONSET = 0.03  # The share of misses that marks an edge.
_RESOLUTION = 0.01
_MOST_SCATTER = 0.05  # Of the latencies on one plateau.
# A chain this much larger than the cache misses often, and fits once it skips every third line.
_OVERFULL = 1.35
_FITS, _STILL_MISSES, _LEAST_PEAK = 0.35, 0.45, 0.1
_AROUND_EDGE = ((0.85, 0.92), (1.1, 1.2))
_MOST_MISSES_OF_A_HIT = 0.1


class NeverFullError(UnknownError):
    """No chain was large enough to overflow the cache. `held_bytes` is the largest that was tried."""

    def __init__(self, reason: str, held_bytes: int) -> None:
        super().__init__(reason)
        self.held_bytes = held_bytes


@dataclass
class Cache:
    """Measures one cache with chains of dependent loads through `path`."""

    probe_rows: ProbeRows
    part: str
    path: str
    loads: str  # The counter of its accesses.
    misses: str  # The counter of its misses. One that is named for sectors counts each sector that a miss brings.
    find_range: Callable[[], tuple[int, int]]  # The sizes between which it is looked for.
    most_footprint: int = 2**62
    depth: int = 0  # How many caches on its path come before it.
    levels: int = 1  # How many caches on its path start a launch empty.
    outlives_launch: bool = False
    aperture: str = "device"

    @property
    def name(self) -> str:
        """Its name for people, such as `Constant L1`."""
        return PARTS[self.part]

    def chain(self, footprint: float, spacing: int, **axes: Scalar) -> Probe:
        """The point that goes round a chain of about `footprint` bytes, with its links `spacing` bytes apart."""
        size = max(1, round(footprint / spacing)) * spacing
        return Probe.of("latency", size, path=self.path, spacing=spacing, aperture=self.aperture, **axes)

    @cached_property
    def first_laps(self) -> dict[int, Row]:
        """A cold lap in address order, by spacing. Each is the faster of two chains, in case one was disturbed."""
        axes = {"order": "sequential", "lap": "first", "cache_control": "all" if self.outlives_launch else "none"}
        rows = self.probe_rows.rows(
            self.chain(share * min(HOPS * each, self.most_footprint), each, **axes)
            for each in _SPACINGS
            for share in (1, 3 / 4)
        )
        faster = (min(pair, key=itemgetter("latency_cycles")) for pair in zip(rows[::2], rows[1::2], strict=True))
        return dict(zip(_SPACINGS, faster, strict=True))

    @cached_property
    def _knees(self) -> tuple[int, ...]:
        most_error = 0.06 if self.outlives_launch else 0.02  # Memory's latency scatters more than a cache's.
        return knees_of({each: row["latency_cycles"] for each, row in self.first_laps.items()}, self.levels, most_error)

    @property
    def fetch_bytes(self) -> int:
        """The bytes that one miss brings."""
        return self._knees[min(self.depth, len(self._knees) - 1)]

    @property
    def spacing(self) -> int:
        """The spacing of links at which each load needs a fetch of its own, and no line is skipped."""
        return self._knees[0]

    def fetch(self) -> Figure:
        """The figure for `fetch_bytes`."""
        size, counted = self.fetch_bytes, None
        half, whole, double = (
            ratio(self.first_laps[each], self.misses, self.loads) for each in (size // 2, size, 2 * size)
        )
        if half is not None and whole and double is not None:
            words = (
                f"{self.misses} rises by {half:.2f} a load at a spacing of {size // 2} bytes, "
                f"by {whole:.2f} at {size}, and by {double:.2f} at {2 * size}."
            )
            counted = CounterCheck(0.35 < half / whole < 0.7 and 0.75 < double / whole < 1.33, words)
        method = "A first lap in address order misses ever more often until its loads are this far apart."
        return Figure(size, method, size, size, counted=counted, plot=self._first_lap_plot())

    def _first_lap_plot(self) -> Plot:
        lines = {CYCLES: curve(self.first_laps.values(), "spacing")}
        return Plot(
            f"{self.part}_fetch", f"{self.name}: a first lap", "spacing, bytes", lines, {"fetch": self.fetch_bytes}
        )

    def rows_at(self, footprints: Sequence[float]) -> list[Row]:
        """The rows of chains of these sizes."""
        return self.probe_rows.rows(self.chain(each, self.spacing) for each in footprints)

    @cached_property
    def ladder(self) -> list[Row]:
        """The rows of a few chains that span the sizes in which the cache is looked for."""
        smallest, largest = self.find_range()
        steps = (smallest * 4**step for step in range(32))
        return self.rows_at(sorted([smallest * 3 // 2, *(each for each in steps if each < largest), largest]))

    @cached_property
    def edge(self) -> Edge:
        """The footprint at which loads begin to miss."""
        seen = {row["footprint"]: row["latency_cycles"] for row in self.ladder}
        hit, top = min(seen.values()), self.ladder[-1]["latency_cycles"]
        if top < _LEAST_STEP * hit:
            reach = format_size(largest := max(seen))
            limit = ", which is all the constant memory that a kernel can have" * (largest == self.most_footprint)
            raise NeverFullError(f"Latency is flat up to {reach}{limit}.", largest)
        return self.edge_from(seen, self.hit_cycles + _ONSET * (top - self.hit_cycles))

    @property
    def held_bytes(self) -> int:
        """Its size, or the most that it was seen to hold."""
        try:
            return self.edge.inside
        except NeverFullError as error:
            return error.held_bytes

    def edge_from(self, seen: Mapping[int, float], threshold: float) -> Edge:
        """Searches on from the latencies in `seen` for the footprint at which latency passes `threshold`."""

        def measure(footprints: Sequence[int]) -> list[float]:
            return cycles_of(self.rows_at(footprints))

        return find_edge(measure, seen, threshold, _RESOLUTION, multiple_of(self.spacing))

    def miss_share(self, row: Row) -> float | None:
        """The share of a row's loads that the counters show to miss, less those that fill an empty cache."""
        misses, loads = lookup(row, self.misses), lookup(row, self.loads)
        if misses is None or not loads:
            return None
        a_miss = self.fetch_bytes / SECTOR_BYTES if "sectors" in self.misses else 1
        filling = 0 if self.outlives_launch else row["footprint"] / max(self.fetch_bytes, row["spacing"])
        return float(max(0, misses / a_miss - filling) / loads)

    def around(self, edge: Edge) -> Sequence[list[Row]]:
        """The rows of chains a little inside an edge, and of those a little past it."""
        sides = [[min(edge.inside * share, self.most_footprint) for share in side] for side in _AROUND_EDGE]
        return in_same_rounds(self.rows_at, sides)

    def size(self) -> Figure:
        """The figure for its capacity, or a lower bound where no chain overflows it."""
        try:
            edge, counted = self.edge, None
        except NeverFullError as error:
            return Figure(reason=str(error), low=error.held_bytes, plot=self.size_plot())
        sides = self.around(edge)
        if min(cycles_of(sides[1])) < (1 + _MOST_SCATTER) * self.hit_cycles:
            raise UnknownError(
                f"Latency rose at {format_size(edge.past)}, but not at larger footprints. Is the GPU busy?"
            )
        inside, past = (least(map(self.miss_share, side)) for side in sides)
        if inside is not None and past is not None:
            words = f"{percent(100 * inside)} of loads miss just below it, and {percent(100 * past)} just above."
            counted = CounterCheck(inside < _MOST_MISSES_OF_A_HIT < past - inside, words)
        method = "The largest chain that one thread goes round at the latency of a hit."
        return Figure(edge.inside, method, edge.inside, edge.past, counted=counted, plot=self.size_plot())

    def size_plot(self) -> Plot:
        """Latency by footprint, with the size marked where that was found."""
        try:
            points, marks = self.edge.points(), {"size": self.edge.inside}
        except UnknownError:
            points, marks = curve(self.ladder, "footprint"), {}
        return Plot(
            f"{self.part}_size", f"{self.name}: latency by footprint", "footprint, bytes", {CYCLES: points}, marks
        )

    @cached_property
    def _hits(self) -> list[Row]:
        most = (1 + _MOST_SCATTER) * min(cycles_of(self.ladder))
        if len(hits := [row for row in self.ladder if row["latency_cycles"] <= most]) < 2:
            raise UnknownError("Latency has no plateau at the smallest footprints.")
        return hits

    def latency(self, unit: str = "cycles") -> Figure:
        """The figure for a hit's latency, in `cycles` or `ns`."""
        share = least(map(self.miss_share, self._hits))
        counted = (
            None
            if share is None
            else CounterCheck(share < _MOST_MISSES_OF_A_HIT, f"{percent(100 * share)} of the loads miss.")
        )
        return plateau(self._hits, "Dependent loads over chains that fit.", counted, self.size_plot(), unit)

    @property
    def hit_cycles(self) -> float:
        """A hit's latency."""
        return median(cycles_of(self._hits))

    def miss(self) -> Figure:
        """The latency of a load that misses every cache which starts a launch empty."""
        rows = [row for spacing, row in self.first_laps.items() if spacing >= self._knees[-1]]
        share = ratio(rows[0], self.misses, self.loads)
        counted = None if share is None else CounterCheck(share > 0.75, f"{self.misses} rises by {share:.2f} a load.")
        return plateau(rows, "", counted, self._first_lap_plot())

    def miss_penalty(self) -> Figure:
        """The figure for what a miss adds to a hit."""
        return difference(self.miss(), self.latency(), "A first lap, on which every load misses, less a hit.")

    @cached_property
    def _overfull(self) -> dict[int, Row]:
        """Chains that are too large, by spacing. A spacing of 1.5 times a power of two skips lines but no sets."""
        footprint = _OVERFULL * self.edge.inside
        if footprint > self.most_footprint:
            raise UnknownError("No chain can be made that is much larger than it.")
        powers = [each for each in _SPACINGS if self.fetch_bytes <= each <= min(512, self.edge.inside / 8)]
        spacings = [spacing for each in powers for spacing in (each, each * 3 // 2)]
        return dict(zip(spacings, self.probe_rows.rows(self.chain(footprint, each) for each in spacings), strict=True))

    @cached_property
    def line_bytes(self) -> int:
        """The size of a line: a chain that is too large fits once it skips whole lines."""
        extra = {spacing: row["latency_cycles"] - self.hit_cycles for spacing, row in self._overfull.items()}
        for line in list(extra)[::2]:
            peak = max(cycles for spacing, cycles in extra.items() if spacing <= line)
            sparse = extra[line * 3 // 2]
            if peak < _LEAST_PEAK * self.hit_cycles:
                break
            if sparse < _FITS * peak and extra[line] > _STILL_MISSES * peak:
                return line
            if sparse <= _STILL_MISSES * peak:
                break
        raise UnknownError("No spacing clearly makes a chain fit that is otherwise too large.")

    def line(self) -> Figure:
        """The figure for `line_bytes`."""
        line, counted = self.line_bytes, None
        dense, sparse = (self.miss_share(self._overfull[each]) for each in (line, line * 3 // 2))
        if dense is not None and sparse is not None:
            words = (
                f"{percent(100 * dense)} of loads miss at a spacing of {line} bytes, "
                f"and {percent(100 * sparse)} at {line * 3 // 2}."
            )
            counted = CounterCheck(sparse < dense / 2, words)
        method = f"A chain over {_OVERFULL} times its size fits once its loads are 1.5 lines apart, and not before."
        points = curve(self._overfull.values(), "spacing")
        lines = {"powers of two": points[::2], "1.5 times those": points[1::2]}
        plot = Plot(
            f"{self.part}_line",
            f"{self.name}: a chain that is too large (cycles)",
            "spacing, bytes",
            lines,
            {"line": line},
        )
        return Figure(line, method, line, line, counted=counted, plot=plot)
