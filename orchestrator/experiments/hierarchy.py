"""Each cache level's size, latency and bandwidth."""

from collections.abc import Sequence

from orchestrator.analysis.counted import has_probes
from orchestrator.analysis.kernel_findings import kernel_findings
from orchestrator.analysis.levels import LEAST_OF_UNDIVIDED_L2, CacheLevel, levels_in
from orchestrator.analysis.selection import setting_axes
from orchestrator.analysis.subject import Subject, inconclusive, known
from orchestrator.analysis.wording import listed
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import Gpu
from orchestrator.model.numbers import duration, percent, rate
from orchestrator.model.sizes import format_size, format_size_range

X_AXIS = "footprint"
_RULE = "cache-levels"
_A_CURVE = (
    "grid.workload=[chase,read] grid.load=[ca,cg] grid.aperture=device grid.cache_control=none "
    "grid.footprint=16KiB..4xL2:30 refine=true"
)


def answer(subject: Subject) -> list[Finding]:
    """The levels that the latency curve shows. For users' own kernels, the sizes at which each level serves them."""
    levels = levels_in(subject.rows, subject.gpu, setting_axes(subject.record))
    if len(levels) > 1:
        return level_findings(levels, subject.gpu)
    # Other code has no latency curve, but its counters show the sizes at which each level serves it.
    if not levels and not has_probes(subject):
        own = kernel_findings(subject)
        if any(finding.rule == "kernel-limit" for finding in own):
            return own
    if levels:
        why = f"latency has one plateau, {levels[0].name} at {levels[0].latency_cycles:,.0f} cycles, so no size shows"
    else:
        why = "no warm latency curve on device memory has a plateau, and cache sizes come from those"
    return [inconclusive(_RULE, why, _A_CURVE)]


def level_findings(levels: Sequence[CacheLevel], gpu: Gpu) -> list[Finding]:
    """Findings on the sizes and bandwidths of two or more levels, on L2's halves, and on levels not seen."""
    findings = (_sizes(levels), _bandwidths(levels, gpu), _l2_shape(levels, gpu), _unseen(levels))
    return [finding for finding in findings if finding]


def _end(level: CacheLevel) -> str:
    assert level.end_range
    return format_size_range(*level.end_range)


def _sizes(levels: Sequence[CacheLevel]) -> Finding:
    first, *middle, last = levels
    ends = [f"{first.name} ends at {_end(first)} ({first.latency_cycles:,.0f} cycles)"]
    ends += [f"{level.name} at {_end(level)} ({level.latency_cycles:,.0f})" for level in middle]
    reads = f" and reads at {rate(last.bandwidth_gbps)}" if last.bandwidth_gbps else ""
    summary = f"{', '.join(ends)}; {last.name} takes {last.latency_cycles:,.0f} cycles{reads}."
    times = [level.latency_ns for level in levels if level.latency_ns]
    plateaus = (
        f"{level.name} from {format_size(level.start_bytes)} ({duration(level.latency_ns, among=times)})"
        for level in levels
        if level.start_bytes and level.latency_ns
    )
    detail = (
        "A level ends at the largest footprint where a chain of dependent loads on one SM still has that level's "
        f"latency. Between plateaus, two levels share the loads. The plateaus: {', '.join(plateaus)}."
    )
    evidence = {
        f"{level.name} {name}": number
        for level in levels
        for name, number in known(
            end_bytes=level.end_bytes, beyond_bytes=level.beyond_bytes, latency_cycles=level.latency_cycles
        ).items()
    }
    return Finding(_RULE, "answer", summary, detail, evidence=evidence)


def _bandwidths(levels: Sequence[CacheLevel], gpu: Gpu) -> Finding:
    rates = {level.name: level.bandwidth_gbps for level in levels if level.bandwidth_gbps}
    if not rates:
        return inconclusive(
            "level-bandwidth", "no warm read has counters that show one level serving it", f"{_A_CURVE} and a profiler"
        )
    parts = [f"{rate(gbps, among=rates.values())} from {name}" for name, gbps in rates.items()]
    peak = ""
    if "DRAM" in rates and gpu.dram_peak_gbps:
        share = percent(100 * rates["DRAM"] / gpu.dram_peak_gbps)
        peak = f", {share} of the bus's {rate(gpu.dram_peak_gbps, among=rates.values())}"
    detail = (
        "Each is the median of the three fastest reads whose counters show that this level served the bytes. "
        f"A read is split across {gpu.sms} SMs, so ca loads stay in L1 up to {gpu.sms} times its size."
    )
    if unserved := [level.name for level in levels if not level.bandwidth_gbps]:
        detail += f" No read was served by {' or '.join(unserved)} alone."
    evidence = {f"{name} bandwidth_gbps": gbps for name, gbps in rates.items()}
    return Finding("level-bandwidth", "answer", f"All SMs together read {listed(parts)}{peak}.", detail, "", evidence)


def _l2_shape(levels: Sequence[CacheLevel], gpu: Gpu) -> Finding | None:
    by_name, reported = {level.name: level for level in levels}, format_size(gpu.l2_bytes)
    near, far, whole = by_name.get("near L2"), by_name.get("far L2"), by_name.get("L2")
    if near and far and near.latency_cycles and far.latency_cycles:
        return Finding(
            "l2-halves",
            "note",
            f"One SM gets L2's best latency from only {_end(near)} of the {reported} that the driver reports; "
            f"past that a load takes {far.latency_cycles / near.latency_cycles:.1f} times as long.",
            "Two plateaus inside L2's size are the sign of an L2 in two halves. A load that misses in the SM's own "
            "half and hits in the other counts as a miss under srcunit_tex, although it never reaches DRAM. On the "
            "second plateau half of one SM's loads do that, and the others go to DRAM. experiment=atlas times a far "
            "hit alone.",
            evidence=known(near_l2_bytes=near.end_bytes, beyond_bytes=near.beyond_bytes, l2_bytes=gpu.l2_bytes),
        )
    if whole and whole.beyond_bytes and whole.beyond_bytes < LEAST_OF_UNDIVIDED_L2 * gpu.l2_bytes:
        why = f"latency rises at {_end(whole)}, well inside the {reported} of L2, but no second plateau shows"
        return inconclusive("l2-halves", why, "more footprints, such as grid.footprint=0.25xL2..2xL2:20 refine=true")
    return None


def _unseen(levels: Sequence[CacheLevel]) -> Finding | None:
    missing = [name for name in ("L1", "L2", "DRAM") if not any(level.name.endswith(name) for level in levels)]
    if not missing:
        return None
    return inconclusive("unseen-levels", f"the latency curve has no plateau for {listed(missing)}", _A_CURVE)
