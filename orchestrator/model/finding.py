"""A statement about measured numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# `problem`: the numbers cannot be trusted. `note`: they are right but easy to misread.
# `answer` and `inconclusive`: what the evidence does or does not settle.
Severity = Literal["problem", "note", "answer", "inconclusive"]


@dataclass(frozen=True)
class RowKey:
    """Names one row of results.parquet by its columns of these names."""

    curve: str
    point: str
    launch: int | None = None  # Only a program's point has several rows, one for each kernel launch.


@dataclass(frozen=True)
class Finding:
    """One thing that a sweep or a profile shows, in words and as data."""

    rule: str
    level: Severity
    summary: str  # One sentence that quotes its numbers.
    detail: str = ""  # The cause, or what the numbers mean.
    fix: str = ""
    evidence: dict[str, float] = field(default_factory=dict)
    quoted: tuple[RowKey, ...] = ()  # The rows behind its numbers, which a cut table or plot should keep.

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Finding":
        """From an entry of findings.json, where null stands for a number that is not finite."""
        evidence = {name: math.nan if number is None else number for name, number in saved["evidence"].items()}
        quoted = tuple(RowKey(**key) for key in saved.get("quoted", ()))
        return cls(**{**saved, "evidence": evidence, "quoted": quoted})


def row_keys(*rows: Mapping[str, Any] | None) -> tuple[RowKey, ...]:
    """The keys of these rows, in order and each once, for `Finding.quoted`. Skips None."""
    return tuple(dict.fromkeys(RowKey(row["curve"], row["point"], row["launch"]) for row in rows if row))
