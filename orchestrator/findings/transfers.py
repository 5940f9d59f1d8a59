"""What each kind of transfer reaches, where it is slowest, and how its sum divides."""

from collections.abc import Sequence
from operator import itemgetter

from orchestrator.analysis.selection import grouped, place_of, setting_axes, setting_of
from orchestrator.analysis.subject import Subject
from orchestrator.analysis.wording import link_suffix, place_name, sized_label
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.numbers import percent, rate
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row, part_rates
from orchestrator.model.sizes import format_size

_MOST_SETTINGS = 12


def transfer_findings(subject: Subject, rows: Sequence[Row]) -> list[Finding]:
    """A finding for each setting of the transfers in `rows`, at its largest footprint."""
    axes = (*setting_axes(subject.record), "link")
    settings = list(grouped(rows, lambda row: setting_of(row, axes)).values())
    findings = [_finding(subject, alike) for alike in settings[:_MOST_SETTINGS]]
    if (more := len(settings) - _MOST_SETTINGS) > 0:
        findings.append(Finding("transfer-rate", "note", f"The report's curves have {counted(more, 'more setting')}."))
    return findings


def _finding(subject: Subject, rows: Sequence[Row]) -> Finding:
    largest = max(row["footprint"] or 0 for row in rows)
    ranked = sorted((row for row in rows if (row["footprint"] or 0) == largest), key=itemgetter("bandwidth_gbps"))
    low, high = ranked[0], ranked[-1]
    label = sized_label(subject.record.sweep, low) + link_suffix(low)
    evidence = {"lowest bandwidth_gbps": low["bandwidth_gbps"], "highest bandwidth_gbps": high["bandwidth_gbps"]}
    if place_of(low) != place_of(high):
        span = " to ".join(
            f"{rate(row['bandwidth_gbps'], among=evidence.values())} ({place_name(row)})" for row in (low, high)
        )
        summary = f"{label} runs from {span}."
        return Finding("transfer-rate", "answer", summary, _parts(low), "", evidence, row_keys(low, high))
    summary = f"{label} reaches {rate(low['bandwidth_gbps'])}{_of_peak(subject, low)}. {_parts(low)}".strip()
    slow = [row["footprint"] for row in rows if 2 * row["bandwidth_gbps"] < low["bandwidth_gbps"]]
    if slow:
        summary += f" Copies of up to {format_size(max(slow))} get under half of that."
    detail = "Each byte counts once, though a copy within the GPU reads it and writes it." * (
        low["aperture"] == "device"
    )
    return Finding("transfer-rate", "answer", summary, detail, "", evidence | part_rates(low), row_keys(low))


def _of_peak(subject: Subject, row: Row) -> str:
    if row["aperture"] != "sysmem" or part_rates(row) or not (peak := subject.gpu.pcie_peak_gbps):
        return ""
    return f", {percent(100 * row['bandwidth_gbps'] / peak)} of PCIe's {rate(peak)}"


def _parts(row: Row) -> str:
    """A sentence on how the rate divides: by GPU where there are several, and else by direction."""
    parts = {name.removesuffix("_gbps"): gbps for name, gbps in part_rates(row).items()}
    of_gpus = {name: gbps for name, gbps in sorted(parts.items()) if name.removeprefix("gpu").isdecimal()}
    shown = of_gpus if len(of_gpus) > 1 else {name: parts[name] for name in ("read", "write") if name in parts}
    words = ", ".join(f"{name} {rate(gbps, among=shown.values())}" for name, gbps in shown.items())
    return f"That is the sum of {words}." if shown else ""
