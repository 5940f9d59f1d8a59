"""What the rows support when a sweep asks no question."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

from orchestrator.analysis.kernel_findings import kernel_findings
from orchestrator.analysis.levels import levels_in
from orchestrator.analysis.selection import PATTERN, grouped, setting_axes
from orchestrator.analysis.subject import Subject
from orchestrator.analysis.wording import point_label
from orchestrator.experiments import hierarchy
from orchestrator.findings.transfers import transfer_findings
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.numbers import quantity
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row

_METRICS = {"bandwidth_gbps": "Bandwidth", "latency_ns": "Latency", "time_ns": "Kernel time"}


def answer(subject: Subject) -> list[Finding]:
    """The cache levels, each kernel's limit or the range of its speed, and each transfer's rate."""
    by_kind = grouped(subject.rows, lambda row: row[PATTERN] == "transfer")
    of_kernels = _of_kernels(replace(subject, rows=by_kind[False])) if False in by_kind else []
    return of_kernels + transfer_findings(subject, by_kind.get(True, []))


def _of_kernels(subject: Subject) -> list[Finding]:
    has_latencies = subject.record.results["latency_cycles"].notna().any()
    levels = levels_in(subject.rows, subject.gpu, setting_axes(subject.record)) if has_latencies else []
    level_findings = hierarchy.level_findings(levels, subject.gpu) if len(levels) > 1 else []
    # Nobody asked, so what the sweep leaves open about the levels is not worth saying.
    findings = [finding for finding in level_findings if finding.level != "inconclusive"]
    of_kernels = kernel_findings(subject)
    left = subject.rows
    if any(finding.rule == "kernel-limit" for finding in of_kernels):
        findings, of_kernels = findings + of_kernels, []
        left = [row for row in left if row["latency_ns"]] if has_latencies else []
    for metric in _METRICS:
        if having := [row for row in left if row[metric] is not None]:
            findings.append(_extremes(subject, having, metric))
        left = [row for row in left if row[metric] is None]
    findings += of_kernels
    untimed = f"{counted(len(subject.rows), 'row')} measured, none with a time."
    return findings or [Finding("overview", "note", untimed, "The counters are in results.parquet.")]


def _extremes(subject: Subject, rows: Sequence[Row], metric: str) -> Finding:
    low, high = min(rows, key=itemgetter(metric)), max(rows, key=itemgetter(metric))
    labels = [point_label(subject.record.sweep, row) for row in (low, high)]
    if low is not high and labels[0] == labels[1] and low["launch"] is not None:  # A program repeats a kernel.
        labels = [f"{labels[0]}, launch {row['launch']}" for row in (low, high)]
    lowest, highest = (
        f"{quantity(metric, row[metric], among=[low[metric]])} ({label})"
        for row, label in zip((low, high), labels, strict=True)
    )
    span = f"is {lowest}" if low is high else f"runs from {lowest} to {highest}"
    evidence = {f"lowest {metric}": low[metric], f"highest {metric}": high[metric]}
    detail = f"Over {counted(len(rows), 'row')}."
    rule = f"{metric.partition('_')[0]}-range"
    return Finding(rule, "answer", f"{_METRICS[metric]} {span}.", detail, "", evidence, row_keys(low, high))
