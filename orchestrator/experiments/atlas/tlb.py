"""A TLB's reach, and what a miss costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median, pvariance, quantiles, stdev

from orchestrator.experiments.atlas.edges import Edge, find_edge
from orchestrator.experiments.atlas.evidence import CYCLES, cycles_of, least, ratio, typical_noise
from orchestrator.experiments.atlas.probe_rows import ProbeRows, UnknownError
from orchestrator.model.atlas import PARTS, CounterCheck, Figure, Plot
from orchestrator.model.counters import L2_MISSES, L2_READS
from orchestrator.model.numbers import percent
from orchestrator.model.probe import Probe
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

_TLB_LINKS, _LINE, _PAGE = 1024, 128, 2**21
_LEAST_ROWS, _ENOUGH_ROWS, _LEAST_STEP_OVER_ERROR = 3, 20, 5


def _spacing(span: float) -> int:
    """An odd number of lines spreads the links over all sets. No page is left out, or a large TLB would never fill."""
    return (min(int(span / _TLB_LINKS) // _LINE, _PAGE // _LINE + 2) - 1 | 1) * _LINE


def _on_grain(span: float) -> int:
    spacing = _spacing(span)
    return spacing * (_TLB_LINKS if spacing < _PAGE else int(span / spacing))


@dataclass
class Tlb:
    """Measures TLBs by spreading a few lines over ever more memory. Caches see no change, so a step is a TLB's."""

    probe_rows: ProbeRows
    part: str
    aperture: str
    spans: Sequence[int]
    least_step: float  # As a share of the latency.
    resolution: float

    def _probes(self, spans: Sequence[int]) -> list[Probe]:
        return [Probe.of("latency", each, path="cg", spacing=_spacing(each), aperture=self.aperture) for each in spans]

    @cached_property
    def _plateaus(self) -> list[list[Row]]:
        return self._cut_at_steps(self.probe_rows.sound_rows(self._probes([_on_grain(each) for each in self.spans])))

    def _cut_at_steps(self, rows: list[Row]) -> list[list[Row]]:
        """Where two levels fit best, if they differ by enough and by far more than their standard error."""
        cycles = cycles_of(rows)

        def squares(at: int) -> float:
            return sum(len(side) * pvariance(side) for side in (cycles[:at], cycles[at:]))

        if len(rows) < 2 * _LEAST_ROWS:
            return [rows]
        at = min(range(_LEAST_ROWS, len(rows) - _LEAST_ROWS + 1), key=squares)
        low, high = median(cycles[:at]), median(cycles[at:])
        deviation = math.sqrt(squares(at) / (len(rows) - 2))
        if len(rows) < _ENOUGH_ROWS:  # A few can agree by chance.
            deviation = max(deviation, low * typical_noise(rows) / 2)
        error = deviation * math.sqrt(1 / at + 1 / (len(rows) - at))
        if high - low < max(self.least_step * low, _LEAST_STEP_OVER_ERROR * error):
            return [rows]
        return [*self._cut_at_steps(rows[:at]), *self._cut_at_steps(rows[at:])]

    def _step(self, level: int) -> tuple[list[Row], list[Row]]:
        if level + 1 >= len(self._plateaus):
            largest = format_size(self._plateaus[-1][-1]["footprint"])
            raise UnknownError(f"Up to {largest}, latency has no {'further ' * bool(level)}step beyond its scatter.")
        return self._plateaus[level], self._plateaus[level + 1]

    def _edge(self, level: int) -> Edge:
        before, after = self._step(level)
        hit, miss = (median(cycles_of(rows)) for rows in (before, after))
        seen = {row["footprint"]: row["latency_cycles"] for row in (*before, *after)}

        def measure(spans: Sequence[int]) -> list[float]:
            return cycles_of(self.probe_rows.rows(self._probes(spans)))

        return find_edge(measure, seen, hit + 0.4 * (miss - hit), self.resolution, _on_grain)

    def _plot(self, level: int) -> Plot:
        edge, title = self._edge(level), f"{PARTS[self.part]}: a few lines spread out"
        return Plot(
            f"{self.part}_tlb{level + 1}",
            title,
            "span, bytes",
            {CYCLES: edge.points()},
            {"reach": edge.inside},
            starts_at_zero=False,
        )

    def _counted(self, level: int) -> CounterCheck | None:
        before, after = (least(ratio(row, L2_MISSES, L2_READS) for row in rows) for rows in self._step(level))
        if before is None or after is None:
            return None
        words = (
            "TLBs have no counter. As for L2, "
            f"{percent(100 * before)} of loads miss it before the step, and {percent(100 * after)} after."
        )
        return CounterCheck(None if abs(after - before) < 0.05 else False, words)

    def reach(self, level: int) -> Figure:
        """The memory that a TLB covers. `level` is 0 for the first."""
        edge = self._edge(level)
        low, high = edge.range_within(max(stdev(cycles_of(rows)) for rows in self._step(level)))
        method = "The largest span over which a few lines are spread before latency steps up."
        return Figure(edge.inside, method, low, high, counted=self._counted(level), plot=self._plot(level))

    def miss_cycles(self, level: int) -> Figure:
        """What a miss in that TLB adds to a load."""
        before, after = (cycles_of(rows) for rows in self._step(level))
        (low, _, high), (lower, _, higher) = (quantiles(each, n=4) for each in (before, after))
        step, least_step, most_step = (
            round(each, 1) for each in (median(after) - median(before), lower - high, higher - low)
        )
        method = "The height of that step. Its range is from the quartiles on either side."
        return Figure(step, method, max(0, least_step), most_step, counted=self._counted(level), plot=self._plot(level))
