"""How the figures of an atlas are named and written. A name ends in its unit."""

from collections.abc import Callable

from orchestrator.analysis.wording import listed
from orchestrator.model.atlas import PARTS, Figure
from orchestrator.model.numbers import closeness, format_number, percent_cell, rate
from orchestrator.model.sizes import format_size

_UNITS: dict[str, Callable[[float], str]] = {
    "bytes": format_size,
    "cycles": lambda value: f"{format_number(value)} cycles",
    "ns": lambda value: f"{format_number(value)} ns",
    "gbps": rate,
    "speedup": lambda value: f"{value:.2f}x",
}
_WORDS = {
    "tlb": "TLB",
    "tma": "TMA",
    "sm": "SM",
    "sm0": "SM 0",
    "cp async": "cp.async",
    "evict last": "evict_last",
    "carve out": "carve-out",
}
_TITLES = {"latency_ns": "latency in ns", "evict_last_speedup": "evict_last gain", "in_flight_bytes": "bytes in flight"}


def figure_title(name: str) -> str:
    """A figure's name in words: `tlb_reach_bytes` gives `TLB reach`."""
    stem, _, unit = name.rpartition("_")
    title = f" {(stem if unit in _UNITS else name).replace('_', ' ')} "
    for plain, proper in _WORDS.items():
        title = title.replace(f" {plain} ", f" {proper} ")
    return _TITLES.get(name, title.strip())


def number_in_unit(name: str, value: float) -> str:
    """Writes a value in the unit that the figure's name ends in."""
    return _UNITS.get(name.rpartition("_")[2], format_number)(value)


def is_table(figure: Figure) -> bool:
    """Whether the figure's value is a table, and not a number or a list of parts."""
    return isinstance(figure.value, list) and any(not isinstance(each, str) for each in figure.value)


def written(name: str, figure: Figure) -> str:
    """A figure's value: `-` where it does not apply, `?` where it is unknown, with `!` where counters disagree."""
    if figure.value is None:
        return f"> {number_in_unit(name, figure.low)}" if figure.low else "?" if figure.applies else "-"
    if isinstance(figure.value, int | float):
        text = number_in_unit(name, figure.value)
    elif is_table(figure):
        text = "table"
    else:
        text = listed(PARTS.get(str(each), str(each)) for each in figure.value) if figure.value else "no other"
    return text + " !" * figure.is_contradicted


def uncertainty(name: str, figure: Figure) -> str:
    """The range that a figure lies in, as text. Empty where it has none."""
    if figure.within_pct is not None:
        return f"within {percent_cell(figure.within_pct)}"
    if figure.value is None or figure.low is None or figure.high is None:
        return ""
    low, high = (number_in_unit(name, each) for each in (figure.low, figure.high))
    if figure.low == figure.high:
        return "exact"
    return f"{low} to {high}" if low != high else closeness(100 * (figure.high / figure.low - 1))
