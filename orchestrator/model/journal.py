"""The lines of a sweep's journal."""

import time
from typing import Literal

from orchestrator.model.base import Frozen, Source
from orchestrator.model.hardware import Node, Site
from orchestrator.model.outcome import Outcome
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Curve

FORMAT_VERSION = 1


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Start(Frozen):
    """The first line, and the first of each resume. Each plans afresh, so earlier skips no longer count."""

    line: Literal["start"] = "start"
    format: int = FORMAT_VERSION
    id: str
    at_ms: int
    cwd: str
    source: Source
    sweep: Sweep
    nodes: tuple[Node, ...]


class Entry(Frozen):
    """One batch's outcomes."""

    line: Literal["entry"] = "entry"
    at_ms: int
    site: Site | None
    curves: tuple[Curve, ...]
    outcomes: tuple[Outcome, ...]


class End(Frozen):
    line: Literal["end"] = "end"
    at_ms: int
    owed: int  # Points that were planned and have no outcome.


Line = Start | Entry | End
