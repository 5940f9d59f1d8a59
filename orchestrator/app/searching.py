"""Lets an experiment choose a sweep's next points from its results so far."""

from collections.abc import Sequence

from orchestrator.app.recorder import Recorder
from orchestrator.experiments import Experiment
from orchestrator.model.hardware import Node
from orchestrator.model.journal import StoredSweep
from orchestrator.model.sweep import Sweep
from orchestrator.planning.planner import Span, Unavailable
from orchestrator.planning.probes import plan_probes


def next_spans(
    experiment: Experiment,
    sweep: Sweep,
    stored: StoredSweep,
    nodes: Sequence[Node],
    recorder: Recorder,
    unavailable: Unavailable,
) -> list[Span]:
    """The points that a search asks for next, on each GPU that has rows. What cannot run is stored as skipped."""
    spans: list[Span] = []
    # A GPU is in several nodes where an earlier start had others beside it. The first is the present one.
    places = {gpu.uuid: (node, gpu) for node in reversed(nodes) for gpu in node.gpus}
    for node, gpu in places.values():
        rows = recorder.rows_by_gpu[gpu.uuid]
        if retried := recorder.history.to_retry:  # The search asks again for the rows that it lacks.
            rows[:] = (row for row in rows if row["point"] not in retried)
        while any(row["status"] != "skipped" for row in rows):
            plan = plan_probes(sweep, node, gpu, experiment.search(stored, gpu, rows), unavailable)
            if not (skips := [each for each in plan.skips if each.point.id not in recorder.history.statuses]):
                spans += plan.spans
                break
            recorder.skip(skips)  # The search may then go another way.
    return spans
