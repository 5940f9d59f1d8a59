"""A statement about measured numbers."""

from dataclasses import dataclass, field
from typing import Literal

# `problem`: the numbers cannot be trusted. `note`: they are right but easy to misread.
# `answer` and `inconclusive`: what the evidence does or does not settle.
Severity = Literal["problem", "note", "answer", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    rule: str
    level: Severity
    summary: str  # One sentence that quotes its numbers.
    detail: str = ""  # The cause, or what the numbers mean.
    fix: str = ""
    evidence: dict[str, float] = field(default_factory=dict)
