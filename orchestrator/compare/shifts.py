"""Finds where one curve differs from another by more than two runs of the same thing would."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple

from orchestrator.compare.costs import Costs

DEFAULT_THRESHOLD_PCT = 3.0
_STANDARD_ERRORS = 4
# A noise figure from a few samples is often too low by chance, so those of its neighbours count too.
_NOISE_NEIGHBOURS, _NOISE_REACH = 3, 1.5
# A cache's edge moves with where the pages land, by up to this ratio of the footprint.
_EDGE_DRIFT = 1.08
_EDGE_REACH = 1.2
_LEAST_POINTS_OF_A_WHOLE = 4
# The part of a launch's jitter that all points of a run have in common, and that a median keeps.
_SHARED_JITTER = 1 / 8


class Shift(NamedTuple):
    """A stretch of footprints over which a curve got faster or slower."""

    footprints: Sequence[int]
    quoted_footprint: int  # The one whose change is the median one, and that `before` and `after` are of.
    before: float
    after: float
    tolerance_pct: float
    is_worse: bool
    is_whole_curve: bool

    @property
    def change_pct(self) -> float:
        """The change from `before` to `after`."""
        return 100 * (self.after / self.before - 1)


class _Pair(NamedTuple):
    footprint: int
    change: float  # The log of the ratio, as are the rest.
    noise: float
    jitter: float


def shifts_between(before: Costs, after: Costs, threshold_pct: float = DEFAULT_THRESHOLD_PCT) -> list[Shift]:
    """The shifts from one curve to another: that of the whole curve, if any, and of stretches that differ from it."""
    pairs = [
        _Pair(size, math.log(new.value / old.value), math.hypot(old.noise, new.noise), max(old.jitter, new.jitter))
        for size, new in after.estimates.items()
        if (old := before.estimates.get(size))
    ]
    threshold = math.log1p(threshold_pct / 100)
    if all(abs(pair.change) <= threshold for pair in pairs):
        return []

    def shift(part: Sequence[_Pair], tolerance: float, is_whole_curve: bool) -> Shift:
        middle = sorted(part, key=lambda pair: pair.change)[len(part) // 2]
        old, new = (costs.estimates[middle.footprint].value for costs in (before, after))
        is_worse = (new < old) == (after.metric == "bandwidth_gbps")
        footprints = [pair.footprint for pair in part]
        return Shift(footprints, middle.footprint, old, new, 100 * math.expm1(tolerance), is_worse, is_whole_curve)

    found = []
    overall, overall_tolerance = _overall_change(pairs, threshold)
    if overall:
        found.append(shift(pairs, overall_tolerance, True))
    edges = _Edges(before), _Edges(after)
    verdicts = []
    for at, pair in enumerate(pairs):
        surprise = min(abs(pair.change), abs(pair.change - overall))
        tolerance = threshold
        if surprise > threshold:
            # An edge shows in both runs. A spike in one alone is the very thing to report.
            edge = min(each.allowance(pair.footprint) for each in edges)
            tolerance = max(threshold, _STANDARD_ERRORS * _local_noise(pairs, at), pair.jitter, edge)
        if surprise > tolerance:
            verdicts.append((math.copysign(1, pair.change), pair, tolerance))
        elif surprise <= threshold:  # A point that cannot tell either way does not break a stretch.
            verdicts.append((0, pair, tolerance))
    for sign, stretch in groupby(verdicts, key=lambda verdict: verdict[0]):
        if sign:
            _, part, tolerances = zip(*stretch, strict=True)
            found.append(shift(part, median(tolerances), False))
    return found


def _overall_change(pairs: Sequence[_Pair], threshold: float) -> tuple[float, float]:
    """The median change if most points share it, else 0, and its tolerance. Many noisy points can show one."""
    changes = sorted(pair.change for pair in pairs)
    middle, quarter = median(changes), len(changes) // 4
    error = median(pair.noise for pair in pairs) / math.sqrt(len(pairs))
    tolerance = max(threshold, _STANDARD_ERRORS * error, _SHARED_JITTER * median(pair.jitter for pair in pairs))
    is_shared = min(changes[quarter] / middle, changes[-1 - quarter] / middle) > 0.5 if middle else False
    is_shift = len(pairs) >= _LEAST_POINTS_OF_A_WHOLE and is_shared and abs(middle) > tolerance
    return middle if is_shift else 0, tolerance


def _local_noise(pairs: Sequence[_Pair], at: int) -> float:
    own = pairs[at]
    around = pairs[max(0, at - _NOISE_NEIGHBOURS) : at + _NOISE_NEIGHBOURS + 1]
    low, high = own.footprint / _NOISE_REACH, own.footprint * _NOISE_REACH
    return max(own.noise, median(pair.noise for pair in around if low <= pair.footprint <= high))


class _Edges:
    def __init__(self, costs: Costs) -> None:
        self._costs, self._sizes = costs, list(costs.estimates)

    def allowance(self, size: int) -> float:
        """How much the value at `size` would change if the nearest cache edge drifted."""
        sizes = self._sizes
        at = bisect_left(sizes, size)
        adjacent = [sizes[each] for each in (at - 1, at + 1) if 0 <= each < len(sizes)]
        furthest = sizes[bisect_left(sizes, size / _EDGE_DRIFT)], sizes[bisect_right(sizes, size * _EDGE_DRIFT) - 1]
        near = [other for other in (*adjacent, *furthest) if size / _EDGE_REACH <= other <= size * _EDGE_REACH]
        # With only distant neighbours, a point is on an edge if the curve is steep on both sides of it.
        both_sides = min((self._step(size, other) for other in adjacent), default=0)
        return max([both_sides, *(self._step(size, other) for other in near if other != size)])

    def _step(self, size: int, other: int) -> float:
        small, large = sorted((size, other))
        width = math.log(large / small)
        rise = math.log(self._costs.estimates[large].value / self._costs.estimates[small].value)
        # Away from any edge, a launch's time lies between constant and proportional to its size.
        smooth_rise = 0 if self._costs.metric == "latency_ns" else width
        return max(-rise, rise - smooth_rise, 0) * min(1, math.log(_EDGE_DRIFT) / width)
