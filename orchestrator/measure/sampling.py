"""Turns samples of a time into one number, and says how far to trust it."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median, median_low, quantiles

from orchestrator.model.outcome import Timing

_TICK_NS = 32  # Of the GPU's timestamps.
# CUPTI scales the GPU's ticks to the host's clock, a little differently in each process.
_LEAST_NOISE = 0.0002
_LEAST_DRIFT = 0.01
_SIGMA_PER_MEDIAN_BEND = 0.605


def centre(samples: Sequence[float]) -> float:
    """The mean of the middle half. It ignores outliers as a median does, but does not move in whole ticks."""
    quarter = len(samples) // 4
    return fmean(sorted(samples)[quarter : len(samples) - quarter])


def sampling_error(samples: Sequence[float]) -> float:
    """The standard error of `centre`, as a fraction of it, by Tukey and McLaughlin's winsorized variance."""
    ordered, count, quarter = sorted(samples), len(samples), len(samples) // 4
    low, high = ordered[quarter], ordered[-1 - quarter]
    deviation = math.hypot(_deviation([min(max(each, low), high) for each in samples]), _TICK_NS / math.sqrt(12))
    kept = count - 2 * quarter
    return _widening(kept) * deviation * math.sqrt(count) / kept / centre(samples)


def is_drifting(series: Sequence[float]) -> bool:
    """Whether back-to-back runs still change, by over 1% and by more than their scatter."""
    steps = [after - before for before, after in pairwise(series)]
    # From how the steps change, so that a steady drift does not count as scatter.
    sigma = _SIGMA_PER_MEDIAN_BEND * median(abs(after - before) for before, after in pairwise(steps))
    allowed = max(_LEAST_DRIFT * median(series), 2.5 * sigma, 2 * _TICK_NS)
    half = len(series) // 2
    # The lower of two, since a disturbance only ever adds time.
    between_halves = abs(median_low(series[:half]) - median_low(series[-half:]))
    return between_halves > allowed or abs(series[0] - median(series[1:])) > 2 * allowed


def summarise(samples: Sequence[float], relocated: Sequence[float] = ()) -> Timing:
    """The Timing of some samples. `relocated` are the times with the buffers at other addresses.

    Another run gets other pages, so the noise includes how the time varies with the buffers' addresses.
    """
    time_ns = centre(samples)
    low, _, high = quantiles(samples, n=4)
    by_address = _widening(1 + len(relocated)) * _deviation([time_ns, *relocated]) / time_ns if relocated else 0
    return Timing(
        time_ns=time_ns,
        spread_pct=100 * (high - low) / time_ns,
        noise_pct=100 * math.hypot(sampling_error(samples), by_address, _LEAST_NOISE),
        samples=len(samples),
        samples_ns=tuple(samples),
        relocated_ns=tuple(relocated),
    )


def _widening(values: int) -> float:
    """A factor near Student's t at one sigma, since a deviation from a few values is usually too small."""
    return 1 + 0.75 / max(values - 1, 1)


def _deviation(values: Sequence[float]) -> float:
    # statistics.stdev works in exact fractions, which costs more than the launches.
    mean = fmean(values)
    return math.sqrt(sum((each - mean) ** 2 for each in values) / (len(values) - 1))
