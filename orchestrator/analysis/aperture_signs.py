"""Signs that L1 or L2 holds sysmem or peer data, from the counters of any kernel that reads some."""

from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.analysis.counted import CountedRow, largest, name_of
from orchestrator.analysis.signs import FEW_HITS, MOST_HITS, Sign, evidence_of, in_words, quoted_by, settled
from orchestrator.analysis.subject import Subject, inconclusive
from orchestrator.model.counters import (
    L2_WRITE_REQUEST_MISSES,
    L2_WRITE_REQUESTS,
    NVLINK_BYTES,
    SECTOR_BYTES,
    lookup,
    may_bypass_l2,
)
from orchestrator.model.finding import Finding
from orchestrator.model.numbers import percent

WHERE_CACHED = {
    (True, True): "is cached in both L1 and L2",
    (True, False): "is cached in L1 but not in L2",
    (False, True): "is cached in L2 but not in L1",
    (False, False): "is cached in neither L1 nor L2",
    (True, None): "is cached in L1",
    (None, True): "is cached in L2",
    (None, False): "is not cached in L2",
}


class Reads(NamedTuple):
    """A row's reads of one aperture, in bytes. Its counter has no direction, so they are known only between bounds."""

    least: float
    most: float
    least_missed: float
    most_missed: float


def reads_of(each: CountedRow, aperture: str) -> Reads:
    """The bounds on a row's reads of `aperture`, which is sysmem or peer, and on those of them that missed L2."""
    row, traffic = each.row, each.traffic
    size = traffic.sysmem if aperture == "sysmem" else traffic.peer
    least, most = traffic.reads_among(size)
    # A store to device memory hits by its request too, so those that miss went elsewhere.
    requests, misses = (lookup(row, name) or 0 for name in (L2_WRITE_REQUESTS, L2_WRITE_REQUEST_MISSES))
    if requests and misses > (1 - FEW_HITS) * requests:
        most = least
    name = f"lts__t_sectors_srcunit_tex_aperture_{aperture}"
    if aperture == "peer" and may_bypass_l2(row, row["link"]):
        # What crossed NVLink was not served by the reader's L2, and nothing shows that the rest was.
        left_l1 = 0 if traffic.device + traffic.sysmem > traffic.writes else traffic.l1_loads - traffic.l1_hits
        return Reads(left_l1, left_l1, min(left_l1, lookup(row, NVLINK_BYTES[0]) or 0), left_l1)
    if (own := lookup(row, f"{name}_lookup_miss.sum")) is not None:
        return Reads(least, most, max(0, SECTOR_BYTES * own - traffic.atomics), SECTOR_BYTES * own)
    if traffic.device + size > 1.01 * (traffic.reads + traffic.writes):  # L2's hits do not cover this aperture.
        return Reads(least, most, 0, most)
    missed = traffic.reads + traffic.writes - traffic.l2_hits
    return Reads(least, most, max(0, missed - traffic.dram_reads - traffic.atomics), missed)


def caches_of(subject: Subject, rows: Sequence[CountedRow], aperture: str, rule: str) -> Finding | None:
    """Says which of L1 and L2 hold this aperture's data. None where no row may have read it."""
    readers = [(each, reads) for each in rows if (reads := reads_of(each, aperture)).most]
    if not readers:
        return None
    in_l1, in_l2 = _l1_signs(subject, readers), _l2_signs(subject, readers, aperture)
    l1, l2 = settled(in_l1), settled(in_l2)
    detail = in_words(L1=in_l1, L2=in_l2)
    if (l1 is None and l2 is None) or (in_l2 and l2 is None):
        why = (
            "the signs for L2 disagree" if in_l2 else f"no kernel is seen to read again {aperture} data that fits in L2"
        )
        return inconclusive(rule, why, "grid.cache_control=none and data of up to a quarter of L2", detail)
    if l1 is None:
        detail += (
            " These loads seldom hit L1, but only a kernel that reads data twice on one SM could show that it does."
        )
    words = ", and ".join(signs[0].words for signs in (in_l1, in_l2) if signs)
    data = "Sysmem" if aperture == "sysmem" else "On the reader, peer data"
    summary = f"{data} {WHERE_CACHED[l1, l2]}: {words}."
    return Finding(rule, "answer", summary, detail, "", evidence_of(in_l1, in_l2), quoted_by(in_l1, in_l2))


def _l1_signs(subject: Subject, readers: Sequence[tuple[CountedRow, Reads]]) -> list[Sign]:
    """A sign comes only from a row whose L1 misses all went to this aperture, since its hits were then there too."""
    best = largest(
        each
        for each, reads in readers
        if each.traffic.l1_hits >= MOST_HITS * each.traffic.l1_loads > 0
        and max(reads.least, min(reads.least_missed, reads.most)) >= (1 - FEW_HITS) * each.traffic.reads
    )
    if not best:
        return []
    pct = 100 * best.traffic.l1_hits / best.traffic.l1_loads
    words = f"{percent(pct)} of the loads of {name_of(subject, best.row, 'aperture')} hit L1"
    return [Sign(True, words, {"l1_hit_pct": pct}, (best.row,))]


def _l2_signs(subject: Subject, readers: Sequence[tuple[CountedRow, Reads]], aperture: str) -> list[Sign]:
    """At most one sign for and one against, each from the largest row that gives it."""
    found: dict[bool, tuple[CountedRow, float]] = {}
    for each, reads in sorted(readers, key=lambda reader: reader[0].traffic.sectors):
        is_repeated = each.is_warm or reads.most >= each.size / FEW_HITS
        if not each.fits_l2(subject.gpu):
            continue
        if is_repeated and reads.least_missed >= (1 - FEW_HITS) * reads.most:
            found[False] = each, min(1, reads.least_missed / reads.most)
        elif reads.least and reads.most_missed <= (1 - MOST_HITS) * reads.least:
            found[True] = each, reads.most_missed / reads.least
    return [
        Sign(
            holds,
            f"{percent(100 * (1 - missed if holds else missed))} of the {'repeated ' * (not holds)}{aperture} reads of "
            f"{name_of(subject, each.row, 'aperture')} {'hit' if holds else 'miss'} L2",
            {f"{aperture} l2_miss_pct": 100 * missed},
            (each.row,),
        )
        for holds, (each, missed) in found.items()
    ]
