"""What else changed between two sweeps, which may explain their differences."""

from collections.abc import Iterator

from orchestrator.analysis.wording import listed
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record

_CLOCK_CHANGE = 0.01


def notes_on(baseline: Record, candidate: Record) -> Iterator[str]:
    """A sentence for each change of hardware, software, clock or source, and for warnings."""
    if baseline.source == "recorded":
        yield "The baseline is the bundled recording, which was measured on another machine."
    old, new = _circumstances(baseline), _circumstances(candidate)
    for name, values in new.items():
        if old.get(name) and values and old[name] != values:
            yield f"{name}: {listed(sorted(old[name]))} before, {listed(sorted(values))} now."
    clocks = [record.results["sm_clock_mhz"].dropna() for record in (baseline, candidate)]
    if all(map(len, clocks)):
        before, after = (each.median() for each in clocks)
        if abs(after / before - 1) > _CLOCK_CHANGE:
            yield f"SM clock: {before:,.0f} MHz before, {after:,.0f} MHz now."
    for name, workload in candidate.sweep.workloads.items():
        earlier = baseline.sweep.workloads.get(name)
        if earlier and earlier.fingerprint != workload.fingerprint:
            yield f"The source or settings of workload {name} changed."
    if baseline.remaining != 0:
        yield "The baseline is unfinished. `cachesweep resume` finishes it."
    for record in (baseline, candidate):
        if warned := int(record.results["warnings"].notna().sum()):
            yield f"{record.id} has warnings on {counted(warned, 'row')}."


def _circumstances(record: Record) -> dict[str, set[str]]:
    columns = {"GPU": "gpu_model", "Link": "link"}
    found = {name: set(record.results[column].dropna().unique()) for name, column in columns.items()}
    for node in record.nodes:
        for name, version in node.software.items():
            found.setdefault(name, set()).add(version)
    return found
