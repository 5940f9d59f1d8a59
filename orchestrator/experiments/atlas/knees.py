"""Reads fetch granularity from the latency of a first lap over links in address order.

A miss brings `fetch` bytes, so one load in fetch / spacing misses. Latency rises in proportion to the spacing, up to
a knee at `fetch`. Each further cache on the path adds a knee.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from orchestrator.experiments.atlas.probe_rows import UnknownError

_LEAST_RISE = 1.15
_LEAST_LEAD = 1.5  # By which the next best knee must fit worse.
_SECOND_KNEE_GAIN, _LEAST_SHARE = 3, 0.1


class _Fit(NamedTuple):
    error: float
    knees: tuple[int, ...]


def knees_of(latencies: Mapping[int, float], most: int, most_error: float = 0.02) -> tuple[int, ...]:
    """Up to `most` knees of latency by spacing, in order. `most_error` is the fit's, as a share of the whole rise."""
    spacings = sorted(latencies)
    if max(latencies.values()) < _LEAST_RISE * latencies[spacings[0]]:
        raise UnknownError(f"A first lap takes as long at a spacing of {spacings[0]} bytes as at {spacings[-1]:,}.")
    best, *others = _fits(latencies, 1)
    if most > 1 and (pairs := _fits(latencies, 2)) and _SECOND_KNEE_GAIN * pairs[0].error < best.error:
        best, *others = pairs
    if best.knees[-1] == spacings[-1]:
        raise UnknownError(f"A first lap's latency still rises at a spacing of {spacings[-1]:,} bytes.")
    if best.error > most_error or (others and others[0].error < _LEAST_LEAD * best.error):
        raise UnknownError("A first lap's latency is too noisy to show a knee, or has it at no power of two.")
    return best.knees


def _fits(latencies: Mapping[int, float], count: int) -> list[_Fit]:
    """A fit for each choice of `count` knees, the best first."""
    spacings, measured = np.array(sorted(latencies.items())).T
    rise, fits = np.ptp(measured), []
    for knees in combinations(sorted(latencies)[1:], count):
        terms = np.column_stack([np.ones(len(spacings)), *(np.minimum(1, spacings / knee) for knee in knees)])
        weights = np.linalg.lstsq(terms, measured)[0]
        if count == 1 or min(weights[1:]) > _LEAST_SHARE * rise:
            fits.append(_Fit(float(np.sqrt(np.mean((terms @ weights - measured) ** 2)) / rise), knees))
    return sorted(fits)
