"""Packs a sweep's lines for scripts/curves.js, column by column, with their numbers already written as text."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from orchestrator.model.sizes import format_size
from orchestrator.report.charts import BYTES, COUNTS, DECIMAL_BYTES, NANOSECONDS, Axis, Marks
from orchestrator.report.lines import LINE, Lines
from orchestrator.report.quantities import QUANTITIES, Quantity

Writers = Mapping[str, Callable[[float], str]]  # By column.
_DIGITS = 7
# More lines than there are colours, of two or three points each, are a tangle.
_MOST_TANGLED_XS, _FEWEST_TANGLED_LINES, _MOST_BARS = 3, 11, 60


def reads_best_as_bars(lines: Lines) -> bool:
    """Whether charts of these lines open as one bar a point."""
    if lines.x is None:
        return True
    is_tangle = lines.count >= _FEWEST_TANGLED_LINES and lines.rows[lines.x].nunique() <= _MOST_TANGLED_XS
    return is_tangle and len(lines.rows) <= _MOST_BARS


def heading_of(quantity: Quantity) -> str:
    """A chart's title. Times name their unit at each tick and bar instead."""
    return quantity.title if quantity.unit == "ns" else quantity.heading


def x_axis(lines: Lines) -> Axis:
    """The axis along which these lines run."""
    is_launch = lines.x == "launch"
    return Axis(lines.x or "", 0 if is_launch else 2, units=BYTES if lines.x == "footprint" else (), is_whole=is_launch)


def y_axis(quantity: Quantity) -> Axis:
    """The axis on which a quantity is drawn."""
    is_bytes = "__bytes" in quantity.column and quantity.column.endswith(".sum")
    units = NANOSECONDS if quantity.unit == "ns" else DECIMAL_BYTES if is_bytes else COUNTS
    return Axis(
        log_base=None, units=units, has_zero=True, is_share=quantity.unit == "%" and quantity.column != "noise_pct"
    )


def packed_curves(
    lines: Lines,
    table: pd.DataFrame,
    quantities: Sequence[Quantity],
    marks: Mapping[str, Marks],
    as_bars: bool,
    writers: Writers,
) -> dict[str, object]:
    """`table` has the columns to pack, for the rows of `lines`. Those that `writers` names also get their text."""
    line, kept = pd.factorize(lines.rows[LINE])
    writers = {"footprint": format_size, **writers}
    quoted = lines.rows.index.get_indexer(pd.Index(lines.quoted))
    return {
        "x": lines.x,
        "x_axis": x_axis(lines),
        "as_bars": as_bars,
        "line": line.tolist(),
        "labels": [lines.labels[each] for each in kept],
        "failures": [lines.failures.get(each, []) for each in kept],
        "quoted": quoted[quoted >= 0].tolist(),
        "columns": [_column(str(name), values, writers.get(str(name))) for name, values in table.items()],
        "quantities": list(map(_quantity, quantities)),
        "marks": list(marks.items()),
    }


def _quantity(quantity: Quantity) -> dict[str, object]:
    return {
        "column": quantity.column,
        "title": quantity.title,
        "heading": heading_of(quantity),
        "axis": y_axis(quantity),
        "is_counter": quantity not in QUANTITIES,
    }


def _column(name: str, values: "pd.Series[float]", write: Callable[[float], str] | None) -> dict[str, object]:
    """Each distinct value is written once, with a code a row. Missing is null, or the code -1."""
    codes, distinct = pd.factorize(values)
    exact = distinct.tolist()
    is_implied = len(exact) == len(codes) or not codes.any()  # Every row differs, or none does.
    return {
        "name": name,
        "values": _numbers(distinct.to_numpy(float)) if values.dtype.kind == "f" else exact,
        "texts": list(map(write, exact)) if write else None,
        "codes": None if is_implied else codes.tolist(),
    }


def _numbers(values: "np.typing.NDArray[np.float64]") -> Sequence[float | None]:
    """Counts stay exact, and other numbers keep more digits than were measured."""
    if (np.abs(values) < 2**53).all() and (values == values.round()).all():
        counts: list[int] = values.astype(np.int64).tolist()
        return counts
    return [
        int(value) if value.is_integer() else float(f"{value:.{_DIGITS}g}") if abs(value) < np.inf else None
        for value in values.tolist()
    ]
