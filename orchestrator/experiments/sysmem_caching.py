"""Whether pinned host memory is cached, and what its atomics and writes count as."""

from collections.abc import Sequence

from orchestrator.analysis import signs
from orchestrator.analysis.selection import THROUGH_L1, dense, typical, well_inside_l2, where
from orchestrator.analysis.subject import Subject, inconclusive, known
from orchestrator.analysis.wording import duration, percent, rate
from orchestrator.model.counters import L2_WRITES, lookup
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import Gpu
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

X_AXIS = "footprint"
_BOTH = "grid.aperture=[device,sysmem] grid.cache_control=none"
_PLACES = {
    (True, True): "is cached in both L1 and L2",
    (True, False): "is cached in L1 but not in L2",
    (False, True): "is cached in L2 but not in L1",
    (False, False): "is cached in neither L1 nor L2",
}
_WRITE_COUNTERS = (
    L2_WRITES,
    "lts__t_sectors_srcunit_tex_op_write_lookup_hit.sum",
    "lts__t_requests_srcunit_tex_op_write.sum",
    "lts__t_requests_srcunit_tex_op_write_lookup_miss.sum",
)


def answer(subject: Subject) -> list[Finding]:
    sysmem, device = (where(subject.sound_rows, aperture=aperture) for aperture in ("sysmem", "device"))
    return [_loads(sysmem, device, subject.gpu), _atomics(sysmem, device, subject.gpu), _writes(sysmem, device)]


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
    numbers = []
    if kept := typical(signs.repeated_reads(sysmem, gpu, THROUGH_L1), "bandwidth_gbps"):
        numbers.append(f"repeated {kept['load']} reads reach {rate(kept['bandwidth_gbps'])}")
    if passed := typical(past_l1, "bandwidth_gbps"):
        hits = f" with {percent(counted_row['l2_hit_pct'])} L2 hits" if counted_row else ""
        numbers.append(f"reads that skip L1 get {rate(passed['bandwidth_gbps'])}{hits}")
    summary = f"Sysmem {_PLACES[l1, l2]}: {', and '.join(numbers) or in_l2[0].words}."
    if l1 and not l2:
        detail += " L1 is emptied between launches, so every launch fetches its data from the host again."
    return Finding("sysmem-loads", "answer", summary, detail, evidence=signs.evidence_of(in_l1, in_l2))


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
    is_slower, _, evidence = timed[0]
    summary = (
        f"Sysmem atomics {'are not served by L2' if is_slower else 'are as fast as L2 hits'}: each takes "
        f"{duration(evidence['sysmem latency_ns'])}, against {duration(evidence['device latency_ns'])} on device memory"
    )
    detail = "Time shows where an atomic is done."
    if row := typical(far, "l2_hit_pct"):
        misleads = is_slower and row["l2_hit_pct"] >= 1
        summary += f", {'although' if misleads else 'and'} {percent(row['l2_hit_pct'])} of them count as L2 hits"
        detail += f" The hit rate is over the addresses of {format_size(row['footprint'])}."
        if misleads and row["l2_hit_pct"] <= 99:
            detail += " A test on one address can show all hits or all misses, and neither means caching."
        evidence = evidence | known(l2_hit_pct=row["l2_hit_pct"])
    return Finding("sysmem-atomics", "answer", f"{summary}.", detail, evidence=evidence)


def _smallest_write(rows: Sequence[Row]) -> tuple[int, list[float]] | None:
    for row in sorted(dense(rows, "write"), key=lambda row: (row["footprint"], row["loops"])):
        counts = [count for name in _WRITE_COUNTERS if (count := lookup(row, name)) is not None]
        if len(counts) == len(_WRITE_COUNTERS) and counts[0] and counts[2]:
            return row["footprint"], counts
    return None


def _writes(sysmem: Sequence[Row], device: Sequence[Row]) -> Finding:
    if not (write := _smallest_write(sysmem)):
        why = "no sysmem write has both sector and request counters"
        return inconclusive(
            "sysmem-writes",
            why,
            f"grid.workload=write {_BOTH} grid.footprint=128 counters=[default,stores] and a profiler",
        )
    size, (sectors, hits, requests, misses) = write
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
    return Finding("sysmem-writes", "answer", summary, detail, evidence=evidence)
