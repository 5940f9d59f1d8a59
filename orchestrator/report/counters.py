"""A sweep's counters as quantities that can be charted."""

from orchestrator import experiments
from orchestrator.model.counters import spellings, system_part
from orchestrator.model.record import Record
from orchestrator.model.rows import FIXED_COLUMNS
from orchestrator.report.quantities import Quantity


def counters_of(record: Record) -> list[Quantity]:
    """Each column of numbers that is neither a result nor a parameter, under its label in the config."""
    sweep = record.sweep
    labels = {each: label for name, label in (sweep.counters | sweep.peer_counters).items() for each in spellings(name)}
    labels |= {part: f"{label} in syslts" for name, label in labels.items() if (part := system_part(name))}
    others = {*FIXED_COLUMNS, *(name for workload in sweep.workloads.values() for name in workload.parameters)}
    names = (str(name) for name, dtype in record.results.dtypes.items() if dtype.kind == "f" and name not in others)
    return [Quantity(name, labels.get(name, name)) for name in names]


def leading_counters(record: Record) -> list[Quantity]:
    """Those that the sweep's experiments name as their `LEADING_COUNTER`, where they were counted."""
    asked = experiments.named(record.sweep.questions).values()
    names = {name for each in asked if hasattr(each, "LEADING_COUNTER") for name in spellings(each.LEADING_COUNTER)}
    return [each for each in counters_of(record) if each.column in names and record.results[each.column].notna().any()]
