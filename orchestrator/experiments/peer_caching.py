"""Which counters see peer traffic on one kind of link, and which cache holds peer data."""

import math
from collections.abc import Iterator, Sequence

from orchestrator.analysis import signs
from orchestrator.analysis.aperture_signs import caches_of
from orchestrator.analysis.counted import counted_rows, first_settled, is_probe, settled_first
from orchestrator.analysis.row_views import amended
from orchestrator.analysis.selection import (
    PAST_L1,
    PATTERN,
    dense,
    load_latencies,
    past_every_cache,
    plain_reads,
    typical,
    where,
)
from orchestrator.analysis.subject import Subject, inconclusive
from orchestrator.analysis.wording import listed
from orchestrator.model.counters import (
    L1_MISSES,
    L2_DEVICE,
    L2_PEER,
    L2_READS,
    L2_SECTORS,
    L2_SYSMEM,
    NVLINK_BYTES,
    SECTOR_BYTES,
    lookup,
)
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.hardware import SELF_LINK, Gpu
from orchestrator.model.numbers import duration, percent, rate
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

X_AXIS = "footprint"
_POINTS = (
    "grid.workload=[read,chase] grid.topology=[nvlink,pcie] grid.aperture=peer grid.cache_control=none "
    "grid.load=[ca,cg] grid.footprint=[64KiB,4MiB,4xL2]"
)
_PEER_HITS = "lts__t_sectors_srcunit_tex_aperture_peer_lookup_hit.sum"
_ON_THE_LINK = (*NVLINK_BYTES, "pcie__read_bytes.sum", "pcie__write_bytes.sum")
_BYTES_EACH = {L2_PEER: SECTOR_BYTES, "lts__t_sectors_aperture_peer.sum": SECTOR_BYTES} | dict.fromkeys(_ON_THE_LINK, 1)
_SEES_PCT = 50
_NEARLY_ALL_PCT = 90
_SAME_RATE, _ABOVE_THE_LINK = 1.25, 2.0
_LEAST_LATENCY_STEP = 0.05
_STANDARD_ERRORS = 4


def answer(subject: Subject) -> list[Finding]:
    """For one kind of link: which caches hold peer data, then the counters that see its reads and writes."""
    rows = [row for row in subject.sound_rows if row["link"]]
    if not rows:
        return [inconclusive("peer-cache", "no point used peer memory, which needs two GPUs on one node", _POINTS)]
    if rows[0]["link"] == SELF_LINK:
        return [inconclusive("peer-cache", "the GPU was its own peer, so nothing crossed a link", _POINTS)]
    probes, own = [row for row in where(rows, aperture="peer") if is_probe(row)], counted_rows(rows)
    of_probes = _holder(probes, subject.gpu) if any(row[PATTERN] != "write" for row in probes) else None
    findings = [first_settled(of_probes, caches_of(subject, own, "peer", "peer-cache"))]
    for traffic, chosen in (("reads", dense(probes, "read", load=PAST_L1)), ("writes", dense(probes, "write"))):
        findings.append(_counters(subject, chosen, traffic) if chosen else None)
    if not probes:
        return settled_first(*findings, _counters(subject, list(_with_peer_bytes(rows)), "accesses"))
    return list(filter(None, findings))


def _with_peer_bytes(rows: Sequence[Row]) -> Iterator[Row]:
    """Any kernel's peer traffic is what left L1 and was neither device memory nor sysmem."""
    for row in rows:
        missed, total, reads, device, sysmem = counts = [
            lookup(row, name) or 0 for name in (L1_MISSES, L2_SECTORS, L2_READS, L2_DEVICE, L2_SYSMEM)
        ]
        size = SECTOR_BYTES * (max(missed, reads) + total - reads - device - sysmem)
        if size > SECTOR_BYTES * max(counts) / 100 and row["time_ns"] and lookup(row, L2_DEVICE) is not None:
            yield amended(row, bytes_moved=size, bandwidth_gbps=size / row["time_ns"])


def _seen_pct(row: Row, counter: str) -> float | None:
    count = lookup(row, counter)
    return None if count is None or not row["bytes_moved"] else 100 * count * _BYTES_EACH[counter] / row["bytes_moved"]


def _counters(subject: Subject, rows: Sequence[Row], traffic: str) -> Finding:
    rule = f"peer-counters-{traffic}"
    having = (row for row in rows if any(_seen_pct(row, counter) is not None for counter in _BYTES_EACH))
    row = typical(having, "bandwidth_gbps")
    if not row:
        add = f"{_POINTS} peer_counters=[peer] and a profiler"
        return inconclusive(rule, f"no peer {traffic} that skip L1 have aperture or link counters", add)
    labels = subject.record.sweep.peer_counters
    shares = {counter: share for counter in _BYTES_EACH if (share := _seen_pct(row, counter)) is not None}
    seeing = [f"{labels.get(name, name)} ({percent(share)})" for name, share in shares.items() if share >= _SEES_PCT]
    blind = [f"{labels.get(name, name)} ({percent(share)})" for name, share in shares.items() if share < _SEES_PCT]
    moved = f"{format_size(row['bytes_moved'])} of peer {traffic} at {rate(row['bandwidth_gbps'])}"
    detail = f"Each share is of {moved}. A zero means that the counter is not on this path, not that nothing moved."
    if absent := [counter for counter in _BYTES_EACH if counter not in shares]:
        detail += f" Not available: {listed(absent)}."
    if not seeing:
        add = "the link's own counters, which virtual machines often hide"
        return inconclusive(rule, f"no counter saw the {moved}; {listed(blind)}", add, detail)
    summary = f"Peer {traffic} show in {listed(seeing)}" + (f", and not in {listed(blind)}." if blind else ".")
    evidence = {f"{name} seen_pct": pct for name, pct in shares.items()}
    return Finding(rule, "answer", summary, detail, "", evidence, row_keys(row))


def _own_l2_signs(rows: Sequence[Row], gpu: Gpu) -> list[signs.Sign]:
    small = typical(signs.reads_past_l1(rows, gpu), "bandwidth_gbps")
    if not small:
        return []
    found = []
    # A hit rate counts only if its counter saw the traffic.
    sectors, hits = lookup(small, L2_PEER), lookup(small, _PEER_HITS)
    if sectors and hits is not None and (_seen_pct(small, L2_PEER) or 0) >= _SEES_PCT:
        found += signs.hit_sign(amended(small, peer_hit_pct=100 * hits / sectors), "peer_hit_pct")
    crossed = max(_seen_pct(small, counter) or 0 for counter in _ON_THE_LINK)
    if crossed >= _NEARLY_ALL_PCT:
        words = f"the link carried {percent(crossed)} of the bytes of a warm read"
        found.append(signs.Sign(False, words, {"crossed_pct": crossed}, (small,)))
    large = typical(past_every_cache(plain_reads(rows, load=PAST_L1), gpu), "bandwidth_gbps")
    if large and large["bandwidth_gbps"] > 0:
        rates = {"small bandwidth_gbps": small["bandwidth_gbps"], "large bandwidth_gbps": large["bandwidth_gbps"]}
        gain = small["bandwidth_gbps"] / large["bandwidth_gbps"]
        words = " against ".join(
            f"{rate(row['bandwidth_gbps'], among=rates.values())} at {format_size(row['footprint'])}"
            for row in (small, large)
        )
        if not _SAME_RATE < gain < _ABOVE_THE_LINK:
            found.append(
                signs.Sign(gain >= _ABOVE_THE_LINK, f"reads that skip L1 reach {words}", rates, (small, large))
            )
    return found


def _owner_l2_signs(rows: Sequence[Row], gpu: Gpu) -> list[signs.Sign]:
    """The link limits bandwidth, and the owner's counters are not read, so only latency shows its L2."""
    small = typical(signs.chases_past_l1(rows, gpu), "latency_ns")
    large = typical(past_every_cache(load_latencies(rows, load=PAST_L1), gpu), "latency_ns")
    if not small or not large:
        return []
    noise = math.hypot(small["noise_pct"] or 0, large["noise_pct"] or 0) / 100
    holds = large["latency_ns"] > small["latency_ns"] * (1 + max(_LEAST_LATENCY_STEP, _STANDARD_ERRORS * noise))
    latencies = {"small latency_ns": small["latency_ns"], "large latency_ns": large["latency_ns"]}
    inside, beyond = (duration(ns, among=latencies.values()) for ns in latencies.values())
    return [signs.Sign(holds, f"{inside} a load inside L2's size, {beyond} beyond", latencies, (small, large))]


def _holder(rows: Sequence[Row], gpu: Gpu) -> Finding:
    in_l1, in_own_l2 = signs.l1_signs(rows, gpu), _own_l2_signs(rows, gpu)
    l1, own_l2 = signs.settled(in_l1), signs.settled(in_own_l2)
    # A step in latency is the owner's only if the reader's L2 is known to hold nothing.
    in_owner_l2 = _owner_l2_signs(rows, gpu) if own_l2 is False else []
    detail = signs.in_words(Reader_L1=in_l1, Reader_L2=in_own_l2, Owner_L2=in_owner_l2)
    if l1 is None or own_l2 is None:
        caches = listed(name for name, holds in (("L1", l1), ("L2", own_l2)) if holds is None)
        return inconclusive(
            "peer-cache", f"the signs for the reader's {caches} are missing or disagree", _POINTS, detail
        )
    evidence = signs.evidence_of(in_l1, in_own_l2, in_owner_l2)
    l1_pct = f" ({percent(evidence['l1_hit_pct'])} hits)" if "l1_hit_pct" in evidence else ""
    summary = (
        f"Peer data is {'' if l1 else 'not '}cached in the reader's L1{l1_pct} and {'' if own_l2 else 'not '}in its L2"
    )
    if not in_owner_l2:
        summary += f"; {in_own_l2[-1].words}"
    elif in_owner_l2[0].holds:
        summary += f"; latency points to the owner's L2: {in_owner_l2[0].words}"
        detail += " The owner's counters are not read, and address translation can also slow a large footprint."
    else:
        summary += f"; the owner's L2 does not show: {in_owner_l2[0].words}"
    fix = "" if own_l2 or in_owner_l2 else f"To test the owner's L2, run it with {_POINTS}."
    quoted = signs.quoted_by(in_owner_l2 or in_own_l2[-1:], in_l1[:1])
    return Finding("peer-cache", "answer", f"{summary}.", detail, fix, evidence, quoted)
