"""What went wrong in a sweep, gathered by cause."""

from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from orchestrator.analysis.row_views import views_of
from orchestrator.model.plurals import counted
from orchestrator.model.rows import checks_of

Kind = Literal["failed", "skipped", "check", "warning"]
_COLUMNS: dict[Kind, str] = {
    "failed": "reason",
    "skipped": "reason",
    "check": "failed_checks_json",
    "warning": "warnings",
}


@dataclass(frozen=True)
class Trouble:
    """The points that share one cause."""

    cause: str
    rows: pd.DataFrame  # One a point, with a failed check's own numbers under MESSAGE.


MESSAGE = "#message"


def troubles_of(results: pd.DataFrame, kind: Kind, most: int) -> tuple[list[Trouble], int]:
    """The commonest causes first, and how many more causes there are."""
    column = _COLUMNS[kind]
    is_status = kind in ("failed", "skipped")
    is_affected = results["status"] == kind if is_status else results[column].notna()
    if not is_affected.any():
        return [], 0
    rows = results[is_affected]
    if kind == "check":
        found = [[(check.rule, check.message) for check in checks_of(row)] for row in views_of(rows)]
    elif is_status:
        found = [[(reason, "")] for reason in rows[column].fillna("No reason was given.")]
    else:
        found = [[(line, "") for line in text.split("\n")] for text in rows[column]]
    causes, messages = zip(*chain.from_iterable(found), strict=True)
    rows = rows.iloc[np.repeat(range(len(rows)), list(map(len, found)))]
    rows = rows.assign(**{"#cause": causes, MESSAGE: messages}).drop_duplicates(["#cause", "point"])
    counts = rows["#cause"].value_counts()
    troubles = [Trouble(str(cause), rows[rows["#cause"] == cause]) for cause in counts.index[:most]]
    return troubles, len(counts) - len(troubles)


def tally(results: pd.DataFrame) -> str:
    """How many points were ok, skipped and failed, as a sentence."""
    statuses = results[["point", "status"]].drop_duplicates("point")["status"]
    counts = statuses.value_counts()
    parts = ", ".join(f"{counts.get(status, 0):,} {status}" for status in ("ok", "skipped", "failed"))
    return f"{counted(len(statuses), 'point')}: {parts}."


def unfinished_notice(remaining: int | None) -> str:
    """Empty for a finished sweep. `remaining` is None for one that never wrote its end."""
    if remaining is None:
        return "Unfinished: this sweep was cut off, or is still running."
    return f"Unfinished: {counted(remaining, 'point')} still to run." if remaining else ""
