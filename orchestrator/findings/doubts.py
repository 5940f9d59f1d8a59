"""Findings that every sweep gets: checks that failed, and GPUs that stand out."""

import re
from collections import defaultdict
from collections.abc import Sequence

from orchestrator.analysis.wording import point_label, quantity
from orchestrator.compare.outliers import Outlier, outliers_in
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import site_label
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

_PERCENTAGE = re.compile(r"(\d[\d,]*\.?\d*)%")
_MOST_PLACES = 8


def failed_checks(rows: Sequence[Row], record: Record) -> list[Finding]:
    failures: dict[str, list[tuple[Row, str]]] = defaultdict(list)
    for row in rows:
        for line in (row["failed_checks"] or "").splitlines():
            rule, _, message = line.partition(": ")
            failures[rule].append((row, message))
    findings = []
    for rule, failed in sorted(failures.items(), key=lambda item: -len(item[1])):
        row, message = max(failed, key=lambda failure: _size_pct(failure[1]) or 0)
        count, size = len({id(each) for each, _ in failed}), _size_pct(message)
        worst = "such as" if size is None else f"at worst by {size:,g}%, for"
        summary = (
            f"The {rule} check failed at {count:,} of {counted(len(rows), 'row')}, "
            f"{worst} {point_label(record.sweep, row)}."
        )
        evidence = {"rows": float(count)} | ({} if size is None else {"worst_pct": size})
        fix = "Each is in the failed_checks column of results.parquet."
        findings.append(Finding(rule, "problem", summary, message, fix, evidence))
    return findings


def _size_pct(message: str) -> float | None:
    """A check states its size as the last percentage of its message."""
    sizes = _PERCENTAGE.findall(message)
    return float(sizes[-1].replace(",", "")) if sizes else None


def odd_gpus(rows: Sequence[Row], record: Record) -> list[Finding]:
    by_place: dict[str, list[Outlier]] = defaultdict(list)
    for outlier in outliers_in(rows, record):
        by_place[site_label(outlier.node, outlier.gpu, outlier.peer_gpu)].append(outlier)
    findings = [_odd_place(place, found) for place, found in list(by_place.items())[:_MOST_PLACES]]
    if others := list(by_place)[_MOST_PLACES:]:
        summary = f"{counted(len(others), 'more GPU or pair stands', 'more GPUs or pairs stand')} out, by less."
        findings.append(Finding("outlier", "note", summary, ", ".join(others), evidence={"places": len(others)}))
    return findings


def _odd_place(place: str, found: Sequence[Outlier]) -> Finding:
    worst = found[0]
    return Finding(
        "outlier",
        "note",
        f"{place} stands out on {counted(len(found), 'curve')}: {quantity(worst.metric, worst.value)} against a "
        f"typical {quantity(worst.metric, worst.typical)} ({worst.difference_pct:+.1f}%) for {worst.curve}.",
        f"Typical is the median of every {worst.gpu_model} in this sweep, over the same kind of link.",
        "Look at its warnings and clocks, and run it again: another process or throttling has the same effect.",
        {"value": worst.value, "typical": worst.typical, "difference_pct": worst.difference_pct},
    )
