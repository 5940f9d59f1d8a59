"""Finds where a measurement changes, in a few rounds of a few points."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

_PARTS = 6  # A round costs as much as thirty points, so it cuts a range into more than two.
_MOST_LINEAR_RATIO = 4
_LEAST_KEPT = 0.95


class Edge(NamedTuple):
    """The two neighbouring inputs between which a measurement crosses a threshold."""

    inside: int  # The last input before the edge.
    past: int  # The first input after it.
    seen: Mapping[int, float]  # All that was measured on the way.
    threshold: float

    def points(self) -> list[tuple[float, float]]:
        """All that was measured, in order, for a plot."""
        return sorted(self.seen.items())

    def range_within(self, margin: float) -> tuple[int, int]:
        """Where the edge may lie, if each measurement may be off by `margin`."""
        first = min(each for each, measured in self.seen.items() if measured > self.threshold - margin)
        last = max(each for each, measured in self.seen.items() if measured <= self.threshold + margin)
        low = max((each for each in self.seen if each < first), default=first)
        high = min((each for each in self.seen if each > last), default=last)
        return min(low, self.inside), max(high, self.past)


def find_edge(
    measure: Callable[[Sequence[int]], Sequence[float]],
    seen: Mapping[int, float],
    threshold: float,
    resolution: float,
    on_grain: Callable[[float], int],
    is_rate: bool = False,
) -> Edge:
    """Where the measure rises past `threshold`. The first value of `seen` must be before that, and the last after."""
    seen = dict(seen)
    while True:
        low, high = _split(_undisturbed(seen) if is_rate else seen, threshold, is_rate)
        shares = (part / _PARTS for part in range(1, _PARTS))
        is_wide = low > 0 and high > _MOST_LINEAR_RATIO * low
        between = (low * (high / low) ** share if is_wide else low + (high - low) * share for share in shares)
        added = sorted({each for each in map(on_grain, between) if low < each < high})
        if high <= low * (1 + resolution) or not added:
            # A search that closes in on one disturbed point finds no other beside it that is past the edge.
            beside = {on_grain(high * (1 + part * resolution)) for part in range(1, _PARTS + 1)}
            added = sorted(each for each in beside if high < each < max(seen))[:1]
            if not added or any(high < each <= max(beside) for each in seen):
                return Edge(low, high, seen, threshold)
        seen |= zip(added, measure(added), strict=True)


def _undisturbed(rates: Mapping[int, float]) -> dict[int, float]:
    """A rate grows no faster than the bytes in flight, so one that is far below that line was disturbed."""
    return {
        each: max(rate, *(_LEAST_KEPT * rates[more] * each / more for more in rates if more >= each))
        for each, rate in rates.items()
    }


def _split(seen: Mapping[int, float], threshold: float, is_rate: bool) -> tuple[int, int]:
    """The neighbours between which the fewest values are on the wrong side, so that one outlier moves nothing."""
    order = sorted(seen)
    wrong = list(accumulate(1 if seen[each] > threshold else -1 for each in order[:-1]))
    # A disturbance only ever adds time, so of equals it takes the last for a latency and the first for a rate.
    last = min(sorted(range(len(wrong)), reverse=not is_rate), key=wrong.__getitem__)
    return order[last], order[last + 1]


def multiple_of(grain: int) -> Callable[[float], int]:
    """A function that rounds to the nearest multiple of `grain`."""
    return lambda value: round(value / grain) * grain
