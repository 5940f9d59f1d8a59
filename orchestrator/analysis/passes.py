"""How far a point's counters differ from pass to pass.

Hits, misses and their total each come from another run. On a cache's edge, timing decides which lines
stay, so equal runs differ and the three do not add up. Counting again tells that from a real fault.
"""

from collections.abc import Iterable, Sequence

from orchestrator.model.counters import (
    DRAM_READ_BYTES,
    L1_HITS,
    L1_LOADS,
    L1_MISSES,
    L2_HITS,
    L2_MISSES,
    L2_SECTORS,
    SECTOR_BYTES,
    lookup,
)
from orchestrator.model.outcome import Counters

_ALIKE = 0.01
# Hits, misses and their total, and how many sectors one miss may count: L2 fetches a lone sector's neighbour too.
_SUMS = ((L1_HITS, L1_MISSES, L1_LOADS, (1,)), (L2_HITS, L2_MISSES, L2_SECTORS, (1, 2)))


def adds_up(counters: Counters) -> bool:
    """Whether hits and misses add up to their total, at both L1 and L2."""
    for *names, sectors_a_miss in _SUMS:
        hits, misses, total = (lookup(counters, str(name)) for name in names)
        if hits is None or misses is None or not total:
            continue
        if all(abs(hits + misses / sectors - total) > max(_ALIKE * total, 2) for sectors in sectors_a_miss):
            return False
    return True


def variation(collections: Sequence[Counters], names: Iterable[str]) -> float:
    """How far these counters differ between collections: the sum of their ranges."""
    values = ([v for each in collections if (v := lookup(each, name)) is not None] for name in names)
    return sum(max(known) - min(known) for known in values if known)


def passes_differ(collections: Sequence[Counters]) -> bool:
    """Whether any hit or traffic counter varies by over 1% of the traffic at its level."""
    l1, l2 = (lookup(collections[0], name) or 0 for name in (L1_LOADS, L2_SECTORS))
    traffic = {L1_HITS: l1, L2_HITS: l2, L2_MISSES: l2, L2_SECTORS: l2, DRAM_READ_BYTES: max(l2, 2**20) * SECTOR_BYTES}
    return any(total and variation(collections, [name]) > _ALIKE * total for name, total in traffic.items())
