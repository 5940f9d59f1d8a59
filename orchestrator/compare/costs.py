"""One curve's cost by footprint, in the form that is compared with another's."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from orchestrator.analysis.programs import launches_summed
from orchestrator.analysis.selection import grouped
from orchestrator.model.rows import Row, check_columns

# What two runs differ by, however steady the samples within each: a launch's own cost varies.
_JITTER_NS = {"timestamps": 64.0, "events": 500.0, "ncu": 500.0, "launch": 400.0}
# ncu times a launch once, so it comes with no noise of its own.
_ASSUMED_NOISE = 0.007
_SIGMA_PER_MEDIAN_DEVIATION = 1.4826


class Estimate(NamedTuple):
    """A curve's value at one footprint, and how far it can be trusted."""

    value: float  # Of the series' metric.
    noise: float  # The standard error, as a fraction.
    jitter: float  # A difference that more samples would not remove, as a fraction.


class Costs(NamedTuple):
    """A curve's latency, bandwidth or time at each footprint."""

    metric: str  # latency_ns, bandwidth_gbps or time_ns.
    estimates: dict[int, Estimate]  # By rising footprint, which is 0 for a workload that has none.


def costs_of(rows: Sequence[Row]) -> Costs | None:
    """The costs of a curve's rows, if any is timed. Rows at one footprint give their median, and scatter is noise."""
    for metric in ("latency_ns", "bandwidth_gbps", "time_ns"):
        if usable := [row for row in rows if (row[metric] or 0) > 0 and (row["time_ns"] or 0) > 0]:
            at_size = grouped(usable, lambda row: row["footprint"] or 0)
            return Costs(metric, {size: _pooled(at_size[size], metric) for size in sorted(at_size)})
    return None


def _pooled(rows: Sequence[Row], metric: str) -> Estimate:
    estimates = [
        Estimate(
            row[metric],
            _ASSUMED_NOISE if row["noise_pct"] is None else row["noise_pct"] / 100,
            _JITTER_NS.get(row["timed"], 0) / row["time_ns"],
        )
        for row in rows
    ]
    if len(estimates) == 1:
        return estimates[0]
    value, noise, jitter = map(median, zip(*estimates, strict=True))
    scatter = _SIGMA_PER_MEDIAN_DEVIATION * median(abs(estimate.value / value - 1) for estimate in estimates)
    return Estimate(value, max(noise, scatter), jitter)


def with_programs_summed(rows: Iterable[Row]) -> list[Row]:
    """A program's launches become one row for all of them and, if it has several kernels, one for each.

    Launch numbers shift when a kernel is added, and a library may pick another kernel on another driver.
    """
    kept: list[Row] = []
    launches: list[Row] = []
    for row in rows:
        (kept if row["kernel"] is None else launches).append(row)
    for of_point in grouped(launches, lambda row: row["point"]).values():
        by_kernel = grouped(of_point, lambda row: row["kernel"])
        for kernel, part in ({None: of_point} | (by_kernel if len(by_kernel) > 1 else {})).items():
            summed = launches_summed(part)
            # Only the row for all launches keeps the failed checks, so that each is reported once.
            kept.append({**summed, "kernel": kernel, **check_columns([])} if kernel else summed)
    return kept
