"""Which level served a read's bytes, by its counters alone."""

from orchestrator.analysis.selection import past_every_cache
from orchestrator.model.counters import DRAM_READ_BYTES, L1_HITS, L1_LOADS, L2_HITS, L2_READS, SECTOR_BYTES, lookup
from orchestrator.model.hardware import Gpu
from orchestrator.model.rows import Row

# L1's misses only slow a read down. Bytes from a nearer level would make a farther one look faster than it is.
_MOST_OF_L1, _ALL = 0.95, 0.99


def is_one_sound_launch(row: Row) -> bool:
    """Whether its time and its counters describe the same launch, and passed their checks."""
    is_steady = row["cache_state"] in ("settled", "flushed") and row["profiler"] != "ncu_kernel_replay"
    return bool(row["timed"] == "timestamps" and is_steady and not row["failed_checks"])


def levels_serving(row: Row, gpu: Gpu) -> set[str]:
    """The names of the level that served all of a read. Empty where levels share it, or counters are missing.

    Either half of L2 also has the name `L2`.
    """
    loads, l1_hits, reads, hits, fetched = (
        lookup(row, name) for name in (L1_LOADS, L1_HITS, L2_READS, L2_HITS, DRAM_READ_BYTES)
    )
    if loads and l1_hits is not None and l1_hits >= _MOST_OF_L1 * loads:
        return {"L1"}
    claimed = row["bytes_moved"]
    if not (reads and claimed) or hits is None or SECTOR_BYTES * reads < _ALL * claimed:
        return set()
    from_near = hits / reads
    if fetched is not None:
        from_dram = fetched / claimed
    elif from_near >= _ALL or (from_near <= 1 - _ALL and past_every_cache([row], gpu)):
        # Spark and Jetson have no DRAM counters. At this size, what misses is not in a far half of L2 either.
        from_dram = 1 - from_near
    else:
        return set()
    if from_dram >= (1 + _ALL) / 2:
        return {"DRAM"}
    if from_dram > 1 - _ALL:
        return set()
    # A hit in the far half counts as a miss, but fetches nothing from DRAM.
    return {"L2", "near L2"} if from_near >= _ALL else {"L2", "far L2"} if from_near <= 1 - _ALL else {"L2"}
