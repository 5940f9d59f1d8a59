"""Findings that every sweep gets: checks that failed, points that did not settle, and GPUs that differ."""

from collections import defaultdict
from collections.abc import Sequence

from orchestrator.analysis.selection import grouped, where
from orchestrator.analysis.wording import point_label
from orchestrator.compare.outliers import Outlier, outliers_in
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.hardware import site_label
from orchestrator.model.numbers import percent, percent_change, quantity
from orchestrator.model.outcome import FORMAT_1_METHODS
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import FailedCheck, Row, checks_of
from orchestrator.model.sizes import format_size_range
from orchestrator.model.topology import FLOATING_WORDS, PAIR_WORDS

_MOST_PLACES = 8
_UNSTEADY = {
    "edge": (
        "cache-edge",
        (
            "sits on a cache's edge, where equal launches hit differently",
            "sit on a cache's edge, where equal launches hit differently",
        ),
        "Each was counted five times, and its counters are the medians. Hits and misses come from different "
        "passes, so here they need not add up.",
    ),
    "unsettled": (
        "unsettled",
        ("had not settled when it was measured", "had not settled when they were measured"),
        "The time still drifted from launch to launch after all the priming that timing.budget_ms allows.",
    ),
}


def failed_checks(rows: Sequence[Row], record: Record) -> list[Finding]:
    """A finding for each rule that some row failed, with its worst row. The commonest comes first."""
    failures: dict[str, list[tuple[Row, FailedCheck]]] = defaultdict(list)
    for row in rows:
        for check in checks_of(row):
            failures[check.rule].append((row, check))
    findings = []
    for rule, failed in sorted(failures.items(), key=lambda item: -len(item[1])):
        row, check = max(failed, key=lambda failure: abs(failure[1].off_pct or 0))
        count, size = len({id(each) for each, _ in failed}), check.off_pct and abs(check.off_pct)
        worst = "such as" if size is None else f"at worst by {percent(size)}, for"
        summary = (
            f"The {rule} check failed at {count:,} of {counted(len(rows), 'row')}, "
            f"{worst} {point_label(record.sweep, row)}."
        )
        evidence = {"rows": float(count)} | ({} if size is None else {"worst_pct": size})
        fix = "Each is in the failed_checks column of results.parquet."
        findings.append(Finding(rule, "problem", summary, check.message, fix, evidence, row_keys(row)))
    return findings


def old_method(rows: Sequence[Row]) -> list[Finding]:
    """A note where release 0.1 timed the sweep, by a method that is no longer used."""
    if not (old := where(rows, timed=FORMAT_1_METHODS)):
        return []
    return [
        Finding(
            "format-1-times",
            "note",
            "cachesweep 0.1 timed this sweep by the difference between two launches, and counted a third.",
            "The timed column names each row's method. Short launches read about 0.9 us low, and a warm row's "
            "counters need not show what served its timed launches, so no cache level gets a bandwidth.",
            "Run it again for times and counters of the same launch.",
            {"rows": len(old)},
        )
    ]


def unsteady_points(rows: Sequence[Row]) -> list[Finding]:
    """A note for the points on a cache's edge, and one for those whose time had not settled."""
    findings = []
    for state, (rule, verbs, detail) in _UNSTEADY.items():
        if found := list({row["point"]: row for row in where(rows, cache_state=state)}.values()):
            sizes = [row["footprint"] for row in found if row["footprint"]]
            span = f" ({format_size_range(min(sizes), max(sizes))})" if sizes else ""
            summary = f"{counted(len(found), 'point')}{span} {verbs[len(found) > 1]}."
            detail += f" Their cache_state is {state}, and no level's bandwidth comes from them."
            findings.append(Finding(rule, "note", summary, detail, evidence={"points": len(found)}))
    return findings


def mixed_gpus(rows: Sequence[Row]) -> list[Finding]:
    """A note where one topology's rows came from several GPUs, so that a difference between them may be the GPUs'."""

    def kind_of(row: Row) -> tuple[str, str, str | None]:
        return row["topology"], row["gpu_model"], row["link"] if row["topology"] in PAIR_WORDS else None

    findings = []
    for (topology, model, link), alike in grouped(where(rows, topology=FLOATING_WORDS), kind_of).items():
        places = sorted({site_label(row["node"], row["gpu"], row["peer_gpu"] if link else None) for row in alike})
        if len(places) > 1:
            kind = "pairs" if link else "GPUs"
            findings.append(
                Finding(
                    "several-gpus",
                    "note",
                    f"The rows of topology={topology} come from {len(places):,} different {model} {kind}, "
                    "so a small difference between rows may be the GPUs'.",
                    f"Each row names its own, such as {' and '.join(places[:2])}.",
                    "To compare variants on one GPU, run them in one sweep with grid.topology=single.",
                    {"gpus": len(places)},
                )
            )
    return findings


def odd_gpus(rows: Sequence[Row], record: Record) -> list[Finding]:
    """A note for each GPU or pair that stands out from the others of its model and link."""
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
    value, typical = (
        quantity(worst.metric, each, (worst.value, worst.typical)) for each in (worst.value, worst.typical)
    )
    return Finding(
        "outlier",
        "note",
        f"{place} stands out on {counted(len(found), 'curve')}: {value} against a typical {typical} "
        f"({percent_change(worst.difference_pct)}) for {worst.curve}.",
        f"Typical is the median of every {worst.gpu_model} in this sweep, over the same kind of link.",
        "Look at its warnings and clocks, and run it again: another process or throttling has the same effect.",
        {"value": worst.value, "typical": worst.typical, "difference_pct": worst.difference_pct},
        (worst.row,),
    )
