"""What went wrong while a sweep ran, and so limits all of its answers."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.analysis.selection import where
from orchestrator.analysis.wording import some_of
from orchestrator.model.finding import Finding, Severity
from orchestrator.model.hardware import site_label
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row, had_shared_gpu, short_reason

_MOST_NAMED = 3


def failed_points(rows: Sequence[Row]) -> list[Finding]:
    """A problem that says how many points failed, and the commonest reason."""
    if not (failed := where(rows, status="failed")):
        return []
    reasons = Counter({row["point"]: short_reason(row) for row in failed}.values())
    reason, count = reasons.most_common(1)[0]
    total, ran = reasons.total(), len({row["point"] for row in rows if row["status"] != "skipped"})
    cause = f"{', most often' * (count < total)}: {reason}"
    return [
        Finding(
            "failed-points",
            "problem",
            f"{total:,} of {counted(ran, 'point')} failed{cause}.",
            "The other findings come from the rest.",
            "Each has its reason and the command that runs it again, in the report and in results.parquet.",
            {"failed": total, "points": ran},
        )
    ]


def shared_gpus(rows: Sequence[Row]) -> list[Finding]:
    """A problem that names the GPUs on which another process ran during the sweep."""
    if not (shared := [row for row in rows if had_shared_gpu(row)]):
        return []
    places = sorted({site_label(row["node"], row["gpu"], row["peer_gpu"]) for row in shared})
    named = some_of(places, _MOST_NAMED)
    points = len({row["point"] for row in shared})
    return [
        Finding(
            "shared-gpu",
            "problem",
            f"Another process was on {named} during {counted(points, 'point')}, so those may include its work.",
            fix="Run them again when the GPU is idle.",
            evidence={"points": points},
        )
    ]


def damage(record: Record, level: Severity) -> list[Finding]:
    """The finding on damaged journal lines, if it has this `level`: a problem until `resume` mends it, then a note."""
    if not record.damaged_at or (record.remaining == 0) != (level == "note"):
        return []
    lines = f"{counted(len(record.damaged_at), 'damaged line')}, from byte {record.damaged_at[0]:,}"
    if level == "note":
        return [Finding("damaged-journal", level, f"The journal has {lines}. What was lost has been measured again.")]
    summary = f"The journal has {lines}, so some points are missing."
    return [
        Finding("damaged-journal", level, summary, "Every other line is kept.", "`cachesweep resume` measures them.")
    ]
