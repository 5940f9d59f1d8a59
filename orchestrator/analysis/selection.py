"""A record's rows, and the ways that analysis picks among them.

A sweep may hold thousands of short curves, and a pandas operation on each would take seconds.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from orchestrator.analysis.row_views import views_of
from orchestrator.model.hardware import Gpu
from orchestrator.model.record import Record
from orchestrator.model.rows import Row
from orchestrator.model.topology import FLOATING_WORDS, GROUP_APERTURES

Place = tuple[str, int, int | None]  # A node, a GPU and its peer.
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

PATTERN = "#pattern"  # No parameter or counter can have this name.
THROUGH_L1 = ("ca", "nc")
PAST_L1 = ("cg", "volatile")


def rows_in(record: Record) -> list[Row]:
    """All of a sweep's rows. Each also has the access pattern that its workload declares, under PATTERN."""
    patterns = {name: workload.pattern for name, workload in record.sweep.workloads.items()}
    return views_of(record.results.assign(**{PATTERN: record.results["workload"].astype("category").map(patterns)}))


def ok_rows(record: Record) -> list[Row]:
    """The rows that were measured, and neither skipped nor failed."""
    return where(rows_in(record), status="ok")


def where(rows: Iterable[Row], **wanted: object) -> list[Row]:
    """Rows with each wanted value, or with any value of a tuple."""
    kept = list(rows)
    for column, value in wanted.items():
        values = value if isinstance(value, tuple) else (value,)
        kept = [row for row in kept if row.get(column) in values]
    return kept


def grouped(rows: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items by their key, in the order in which the keys first appear."""
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def typical(rows: Iterable[Row], column: str) -> Row | None:
    """Of the rows that have `column`, the median one at the largest footprint, where start-up weighs least."""
    having = [row for row in rows if row.get(column) is not None]
    largest = max((row["footprint"] or 0 for row in having), default=0)
    alike = sorted((row for row in having if (row["footprint"] or 0) == largest), key=lambda row: row[column])
    return alike[len(alike) // 2] if alike else None


def dense(rows: Iterable[Row], pattern: str, **wanted: object) -> list[Row]:
    """Reads or writes of every element, by workloads that have the built-in ones' parameters."""
    return [row for row in where(rows, **wanted) if is_dense(row, pattern)]


def is_dense(row: Row, pattern: str) -> bool:
    """Whether a row reads or writes every element, as `pattern` says, and has the built-in workload's parameters."""
    needed = ("footprint", "loops", "load", "eviction") if pattern == "read" else ("footprint", "loops")
    return row[PATTERN] == pattern and row.get("stride") == 1 and all(map(row.get, needed))


def plain_reads(rows: Iterable[Row], **wanted: object) -> list[Row]:
    """Warm reads of every element, with no eviction policy."""
    return dense(rows, "read", cache_control="none", eviction="normal", **wanted)


def load_latencies(rows: Iterable[Row], **wanted: object) -> list[Row]:
    """Warm rows of any workload that times its own loads."""
    timed = (row for row in rows if row["latency_cycles"] and row["footprint"] and row.get("access") != "atomic")
    return where(timed, cache_control="none", **wanted)


def up_to(rows: Iterable[Row], size: float) -> list[Row]:
    """The rows whose footprint is at most `size` bytes."""
    return [row for row in rows if row["footprint"] and row["footprint"] <= size]


def past_every_cache(rows: Iterable[Row], gpu: Gpu) -> list[Row]:
    """The rows whose footprint is at least twice L2, and twice all the L1s together."""
    size = 2 * max(gpu.l2_bytes, gpu.sms * gpu.l1_bytes)
    return [row for row in rows if row["footprint"] and row["footprint"] >= size]


def well_inside_l2(rows: Iterable[Row], gpu: Gpu) -> list[Row]:
    """The rows of up to a quarter of L2. Two halves may each keep a copy, and evict before they are full."""
    return up_to(rows, gpu.l2_bytes / 4)


def gpus_by_model(record: Record) -> dict[str, Gpu]:
    """One GPU of each model in the sweep."""
    return {gpu.model: gpu for node in record.nodes for gpu in node.gpus}


def setting_axes(record: Record) -> tuple[str, ...]:
    """The axes that change what is timed. The profiler does not, since times come from unprofiled launches."""
    parameters = {name: None for workload in record.sweep.workloads.values() for name in workload.parameters}
    return ("workload", "aperture", "cache_control", "host_numa", *parameters)


def setting_of(row: Row, axes: Sequence[str]) -> tuple[Any, ...]:
    """Its value on each axis. A parameter that is chosen at each point is part of no setting.

    The sum over a node's GPUs is never the same setting as one GPU's rate.
    """
    auto = row.get("auto_parameter")
    group = row["topology"] if row["topology"] in GROUP_APERTURES else None
    return (*(None if axis == auto else row.get(axis) for axis in axes), group)


def place_of(row: Row) -> Place | None:
    """The GPU or pair that a row's topology asked for. None where any of its kind could have stood in."""
    return None if row["topology"] in FLOATING_WORDS else (row["node"], row["gpu"], row["peer_gpu"])
