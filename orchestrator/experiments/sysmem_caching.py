"""Whether pinned host memory is cached, and what its atomics and writes count as."""

import math
from collections.abc import Sequence

from orchestrator.analysis import signs
from orchestrator.analysis.aperture_signs import WHERE_CACHED, caches_of, reads_of
from orchestrator.analysis.counted import (
    CountedRow,
    counted_rows,
    first_settled,
    is_probe,
    largest,
    name_of,
    settled_first,
    twins,
)
from orchestrator.analysis.selection import PATTERN, THROUGH_L1, dense, typical, well_inside_l2, where
from orchestrator.analysis.subject import Subject, inconclusive, known
from orchestrator.analysis.traffic import store_hit_pct
from orchestrator.model.counters import L2_WRITE_REQUEST_MISSES, L2_WRITE_REQUESTS, L2_WRITES, lookup
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.hardware import Gpu
from orchestrator.model.numbers import duration, percent, rate
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

X_AXIS = "footprint"
_BOTH = "grid.aperture=[device,sysmem] grid.cache_control=none"
_WRITE_COUNTERS = (
    L2_WRITES,
    "lts__t_sectors_srcunit_tex_op_write_lookup_hit.sum",
    L2_WRITE_REQUESTS,
    L2_WRITE_REQUEST_MISSES,
)


def answer(subject: Subject) -> list[Finding]:
    """Which caches hold sysmem loads, where its atomics are done, and what its writes count as."""
    sysmem, device = (where(subject.sound_rows, aperture=aperture) for aperture in ("sysmem", "device"))
    own = counted_rows(subject.sound_rows)
    probed = {row.get("access") or row[PATTERN] for row in sysmem if is_probe(row)}
    loads = first_settled(
        _loads(sysmem, device, subject.gpu) if probed & {"read", "load", "chase"} else None,
        caches_of(subject, own, "sysmem", "sysmem-loads"),
    )
    atomics = first_settled(
        _atomics(sysmem, device, subject.gpu) if "atomic" in probed else None, _own_atomics(subject, own)
    )
    writes = first_settled(_writes(sysmem, device) if "write" in probed else None, _own_writes(subject, own))
    findings = list(filter(None, (loads, atomics, writes)))
    return (findings if probed else settled_first(*findings)) or [_unseen(own)]


def _unseen(own: Sequence[CountedRow]) -> Finding:
    if own and not any(each.traffic.sysmem for each in own):
        summary = f"No kernel touched sysmem: its counter is 0 at all {counted(len(own), 'counted row')}."
        return Finding("sysmem-loads", "answer", summary, fix=f"Put a buffer there, and run it with {_BOTH}.")
    return inconclusive("sysmem-loads", "no point has counters of its sysmem loads", f"{_BOTH} and a profiler")


def _loads(sysmem: Sequence[Row], device: Sequence[Row], gpu: Gpu) -> Finding:
    past_l1 = signs.reads_past_l1(sysmem, gpu)
    in_l1 = signs.l1_signs(sysmem, gpu)
    # Device data of this size is in L2, so sysmem is there too only if device memory is no faster.
    device_is_faster = [
        *signs.speed_sign(signs.reads_past_l1(device, gpu), past_l1, "bandwidth_gbps", "aperture"),
        *signs.speed_sign(
            signs.chases_past_l1(device, gpu), signs.chases_past_l1(sysmem, gpu), "latency_ns", "aperture"
        ),
    ]
    counted_row = typical(past_l1, "l2_hit_pct")
    in_l2 = [*signs.hit_sign(counted_row, "l2_hit_pct"), *(s._replace(holds=not s.holds) for s in device_is_faster)]
    l1, l2 = signs.settled(in_l1), signs.settled(in_l2)
    detail = signs.in_words(L1=in_l1, L2=in_l2)
    if l1 is None or l2 is None:
        why = "; ".join(_state(*each) for each in (("L1", l1, in_l1), ("L2", l2, in_l2)))
        add = f"grid.workload=[read,chase] {_BOTH} grid.load=[ca,cg] grid.footprint=64KiB"
        return inconclusive("sysmem-loads", why, add, detail)
    kept = typical(signs.repeated_reads(sysmem, gpu, THROUGH_L1), "bandwidth_gbps")
    passed = typical(past_l1, "bandwidth_gbps")
    numbers, rates = [], [row["bandwidth_gbps"] for row in (kept, passed) if row]
    if kept:
        numbers.append(f"repeated {kept['load']} reads reach {rate(kept['bandwidth_gbps'], among=rates)}")
    if passed:
        hits = f" with {percent(counted_row['l2_hit_pct'])} L2 hits" if counted_row else ""
        numbers.append(f"reads that skip L1 get {rate(passed['bandwidth_gbps'], among=rates)}{hits}")
    summary = f"Sysmem {WHERE_CACHED[l1, l2]}: {', and '.join(numbers) or in_l2[0].words}."
    if l1 and not l2:
        detail += " L1 is emptied between launches, so every launch fetches its data from the host again."
    quoted = row_keys(kept, passed, counted_row) if numbers else signs.quoted_by(in_l2[:1])
    return Finding("sysmem-loads", "answer", summary, detail, "", signs.evidence_of(in_l1, in_l2), quoted)


def _state(cache: str, holds: bool | None, found: Sequence[signs.Sign]) -> str:
    if holds is not None:
        return f"sysmem is {'' if holds else 'not '}cached in {cache}"
    return f"the signs for {cache} disagree" if found else f"no point shows whether {cache} holds sysmem"


def _atomics(sysmem: Sequence[Row], device: Sequence[Row], gpu: Gpu) -> Finding:
    far, near = (well_inside_l2(where(rows, access="atomic", cache_control="none"), gpu) for rows in (sysmem, device))
    timed = signs.speed_sign(near, far, "latency_ns", "aperture")
    if not timed:
        why = "no pair of atomic latencies tells sysmem from device memory, and hit counts alone cannot"
        return inconclusive(
            "sysmem-atomics", why, f"grid.workload=chase grid.access=atomic {_BOTH} grid.footprint=4MiB"
        )
    is_slower, _, evidence, compared = timed[0]
    on_device, on_sysmem = (duration(row["latency_ns"], among=evidence.values()) for row in compared)
    summary = (
        f"Sysmem atomics {'are not served by L2' if is_slower else 'are as fast as L2 hits'}: each takes "
        f"{on_sysmem}, against {on_device} on device memory"
    )
    detail = "Time shows where an atomic is done."
    if row := typical(far, "l2_hit_pct"):
        misleads = is_slower and row["l2_hit_pct"] >= 1
        summary += f", {'although' if misleads else 'and'} {percent(row['l2_hit_pct'])} of them count as L2 hits"
        detail += f" The hit rate is over the addresses of {format_size(row['footprint'])}."
        if misleads and row["l2_hit_pct"] <= 99:
            detail += " A test on one address can show all hits or all misses, and neither means caching."
        evidence = evidence | known(l2_hit_pct=row["l2_hit_pct"])
    return Finding("sysmem-atomics", "answer", f"{summary}.", detail, "", evidence, row_keys(*compared, row))


def _smallest_write(rows: Sequence[Row]) -> tuple[Row, list[float]] | None:
    for row in sorted(dense(rows, "write"), key=lambda row: (row["footprint"], row["loops"])):
        counts = [count for name in _WRITE_COUNTERS if (count := lookup(row, name)) is not None]
        if len(counts) == len(_WRITE_COUNTERS) and counts[0] and counts[2]:
            return row, counts
    return None


def _writes(sysmem: Sequence[Row], device: Sequence[Row]) -> Finding:
    if not (write := _smallest_write(sysmem)):
        why = "no sysmem write has both sector and request counters"
        return inconclusive(
            "sysmem-writes",
            why,
            f"grid.workload=write {_BOTH} grid.footprint=128 counters=[default,stores] and a profiler",
        )
    row, (sectors, hits, requests, misses) = write
    size = row["footprint"]
    conflict = hits > sectors / 2 and misses > requests / 2
    summary = (
        f"A {format_size(size)} write to sysmem counts as {counted(hits, 'sector hit')} "
        f"{'but' if conflict else 'and'} {counted(misses, 'request miss', 'request misses')}."
    )
    detail = f"It is {counted(sectors, 'sector')} of 32 bytes in {counted(requests, 'request')}."
    if conflict:
        detail += " Stored sectors count as hits wherever they go, so they do not show that sysmem is cached."
    if on_device := _smallest_write(where(device, footprint=size)):
        detail += f" On device memory the same write has {counted(on_device[1][-1], 'request miss', 'request misses')}."
    evidence = dict(zip(_WRITE_COUNTERS, write[1], strict=True))
    return Finding("sysmem-writes", "answer", summary, detail, "", evidence, row_keys(row))


def _own_atomics(subject: Subject, own: Sequence[CountedRow]) -> Finding | None:
    """From the largest kernel that did more atomics than its device and peer traffic can account for."""
    far = [
        each for each in own if each.traffic.sysmem and each.traffic.atomics > each.traffic.device + each.traffic.peer
    ]
    if not (chosen := largest(each for each in far if each.fits_l2(subject.gpu)) or largest(far)):
        return None
    row, traffic, _ = chosen
    name, detail = name_of(subject, row, "aperture"), "Sysmem atomics count as hits or as misses by their address."
    is_mostly_atomics = traffic.atomics > traffic.sectors / 2 and row["l2_hit_pct"] is not None
    hits = f"{percent(row['l2_hit_pct'])} of its sectors count as L2 hits" if row["l2_hit_pct"] is not None else ""
    evidence = known(l2_hit_pct=row["l2_hit_pct"], time_ns=row["time_ns"])
    near = next(
        (twin.row for each, twin in twins(subject, own, "aperture", "sysmem", "device") if each is chosen), None
    )
    if is_mostly_atomics and near and (row["time_ns"] or 0) >= signs.MUCH_FASTER * (near["time_ns"] or math.inf):
        own_time, device_time = (duration(each["time_ns"], among=[near["time_ns"]]) for each in (row, near))
        summary = (
            f"Sysmem atomics are not served by L2: {name} takes {own_time}, against {device_time} on device memory, "
            f"{'although' if row['l2_hit_pct'] >= 1 else 'and'} {hits}."
        )
        return Finding("sysmem-atomics", "answer", summary, detail, "", evidence, row_keys(row, near))
    summary = f"{name} does atomics on sysmem and {hits}, but only time shows where an atomic is done."
    fix = f"Time one with grid.workload=chase grid.access=atomic {_BOTH} grid.footprint=4MiB."
    return Finding("sysmem-atomics", "note", summary, detail, fix, evidence, row_keys(row))


def _own_writes(subject: Subject, own: Sequence[CountedRow]) -> Finding | None:
    def stored(each: CountedRow) -> float:
        """The least that it stored to sysmem."""
        return each.traffic.sysmem - reads_of(each, "sysmem").most - each.traffic.atomics

    if not (chosen := largest(each for each in own if stored(each) > 0 and each.row["time_ns"])):
        return None
    row, traffic, _ = chosen
    gbps, detail = stored(chosen) / row["time_ns"], "Stored sectors count as hits wherever they go."
    summary = f"{name_of(subject, row, 'aperture')} stores {format_size(stored(chosen))} to sysmem at {rate(gbps)}"
    if (hit_pct := store_hit_pct(row, traffic)) is not None:
        summary += f", and {percent(hit_pct)} of its stored sectors count as L2 hits"
        if misses := lookup(row, L2_WRITE_REQUEST_MISSES):
            summary += f" beside {counted(misses, 'request miss', 'request misses')}"
        summary += ", which does not mean that they stayed" * (hit_pct > 50)
    evidence = known(l2_write_hit_pct=hit_pct, gbps=gbps)
    return Finding("sysmem-writes", "answer", f"{summary}.", detail, "", evidence, row_keys(row))
