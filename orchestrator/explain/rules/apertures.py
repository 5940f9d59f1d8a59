"""Rules on host memory and other GPUs' memory."""

from orchestrator.explain.rules.names import (
    L1_LOAD_MISSES,
    NVLINK_BYTES,
    Check,
    CounterValue,
    MetricNames,
    Metrics,
    first,
    number,
    sibling,
    values_of,
)
from orchestrator.model.counters import L2_DEVICE, L2_SYSMEM, lookup
from orchestrator.model.finding import Finding

_SECTORS = "(sys)?lts__t_sectors"
_FROM_KERNEL = "lts__t_sectors_srcunit_tex"
_FEW = 0.05
# Counters without a source filter see some host traffic in any launch.
_LEAST_UNFILTERED_MISSES = 32


def sysmem_not_in_l2(names: MetricNames) -> Check | None:
    """Notes that accesses to host memory hardly ever hit L2, which is usual over PCIe."""
    miss_names = names.matching(
        rf"{_SECTORS}_srcunit_tex_aperture_sysmem\w*_lookup_miss\.sum",
        rf"{_SECTORS}\w*_aperture_sysmem\w*_lookup_miss\.sum",
    )
    pairs = [(name, sibling(name, "hit")) for name in miss_names if "op_write" not in name]
    total_names = names.matching(
        rf"{_SECTORS}_srcunit_tex_aperture_sysmem(_op_read)?\.sum",
        rf"{_SECTORS}\w*_aperture_sysmem(_op_read)?\.sum",
    )
    # The same cache's hits in any aperture are an upper bound on hits in this one.
    bounds = [
        (name, (name.replace(".sum", "_lookup_hit.sum"), f"{name.partition('lts__')[0]}{_FROM_KERNEL}_lookup_hit.sum"))
        for name in total_names
    ]

    def uncached(metrics: Metrics) -> tuple[CounterValue, CounterValue | None] | None:
        for miss_name, hit_name in pairs:
            misses, hits = number(metrics, miss_name), first(metrics, (hit_name,))
            least = 1 if "_op_" in miss_name or "srcunit_tex" in miss_name else _LEAST_UNFILTERED_MISSES
            if misses and misses >= least and (hits is None or hits.value <= _FEW * misses):
                return CounterValue(miss_name, misses), hits
        for total_name, hit_names in bounds:
            total, hits = number(metrics, total_name), first(metrics, hit_names)
            if total and hits and hits.value <= _FEW * total:
                return CounterValue(total_name, total), hits
        return None

    def check(metrics: Metrics) -> Finding | None:
        if number(metrics, "device__attribute_integrated") or (found := uncached(metrics)) is None:
            return None
        sectors, hits = found
        outcome = "missed L2" if hits is None else f"went through L2 with {hits.value:,.0f} hits"
        return Finding(
            "sysmem-not-in-l2",
            "note",
            f"{sectors.value:,.0f} sectors of host memory (sysmem) {outcome}.",
            "Over PCIe, L2 usually passes loads and atomics on pinned host memory through to the host and keeps "
            "no copy, so each one crosses the link. L1 does keep plain and read-only loads, though not volatile, "
            "cg or cv ones. Sysmem atomics count as hits at some addresses and as misses at others, at the "
            "same speed. Grace Hopper's L2 may keep host memory, and Spark and Jetson count all their memory as "
            "sysmem, so there these may be ordinary misses.",
            "Copy reused data to device memory. To tell what is cached, go by time and not by hits.",
            dict(filter(None, found)),
        )

    return check if pairs or bounds else None


def lacks_nvlink(metrics: Metrics) -> bool:
    """Whether ncu recorded that this GPU has no link."""
    links = first(metrics, ("nvlink__count_physical", "nvlink__count_logical", "nvlink__enabled_mask"))
    return links is not None and links.value == 0


def peer_counters_zero(names: MetricNames) -> Check | None:
    """Notes that L2's peer counters read 0, which does not rule out traffic over NVLink."""
    peer_names = names.matching(r"(sys)?lts__\w*(aperture_peer|_peer)\w*\.sum")
    nvlink_names = names.matching(NVLINK_BYTES)
    issued_names = names.matching(L1_LOAD_MISSES)
    only_l1 = all("srcunit_l1_" in name for name in peer_names)
    wrong_unit = "srcunit_l1 is not where a kernel's accesses are counted: that is srcunit_tex. " * only_l1

    def is_all_local(metrics: Metrics) -> bool:
        """Whether local memory accounts for everything that left L1, so that zero needs no explaining."""
        issued = first(metrics, issued_names)
        local = sum(lookup(metrics, name) or 0 for name in (L2_DEVICE, L2_SYSMEM))
        return issued is not None and local > 0 and local >= (1 - _FEW) * issued.value and not only_l1

    def check(metrics: Metrics) -> Finding | None:
        peer = first(metrics, peer_names)
        if peer is None or any(number(metrics, name) for name in peer_names):
            return None
        nvlink = max(values_of(metrics, nvlink_names), key=lambda reading: reading.value, default=None)
        if nvlink and nvlink.value:
            verdict, fix = (
                f"yet {nvlink.name} is {nvlink.value:,.0f}",
                "Measure this traffic with the NVLink counters.",
            )
        elif is_all_local(metrics) or lacks_nvlink(metrics):
            return None
        elif nvlink:
            verdict, fix = f"and so is {nvlink.name}: neither family saw peer traffic", ""
        else:
            verdict = "which does not show that no peer traffic took place"
            fix = f"Also collect nvlrx__bytes.sum, nvltx__bytes.sum and {_FROM_KERNEL}_aperture_peer.sum."
        return Finding(
            "peer-counters-zero",
            "note",
            f"{peer.name} is 0, {verdict}.",
            f"{wrong_unit}NVIDIA's forum says that the peer aperture counts peers reached over PCIe, and "
            "that NVLink traffic shows in nvlrx__ and nvltx__. ncu's own rules say that it counts both.",
            fix,
            dict(filter(None, (peer, nvlink))),
        )

    return check if peer_names else None


def background_traffic(names: MetricNames) -> Check | None:
    """Notes that srcnode_gpc's sysmem counts include the launch's own traffic."""
    wide_names = names.matching(r"(sys)?lts__t_(sectors|requests)_srcnode_gpc_aperture_sysmem(_lookup_\w+)?\.sum")

    def check(metrics: Metrics) -> Finding | None:
        counted = [reading for reading in values_of(metrics, wide_names) if reading.value]
        if not counted:
            return None
        return Finding(
            "background-traffic",
            "note",
            f"{counted[0].name} is {counted[0].value:,.0f}, and includes traffic that is not the kernel's.",
            "srcnode_gpc covers all that a launch makes the GPCs do, so even an empty kernel can count "
            "thousands of sysmem sectors. Requests and sectors are judged apart too: one store to sysmem "
            "can be a request that misses and four sectors that hit.",
            "Subtract an empty launch, or use the srcunit_tex counters.",
            dict(counted),
        )

    return check if wide_names else None
