"""The counters that confirm figures, and the forms that several figures share."""

from collections.abc import Iterable, Sequence
from statistics import median

from orchestrator.model.atlas import CounterCheck, Figure, Plot
from orchestrator.model.counters import lookup
from orchestrator.model.rows import Row

TEXTURE_LOADS = "l1tex__t_sectors_pipe_tex.sum"
SHARED_LOADS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum"
SHARED_STORES = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum"
CLUSTER_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_dshared.sum"
CONSTANT_LOADS, CONSTANT_MISSES = "idc__requests.sum", "idc__requests_lookup_miss.sum"
CONSTANT_L15_LOADS = "gcc__cache_requests_type_constant.sum"
CONSTANT_L15_MISSES = "gcc__cache_requests_type_constant_lookup_miss.sum"
HOPS = 1040  # Of a `latency` launch with enough links, its rehearsal included.
CYCLES = "Latency (cycles)"


def ratio(row: Row, part: str, whole: str | float) -> float | None:
    """One of a row's counters over another, or over a number. None where a counter is missing."""
    above, below = lookup(row, part), lookup(row, whole) if isinstance(whole, str) else whole
    return None if above is None or not below else above / below


def least(values: Iterable[float | None]) -> float | None:
    """The smallest value, since background traffic only adds to a count. None if any is missing."""
    listed = list(values)
    return None if None in listed else min((each for each in listed if each is not None), default=None)


def cycles_of(rows: Iterable[Row]) -> list[float]:
    """Each row's latency in cycles."""
    return [row["latency_cycles"] for row in rows]


def curve(rows: Iterable[Row], x: str, y: str = "latency_cycles") -> list[tuple[float, float]]:
    """Two columns of these rows as the points of a plot, in order of `x`."""
    return sorted((row[x], row[y]) for row in rows)


def noise_of(rows: Iterable[Row]) -> float:
    """Two standard deviations of the noisiest row, as a fraction."""
    return 2 * max(row["noise_pct"] or 0 for row in rows) / 100


def typical_noise(rows: Iterable[Row]) -> float:
    """Two standard deviations of the row with the median noise, as a fraction."""
    return median(noise_of([row]) for row in rows)


def plateau(rows: Sequence[Row], method: str, counted: CounterCheck | None, plot: Plot, unit: str = "cycles") -> Figure:
    """The median latency of rows that one level serves. Its range is theirs, which covers other addresses."""
    values = [row[f"latency_{unit}"] for row in rows]
    middle, noise = median(values), typical_noise(rows)
    low, high = min(*values, middle * (1 - noise)), max(*values, middle * (1 + noise))
    return Figure(round(middle, 1), method, round(low, 1), round(high, 1), counted=counted, plot=plot)


def difference(slower: Figure, faster: Figure, method: str) -> Figure:
    """How much slower one latency figure is than another, with the range that theirs allow."""
    assert slower.number and slower.low and slower.high and faster.number and faster.low and faster.high
    low, high = round(slower.low - faster.high, 1), round(slower.high - faster.low, 1)
    return Figure(round(slower.number - faster.number, 1), method, low, high, counted=slower.counted, plot=slower.plot)


def not_applicable(reason: str) -> Figure:
    """A figure that this part cannot have, such as a line size for DRAM."""
    return Figure(reason=reason, applies=False)
