"""Lets an experiment choose a sweep's next points from its results so far."""

from orchestrator.app.recorder import Recorder
from orchestrator.experiments import Experiment
from orchestrator.model.hardware import site_label
from orchestrator.model.journal import Start
from orchestrator.model.sweep import Sweep
from orchestrator.planning.planner import Span, Unavailable
from orchestrator.planning.probes import plan_probes


def next_spans(
    experiment: Experiment, sweep: Sweep, start: Start, recorder: Recorder, unavailable: Unavailable
) -> list[Span]:
    """On each GPU that the sweep's own points ran on. What cannot run is written down as skipped."""
    spans: list[Span] = []
    for node in start.nodes:
        for gpu in node.gpus:
            rows = recorder.rows_by_gpu[gpu.uuid]
            while any(row["status"] != "skipped" for row in rows):
                probes = experiment.search(start.sweep, gpu, rows)
                plan = plan_probes(sweep, [node], site_label(node.name, gpu.index), probes, unavailable)
                if not (skips := [each for each in plan.skips if each.point.id not in recorder.history.statuses]):
                    spans += plan.spans
                    break
                recorder.skip(skips)  # The search may then go another way.
    return spans
