"""Finds the flat stretches of a latency curve."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.04, 0.10
# About three standard deviations, in units of the lower quartile of the steps between neighbours.
_TOLERANCE_PER_STEP = 7
_LEAST_SPAN = 1.2
_LEAST_RISE = 1.15


class Plateau(NamedTuple):
    """A stretch of a curve over which latency is flat."""

    first: int  # Indices into the curve, both inclusive.
    last: int


def plateaus_of(sizes: Sequence[int], latencies: Sequence[float], settled_from: float) -> list[Plateau]:
    """A curve's plateaus, each clearly slower than the last. From `settled_from` bytes on, one point makes one."""
    smooth = _without_spikes(latencies)
    tolerance = _tolerance(latencies)
    found: list[Plateau] = []
    height = 0.0
    for run in _flat_runs(smooth, tolerance):
        if sizes[run.last] < _LEAST_SPAN * sizes[run.first] and sizes[run.first] < settled_from:
            continue
        if found and median(smooth[run.first : run.last + 1]) < _LEAST_RISE * height:
            run = Plateau(found.pop().first, run.last)
        found.append(run)
        height = median(smooth[run.first : run.last + 1])
    return found


def _without_spikes(values: Sequence[float]) -> list[float]:
    """A running median of three, which leaves steps where they are."""
    inner = (sorted(three)[1] for three in zip(values, values[1:], values[2:], strict=False))
    return [values[0], *inner, values[-1]] if len(values) > 2 else list(values)


def _tolerance(values: Sequence[float]) -> float:
    """Wider on a noisy curve. The lower quartile, since refinement puts most points on the slopes."""
    steps = sorted(abs(math.log(after / before)) for before, after in pairwise(values))
    scatter = steps[len(steps) // 4] if steps else 0
    return min(max(_TOLERANCE_PER_STEP * scatter, _LEAST_TOLERANCE), _MOST_TOLERANCE)


def _flat_runs(values: Sequence[float], tolerance: float) -> list[Plateau]:
    runs, first, total = [], 0, 0.0
    for at, value in enumerate(values):
        if at > first and abs(value * (at - first) / total - 1) > tolerance:
            runs.append(Plateau(first, at - 1))
            first, total = at, 0.0
        total += value
    return [*runs, Plateau(first, len(values) - 1)]
