"""The results that people look at first, and how their numbers are written."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from orchestrator.model.numbers import duration, format_number, percent_cell
from orchestrator.model.rows import CEILING_COLUMNS
from orchestrator.model.sizes import format_size

MISSING = "-"


@dataclass(frozen=True)
class Quantity:
    column: str
    title: str
    unit: str = ""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def written(self, value: float | None) -> str:
        if value is None or pd.isna(value):
            return MISSING
        if self.unit in _OWN_FORMATS:
            return _OWN_FORMATS[self.unit](value)
        return f"{format_number(value)}{'' if self.unit == 'x' else ' '}{self.unit}"


_OWN_FORMATS: dict[str, Callable[[float], str]] = {"ns": duration, "%": percent_cell}
LATENCY = Quantity("latency_cycles", "Latency", "cycles")
LATENCY_NS = Quantity("latency_ns", "Latency", "ns")
BANDWIDTH = Quantity("bandwidth_gbps", "Bandwidth", "GB/s")
TIME = Quantity("time_ns", "Time", "ns")
HIT_RATES = (Quantity("l1_hit_pct", "L1 hits", "%"), Quantity("l2_hit_pct", "L2 hits", "%"))
HEADLINES = (LATENCY, BANDWIDTH, TIME, *HIT_RATES)
QUANTITIES = (
    LATENCY,
    BANDWIDTH,
    TIME,
    *HIT_RATES,
    Quantity("l2_read_hit_pct", "L2 read hits", "%"),
    Quantity("l2_write_hit_pct", "L2 write hits", "%"),
    *(Quantity(column, f"Of the {name} ceiling", "%") for name, column in CEILING_COLUMNS.items()),
    Quantity("asked_bytes_pct", "Bytes asked for", "%"),
    LATENCY_NS,
    Quantity("noise_pct", "Noise", "%"),
    Quantity("sm_clock_mhz", "SM clock", "MHz"),
)


def speeds(rows: pd.DataFrame) -> list[Quantity]:
    """Latency and bandwidth where any row has them, and time where some row has neither."""
    known = rows[[LATENCY.column, BANDWIDTH.column]].notna()
    found = [each for each in (LATENCY, BANDWIDTH) if known[each.column].any()]
    return found + [TIME] * bool((~known.any(axis=1) & rows[TIME.column].notna()).any())


def headlines(rows: pd.DataFrame) -> list[Quantity]:
    return speeds(rows) + [each for each in HIT_RATES if rows[each.column].notna().any()]


def format_x(axis: str | None, value: float) -> str:
    if pd.isna(value):
        return MISSING
    return format_size(value) if axis == "footprint" else format_number(value)
