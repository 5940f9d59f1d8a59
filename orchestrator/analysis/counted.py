"""Rows of users' own code. It declares no access pattern, so only its counters say what it did."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from orchestrator.analysis.selection import PATTERN, is_dense, setting_axes, setting_of
from orchestrator.analysis.subject import Subject
from orchestrator.analysis.traffic import Traffic, traffic_of
from orchestrator.analysis.wording import point_label
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import Gpu
from orchestrator.model.rows import Row


class CountedRow(NamedTuple):
    """A row with the traffic that its counters show."""

    row: Row
    traffic: Traffic
    is_warm: bool  # Whether the same kernel ran just before, so that its data had the chance to stay.

    @property
    def size(self) -> float:
        """An upper bound on the distinct bytes that it touched."""
        memory = self.row["allocated_bytes"] or self.row["footprint"]
        return min(memory or float("inf"), self.traffic.reads + self.traffic.writes + self.traffic.peer)

    def fits_l2(self, gpu: Gpu) -> bool:
        """Whether its data is small enough that L2 would surely keep it."""
        return self.size <= gpu.l2_bytes / 4


def is_probe(row: Row) -> bool:
    """Whether the experiments know its accesses: a chase, or a dense read or write with the built-in parameters."""
    pattern = row[PATTERN]
    return pattern == "chase" or (pattern in ("read", "write") and is_dense(row, pattern))


def has_probes(subject: Subject) -> bool:
    """Whether any row is of a workload whose accesses the experiments know."""
    return any(map(is_probe, subject.rows))


def counted_rows(rows: Iterable[Row]) -> list[CountedRow]:
    """The rows that have the default counters, other than those of `is_probe`."""
    found, launched = [], set()
    for row in rows:
        if not is_probe(row) and (traffic := traffic_of(row)):
            # A program's kernel is warm only from its second launch.
            is_first = row["timed"] == "ncu" and (row["point"], row["kernel"]) not in launched
            if is_first:
                launched.add((row["point"], row["kernel"]))
            found.append(CountedRow(row, traffic, row["cache_control"] == "none" and not is_first))
    return found


def largest(rows: Iterable[CountedRow]) -> CountedRow | None:
    """The row with the most traffic, where a launch's start and background traffic matter least."""
    return max(rows, key=lambda each: each.traffic.sectors, default=None)


def twins(
    subject: Subject, rows: Sequence[CountedRow], axis: str, one: str, other: str
) -> list[tuple[CountedRow, CountedRow]]:
    """Pairs that differ only in having `one` and `other` on this axis."""
    axes = [name for name in (*setting_axes(subject.record), "footprint", "launch") if name not in (axis, "host_numa")]
    others = {setting_of(each.row, axes): each for each in rows if each.row[axis] == other}
    pairs = ((each, others.get(setting_of(each.row, axes))) for each in rows if each.row[axis] == one)
    return [(first, second) for first, second in pairs if second]


def name_of(subject: Subject, row: Row, *without: str) -> str:
    """A row's label in a finding, without its profiler and the axes in `without`."""
    return point_label(subject.record.sweep, row, without=("profiler", *without))


def first_settled(*findings: Finding | None) -> Finding | None:
    """The first finding that is not inconclusive, or else the first of all."""
    given = [finding for finding in findings if finding]
    return next((finding for finding in given if finding.level != "inconclusive"), given[0] if given else None)


def settled_first(*findings: Finding | None) -> list[Finding]:
    """The findings in their order, but with the inconclusive ones last."""
    return sorted(filter(None, findings), key=lambda finding: finding.level == "inconclusive")
