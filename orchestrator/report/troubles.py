"""What went wrong in a sweep, gathered by cause."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from orchestrator.model.plurals import counted

Kind = Literal["failed", "skipped", "check", "warning"]
_COLUMNS: dict[Kind, str] = {"failed": "reason", "skipped": "reason", "check": "failed_checks", "warning": "warnings"}


@dataclass(frozen=True)
class Trouble:
    cause: str
    rows: pd.DataFrame  # One a point, with that point's own words under MESSAGE.


MESSAGE = "#message"


def troubles_of(results: pd.DataFrame, kind: Kind, most: int) -> tuple[list[Trouble], int]:
    """The commonest causes first, and how many more causes there are."""
    column = _COLUMNS[kind]
    if kind in ("failed", "skipped"):
        rows = results[results["status"] == kind]
        rows = rows.assign(**{MESSAGE: rows[column].fillna("No reason was given.")})
    else:
        rows = results[results[column].notna()]
        rows = rows.assign(**{MESSAGE: rows[column].str.split("\n")}).explode(MESSAGE)
    if rows.empty:
        return [], 0
    # A failed check begins with its rule, and goes on with numbers that differ at every point.
    causes = rows[MESSAGE].str.partition(":")[0] if kind == "check" else rows[MESSAGE]
    rows = rows.assign(**{"#cause": causes.to_numpy()}).drop_duplicates(["#cause", "point"])
    counts = rows["#cause"].value_counts()
    troubles = [Trouble(str(cause), rows[rows["#cause"] == cause]) for cause in counts.index[:most]]
    return troubles, len(counts) - len(troubles)


def tally(results: pd.DataFrame) -> str:
    statuses = results[["point", "status"]].drop_duplicates("point")["status"]
    counts = statuses.value_counts()
    parts = ", ".join(f"{counts.get(status, 0):,} {status}" for status in ("ok", "skipped", "failed"))
    return f"{counted(len(statuses), 'point')}: {parts}."


def unfinished_notice(remaining: int | None) -> str:
    if remaining is None:
        return "Unfinished: this sweep was cut off, or is still running."
    return f"Unfinished: {counted(remaining, 'point')} still to run." if remaining else ""
