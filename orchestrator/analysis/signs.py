"""Signs that a cache does or does not hold some data. Counters and times are weighed separately."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from orchestrator.analysis.selection import (
    PAST_L1,
    THROUGH_L1,
    load_latencies,
    plain_reads,
    typical,
    up_to,
    well_inside_l2,
    where,
)
from orchestrator.model.finding import RowKey, row_keys
from orchestrator.model.hardware import Gpu
from orchestrator.model.numbers import percent, quantity
from orchestrator.model.rows import Row

# A hit rate or a speedup between its two bounds is a sign neither for nor against.
FEW_HITS, MOST_HITS = 0.1, 0.5
_SAME_SPEED, MUCH_FASTER = 1.25, 2.0


class Sign(NamedTuple):
    """One piece of evidence on whether a cache holds some data."""

    holds: bool
    words: str
    evidence: dict[str, float]
    rows: tuple[Row, ...]  # Those whose numbers `words` quotes.


def settled(signs: Iterable[Sign]) -> bool | None:
    """Whether the cache holds the data. None where there are no signs, or they disagree."""
    verdicts = {sign.holds for sign in signs}
    return verdicts.pop() if len(verdicts) == 1 else None


def in_words(**signs_by_cache: Sequence[Sign]) -> str:
    """A sentence for each cache that has signs, as in `L1: ca reads hit 94%.`"""
    return " ".join(
        f"{cache.replace('_', ' ')}: {'; '.join(sign.words for sign in signs)}."
        for cache, signs in signs_by_cache.items()
        if signs
    )


def evidence_of(*groups: Iterable[Sign]) -> dict[str, float]:
    """The numbers of all these signs, for `Finding.evidence`."""
    return {name: number for signs in groups for sign in signs for name, number in sign.evidence.items()}


def quoted_by(*groups: Iterable[Sign]) -> tuple[RowKey, ...]:
    """The rows behind all these signs, for `Finding.quoted`."""
    return row_keys(*(row for signs in groups for sign in signs for row in sign.rows))


def repeated_reads(rows: Iterable[Row], gpu: Gpu, load: object) -> list[Row]:
    """Reads that go several times over what fits in the SMs' L1s, and in L2."""
    repeated = (row for row in plain_reads(rows, load=load) if row["loops"] > 1)
    return well_inside_l2(up_to(repeated, gpu.sms * gpu.l1_bytes / 2), gpu)


def reads_past_l1(rows: Iterable[Row], gpu: Gpu) -> list[Row]:
    """Warm reads that skip L1, of data that fits in L2."""
    return well_inside_l2(plain_reads(rows, load=PAST_L1), gpu)


def chases_past_l1(rows: Iterable[Row], gpu: Gpu) -> list[Row]:
    """Warm dependent loads that skip L1, of data that fits in L2."""
    return well_inside_l2(load_latencies(rows, load=PAST_L1), gpu)


def l1_signs(rows: Sequence[Row], gpu: Gpu, load: object = THROUGH_L1) -> list[Sign]:
    """Signs for L1, from the rows of one aperture: loads that may use L1, against those that skip it."""
    reads = repeated_reads(rows, gpu, load)
    chases = up_to(load_latencies(rows, load=load), gpu.l1_bytes / 2)
    return [
        *hit_sign(typical(reads, "l1_hit_pct"), "l1_hit_pct"),
        *speed_sign(reads, reads_past_l1(rows, gpu), "bandwidth_gbps", "load"),
        *speed_sign(chases, chases_past_l1(rows, gpu), "latency_ns", "load"),
    ]


def hit_sign(row: Row | None, column: str) -> list[Sign]:
    """The sign that a row's hit rate in `column` gives. Empty without a row, or where the rate is in between."""
    if not row:
        return []
    # L1 starts every launch empty, so the first loop cannot hit.
    possible = 100 * (1 - 1 / row["loops"]) if column == "l1_hit_pct" else 100
    share = row[column] / possible
    words = f"{row['load']} reads hit {percent(row[column])}"
    if possible < 100:
        words += f" of a possible {percent(possible)}"
    return [] if FEW_HITS < share < MOST_HITS else [Sign(share >= MOST_HITS, words, {column: row[column]}, (row,))]


def speed_sign(fast: Sequence[Row], slow: Sequence[Row], metric: str, axis: str) -> list[Sign]:
    """The sign from whether `fast` is much faster than `slow` at one footprint. The two differ in `axis`."""
    own = {row[axis] for row in fast}
    slow = [row for row in slow if row[axis] not in own]
    footprints = {row["footprint"] for row in slow}
    one = typical((row for row in fast if row["footprint"] in footprints), metric)
    other = one and typical(where(slow, footprint=one["footprint"]), metric)
    if not one or not other or min(one[metric], other[metric]) <= 0:
        return []
    gain = one[metric] / other[metric] if metric == "bandwidth_gbps" else other[metric] / one[metric]
    mine, theirs = (quantity(metric, row[metric], among=(one[metric], other[metric])) for row in (one, other))
    what = "reads reach" if metric == "bandwidth_gbps" else "loads take"
    words = f"{one[axis]} {what} {mine} against {theirs} for {other[axis]}"
    evidence = {f"{row[axis]} {metric}": row[metric] for row in (one, other)}
    return [] if _SAME_SPEED < gain < MUCH_FASTER else [Sign(gain >= MUCH_FASTER, words, evidence, (one, other))]
