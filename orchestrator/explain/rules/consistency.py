"""Rules on counters that ought to agree with each other."""

from orchestrator.explain.rules.names import (
    L1_LOAD_MISSES,
    Check,
    CounterValue,
    MetricNames,
    Metrics,
    first,
    number,
    sibling,
    values_of,
)
from orchestrator.model.counters import SECTOR_BYTES, system_part
from orchestrator.model.finding import Finding

_AGREEMENT = 0.001
ORDINARY_VARIATION = 0.05
# Near a cache's capacity, passes that start alike have differed by 7% on an H100.
ORDINARY_GAP = 0.10
_ORDINARY_COUNT = 2  # 32 atomics can give 31 hits and 2 misses.
_WORTH_EXPLAINING = 0.01
_PAIRING_TOLERANCE = 0.02
_FEWEST_READS = 16_384  # Below this, background can account for the DRAM traffic: it comes in bursts of up to 220 KB.
_PASSES = "Hits, misses and their total do not fit in one pass, so each comes from another run of the kernel."
_SAME_START = (
    "Start every pass from the same state: --replay-mode application with --cache-control none for warm "
    "caches, or --cache-control all for cold ones."
)


def hits_plus_misses(names: MetricNames) -> Check | None:
    """Flags hits and misses that do not add up to their total, since they come from different passes."""
    triples = [
        (hit, sibling(hit, "miss"), sibling(hit, ""))
        for hit in names.matching(r"\w+_lookup_hit\.sum")
        if sibling(hit, "miss") in names and sibling(hit, "") in names
    ]

    def check(metrics: Metrics) -> Finding | None:
        worst: tuple[bool, float, dict[str, float]] | None = None
        for triple in triples:
            hits, misses, total = (number(metrics, name) for name in triple)
            if hits is None or misses is None or total is None:
                continue
            excess = abs(hits + misses - total)
            gap = excess / total if total > 0 else float(excess > 0)
            untrusted = gap > ORDINARY_GAP and excess > min(_ORDINARY_COUNT, total / 2 or _ORDINARY_COUNT)
            if gap > _AGREEMENT and (worst is None or (untrusted, gap) > worst[:2]):
                worst = untrusted, gap, dict(zip(triple, (hits, misses, total), strict=True))
        return _gap_finding(*worst) if worst else None

    return check if triples else None


def _misses_count_twice(hits: float, misses: float, total: float) -> bool:
    # Misses equal to the total are what a cold pass gives, whatever the hits of a warm one.
    tolerance = _PAIRING_TOLERANCE * total
    return hits + misses / 2 - tolerance <= total < hits + misses and abs(misses - total) > tolerance / 10


def _gap_finding(untrusted: bool, gap: float, evidence: dict[str, float]) -> Finding:
    hits, misses, total = evidence.values()
    stated = f"{hits:,.0f} hits + {misses:,.0f} misses differ from the {total:,.0f} of {list(evidence)[2]} by {gap:.2%}"
    if untrusted and _misses_count_twice(hits, misses, total):
        detail = "A lone sector's miss fetches its neighbour and counts both. Hits over the total still holds."
        summary = f"{stated}, as they do when misses fetch and count two sectors each."
        return Finding("hits-plus-misses", "note", summary, detail, evidence=evidence)
    if not untrusted:
        detail = f"{_PASSES} Timing decides a few lookups differently each time."
        summary = f"{stated}: ordinary variation between passes."
        return Finding("hits-plus-misses", "note", summary, detail, evidence=evidence)
    return Finding(
        "hits-plus-misses",
        "problem",
        f"{stated}, so no hit rate from them holds.",
        f"{_PASSES} Those runs met different cache contents. The usual cause is kernel replay with "
        "--cache-control none: the first pass runs cold and the others warm. Under application replay, "
        "each run may also put the data at other addresses.",
        f"{_SAME_START} If you already do, repeat the measurement with a longer kernel.",
        evidence,
    )


def hits_yet_dram(names: MetricNames) -> Check | None:
    """Flags reads that all hit L2 while DRAM delivered the same bytes.

    The cold pass of kernel replay may be the one that counts DRAM, and leave hits and misses in agreement.
    """
    groups = (
        names.matching(r"lts__t_sectors_srcunit_tex_op_read\.sum", L1_LOAD_MISSES),
        names.matching(r"lts__t_sectors_srcunit_tex_lookup_hit\.sum"),
        names.matching(r"lts__t_sectors_srcunit_tex_lookup_miss\.sum"),
        names.matching(r"dram__bytes(_op)?_read\.sum"),
    )

    def check(metrics: Metrics) -> Finding | None:
        reads, hits, misses, dram = (first(metrics, group) for group in groups)
        if not (reads and hits and misses and dram) or reads.value < _FEWEST_READS:
            return None
        all_hit = (
            misses.value <= _WORTH_EXPLAINING * reads.value and hits.value >= (1 - _WORTH_EXPLAINING) * reads.value
        )
        if not all_hit or abs(dram.value / (SECTOR_BYTES * reads.value) - 1) > ORDINARY_VARIATION:
            return None
        return Finding(
            "hits-yet-dram",
            "problem",
            f"All {reads.value:,.0f} sectors read hit L2, yet DRAM delivered their {dram.value:,.0f} bytes.",
            "DRAM was counted in a cold pass and hits in a warm one: kernel replay with --cache-control none.",
            _SAME_START,
            dict((reads, hits, misses, dram)),
        )

    return check if all(groups) else None


def hit_rate_over_100(names: MetricNames) -> Check | None:
    """Flags a hit rate above 100%, which is a problem only when it is well above."""
    rates = names.matching(r"[\w.]*hit_?rate([._]pct)?|[^_]*Hit Rate")

    def check(metrics: Metrics) -> Finding | None:
        over = [rate for rate in values_of(metrics, rates) if rate.value > 100]
        if not over:
            return None
        name, value = max(over, key=lambda rate: rate.value)
        slight = value <= 100 * (1 + ORDINARY_VARIATION)
        verdict = "read it as about 100%" if slight else "that is too far over to trust"
        return Finding(
            "hit-rate-over-100",
            "note" if slight else "problem",
            f"{name} is {value:.2f}%: {verdict}.",
            "The hits and the total that they are divided by come from different passes, and traffic "
            "that is not the kernel's differs between them. Short kernels suffer most.",
            "" if slight else f"Give the kernel more work, and keep other programs off the GPU. {_SAME_START}",
            dict(over),
        )

    return check if rates else None


def l1_misses_vs_l2(names: MetricNames) -> Check | None:
    """Explains why the sectors that missed L1 differ from those that L2 counted."""
    l1_names = names.matching(L1_LOAD_MISSES, r"l1tex__t_sectors_lookup_miss\.sum")
    l2_names = names.matching(
        r"lts__t_sectors_srcunit_tex_op_read\.sum",
        r"lts__t_sectors_srcunit_tex\.sum",
        r"lts__t_sectors(_op_read)?\.sum",
    )

    def check(metrics: Metrics) -> Finding | None:
        l1, l2 = first(metrics, l1_names), first(metrics, l2_names)
        if l2 and (part := first(metrics, filter(None, [system_part(l2.name)]))):
            l2 = CounterValue(f"{l2.name} + {part.name}", l2.value + part.value)
        if not (l1 and l2 and l1.value > 0) or abs(l2.value / l1.value - 1) <= _WORTH_EXPLAINING:
            return None
        if l2.value < l1.value:
            why = (
                "Misses on a sector that is already on its way can share one request, and peer loads over "
                "NVLink may not count in this GPU's L2. Blackwell counts host and peer loads in syslts__."
            )
        elif "op_read" in l2.name and "srcunit_tex" in l2.name:
            why = "Local, texture and surface loads and asynchronous copies read L2 too."
        else:
            why = (
                "L2 also sees stores and atomics, which always pass through L1, and local and texture loads. "
                "Without srcunit_tex it also counts instruction fetches and traffic between its halves."
            )
        return Finding(
            "l1-misses-vs-l2",
            "note",
            f"{l1.value:,.0f} sectors missed L1, yet {l2.name} is {l2.value:,.0f}: the two need not match.",
            why,
            "Compare like with like: lts__t_sectors_srcunit_tex_op_read.sum against "
            "l1tex__m_xbar2l1tex_read_sectors_mem_lg_op_ld.sum.",
            dict((l1, l2)),
        )

    return check if l1_names and l2_names else None
