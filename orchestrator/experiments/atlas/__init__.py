"""A GPU's whole memory system: each part's size, line, latency and bandwidth, from timing and counters together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from orchestrator.analysis.selection import grouped, rows_in
from orchestrator.experiments.atlas.figures import figures_of
from orchestrator.experiments.atlas.findings import findings_of
from orchestrator.experiments.atlas.probe_rows import ProbeRows
from orchestrator.model.atlas import Atlas, Survey
from orchestrator.model.hardware import Gpu, Node, site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.probe import Probe
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

X_AXIS = "footprint"


def search(sweep: StoredSweep, gpu: Gpu, rows: Sequence[Row]) -> list[Probe]:
    """The points that the atlas's figures still need, given a GPU's rows so far."""
    probe_rows = ProbeRows(sweep, gpu, rows)
    figures_of(probe_rows)
    return list(probe_rows.wanted)


def survey(record: Record) -> Survey:
    """An atlas for each GPU that the sweep ran on."""
    by_gpu = grouped(rows_in(record), lambda row: row["gpu_uuid"])
    ran = {uuid for uuid, rows in by_gpu.items() if any(row["status"] != "skipped" for row in rows)}
    gpus = [(node, gpu) for node in record.nodes for gpu in node.gpus if gpu.uuid in ran]
    of_model = Counter(gpu.model for _, gpu in gpus)
    names = [gpu.model + f" ({site_label(node.name, gpu.index)})" * (of_model[gpu.model] > 1) for node, gpu in gpus]
    atlases = [
        Atlas(
            name,
            record.source,
            _measured_on(record, name, node, gpu, by_gpu[gpu.uuid]),
            figures_of(ProbeRows(record.sweep, gpu, by_gpu[gpu.uuid])),
        )
        for (node, gpu), name in zip(gpus, names, strict=True)
    ]
    findings = [
        replace(finding, summary=f"{atlas.name}: " * (len(atlases) > 1) + finding.summary)
        for atlas in atlases
        for finding in findings_of(atlas)
    ]
    return Survey(atlases, findings)


def _measured_on(record: Record, name: str, node: Node, gpu: Gpu, rows: Sequence[Row]) -> str:
    clocks = Counter(row["sm_clock_mhz"] for row in rows if row["sm_clock_mhz"]).most_common(1)
    day = f"{datetime.fromtimestamp(record.started_ms / 1000, UTC):%Y-%m-%d}" * (record.source == "measured")
    facts = [
        name,
        f"{gpu.sms} SMs",
        *(f"{mhz:,} MHz" for mhz, _ in clocks),
        node.driver and f"driver {node.driver}",
        day,
    ]
    return ", ".join(filter(None, facts))
