"""The figures of the saved sweep that `expect.baseline` names."""

from collections.abc import Sequence

from orchestrator.analysis.wording import listed
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Node
from orchestrator.model.journal import Start
from orchestrator.model.sweep import Sweep
from orchestrator.store.folder import SweepFolder


def baseline_for(sweep: Sweep, earlier: Start | None, nodes: Sequence[Node]) -> dict[str, float]:
    """The baseline's figures by name. The sweep stores them, so its verdict stands wherever either folder goes."""
    if not (given := sweep.expect.baseline):
        return {}
    if earlier and earlier.sweep.expect.get("baseline") == given:
        return earlier.baseline
    from orchestrator.analysis.selection import gpus_by_model
    from orchestrator.experiments.acceptance import baseline_from
    from orchestrator.store.results import read_record

    if "acceptance" not in sweep.questions:
        raise InputError("expect.baseline: this needs experiment=acceptance. For other sweeps, use `compare`.")
    record = read_record(SweepFolder.find(given))
    if record.source != "measured" or "acceptance" not in record.sweep.questions:
        raise InputError(f"expect.baseline: {given} is not a measured sweep of experiment=acceptance.")
    if (models := set(gpus_by_model(record))).isdisjoint(gpu.model for node in nodes for gpu in node.gpus):
        raise InputError(f"expect.baseline: {given} measured {listed(sorted(models))}, and this cluster has none.")
    return baseline_from(record)
