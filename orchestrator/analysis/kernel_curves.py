"""Each kernel's rows along its size, and its variants ranked by speed. Works on columns: rows may be a million."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.analysis.row_views import views_of
from orchestrator.analysis.subject import Subject
from orchestrator.model.counters import L2_SECTORS
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

# Rows that differ in these are never compared. The other axes are sizes, or variants to choose among.
_CONDITIONS = ["workload", "kernel", "aperture", "cache_control", "host_numa", "link"]
# An axis is a size if the first of these that is known grows along it by this factor.
_GROWTH = {"allocated_bytes": 1.5, "declared_flops": 1.5, "bytes_moved": 1.5, L2_SECTORS: 3, "time_ns": 10}
_WORK = ("declared_flops", "bytes_moved")


@dataclass(frozen=True)
class KernelCurves:
    """The rows of one kernel or call that share an aperture, a cache control, a NUMA node and a link."""

    record: Record
    rows: pd.DataFrame  # With the results' index, and few of their columns.
    size: str | None  # The axis along which the work grows.
    variant_axes: list[str]
    work: str | None  # The column that times are divided by, where variants differ in it.
    ranked: pd.Index  # A typical row of each variant at the largest size, the fastest first.

    def row(self, index: object) -> Row:
        """The whole row of the results with this index."""
        return views_of(self.record.results.loc[[index]])[0]

    def cost(self, row: Row) -> float:
        """What variants are ranked by: the time, or the time for each flop or byte where those differ."""
        return float(row["time_ns"] / (row[self.work] if self.work else 1))

    def widest_gap(self) -> tuple[Row, Row] | None:
        """The fastest and the slowest variant, at the size where they differ most."""
        if not self.size:
            return None
        typical = _typical(self.rows, [self.size, *self.variant_axes], _costs(self.rows, self.work))
        costs = _costs(typical, self.work).groupby(typical[self.size])
        at = (costs.max() / costs.min()).idxmax()
        return self.row(costs.get_group(at).idxmin()), self.row(costs.get_group(at).idxmax())

    def along_size(self, index: object) -> pd.Index:
        """A typical row at each size of this row's variant, from the smallest."""
        rows = self.rows
        for axis in self.variant_axes:
            rows = rows[rows[axis].isin([rows[axis][index]])]  # type: ignore[call-overload]
        return (
            _typical(rows, [self.size], rows["time_ns"]).sort_values(self.size).index if self.size else rows.index[:0]
        )


def kernel_curves(subject: Subject, most: int) -> tuple[list[KernelCurves], int]:
    """Up to `most` of the sweep's KernelCurves, and how many it has. Each workload gets one before any gets two."""
    record, results = subject.record, subject.record.results
    is_own = (results["status"] == "ok") & (results["gpu_model"] == subject.gpu.model)
    is_own &= ~results["workload"].isin([n for n, each in record.sweep.workloads.items() if each.pattern == "transfer"])
    timed = results[[*_CONDITIONS, "time_ns"]][is_own & (results["time_ns"] > 0) & results["latency_cycles"].isna()]
    by_conditions = timed.groupby(_CONDITIONS, dropna=False, sort=False)
    numbers, totals = by_conditions.ngroup(), by_conditions["time_ns"].sum().reset_index()
    workloads = list(dict.fromkeys([*record.sweep.workloads, *totals["workload"]]))
    of_kernel = totals.groupby(["workload", "kernel"], dropna=False)["time_ns"].transform("sum")
    order = totals.assign(place=totals["workload"].map(workloads.index), time=-of_kernel)
    order = order.sort_values(["place", "time", "host_numa", "link"], na_position="first")
    seen: Counter[object] = Counter()
    turns = []
    for place, (number, workload) in enumerate(order["workload"].items()):
        seen[workload] += 1
        turns.append((seen[workload], place, number))
    chosen = sorted(sorted(turns)[:most], key=lambda turn: turn[1])
    return [_curves(record, timed.index[numbers == number]) for *_, number in chosen], len(totals)


def _curves(record: Record, index: pd.Index) -> KernelCurves:
    results = record.results
    stored = record.sweep.workloads.get(results["workload"][index[0]])
    parameters = [name for name in (stored.parameters if stored else ()) if name in record.sweep.grid.axes]
    # Where some rows have counters that name a level, those without, as under profiler=none, are left out.
    if (has_level := results["serving_level"].loc[index].notna() | results["limited_by"].loc[index].notna()).any():
        index = index[has_level]
    rows = results[["footprint", *parameters, *(name for name in _GROWTH if name in results)]].loc[index]
    varied = [axis for axis in parameters if rows[axis].nunique() > 1 and len(record.sweep.grid.axes[axis]) > 1]
    sizes = sorted((axis for axis in varied if _is_a_size(rows, axis)), key=lambda axis: -rows[axis].nunique())
    size = "footprint" if rows["footprint"].nunique() > 1 else next(iter(sizes), None)
    for other in sizes if size else ():
        if other != size:
            rows = rows[rows[other] == _most_at_its_size(rows, size, other)]
    largest = rows[rows[size] == rows[size].max()] if size else rows
    zipped = {axis for axes in record.sweep.grid.zip if size in axes for axis in axes}
    variant_axes = [axis for axis in varied if axis not in (*sizes, *zipped)]
    declared = (name for name in _WORK if variant_axes and (rows[name] > 0).all())
    work = next((name for name in declared if (rows[name] != _most_at_its_size(rows, size, name)).any()), None)
    ranked = _typical(largest, variant_axes, _costs(largest, work)).index
    return KernelCurves(record, rows, size, variant_axes, work, ranked)


def _most_at_its_size(rows: pd.DataFrame, size: str | None, column: str) -> "pd.Series[float] | float":
    return rows.groupby(size)[column].transform("max") if size else rows[column].max()


def _costs(rows: pd.DataFrame, work: str | None) -> "pd.Series[float]":
    return rows["time_ns"] / (rows[work] if work else 1)


def _is_a_size(rows: pd.DataFrame, axis: str) -> bool:
    if rows[axis].dtype.kind not in "if":
        return False
    # Beside a footprint, what changes only the work is a variant, such as a stride.
    has_footprint = rows["footprint"].notna().any()
    for column, factor in list(_GROWTH.items())[: 1 if has_footprint else None]:
        if column in rows and (rows[column] > 0).any():
            most = rows.groupby(axis)[column].max().dropna()
            return bool(len(most) and most.iloc[-1] >= factor * most.iloc[0])
    return False


def _typical(rows: pd.DataFrame, axes: Sequence[str], costs: "pd.Series[float]") -> pd.DataFrame:
    """The median row of each setting, the cheapest first. GPUs, profilers and launches give a setting several."""
    rows = rows.iloc[np.argsort(costs.to_numpy(float), kind="stable")]
    if not axes:
        return rows.iloc[[(len(rows) - 1) // 2]]
    settings = rows.groupby(list(axes), dropna=False, sort=False)["time_ns"]
    return rows[settings.cumcount() == (settings.transform("size") - 1) // 2]
