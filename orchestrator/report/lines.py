"""Arranges a sweep's ok rows as lines over one x axis, for plots and tables alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from orchestrator import experiments
from orchestrator.analysis.kernel_names import short_kernel_name
from orchestrator.analysis.row_views import views_of
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.record import Record
from orchestrator.model.text import printable
from orchestrator.model.work import curve_label, placed_label
from orchestrator.report.quantities import HEADLINES

LINE = "#line"  # No parameter or counter can have this name.
PLACE_COLUMNS = ("gpu_model", "link", "node", "gpu", "peer_gpu")
COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#65a30d", "#64748b", "#b91c1c")
_FEWEST_ROWS_A_LINE = 16


@dataclass(frozen=True)
class Lines:
    x: str | None  # None where every line is a single row.
    rows: pd.DataFrame  # In order of LINE, then x, with the results' index and only the columns that plots need.
    labels: list[str]  # By LINE.
    quoted: tuple[int, ...] = ()  # The index of each row that a finding quotes, the verdict's first.

    def each(self) -> Iterator[tuple[str, pd.DataFrame]]:
        return ((self.labels[rows[LINE].iloc[0]], rows) for _, rows in self.rows.groupby(LINE))

    def having(self, column: str) -> "Lines":
        return replace(self, rows=self.rows[self.rows[column].notna()])

    @property
    def count(self) -> int:
        return self.rows[LINE].nunique()

    def at_most(self, lines: int) -> "Lines":
        present = self.rows[LINE].unique()
        return replace(self, rows=self.rows[self.rows[LINE].isin(present[evenly(len(present), lines)])])

    def thinned(self, most_rows: int) -> "Lines":
        """Evenly spaced rows of evenly spaced lines. Each line keeps both its ends."""
        if len(self.rows) <= most_rows:
            return self
        kept = self.at_most(most_rows // min(_FEWEST_ROWS_A_LINE, -(-len(self.rows) // self.count)))
        by_line = kept.rows.groupby(LINE)[LINE]
        place, last = by_line.cumcount(), by_line.transform("size") - 1
        gap = (last / max(1, most_rows // kept.count - 1)).clip(lower=1)
        return replace(self, rows=kept.rows[((place / gap).round() * gap).round() == place])


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` indexes below `count`, with the first and the last."""
    return [round(index) for index in np.linspace(0, count - 1, min(count, most))]


def varied_axes(sweep: StoredSweep) -> list[str]:
    return [axis for axis, values in sweep.grid.axes.items() if len(values) > 1 and axis != "footprint"]


def lines_of(record: Record, findings: Iterable[Finding] = ()) -> Lines:
    is_ok = record.results["status"] == "ok"
    x = _x_axis(record.sweep, record.results, is_ok)
    axes = [axis for axis in varied_axes(record.sweep) if axis != x]
    order = list(dict.fromkeys(["workload", *axes, *PLACE_COLUMNS, "launch"]))
    naming = dict.fromkeys([*order, "curve", "topology", "gpu_uuid", "kernel"])
    rows = record.results[list(naming)][is_ok].sort_values(order, kind="stable")
    names = rows["curve"].map(_curve_names(record.sweep, rows, axes))
    # Under `any`, a line is one GPU's, so that a step between two GPUs is not taken for the curve's.
    is_shared = (rows["topology"] == "any") & (rows["gpu_uuid"].nunique() > 1)
    places: pd.Series[str] | str = ""
    if is_shared.any():
        places = (" " + rows["node"] + ":gpu" + rows["gpu"].astype(str)).where(is_shared, "")
    names = names + places if len(rows) else names
    # Along a parameter, a line joins curves that differ in nothing else.
    curves = pd.factorize(rows["curve"] + places if x in (None, "footprint") else names)[0]
    kernels, distinct = pd.factorize(rows["kernel"], use_na_sentinel=False)
    line = pd.factorize(curves * len(distinct) + kernels)[0]
    firsts = np.unique(line, return_index=True)[1]
    labels = [
        printable(f"{name}: {short_kernel_name(kernel)}" if isinstance(kernel, str) else name)
        for name, kernel in zip(names.iloc[firsts], rows["kernel"].iloc[firsts], strict=True)
    ]
    x = x or ("launch" if len(labels) < len(rows) else None)
    drawn = dict.fromkeys(["gpu_model", *filter(None, [x]), *(each.column for each in HEADLINES)])
    rows = record.results[list(drawn)].loc[rows.index].assign(**{LINE: line})
    return Lines(x, rows.sort_values([LINE, x or LINE], kind="stable"), labels, _quoted_rows(record.results, findings))


def axis_label(sweep: StoredSweep, row: dict[str, object]) -> str:
    """A row's workload, and its value on each axis that the sweep varies."""
    return curve_label(sweep, {name: value for name, value in row.items() if value is not None})


def place_of(row: dict[str, object]) -> str:
    return site_label(row["node"], row["gpu"], row["peer_gpu"], row["link"])


def records_of(rows: pd.DataFrame, columns: list[str]) -> Iterator[dict[str, object]]:
    return map(dict, views_of(rows[list(dict.fromkeys(columns))]))


def _quoted_rows(results: pd.DataFrame, findings: Iterable[Finding]) -> tuple[int, ...]:
    if not (keys := [key for finding in findings for key in finding.quoted]):
        return ()
    rows = results[results["point"].isin({key.point for key in keys})]
    places = (tuple(row.values()) for row in records_of(rows, ["curve", "point", "launch"]))
    index = dict(zip(places, rows.index.tolist(), strict=True))
    found = (index.get((key.curve, key.point, key.launch)) for key in keys)
    return tuple(dict.fromkeys(row for row in found if row is not None))


def _x_axis(sweep: StoredSweep, rows: pd.DataFrame, is_ok: "pd.Series[bool]") -> str | None:
    for axis in (*(each.X_AXIS for each in experiments.named(sweep.questions).values()), "footprint"):
        if axis in rows and rows[axis][is_ok].nunique() > 1:
            return axis
    counts = {axis: rows[axis][is_ok].nunique() for axis in varied_axes(sweep) if rows[axis].dtype.kind in "if"}
    return max((axis for axis in counts if counts[axis] > 1), key=counts.__getitem__, default=None)


def _curve_names(sweep: StoredSweep, rows: pd.DataFrame, axes: list[str]) -> dict[object, str]:
    firsts = rows.drop_duplicates("curve")
    names_models = firsts["gpu_model"].nunique() > 1
    settings = records_of(firsts, ["workload", *axes])
    places = records_of(firsts, ["curve", "topology", *PLACE_COLUMNS])
    return {
        row["curve"]: placed_label(axis_label(sweep, setting), row, names_models)
        for setting, row in zip(settings, places, strict=True)
    }
