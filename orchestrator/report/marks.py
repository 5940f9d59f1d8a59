"""Where cache levels end, as plots mark them."""

from orchestrator.analysis.levels import cache_levels
from orchestrator.model.record import Record
from orchestrator.model.sizes import format_size_range
from orchestrator.report.charts import Marks
from orchestrator.report.tables import Levels


def levels_to_show(record: Record) -> Levels:
    """Only of a sweep that looked for them: the few footprints of another would misplace their ends."""
    if "hierarchy" not in record.sweep.questions or record.results["latency_cycles"].isna().all():
        return {}
    return {model: levels for model, levels in cache_levels(record).items() if len(levels) > 1}


def marks_by_model(record: Record, levels: Levels) -> dict[str, Marks]:
    """The levels that the curves show, or else the size of L2 that the driver gives."""
    declared = {gpu.model: [_mark("L2 size", gpu.l2_bytes, gpu.l2_bytes)] for node in record.nodes for gpu in node.gpus}
    found = {
        model: [_mark(each.name, *each.end_range) for each in some if each.end_range] for model, some in levels.items()
    }
    return declared | {model: marks for model, marks in found.items() if marks}


def _mark(name: str, low: int, high: int) -> tuple[str, float, float]:
    return f"{name}: {format_size_range(low, high)}", low, high
