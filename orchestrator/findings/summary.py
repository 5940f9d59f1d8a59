"""What a sweep's numbers say: the answers to its questions, then whatever casts doubt on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orchestrator import experiments
from orchestrator.analysis.selection import gpus_by_model, grouped, rows_in, where
from orchestrator.analysis.subject import Subject
from orchestrator.findings import doubts, overview, troubles
from orchestrator.findings.instructions import instruction_findings
from orchestrator.model.finding import Finding
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row, short_reason
from orchestrator.model.verdict import Verdict


def findings_of(record: Record, verdict: Verdict | None = None, surveyed: Sequence[Finding] = ()) -> list[Finding]:
    """A sweep's findings, the most important first. There is always one, and its summary is the sweep's verdict.

    An answer from part of the points, or from a GPU that was shared, comes after the finding that says so.
    """
    rows = rows_in(record)
    measured = where(rows, status="ok")
    judged = verdict.findings if verdict else []
    if not measured:
        return [*judged, _nothing_measured(rows), *troubles.damage(record, "problem")]
    asked = {
        name: each.answer for name, each in experiments.named(record.sweep.questions).items() if hasattr(each, "answer")
    }
    answers = [
        [replace(finding, summary=prefix + finding.summary) for finding in answer(subject)]
        for question, answer in (asked if asked or verdict or surveyed else {"": overview.answer}).items()
        for prefix, subject in _subjects(record, measured, question).items()
    ]
    return [
        *judged,
        *troubles.failed_points(rows),
        *troubles.shared_gpus(measured),
        *troubles.damage(record, "problem"),
        *surveyed,
        *(answer[0] for answer in answers),
        *(finding for answer in answers for finding in answer[1:]),
        *doubts.failed_checks(measured, record),
        *instruction_findings(measured, record),
        *doubts.old_method(measured),
        *(() if surveyed else doubts.unsteady_points(measured)),
        *doubts.mixed_gpus(measured),
        *(() if verdict else doubts.odd_gpus(measured, record)),
        *troubles.damage(record, "note"),
    ]


def _subjects(record: Record, rows: Sequence[Row], question: str) -> dict[str, Subject]:
    """One for each GPU model, and for peers each link, by the prefix that its findings get."""
    gpus, subjects = gpus_by_model(record), {}
    by_model = grouped(rows, lambda row: row["gpu_model"])
    for model, alike in by_model.items():
        links = grouped(alike, lambda row: row["link"]) if question == "peer_caching" else {}
        links.pop(None, None)
        for link, part in (links or {None: alike}).items():
            name = ", ".join(word for word in (model if len(by_model) > 1 else None, link) if word)
            subjects[f"{name}: " if name else ""] = Subject(record, gpus[model], part)
    return subjects


def _nothing_measured(rows: Sequence[Row]) -> Finding:
    reasons = Counter((row["status"], short_reason(row)) for row in rows)
    if not reasons:
        summary = "Inconclusive: the sweep stopped before its first point."
        return Finding("nothing-measured", "inconclusive", summary, fix="Finish it with `cachesweep resume`.")
    (status, reason), count = reasons.most_common(1)[0]
    summary = f"Inconclusive: nothing was measured. {count:,} of {counted(len(rows), 'point')} {status}: {reason}."
    return Finding("nothing-measured", "inconclusive", summary, evidence={"points": len(rows)})
