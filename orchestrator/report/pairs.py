"""Heat maps of GPU pairs: one for each setting and node, at the largest footprint that ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from orchestrator.model.numbers import format_number
from orchestrator.model.outcome import SHARED_GPU
from orchestrator.model.record import Record
from orchestrator.model.text import printable
from orchestrator.report.lines import axis_label, records_of, varied_axes
from orchestrator.report.quantities import LATENCY, MISSING, TIME, Quantity, format_x, speeds

MOST_MAPS = 36
_PALE, _DEEP = (239, 246, 255), (30, 64, 175)
_EMPTY = {"skipped": "#e5e7eb", "failed": "#fecaca", "ok": "#e5e7eb"}


@dataclass(frozen=True)
class Cell:
    row: int
    column: int
    text: str
    link: str
    hint: str
    fill: str
    is_dark: bool


@dataclass(frozen=True)
class PairMap:
    title: str
    subtitle: str
    gpus: list[int]
    cells: list[Cell]


def pair_maps(record: Record, only_nodes: Sequence[str] = ()) -> tuple[list[PairMap], int]:
    """The first maps, and how many there are in all. Where `only_nodes` have pairs, the others are not drawn."""
    every = record.results[record.results["peer_gpu"].notna()]
    rows = every[is_named] if (is_named := every["node"].isin(only_nodes)).any() else every
    axes = list(dict.fromkeys(["workload", *(axis for axis in varied_axes(record.sweep) if axis != "topology")]))
    maps: list[PairMap] = []
    for _, alike in rows.groupby(axes, dropna=False, sort=False):
        if len(maps) >= MOST_MAPS:
            break
        maps += _maps_of_setting(printable(axis_label(record.sweep, next(records_of(alike.head(1), axes)))), alike)
    return maps[:MOST_MAPS], len(every.drop_duplicates([*axes, "node"]))


def _maps_of_setting(label: str, rows: pd.DataFrame) -> list[PairMap]:
    ran, troubles = rows[rows["status"] == "ok"], _troubles(rows)
    # The largest footprint is the one least likely to be served by a cache on this side of the link.
    footprint = (rows if ran.empty else ran)["footprint"].max()
    if pd.notna(footprint):
        rows, label = rows[rows["footprint"] == footprint], f"{label}, {format_x('footprint', footprint)}"
    quantity = next(iter(speeds(rows)), TIME)
    # From zero and shared by the nodes, so that noise does not look like a difference.
    highest = rows[quantity.column].max()
    better = "lower" if quantity in (LATENCY, TIME) else "higher"
    columns = ["gpu", "peer_gpu", "link", "status", "reason", quantity.column]
    maps = []
    for node, here in list(rows.drop_duplicates(["node", "gpu", "peer_gpu"]).groupby("node"))[:MOST_MAPS]:
        gpus = sorted({*here["gpu"].tolist(), *here["peer_gpu"].tolist()})
        cells = [
            _cell(row, gpus, quantity, highest, troubles.get((node, row["gpu"], row["peer_gpu"])))
            for row in records_of(here, columns)
        ]
        maps.append(PairMap(label, printable(f"{node}: {quantity.heading}, {better} is better"), gpus, cells))
    return maps


def _troubles(rows: pd.DataFrame) -> dict[tuple[object, ...], str]:
    """By pair, at any footprint: a cell that shows one good number must not hide them."""
    found: dict[tuple[object, ...], str] = {}
    for words, is_affected in (
        (
            "another process was on the GPU",
            rows["warnings"].fillna("").astype(str).str.contains(SHARED_GPU, regex=False),
        ),
        ("a check failed", rows["failed_checks"].notna()),
        ("a point failed", rows["status"] == "failed"),
    ):
        for pair in rows.loc[is_affected, ["node", "gpu", "peer_gpu"]].drop_duplicates().itertuples(index=False):
            found[tuple(pair)] = ", ".join(filter(None, (found.get(tuple(pair)), words)))
    return found


def _cell(row: dict[str, Any], gpus: list[int], quantity: Quantity, highest: float, trouble: str | None) -> Cell:
    value, link = row[quantity.column], row["link"] or ""
    if value is None:
        text = MISSING if row["status"] == "ok" else row["status"]
        says, fill, share = row["reason"] or text, _EMPTY[row["status"]], 0.0
    else:
        share = max(0, value) / highest if highest > 0 else 0
        text, says = format_number(value), quantity.written(value)
        fill = "#" + "".join(
            f"{round(pale + share * (deep - pale)):02x}" for pale, deep in zip(_PALE, _DEEP, strict=True)
        )
    if trouble and value is not None:
        text, says, fill, share = f"{text} !", f"{says}; {trouble}", _EMPTY["failed"], 0
    hint = printable(f"gpu{row['gpu']} on gpu{row['peer_gpu']}'s memory over {link}: {says}")
    return Cell(gpus.index(row["gpu"]), gpus.index(row["peer_gpu"]), text, link, hint, fill, share > 0.55)
