"""Whether the counters add up, what a second kernel finds, and what ncu's kernel replay gets wrong."""

from collections.abc import Sequence

from orchestrator.analysis.counted import counted_rows, first_settled, has_probes, name_of, twins
from orchestrator.analysis.selection import PATTERN, dense, typical, well_inside_l2, where
from orchestrator.analysis.subject import Subject, inconclusive, known
from orchestrator.analysis.wording import point_label
from orchestrator.explain.rules.consistency import ORDINARY_GAP, ORDINARY_VARIATION
from orchestrator.model.counters import (
    DRAM_READ_BYTES,
    L1_MISSES,
    L2_HITS,
    L2_MISSES,
    L2_READS,
    L2_SECTORS,
    L2_WRITES,
    SECTOR_BYTES,
    lookup,
    may_bypass_l2,
)
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.numbers import closeness, percent
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row, is_warm_replay
from orchestrator.model.sizes import format_size

X_AXIS = "footprint"
_POINTS = "grid.workload=[read,copy] grid.aperture=device grid.cache_control=[all,none] grid.footprint=0.16xL2"
_ORDINARY_PCT = 100 * ORDINARY_GAP
# DRAM counters include a few KiB that are not the kernel's.
_DRAM_BACKGROUND_BYTES = 32 * 1024
_UNEXPLAINED_SHARE = 0.25
_CACHE_CONTROL = (
    "`all` flushes the caches before each measured launch, so it hides reuse between kernels that a program has. "
    "`none` leaves what the kernel before left."
)


def answer(subject: Subject) -> list[Finding]:
    """Whether L2's hits and misses add up, then kernel replay, a second kernel's hits, and L1's misses against L2."""
    # The miss of a lone sector fetches and counts two, so sparse accesses are not expected to add up.
    packed = where(subject.rows, latency_cycles=None, stride=(None, 1))
    alike = (row for row in packed if row["cache_state"] != "edge")
    countable = [row for row in alike if row[PATTERN] != "atomic" and _gap_pct(row) is not None]
    scattered = [row for row in countable if _has_paired_misses(row)]
    summable = [row for row in countable if not _has_paired_misses(row)]
    sound = [row for row in summable if not is_warm_replay(row)]
    replayed = [row for row in summable if is_warm_replay(row)]
    wrong = [(row, words) for row in replayed if (words := _contradiction(row))]
    paired = _paired_misses(subject, scattered)
    verdict = paired if paired and not sound else _sums(subject, sound, len(wrong), len(replayed))
    further = [
        paired if sound else None,
        _replay(subject, replayed, wrong),
        first_settled(_second_kernel(subject, sound), _own_second_launch(subject)),
        _l1_misses(subject, [*sound, *scattered]),
    ]
    # Users' own kernels were not written to answer these, so what they leave open is not listed.
    lists_open = has_probes(subject)
    return [verdict, *(each for each in further if each and (lists_open or each.level != "inconclusive"))]


def _has_paired_misses(row: Row) -> bool:
    """Whether DRAM fetched, and L2 counted as missed, the neighbours of lone sectors too."""
    if row[PATTERN] or is_warm_replay(row) or (_gap_pct(row) or 0) <= 1:
        return False
    hits, misses, total, fetched = (
        lookup(row, name) or 0 for name in (L2_HITS, L2_MISSES, L2_SECTORS, DRAM_READ_BYTES)
    )
    return bool(fetched and hits + misses / 2 <= (1 + ORDINARY_VARIATION) * total and total < hits + misses)


def _paired_misses(subject: Subject, rows: Sequence[Row]) -> Finding | None:
    if not (worst := max(rows, key=lambda row: _gap_pct(row) or 0, default=None)):
        return None
    gap = _gap_pct(worst) or 0
    summary = (
        f"L2 hits + misses exceed their total by up to {percent(gap)}, for {name_of(subject, worst)}, as they do when "
        "accesses are scattered and a lone sector's miss counts its neighbour too."
    )
    detail = "Hits over the total, which is l2_hit_pct, still holds."
    evidence = {"worst_gap_pct": gap, "points": len(rows)}
    return Finding("paired-misses", "answer", summary, detail, "", evidence, row_keys(worst))


def _own_second_launch(subject: Subject) -> Finding | None:
    fitting = [each for each in counted_rows(subject.sound_rows) if each.fits_l2(subject.gpu) and each.traffic.reads]
    pairs = twins(subject, [each for each in fitting if not each.traffic.sysmem], "cache_control", "none", "all")
    if not pairs:
        return None
    warm, cold = max(pairs, key=lambda pair: pair[0].traffic.reads)
    fetched = {f"{each.row['cache_control']} dram_read_bytes": each.traffic.dram_reads for each in (warm, cold)}
    summary = (
        f"{name_of(subject, warm.row, 'cache_control')} reads {format_size(warm.traffic.dram_reads)} from DRAM under "
        f"cache_control=none, where earlier launches left data in L2, "
        f"and {format_size(cold.traffic.dram_reads)} under all."
    )
    return Finding("second-kernel", "answer", summary, _CACHE_CONTROL, "", fetched, row_keys(warm.row, cold.row))


def _gap_pct(row: Row) -> float | None:
    hits, misses, total = (lookup(row, name) for name in (L2_HITS, L2_MISSES, L2_SECTORS))
    return None if hits is None or misses is None or not total else 100 * abs(hits + misses - total) / total


def _contradiction(row: Row) -> str | None:
    """Whichever counters fell in the cold first pass disagree with those of the warm ones."""
    hits, misses, total, reads, fetched = (
        lookup(row, name) for name in (L2_HITS, L2_MISSES, L2_SECTORS, L2_READS, DRAM_READ_BYTES)
    )
    if (_gap_pct(row) or 0) > _ORDINARY_PCT:
        return f"{hits:,.0f} L2 hits and {misses:,.0f} misses of {total:,.0f} sectors"
    if row["aperture"] != "device" or not reads or misses is None or fetched is None:
        return None
    distinct_bytes = min(SECTOR_BYTES * reads, row["footprint"] or SECTOR_BYTES * reads)
    unexplained = fetched - SECTOR_BYTES * misses
    if unexplained > max(_DRAM_BACKGROUND_BYTES, _UNEXPLAINED_SHARE * distinct_bytes, ORDINARY_VARIATION * fetched):
        return f"{percent(row['l2_hit_pct'])} L2 hits together with {format_size(fetched)} of DRAM reads"
    return None


def _sums(subject: Subject, sound: Sequence[Row], wrong: int, replayed: int) -> Finding:
    if not sound:
        why = "no point whose passes start alike has L2 hits, misses and their total"
        return inconclusive("counters-add-up", why, f"{_POINTS} counters=[default] grid.profiler=cupti")
    worst = max(sound, key=lambda row: _gap_pct(row) or 0)
    gap, points = _gap_pct(worst) or 0, counted(len(sound), "point")
    label = point_label(subject.record.sweep, worst)
    detail = "Hits, misses and their total come from different passes, so they agree only if all passes start alike."
    evidence = {"worst_gap_pct": gap, "points": len(sound)}
    if gap > _ORDINARY_PCT:
        summary = f"L2 hits + misses differ from their total by up to {percent(gap)} over {points}, for {label}."
        fix = "Keep other programs off the GPU, and avoid footprints at the edge of L2."
        return Finding("counters-add-up", "problem", summary, detail, fix, evidence, row_keys(worst))
    summary = f"L2 hits + misses equal the total {closeness(gap)} at {points}"
    if wrong:
        summary += f", but ncu's kernel replay with cache control none contradicts itself at {wrong} of {replayed} more"
    return Finding("counters-add-up", "answer", f"{summary}.", detail, evidence=evidence)


def _replay(subject: Subject, replayed: Sequence[Row], wrong: Sequence[tuple[Row, str]]) -> Finding:
    if not wrong:
        fitting = well_inside_l2(where(replayed, aperture="device"), subject.gpu)
        if not fitting:
            why = "no point that fits in L2 ran under kernel replay with cache_control=none"
            return inconclusive("kernel-replay", why, f"{_POINTS} grid.profiler=[cupti,ncu_kernel_replay]")
        summary = f"Kernel replay's counters agree with each other at {counted(len(fitting), 'warm point')} inside L2."
        detail = "Its passes may still start differently, so another set of counters can disagree."
        return Finding("kernel-replay", "note", summary, detail, evidence={"points": len(fitting)})
    row, words = max(wrong, key=lambda each: each[0]["footprint"] or 0)
    same = {axis: row.get(axis) for axis in ("workload", "aperture", "cache_control", "footprint", "load", "loops")}
    ours = typical(where(subject.sound_rows, **same), "l2_hit_pct")
    detail = "Kernel replay restores memory between passes but not the caches, so one pass runs cold and others warm."
    if ours and (fetched := lookup(ours, DRAM_READ_BYTES)) is not None:
        detail += (
            f" With every pass primed, {ours['profiler']} counts {percent(ours['l2_hit_pct'])} hits and "
            f"{format_size(fetched)} of DRAM reads for the same point."
        )
    label = point_label(subject.record.sweep, row, without=("profiler", "cache_control"))
    return Finding(
        "kernel-replay",
        "problem",
        f"Kernel replay with cache control none reports {words} for {label}; no one launch did that.",
        detail,
        "For warm caches use profiler=cupti or profiler=ncu, or in ncu itself --replay-mode application.",
        known(points=len(wrong), l2_hit_pct=row["l2_hit_pct"], dram_read_bytes=lookup(row, DRAM_READ_BYTES)),
        row_keys(row, ours),
    )


def _second_kernel(subject: Subject, sound: Sequence[Row]) -> Finding:
    reads = well_inside_l2(dense(sound, "read", aperture="device"), subject.gpu)
    # In later loops a load that skips L1 hits what the first loop fetched, whatever the kernel found.
    first_touches = [row for row in reads if row["loops"] == 1 or (row["l1_hit_pct"] or 0) > 0]
    flushed = where(first_touches, cache_control="all")
    sizes = tuple({row["footprint"] for row in flushed})
    warm = typical(where(first_touches, cache_control="none", footprint=sizes), "l2_hit_pct")
    cold = warm and typical(where(flushed, footprint=warm["footprint"]), "l2_hit_pct")
    if not warm or not cold:
        why = "no read that fits in L2 was counted under both cache controls"
        return inconclusive("second-kernel", why, f"{_POINTS} grid.loops=1")
    return Finding(
        "second-kernel",
        "answer",
        f"A second kernel that reads the same {format_size(warm['footprint'])} finds {percent(warm['l2_hit_pct'])} "
        f"of it in L2 under cache_control=none, and {percent(cold['l2_hit_pct'])} under all.",
        _CACHE_CONTROL,
        evidence={"none l2_hit_pct": warm["l2_hit_pct"], "all l2_hit_pct": cold["l2_hit_pct"]},
        quoted=row_keys(warm, cold),
    )


def _l1_misses(subject: Subject, sound: Sequence[Row]) -> Finding:
    counts = []
    for row in sound:
        missed, total, reads, writes = (lookup(row, name) for name in (L1_MISSES, L2_SECTORS, L2_READS, L2_WRITES))
        if missed and total and reads is not None and writes is not None and not may_bypass_l2(row, row["link"]):
            counts.append((round(total / missed, 2), missed, total, reads, writes, row))
    if not counts:
        why = "no point has L1 load misses together with L2's reads and writes"
        return inconclusive("l1-misses", why, f"{_POINTS} counters=[default]")
    gap = max(100 * abs(reads / missed - 1) for _, missed, _, reads, *_ in counts)
    _, missed, total, _, writes, row = max(counts, key=lambda each: each[:2])
    if gap > _ORDINARY_PCT:
        summary = f"L1 load misses differ from L2's reads by up to {percent(gap)}"
    else:
        summary = f"L1 load misses equal L2's reads {closeness(gap)}"
    if writes:
        summary += f"; L2's total also counts stores: {total:,.0f} sectors against {missed:,.0f} misses"
        summary += f" for {row['workload']}"
    detail = "Stores and atomics always go on to L2 and are not load misses. Compare L1's misses with op_read alone."
    if gap > _ORDINARY_PCT:
        detail += " TMA, texture and local loads read L2 without being global loads, and overlapping misses can merge."
    evidence = {"worst_gap_pct": gap, L1_MISSES: missed, L2_SECTORS: total, L2_WRITES: writes}
    return Finding("l1-misses", "answer", f"{summary}.", detail, "", evidence, row_keys(row) if writes else ())
