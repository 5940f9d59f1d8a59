"""Rules on counters that are right, but do not mean what their names suggest."""

from orchestrator.explain.rules.consistency import ORDINARY_VARIATION
from orchestrator.explain.rules.names import (
    L2_HIT_RATE,
    Check,
    CounterValue,
    MetricNames,
    Metrics,
    first,
    number,
    sibling,
    values_of,
)
from orchestrator.model.finding import Finding
from orchestrator.model.sizes import format_size

_KERNELS_HITS = "lts__t_sectors_srcunit_tex_lookup_hit.sum"
_KERNELS_MISSES, _KERNELS_SECTORS = sibling(_KERNELS_HITS, "miss"), sibling(_KERNELS_HITS, "")
_NEARLY_ALL = 95
_POINTS_APART = 5
_LARGE_WRITE_BACK = 2**24  # More than earlier kernels' dirty lines usually account for.


def overall_hit_rate(names: MetricNames) -> Check | None:
    """Notes where L2's overall hit rate is far from that of the kernel's own accesses."""
    overall_names = names.matching(L2_HIT_RATE)

    def check(metrics: Metrics) -> Finding | None:
        overall, own = first(metrics, overall_names), _kernels_hit_rate(metrics)
        if overall is None or own is None or abs(overall.value - own) <= _POINTS_APART:
            return None
        return Finding(
            "overall-hit-rate",
            "note",
            f"{overall.name} is {overall.value:.1f}%, but the kernel's own L2 hit rate is {own:.1f}%.",
            "The overall rate covers every client of L2: traffic between its halves (ltcfabric), "
            "instruction fetches and background work. A small kernel drowns in them.",
            f"Use {_KERNELS_HITS} over {_KERNELS_SECTORS}.",
            {overall.name: overall.value, "kernel_hit_rate_pct": own},
        )

    return check if overall_names and _KERNELS_HITS in names else None


def _kernels_hit_rate(metrics: Metrics) -> float | None:
    """The L2 hit rate of the kernel's own accesses. None where the counters are missing or disagree."""
    hits, misses = number(metrics, _KERNELS_HITS), number(metrics, _KERNELS_MISSES)
    total = number(metrics, _KERNELS_SECTORS)
    lookups = total if hits is None or misses is None else hits + misses
    if hits is None or not lookups or (total and abs(lookups / total - 1) > ORDINARY_VARIATION):
        return None
    return 100 * hits / lookups


def stores_count_as_hits(names: MetricNames) -> Check | None:
    """Notes that a high L2 hit rate comes from stores, which count as hits at any size."""
    hit_names = names.matching(
        r"(sys)?lts__t_sectors_srcunit_tex\w*_op_write_lookup_hit\.sum",
        r"(sys)?lts__t_sectors\w*_op_write_lookup_hit\.sum",
    )
    outcomes = [(name, sibling(name, "miss")) for name in hit_names]
    rate_names = names.matching(r"lts__t_sector\w*_op_write_hit_rate\.pct|l2_tex(ture)?_write_hit_rate")
    overall_names = names.matching(L2_HIT_RATE)
    written_names = names.matching(r"dram__bytes_(op_)?write\.sum|dram_write_bytes")
    loads_names = names.matching(r"dram__bytes_(op_)?read\.sum")
    store_names = names.matching(r"lts__t_sectors(_srcunit_tex)?_op_write\.sum")
    read_names = names.matching(r"lts__t_sectors(_srcunit_tex)?_op_read\.sum")

    def sign_of_stores(metrics: Metrics, written: CounterValue | None) -> CounterValue | None:
        for hit_name, miss_name in outcomes:
            hits = number(metrics, hit_name)
            if hits and 100 * hits >= _NEARLY_ALL * (hits + (number(metrics, miss_name) or 0)):
                return CounterValue(hit_name, hits)
        if outcomes:
            return None
        rate = first(metrics, rate_names or overall_names)
        if rate is None or rate.value < _NEARLY_ALL:
            return None
        stores, reads = first(metrics, store_names), first(metrics, read_names)
        loaded = first(metrics, loads_names)
        mostly_stores = stores and stores.value > (reads.value if reads else 0)
        mostly_write_back = written and written.value >= max(_LARGE_WRITE_BACK, loaded.value if loaded else 0)
        return rate if rate_names or mostly_stores or mostly_write_back else None

    def check(metrics: Metrics) -> Finding | None:
        written = first(metrics, written_names)
        if (sign := sign_of_stores(metrics, written)) is None:
            return None
        stated = f"{sign.value:,.0f} stored sectors hit L2" if outcomes else f"{sign.name} is {sign.value:.1f}%"
        to_dram = f", while {format_size(written.value)} went to DRAM" if written and written.value else ""
        return Finding(
            "stores-count-as-hits",
            "note",
            f"{stated}{to_dram}: a store counts as a hit whether or not the data fits.",
            "L2 is a write-back cache. It takes a store without fetching the line, which counts as a hit, "
            "and writes it out on eviction. So stores raise the hit rate at any size.",
            "Judge loads by the op_read counters, and stores by dram__bytes_write.sum.",
            dict(filter(None, (sign, written))),
        )

    return check if outcomes or rate_names or (overall_names and (written_names or store_names)) else None


def percent_of_peak(names: MetricNames) -> Check | None:
    """Notes that a cache's throughput is a share of its own peak, and not of the memory bus's."""
    peak = r"\.(avg|sum)\.pct_of_peak_sustained_\w+"
    candidates = names.matching(
        rf"lts__throughput{peak}|L2 Cache Throughput|SOL L2( Cache)?",
        rf"lts__\w+{peak}",
        rf"l1tex__\w+{peak}|L1/TEX Cache Throughput|SOL (L1/TEX Cache|TEX)",
    )

    def check(metrics: Metrics) -> Finding | None:
        share = first(metrics, candidates)
        if share is None:
            return None
        return Finding(
            "percent-of-peak",
            "note",
            f"{share.name} is {share.value:.1f}% of that cache's own peak rate, not of the memory bus.",
            "Each unit is measured against the most that it can sustain a cycle. A throughput is the "
            "busiest of several parts of the unit, so it does not convert to bytes a second.",
            "For the memory bus, read dram__throughput, or dram__bytes.sum.per_second.",
            dict((share,)),
        )

    return check if candidates else None


def kepler_hit_rates(names: MetricNames) -> Check | None:
    """Says which of nvprof's Kepler hit rates covers ordinary global loads."""
    rate_names = names.matching("l2_l1_read_hit_rate|l2_texture_read_hit_rate|l1_cache_global_hit_rate")

    def check(metrics: Metrics) -> Finding | None:
        rates = values_of(metrics, rate_names)
        if not rates:
            return None
        stated = ", ".join(f"{name} is {value:.2f}%" for name, value in rates)
        return Finding(
            "kepler-hit-rates",
            "note",
            f"{stated}: for ordinary global loads, the L2 hit rate is l2_l1_read_hit_rate.",
            "On Kepler, loads reach L2 through L1 whether or not L1 keeps them. Read-only loads (LDG, "
            "const __restrict__) take the texture path, which l2_texture_read_hit_rate covers. "
            "l1_cache_global_hit_rate stays 0 unless the code is built with -Xptxas -dlcm=ca.",
            "On today's GPUs both paths are lts__t_sectors_srcunit_tex_op_read, with _lookup_hit for hits.",
            dict(rates),
        )

    return check if rate_names else None
