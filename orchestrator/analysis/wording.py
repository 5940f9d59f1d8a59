"""How findings and comparisons name rows, and join words into lists."""

from collections.abc import Collection, Iterable, Sequence

from orchestrator.analysis.kernel_names import short_kernel_name
from orchestrator.model.hardware import SELF_LINK, site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size
from orchestrator.model.topology import FLOATING_WORDS
from orchestrator.model.work import curve_label


def size_label(axis: str, size: float) -> str:
    """A value of the axis that sets a kernel's size: `4 MiB` for the footprint, or else as in `n=4,096`."""
    return format_size(size) if axis == "footprint" else f"{axis}={size:,}"


def listed(words: Iterable[str], joined_by: str = "and") -> str:
    """`a, b and c`. There must be at least one word."""
    *others, last = words
    return f"{', '.join(others)} {joined_by} {last}" if others else last


def some_of(words: Sequence[str], most: int, noun: str = "") -> str:
    """`a, b and 3 more`, or with a noun `a, b and 3 more kinds`."""
    if (rest := len(words) - most) <= 0:
        return listed(words)
    return listed([*words[:most], counted(rest, f"more {noun}") if noun else f"{rest:,} more"])


def label_of(sweep: StoredSweep, row: Row, without: Collection[str] = ()) -> str:
    """A row's workload, its value on each axis that the sweep varies except those in `without`, and its kernel."""
    axes = {axis: row[axis] for axis in ("workload", *sweep.grid.axes) if row.get(axis) is not None}
    label = curve_label(sweep, {axis: value for axis, value in axes.items() if axis not in without})
    return f"{label} [{short_kernel_name(row['kernel'])}]" if row["kernel"] else label


def point_label(sweep: StoredSweep, row: Row, without: Collection[str] = ()) -> str:
    """A row's label with its footprint and place, as in `read load=cg at 4 MiB on node1:gpu5`."""
    return sized_label(sweep, row, without) + place_suffix(row)


def sized_label(sweep: StoredSweep, row: Row, without: Collection[str] = ()) -> str:
    """A row's label with its footprint, for a sentence that is about several GPUs or names them itself."""
    return label_of(sweep, row, without) + (f" at {format_size(row['footprint'])}" if row["footprint"] else "")


def place_name(row: Row) -> str:
    """The GPU or pair that a row ran on, or the node where all of its GPUs worked together."""
    if row["topology"] == "all_to_host":
        return str(row["node"])
    return site_label(row["node"], row["gpu"], row["peer_gpu"])


def place_suffix(row: Row) -> str:
    """` on node1:gpu0-gpu1 over NV18`. The GPUs are left out where the topology lets any of their kind stand in."""
    return ("" if row["topology"] in FLOATING_WORDS else f" on {place_name(row)}") + link_suffix(row)


def link_suffix(row: Row) -> str:
    """` over NV18`, or nothing for a row that used no link between GPUs."""
    return "" if row["link"] in (None, SELF_LINK) else f" over {row['link']}"
