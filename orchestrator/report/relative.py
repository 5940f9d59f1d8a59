"""A sweep's times relative to one of its variants."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from orchestrator.model.errors import InputError, suggest, unknown_value
from orchestrator.model.labels import label_of_value, numbered
from orchestrator.model.record import Record
from orchestrator.model.sizes import parse_size
from orchestrator.model.topology import FLOATING_WORDS
from orchestrator.report.lines import Lines, lines_of, varied_axes
from orchestrator.report.notebook import cell_html
from orchestrator.report.plots import PlotFile, curve_charts, svg_of
from orchestrator.report.quantities import Quantity
from orchestrator.report.tables import TextTable, table_of

SPEEDUP = Quantity("speedup", "Speedup", "x")


@dataclass(frozen=True, repr=False)
class RelativeResult:
    """The results, with `speedup` and its `speedup_noise_pct`. Both are missing where a row has no baseline."""

    results: pd.DataFrame
    _record: Record
    _caption: str

    def __repr__(self) -> str:
        table = self._table()
        rows = pd.DataFrame(table.rows, columns=table.header).to_string(index=False)
        return f"{self._caption}\n{rows}\n{table.left_out}".rstrip()

    def _repr_html_(self) -> str:
        charts = curve_charts(self._lines(), [SPEEDUP], {})
        plots = [svg_of(PlotFile(charts, f"{self._caption} {self._record.source}"))] if charts else []
        return cell_html(self._record, [], self._table(), plots, self._caption)

    def _lines(self) -> Lines:
        lines = lines_of(self._record)
        return replace(lines, rows=lines.rows.assign(speedup=self.results[SPEEDUP.column]))

    def _table(self) -> TextTable:
        return table_of(self._lines(), SPEEDUP)


def relative_to(record: Record, baseline: Mapping[str, object]) -> RelativeResult:
    """Each row's speedup over the row that has the values of `baseline` and is otherwise the same."""
    rows = record.results
    axes = [*varied_axes(record.sweep), *(["footprint"] if rows["footprint"].nunique() > 1 else [])]
    if not baseline:
        raise InputError(f"relative_to: name the baseline by an axis, as in block=256. {suggest('', axes)}")
    is_baseline = pd.Series(True, rows.index)
    for axis, value in baseline.items():
        if axis not in axes:
            raise unknown_value("relative_to", axis, axes)
        is_baseline &= _has_value(rows[axis], value)
    if not (is_baseline & (rows["status"] == "ok")).any():
        raise InputError("relative_to: no point of this baseline was measured. The results give each one's reason.")
    # A point with a row for each kernel counts whole, since variants need not launch the same kernels.
    costs = _cost(rows).where(rows["status"] == "ok").groupby(rows["point"]).transform("sum", min_count=1)
    noise = rows["noise_pct"].groupby(rows["point"]).transform("max")
    places = rows[["gpu_uuid", "peer_gpu"]].where(~rows["topology"].isin(FLOATING_WORDS) & ("topology" not in baseline))
    alike = [
        rows["gpu_model"],
        *(places[name] for name in places),
        *(_setting(rows, a) for a in axes if a not in baseline),
    ]
    base_cost, base_noise = (
        each.where(is_baseline).groupby(alike, dropna=False).transform("first") for each in (costs, noise)
    )
    relative = rows.assign(
        speedup=base_cost / costs, speedup_noise_pct=((noise**2 + base_noise**2) ** 0.5).where(~is_baseline)
    )
    named = " ".join(f"{axis}={label_of_value(value)}" for axis, value in baseline.items())
    return RelativeResult(relative, record, f"Speedup over {named}: its time divided by each row's.")


def _has_value(column: "pd.Series[Any]", value: object) -> "pd.Series[bool]":
    if column.name == "footprint":
        try:
            value = int(parse_size(value).amount)
        except ValueError as error:
            raise InputError(f"relative_to: {error}") from None
    if not isinstance(value, str) and column.dtype.kind not in "ifb":
        labels = column.dropna().unique()
        if any(numbered(label_of_value(value), place + 1) in labels for place in range(len(labels))):
            raise InputError(f"relative_to: several values of {column.name} have this name. Give one of {[*labels]}.")
    found = column.isin([value if column.dtype.kind in "ifb" else label_of_value(value)])
    if not found.any():
        raise unknown_value(f"relative_to: {column.name}", label_of_value(value), column.dropna().unique())
    return found


def _cost(rows: pd.DataFrame) -> "pd.Series[float]":
    """A launch whose loops were chosen for its point is compared by one loop."""
    loops = pd.Series(1.0, rows.index)
    for name in rows["auto_parameter"].dropna().unique():
        loops = loops.where(rows[name].isna(), rows[name].astype(float))
    return rows["latency_ns"].fillna(rows["time_ns"] / loops)


def _setting(rows: pd.DataFrame, axis: str) -> "pd.Series[Any]":
    return rows[axis].where(rows["auto_parameter"] != axis)
