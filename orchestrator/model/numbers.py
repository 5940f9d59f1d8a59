"""How numbers are written for people, in findings, tables and charts. `sizes` reads and writes bytes.

Where a sentence compares numbers, pass all of them as `among`. They then share the unit that suits the smallest.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal

_Units = Sequence[tuple[str, float]]  # Each with its size, the largest first.
_RATE_UNITS = (("TB/s", 1e3), ("GB/s", 1))
_FLOP_UNITS = (("TFLOP/s", 1e3), ("GFLOP/s", 1))
TIME_UNITS = (("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1))
_ROUNDS_UP_TO_ONE = 0.9995
_LEAST_PCT = 0.01


def format_number(number: float) -> str:
    """Three significant digits, or all those before the point, and never an exponent: `0.0851`, `47.8`, `32,720`."""
    return f"{number:,.0f}" if abs(number) >= 99.95 else f"{Decimal(f'{number:.3g}'):f}"


def rate(gbps: float, among: Iterable[float] = ()) -> str:
    """A bandwidth, in GB/s or TB/s."""
    return _with_unit(gbps, among, _RATE_UNITS)


def flop_rate(gflops: float, among: Iterable[float] = ()) -> str:
    """An arithmetic rate, in GFLOP/s or TFLOP/s."""
    return _with_unit(gflops, among, _FLOP_UNITS)


def duration(ns: float, among: Iterable[float] = ()) -> str:
    """A time, in ns, us, ms or s."""
    return _with_unit(ns, among, TIME_UNITS)


def quantity(metric: str, value: float, among: Iterable[float] = ()) -> str:
    """A value of the column `metric`, which is `bandwidth_gbps` or a time in nanoseconds."""
    return (rate if metric == "bandwidth_gbps" else duration)(value, among)


def percent(pct: float) -> str:
    """A percentage in a sentence: `94%`, but `99.6%` or `under 0.01%` where rounding would claim all or nothing."""
    if 0 < abs(pct) < _LEAST_PCT:
        return f"under {_LEAST_PCT}%"
    return f"{pct:.2g}%" if abs(pct) < 9.95 else f"{pct:.1f}%" if 99 < pct < 99.95 else f"{pct:,.0f}%"


def percent_cell(pct: float) -> str:
    """A percentage in a table: `78.2%`, `0.25%` or `<0.01%`."""
    if 0 < abs(pct) < _LEAST_PCT:
        return f"<{_LEAST_PCT}%"
    return f"{format_number(round(pct, 2) if abs(pct) < 1 else pct)}%"


def percent_change(pct: float) -> str:
    """A difference, with its sign: `+4.0%`."""
    return f"{pct:+,.1f}%"


def closeness(gap_pct: float) -> str:
    """How well two numbers agree: `within 0.5%`, or `exactly`."""
    return f"within {percent(max(gap_pct, _LEAST_PCT))}" if gap_pct else "exactly"


def _with_unit(value: float, among: Iterable[float], units: _Units) -> str:
    smallest = min((abs(each) for each in (value, *among) if each), default=0)
    name, size = next((unit for unit in units if smallest >= _ROUNDS_UP_TO_ONE * unit[1]), units[-1])
    return f"{format_number(value / size)} {name}"
