"""The latency of DRAM, sysmem and shared memory, their TLBs and banks, and the paths that lead into shared memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median, pvariance, quantiles

from orchestrator.analysis.wording import percent
from orchestrator.experiments.atlas.edges import Edge, find_edge
from orchestrator.experiments.atlas.evidence import (
    CYCLES,
    HOPS,
    SHARED_LOADS,
    curve,
    cycles_of,
    least,
    plateau,
    ratio,
    typical_noise,
)
from orchestrator.experiments.atlas.l2 import L2
from orchestrator.experiments.atlas.readings import Readings, UnknownError
from orchestrator.model.atlas import PARTS, Counted, Figure, Plot
from orchestrator.model.base import Scalar
from orchestrator.model.counters import DRAM_READ_BYTES, L2_MISSES, L2_READS
from orchestrator.model.probe import Probe
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

_TLB_LINKS, _LINE = 1024, 128
_LEAST_ROWS, _LEAST_STEP_OVER_ERROR = 3, 5
_LANES = 32
_BANK_SPACINGS = (4, 8, 16, 32, 64, 128, 256, 512)


def latency_of(
    readings: Readings, name: str, footprints: Sequence[int], counter: str, unit: str = "cycles", **axes: Scalar
) -> Figure:
    """Of a level that serves all of these chains. `counter` rises with each load that it serves."""
    rows = readings.rows(Probe.of("latency", each, **axes) for each in footprints)
    a_load = least(ratio(row, counter, HOPS) for row in rows)
    needed = 0.9 * (32 if "bytes" in counter else 1)
    counted = None if a_load is None else Counted(a_load > needed, f"{counter} rises by {a_load:.3g} a timed load.")
    title = f"{PARTS.get(name, name)}: latency by footprint"
    plot = Plot(
        f"{name.replace('.', '_').lower()}_latency", title, "footprint, bytes", {CYCLES: curve(rows, "footprint")}
    )
    return plateau(rows, f"Dependent loads by path={axes['path']}.", counted, plot, unit)


def dram_fetch(l2: L2) -> Figure:
    timed, size = l2.fetch(), l2.fetch_bytes
    a_load = least(ratio(row, DRAM_READ_BYTES, L2_READS) for spacing, row in l2.first_laps.items() if spacing >= size)
    counted = (
        None
        if a_load is None
        else Counted(0.9 < a_load / size < 1.5, f"DRAM gives {a_load:.0f} bytes a load, with its background.")
    )
    return Figure(size, "What a miss in L2 brings.", size, size, counted=counted, plot=timed.plot)


@dataclass
class Tlb:
    """The same few lines are spread over ever more memory. The caches see no change, so a step is a TLB's."""

    readings: Readings
    part: str
    aperture: str
    spans: Sequence[int]
    least_step: float  # As a share of the latency.
    resolution: float

    def _rows(self, spans: Sequence[int]) -> list[Probe]:
        return [
            Probe.of("latency", each, path="cg", spacing=each // _TLB_LINKS, aperture=self.aperture) for each in spans
        ]

    @staticmethod
    def _on_grain(span: float) -> int:
        """An odd number of lines between links spreads them over all sets."""
        return (int(span / _TLB_LINKS / _LINE) - 1 | 1) * _LINE * _TLB_LINKS

    @cached_property
    def _plateaus(self) -> list[list[Row]]:
        return self._cut_at_steps(self.readings.sound_rows(self._rows([self._on_grain(each) for each in self.spans])))

    def _cut_at_steps(self, rows: list[Row]) -> list[list[Row]]:
        """Where two levels fit best, if they differ by enough and by far more than their standard error."""
        cycles = cycles_of(rows)

        def squares(at: int) -> float:
            return sum(len(side) * pvariance(side) for side in (cycles[:at], cycles[at:]))

        if len(rows) < 2 * _LEAST_ROWS:
            return [rows]
        at = min(range(_LEAST_ROWS, len(rows) - _LEAST_ROWS + 1), key=squares)
        low, high = median(cycles[:at]), median(cycles[at:])
        deviation = max(math.sqrt(squares(at) / (len(rows) - 2)), low * typical_noise(rows) / 2)
        error = deviation * math.sqrt(1 / at + 1 / (len(rows) - at))
        if high - low < max(self.least_step * low, _LEAST_STEP_OVER_ERROR * error):
            return [rows]
        return [*self._cut_at_steps(rows[:at]), *self._cut_at_steps(rows[at:])]

    def _step(self, level: int) -> tuple[list[Row], list[Row]]:
        if level + 1 >= len(self._plateaus):
            largest = format_size(self._plateaus[-1][-1]["footprint"])
            raise UnknownError(f"Up to {largest}, latency has no {'further ' * bool(level)}step beyond its scatter.")
        return self._plateaus[level], self._plateaus[level + 1]

    def _edge(self, level: int) -> tuple[Edge, float]:
        """With the latency that marks it."""
        before, after = self._step(level)
        hit, miss = (median(cycles_of(rows)) for rows in (before, after))
        seen = {row["footprint"]: row["latency_cycles"] for row in (*before, *after)}

        def measure(spans: Sequence[int]) -> list[float]:
            return cycles_of(self.readings.rows(self._rows(spans)))

        threshold = hit + 0.4 * (miss - hit)
        return find_edge(measure, seen, threshold, self.resolution, self._on_grain), threshold

    def _plot(self, level: int) -> Plot:
        edge, title = self._edge(level)[0], f"{PARTS[self.part]}: {_TLB_LINKS:,} lines spread out"
        return Plot(
            f"{self.part}_tlb{level + 1}",
            title,
            "span, bytes",
            {CYCLES: edge.points()},
            {"reach": edge.inside},
            starts_at_zero=False,
        )

    def _counted(self, level: int) -> Counted | None:
        before, after = (least(ratio(row, L2_MISSES, L2_READS) for row in rows) for rows in self._step(level))
        if before is None or after is None:
            return None
        words = (
            "TLBs have no counter. As for L2, "
            f"{percent(100 * before)} of loads miss it before the step, and {percent(100 * after)} after."
        )
        return Counted(None if abs(after - before) < 0.05 else False, words)

    def reach(self, level: int) -> Figure:
        edge, threshold = self._edge(level)
        # The step is small, so scatter can put spans on its wrong side. The range takes those in.
        is_past = [cycles > threshold for _, cycles in edge.points()]
        spans, last_inside = sorted(edge.seen), len(is_past) - 1 - is_past[::-1].index(False)
        low, high = spans[max(0, is_past.index(True) - 1)], spans[min(last_inside + 1, len(spans) - 1)]
        method = "The largest span of the same number of lines before latency steps up."
        return Figure(
            edge.inside, method, min(low, edge.inside), high, counted=self._counted(level), plot=self._plot(level)
        )

    def miss_cycles(self, level: int) -> Figure:
        before, after = (cycles_of(rows) for rows in self._step(level))
        (low, _, high), (lower, _, higher) = (quantiles(each, n=4) for each in (before, after))
        step, least_step, most_step = (
            round(each, 1) for each in (median(after) - median(before), lower - high, higher - low)
        )
        method = "The height of that step. Its range is from the quartiles on either side."
        return Figure(step, method, max(0, least_step), most_step, counted=self._counted(level), plot=self._plot(level))


class Banks:
    def __init__(self, readings: Readings) -> None:
        self._readings = readings

    @cached_property
    def _rows(self) -> list[Row]:
        """Up to the first spacing at which all lanes meet in one bank."""
        rows = self._readings.rows(Probe.of("banks", spacing=each) for each in _BANK_SPACINGS)
        free, *_, worst = cycles_of(rows)

        def error(row_bytes: int) -> float:
            """Against conflicts that double with the spacing, until all lanes meet."""
            ways = (max(1, _LANES * min(1, row["spacing"] / row_bytes)) for row in rows)
            wanted = (free + (worst - free) * (each - 1) / (_LANES - 1) for each in ways)
            return float(max(abs(one - other) for one, other in zip(cycles_of(rows), wanted, strict=True)))

        row_bytes = min(_BANK_SPACINGS[1:-1], key=error)
        if error(row_bytes) >= 0.1 * (worst - free):
            raise UnknownError("Latency does not rise with the spacing of a warp's lanes and then stay.")
        self._plot = Plot(
            "shared_banks", "Shared: a warp's load", "spacing of lanes, bytes", {CYCLES: curve(rows, "spacing")}
        )
        return [row for row in rows if row["spacing"] <= row_bytes]

    def _counted(self) -> Counted | None:
        before, worst = (ratio(row, SHARED_LOADS, HOPS) for row in self._rows[-2:])
        if before is None or worst is None:
            return None
        return Counted(
            round(worst) == _LANES > round(before),
            f"A load takes {worst:.0f} wavefronts there, and {before:.0f} at half that spacing.",
        )

    def row_bytes(self) -> Figure:
        size = self._rows[-1]["spacing"]
        method = "The spacing at which all of a warp's lanes meet in one bank, which is the width of all banks."
        return Figure(size, method, size, size, counted=self._counted(), plot=self._plot)

    def conflict_cycles(self) -> Figure:
        free, *_, half, worst = cycles_of([self._rows[0], *self._rows])
        whole, upper = round((worst - free) / (_LANES - 1), 2), round((worst - half) / (_LANES / 2), 2)
        method = "What each further lane in a bank adds to a load."
        return Figure(whole, method, min(whole, upper), max(whole, upper), counted=self._counted(), plot=self._plot)
