"""A rule looks at a set of metric names once, and gives a check to run on each kernel's values."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from orchestrator.model.finding import Finding

Metrics = Mapping[str, object]
Check = Callable[[Metrics], Finding | None]

# What the details page and old versions call one counter.
L2_HIT_RATE = r"lts__t_sector_hit_rate\.pct|L2 Hit Rate|lts__request_total_sectors_hitrate_pct"
L1_LOAD_MISSES = r"l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_miss\.sum"
NVLINK_BYTES = r"nvl[rt]x__bytes\w*\.sum(\.per_second)?"


class MetricNames:
    """The names of the metrics that a kernel has, for a rule to search."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def matching(self, *patterns: str) -> list[str]:
        """The names that fit the first pattern which any name fits, shortest first."""
        for pattern in patterns:
            if found := list(filter(re.compile(pattern).fullmatch, self._names)):
                return sorted(found, key=len)
        return []


Rule = Callable[[MetricNames], Check | None]


class CounterValue(NamedTuple):
    """A counter's name with its value, as a finding quotes it."""

    name: str
    value: float


def number(metrics: Metrics, name: str) -> float | None:
    """A metric's value, or None where it is missing, NaN or not a number."""
    value = metrics.get(name)
    return value if isinstance(value, (int, float)) and value == value else None


def values_of(metrics: Metrics, names: Iterable[str]) -> list[CounterValue]:
    """Those of the named counters that have a number."""
    return [CounterValue(name, value) for name in names if (value := number(metrics, name)) is not None]


def first(metrics: Metrics, names: Iterable[str]) -> CounterValue | None:
    """The first of the named counters that has a number, or None."""
    for name in names:
        if (value := number(metrics, name)) is not None:
            return CounterValue(name, value)
    return None


def sibling(name: str, outcome: str) -> str:
    """A `_lookup_hit` or `_lookup_miss` counter with another outcome; an empty one gives the total."""
    return re.sub("_lookup_(hit|miss)", f"_lookup_{outcome}" if outcome else "", name)
