"""What a sweep's numbers say: the answers to its questions, then whatever casts doubt on them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestrator.analysis.questions import (
    counter_consistency,
    doubts,
    hierarchy,
    load_paths,
    overview,
    peer_caching,
    profiler_audit,
    store_hits,
    sysmem_caching,
)
from orchestrator.analysis.questions.subject import Subject
from orchestrator.analysis.readings import Reading, gpus_by_model, grouped, readings_of, where
from orchestrator.model.finding import Finding
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.sweep import Question

# Each gives at least one finding, and its verdict first.
_ANSWERS: dict[Question | None, Callable[[Subject], list[Finding]]] = {
    "hierarchy": hierarchy.answer,
    "peer_caching": peer_caching.answer,
    "sysmem_caching": sysmem_caching.answer,
    "store_hits": store_hits.answer,
    "load_paths": load_paths.answer,
    "counter_consistency": counter_consistency.answer,
    "profiler_audit": profiler_audit.answer,
    None: overview.answer,
}


def findings_of(record: Record) -> list[Finding]:
    """Most important first, and never empty: the first summary is the sweep's verdict."""
    rows = readings_of(record)
    measured = where(rows, status="ok")
    if not measured:
        return [_nothing_measured(rows)]
    questions: Sequence[Question | None] = record.sweep.questions or (None,)
    answers = [
        [replace(finding, summary=prefix + finding.summary) for finding in _ANSWERS[question](subject)]
        for question in questions
        for prefix, subject in _subjects(record, measured, question).items()
    ]
    return [
        *(answer[0] for answer in answers),
        *(finding for answer in answers for finding in answer[1:]),
        *doubts.failed_checks(measured, record),
        *doubts.odd_gpus(measured, record),
    ]


def _subjects(record: Record, rows: Sequence[Reading], question: Question | None) -> dict[str, Subject]:
    """By the words that tell each from the others."""
    gpus, subjects = gpus_by_model(record), {}
    by_model = grouped(rows, lambda row: row["gpu_model"])
    for model, alike in by_model.items():
        links = grouped(where(alike, aperture="peer"), lambda row: row["link"]) if question == "peer_caching" else {}
        for link, part in (links or {None: alike}).items():
            name = ", ".join(word for word in (model if len(by_model) > 1 else None, link) if word)
            subjects[f"{name}: " if name else ""] = Subject(record, gpus[model], part)
    return subjects


def _nothing_measured(rows: Sequence[Reading]) -> Finding:
    reasons = Counter((row["status"], (row["reason"] or "no reason given").partition("\n")[0]) for row in rows)
    if not reasons:
        summary = "Inconclusive: the sweep stopped before its first point."
        return Finding("nothing-measured", "inconclusive", summary, fix="Finish it with `cachesweep resume`.")
    (status, reason), count = reasons.most_common(1)[0]
    summary = f"Inconclusive: nothing was measured. {count:,} of {counted(len(rows), 'point')} {status}: {reason}"
    return Finding("nothing-measured", "inconclusive", summary.rstrip(".") + ".", evidence={"points": len(rows)})
