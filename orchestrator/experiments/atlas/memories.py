"""The figures of levels that no chain overflows."""

from collections.abc import Sequence

from orchestrator.experiments.atlas.evidence import (
    CYCLES,
    HOPS,
    curve,
    least,
    plateau,
    ratio,
)
from orchestrator.experiments.atlas.l2 import L2
from orchestrator.experiments.atlas.probe_rows import ProbeRows
from orchestrator.model.atlas import PARTS, CounterCheck, Figure, Plot
from orchestrator.model.base import Scalar
from orchestrator.model.counters import DRAM_READ_BYTES, L2_READS
from orchestrator.model.numbers import format_number
from orchestrator.model.probe import Probe


def latency_of(
    probe_rows: ProbeRows, name: str, footprints: Sequence[int], counter: str, unit: str = "cycles", **axes: Scalar
) -> Figure:
    """The latency of a level that serves all of these chains. `counter` rises with each load that it serves."""
    rows = probe_rows.rows(Probe.of("latency", each, **axes) for each in footprints)
    a_load = least(ratio(row, counter, HOPS) for row in rows)
    needed = 0.9 * (32 if "bytes" in counter else 1)
    counted = (
        None
        if a_load is None
        else CounterCheck(a_load > needed, f"{counter} rises by {format_number(a_load)} a timed load.")
    )
    title = f"{PARTS.get(name, name)}: latency by footprint"
    plot = Plot(
        f"{name.replace('.', '_').lower()}_latency", title, "footprint, bytes", {CYCLES: curve(rows, "footprint")}
    )
    return plateau(rows, f"Dependent loads by path={axes['path']}.", counted, plot, unit)


def dram_fetch(l2: L2) -> Figure:
    """The bytes that DRAM delivers for one miss in L2."""
    timed, size = l2.fetch(), l2.fetch_bytes
    a_load = least(ratio(row, DRAM_READ_BYTES, L2_READS) for spacing, row in l2.first_laps.items() if spacing >= size)
    counted = (
        None
        if a_load is None
        else CounterCheck(0.9 < a_load / size < 1.5, f"DRAM gives {a_load:.0f} bytes a load, with its background.")
    )
    return Figure(size, "What a miss in L2 brings.", size, size, counted=counted, plot=timed.plot)
