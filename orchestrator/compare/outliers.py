"""GPUs and pairs that stand out from the others of their model and link."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.analysis.selection import grouped, ok_rows, place_of, setting_axes, setting_of
from orchestrator.analysis.wording import label_of
from orchestrator.compare.costs import costs_of, with_programs_summed
from orchestrator.compare.shifts import shifts_between
from orchestrator.model.finding import RowKey, row_keys
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

# Of two that differ, neither is the odd one.
_LEAST_ALIKE = 3


@dataclass(frozen=True)
class Outlier:
    """A GPU or pair that differs from the others of its model and link on one curve."""

    node: str
    gpu: int
    peer_gpu: int | None
    gpu_model: str
    curve: str  # Its label.
    metric: str  # The column: latency_ns, bandwidth_gbps or time_ns.
    value: float
    typical: float  # The median of all such GPUs or pairs, at the same footprint.
    difference_pct: float
    row: RowKey  # The one that has `value`.


def outliers(record: Record) -> list[Outlier]:
    """A sweep's outliers, at most one for each place and curve, the largest difference first."""
    return outliers_in(ok_rows(record), record)


def outliers_in(rows: Sequence[Row], record: Record) -> list[Outlier]:
    """As `outliers`, for a caller that already has the sweep's ok rows."""
    axes = (*setting_axes(record), "kernel", "gpu_model", "link", "timed")
    placed = with_programs_summed(row for row in rows if place_of(row))
    groups = grouped(placed, lambda row: setting_of(row, axes)).values()
    found = [each for alike in groups if len(alike) >= _LEAST_ALIKE for each in _standing_out(alike, record)]
    return sorted(found, key=lambda outlier: -abs(outlier.difference_pct))


def _standing_out(alike: Sequence[Row], record: Record) -> Iterator[Outlier]:
    at_size = grouped(alike, lambda row: row["footprint"]).values()
    shared = [row for rows in at_size if len(set(map(place_of, rows))) >= _LEAST_ALIKE for row in rows]
    usual = costs_of(shared)
    for rows in grouped(shared, place_of).values():
        own = costs_of(rows)
        if usual and own and own.metric == usual.metric and (shifts := shifts_between(usual, own)):
            worst, row = max(shifts, key=lambda shift: abs(shift.change_pct)), rows[0]
            place = row["node"], row["gpu"], row["peer_gpu"], row["gpu_model"]
            label = label_of(record.sweep, row, without=("topology", "profiler"))
            (key,) = row_keys(next(each for each in rows if (each["footprint"] or 0) == worst.quoted_footprint))
            yield Outlier(*place, label, own.metric, worst.after, worst.before, worst.change_pct, key)
