"""Adds footprints around the steps of a measured curve."""

from collections.abc import Mapping
from itertools import pairwise

from orchestrator.model.sizes import on_grain

_STEP = 1.10
_FINEST_GAP = 1.04


def footprints_around_steps(costs: Mapping[int, float]) -> list[int]:
    """New footprints between neighbours whose costs differ by over 10%, to find where a cache ends.

    `costs` is latency, or time a byte, by footprint. Repeating this until it gives nothing always ends.
    """
    added = set()
    for (small, low), (large, high) in pairwise(sorted(costs.items())):
        if high > _STEP * low and large > _FINEST_GAP * small:
            parts = 4 if large > _FINEST_GAP**2 * small else 2
            added |= {on_grain(small * (large / small) ** (part / parts)) for part in range(1, parts)}
    return sorted(size for size in added - costs.keys() if min(costs) < size < max(costs))
