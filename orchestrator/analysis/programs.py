"""Adds up the kernel launches of a point that has a row for each, such as a program's."""

from collections.abc import Sequence
from functools import lru_cache

from orchestrator.analysis.rates import derived_rates
from orchestrator.model.counters import is_counter, over_kernels
from orchestrator.model.outcome import is_transfer
from orchestrator.model.rows import CEILING_COLUMNS, RATE_COLUMNS, Row, check_columns, checks_of

_OF_ONE_LAUNCH = dict.fromkeys(
    (
        *("kernel", "launch", "launched_kernels", "spread_pct", "latency_cycles", "latency_ns"),
        *("bytes_moved", "bandwidth_gbps", "declared_flops", "asked_bytes_pct", "serving_level", "limited_by"),
        *RATE_COLUMNS,
        *CEILING_COLUMNS.values(),
    )
)


def launches_summed(launches: Sequence[Row]) -> Row:
    """One row for these launches of one point, with their total time and counters and all their failed checks.

    Hit rates come from the totals, and the noise is the noisiest launch's. A total is None if a launch lacks its part.
    So is whatever describes only one launch, such as its kernel and its bandwidth.
    """
    times = [row.get("time_ns") for row in launches]
    noises = [noise for row in launches if (noise := row.get("noise_pct")) is not None]
    totals = {"time_ns": sum(filter(None, times)) if all(times) else None, "noise_pct": max(noises, default=None)}
    checks = check_columns([check for row in launches for check in checks_of(row)])
    return {**launches[0], **_OF_ONE_LAUNCH, **_counted(launches), **totals, **checks}


def _counted(launches: Sequence[Row]) -> dict[str, float | None]:
    """The total counters and their hit rates. No profiler counts a copy or a memset, so those are left out."""
    kernels = [row for row in launches if not is_transfer(row["kernel"])]
    if not kernels or not (names := _counters_among(tuple(kernels[0]))):
        return {}
    counters = over_kernels([{name: row.get(name) for name in names} for row in kernels])
    return {**counters, **derived_rates(counters)}


@lru_cache(maxsize=16)
def _counters_among(columns: tuple[str, ...]) -> list[str]:
    return list(filter(is_counter, columns))
