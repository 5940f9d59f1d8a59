"""Decides when a time has been sampled enough, and summarises the samples."""

import math
import statistics
import time
from collections.abc import Callable

from orchestrator.model.outcome import Timing
from orchestrator.model.sweep import TimingSettings

# The standard error of a median is 1.2533 sigma / sqrt(n), and sigma is the interquartile range / 1.349.
_ERROR_PER_IQR = 1.2533 / 1.349
_MOST_SAMPLES_A_ROUND = 32


def summarise(samples: list[float]) -> Timing:
    low, median, high = statistics.quantiles(samples, n=4)
    spread_pct = 100 * (high - low) / max(abs(median), 1e-3)
    noise_pct = _ERROR_PER_IQR * spread_pct / math.sqrt(len(samples))
    return Timing(time_ns=median, spread_pct=spread_pct, noise_pct=noise_pct, samples=len(samples))


def sample_until_steady(
    sample: Callable[[int], list[float]],
    settings: TimingSettings,
    now: Callable[[], float] = time.perf_counter,
) -> Timing:
    start = now()
    samples = sample(settings.min_samples)
    while True:
        timing = summarise(samples)
        spent_ms = 1000 * (now() - start)
        affordable = int((settings.budget_ms - spent_ms) * len(samples) / max(spent_ms, 1e-6))
        if timing.noise_pct <= settings.noise_pct or affordable < 1:
            return timing
        samples += sample(min(len(samples), affordable, _MOST_SAMPLES_A_ROUND))
