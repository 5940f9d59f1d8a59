"""Which caches serve each load operator, and which counters see each L2 eviction policy."""

from collections import defaultdict
from collections.abc import Sequence

from orchestrator.analysis import signs
from orchestrator.analysis.aperture_signs import reads_of
from orchestrator.analysis.counted import CountedRow, counted_rows, largest, name_of
from orchestrator.analysis.selection import dense, grouped, past_every_cache, plain_reads, typical, where
from orchestrator.analysis.subject import Subject, inconclusive
from orchestrator.analysis.traffic import LEVELS
from orchestrator.analysis.wording import listed
from orchestrator.model.counters import L1_MISSES, L2_READS, SECTOR_BYTES, lookup, may_bypass_l2
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.hardware import Gpu
from orchestrator.model.numbers import closeness, percent, rate
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

X_AXIS = "footprint"
_READS = "grid.workload=read grid.aperture=device grid.cache_control=none"
_POLICIES = ("first", "normal", "last")
_SERVED = {"L1": "are served by L1", "L2": "skip L1 and are served by L2"}
_FASTER_THAN_DRAM = 1.3
_NEARLY_ALL_PCT = 95
_WORTHWHILE_GAIN = 1.10
_MOST_KERNELS = 4


def answer(subject: Subject) -> list[Finding]:
    """The cache that serves each load operator or kernel, then the way to L2 and the eviction policies."""
    reads = dense(subject.sound_rows, "read", aperture="device")
    own = counted_rows(subject.sound_rows)
    by_kernel = grouped((each for each in own if each.traffic.sectors > each.traffic.writes), _kernel_of)
    busiest = sorted(filter(None, map(largest, by_kernel.values())), key=lambda each: -each.traffic.sectors)
    findings = (
        _paths(reads, subject.gpu) if reads or not own else None,
        *(_own_path(subject, each) for each in busiest[:_MOST_KERNELS]),
        _way_to_l2(reads),
        _policy_counters(reads) if any(row["eviction"] != "normal" for row in reads) else None,
        _policy_effect(reads, subject.gpu),
    )
    no_loads = f"No kernel loaded from global memory at any of {counted(len(own), 'counted row')}."
    return [finding for finding in findings if finding] or [Finding("load-paths", "answer", no_loads)]


def _kernel_of(each: CountedRow) -> tuple[str, str | None]:
    return each.row["workload"], each.row["kernel"]


def _own_path(subject: Subject, each: CountedRow) -> Finding:
    """Where its loads were served, the way that they took, and the eviction policies that they asked for."""
    row, traffic, _ = each
    served = {"L1": traffic.l1_hits, "DRAM": min(traffic.fetched, traffic.reads)}
    for aperture, _, hits in traffic.far():
        reads = reads_of(each, aperture)
        served[aperture] = max(reads.least - hits, min(reads.least_missed, reads.most))
    served["L2"] = max(0, traffic.reads + traffic.l1_hits - sum(served.values()))
    shares = {level: 100 * served[level] / (sum(served.values()) or 1) for level in LEVELS}
    parts = [f"{percent(share)} by {level}" for level, share in shares.items() if share >= 1]
    summary = f"The loads of {name_of(subject, row)} are served {listed(parts or ['beyond L1'])}"
    if (past_l1 := traffic.past_l1_share) > 1 - _NEARLY_ALL_PCT / 100:
        summary += f"; {percent(100 * past_l1)} of its L2 reads are TMA, texture or local loads, which l1_hit_pct omits"
    for policy in ("first", "last"):
        marked = SECTOR_BYTES * (lookup(row, _policy_counter(policy)) or 0) / (traffic.reads + traffic.writes or 1)
        summary += f"; {percent(100 * marked)} of its L2 sectors ask for evict_{policy}" * (marked >= 0.01)
    detail = (
        "A global load passes through L1 whether or not L1 keeps it, and all that leave it count under srcunit_tex."
    )
    evidence = {f"{level} served_pct": share for level, share in shares.items()}
    return Finding("load-paths", "answer", f"{summary}.", detail, "", evidence, row_keys(row))


def _policy_counter(policy: str) -> str:
    return f"lts__t_sectors_srcunit_tex_evict_{policy}.sum"


def _server(reads: Sequence[Row], gpu: Gpu, load: str) -> tuple[str | None, list[signs.Sign]]:
    """The nearest cache that serves repeats of this load."""
    in_l1 = signs.l1_signs(reads, gpu, load)
    if signs.settled(in_l1):
        return "L1", in_l1
    repeated = signs.repeated_reads(reads, gpu, load)
    in_l2 = signs.hit_sign(typical(repeated, "l2_hit_pct"), "l2_hit_pct")
    small, large = (
        typical(repeated, "bandwidth_gbps"),
        typical(past_every_cache(plain_reads(reads), gpu), "bandwidth_gbps"),
    )
    if not in_l2 and small and large and small["bandwidth_gbps"] > _FASTER_THAN_DRAM * large["bandwidth_gbps"]:
        in_l2 = [signs.Sign(True, f"faster than DRAM's {rate(large['bandwidth_gbps'])}", {}, (large,))]
    # Without counters, other loads are timed against cg, which PTX defines as skipping L1.
    skips_l1 = signs.settled(in_l1) is False or (not in_l1 and load == "cg")
    return "L2" if skips_l1 and signs.settled(in_l2) else None, in_l1


def _paths(reads: Sequence[Row], gpu: Gpu) -> Finding:
    served: dict[str | None, list[str]] = defaultdict(list)
    seen: list[signs.Sign] = []
    for load in grouped(reads, lambda row: row["load"]):
        cache, in_l1 = _server(reads, gpu, load)
        served[cache].append(load)
        seen += in_l1[:1] if cache else in_l1
    rows = {
        cache: row
        for cache in _SERVED
        if (row := typical(signs.repeated_reads(reads, gpu, tuple(served[cache])), "bandwidth_gbps"))
    }
    parts, evidence = [], {f"{cache} bandwidth_gbps": row["bandwidth_gbps"] for cache, row in rows.items()}
    for cache, row in rows.items():
        hit_pct, speed = row[f"{cache.lower()}_hit_pct"], rate(row["bandwidth_gbps"], among=evidence.values())
        hits = "" if hit_pct is None else f"{percent(hit_pct)} hits, "
        parts.append(f"{listed(served[cache])} loads {_SERVED[cache]} ({hits}{speed})")
    detail = signs.in_words(L1=seen)
    add = f"{_READS} grid.load=[ca,cg,nc,volatile] grid.eviction=normal grid.footprint=[4MiB,4xL2]"
    if not parts:
        return inconclusive("load-paths", "no repeated, warm read shows which cache serves it", add, detail)
    if served[None]:
        parts.append(f"{listed(served[None])} inconclusive")
    fix = f"Run it with {add}." if served[None] else ""
    return Finding(
        "load-paths", "answer", f"Repeated {'; '.join(parts)}.", detail, fix, evidence, row_keys(*rows.values())
    )


def _way_to_l2(reads: Sequence[Row]) -> Finding | None:
    gaps = [
        (100 * abs(arrived / missed - 1), row["load"])
        for row in reads
        if not may_bypass_l2(row, row["link"])
        and (missed := lookup(row, L1_MISSES))
        and (arrived := lookup(row, L2_READS)) is not None
    ]
    if not gaps:
        return None
    worst, worst_load = max(gaps)
    if worst > 100 - _NEARLY_ALL_PCT:
        summary = f"L2's srcunit_tex reads differ from L1's misses by up to {percent(worst)}, for {worst_load} loads."
        detail = "Misses on a sector that is already on its way can share one request."
        return Finding("way-to-l2", "note", summary, detail, evidence={"worst_gap_pct": worst})
    return Finding(
        "way-to-l2",
        "answer",
        f"{listed(sorted({load for _, load in gaps}))} loads take one way to L2: L1's misses and L2's srcunit_tex "
        f"reads agree {closeness(worst)} over {counted(len(gaps), 'point')}.",
        "A load passes through L1 whether or not L1 keeps it, so l1_hit_pct and l2_hit_pct cover every operator. "
        "nvprof had separate hit rates for the L1 and the texture path.",
        evidence={"worst_gap_pct": worst},
    )


def _policy_counters(reads: Sequence[Row]) -> Finding:
    shares: dict[str, list[float]] = defaultdict(list)
    for row in reads:
        own = lookup(row, _policy_counter(row["eviction"]))
        if own is not None and (total := lookup(row, L2_READS)):
            shares[row["eviction"]].append(100 * own / total)
    if not shares.keys() - {"normal"}:
        add = f"{_READS} grid.load=cg grid.eviction=[first,normal,last] counters=[default,eviction] and a profiler"
        return inconclusive("eviction-counters", "no read has both an eviction policy and its counter", add)
    least = {policy: min(shares[policy]) for policy in _POLICIES if policy in shares}
    numbers = listed(f"evict_{policy} {percent(share)}" for policy, share in least.items())
    if min(least.values()) >= _NEARLY_ALL_PCT:
        summary = f"Each L2 eviction policy shows in its own counter: {numbers} of the reads that asked for it."
    else:
        summary = f"Not every L2 eviction policy shows in its own counter: {numbers} of the reads that asked for it."
    detail = "Each is the lowest share at any footprint. The counters tell what was asked for, not what was evicted."
    evidence = {f"evict_{policy}_pct": share for policy, share in least.items()}
    return Finding("eviction-counters", "answer", summary, detail, evidence=evidence)


def _policy_effect(reads: Sequence[Row], gpu: Gpu) -> Finding | None:
    """At the smallest footprint past L2, where a policy has the most to decide."""
    crowded = [row for row in where(reads, cache_control="none") if row["footprint"] > gpu.l2_bytes]
    for (size, *_), alike in sorted(
        grouped(crowded, lambda row: (row["footprint"], row["load"], row["loops"])).items()
    ):
        rows = {policy: typical(where(alike, eviction=policy), "bandwidth_gbps") for policy in _POLICIES}
        rates = {policy: row["bandwidth_gbps"] for policy, row in rows.items() if row}
        if len(rates) > 1:
            matters = max(rates.values()) > _WORTHWHILE_GAIN * min(rates.values())
            speeds = listed(f"{rate(gbps, among=rates.values())} with {policy}" for policy, gbps in rates.items())
            return Finding(
                "eviction-effect",
                "answer",
                f"The policy {'changes' if matters else 'hardly changes'} a read of {format_size(size)}, which "
                f"overflows L2: {speeds}.",
                "Every load here has the same policy. This does not show the gain from marking only some data.",
                evidence={f"{policy} bandwidth_gbps": gbps for policy, gbps in rates.items()},
                quoted=row_keys(*rows.values()),
            )
    return None
