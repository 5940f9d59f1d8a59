"""Runs the atlas's search against a simulated GPU, with the real planner and without Ray."""

from functools import cache

from orchestrator.analysis.rows import rows_of
from orchestrator.config.compose import compose_sweep
from orchestrator.experiments import atlas
from orchestrator.experiments.atlas.figures import figures_of
from orchestrator.experiments.atlas.probe_rows import ProbeRows
from orchestrator.model.journal import Entry, Start, StoredSweep
from orchestrator.model.outcome import Outcome
from orchestrator.planning.probes import plan_probes


@cache
def _sweep():
    return compose_sweep(["experiment=atlas"])[0]


def searched(model):
    """Its figures by part, its rows, and how many rounds it took."""
    sweep, node = _sweep(), model.node()
    start = Start(id="simulated", at_ms=0, cwd=".", source="measured", sweep=StoredSweep.of(sweep), nodes=(node,))
    gpu, rows, rounds = node.gpus[0], [], 0
    while probes := atlas.search(start.sweep, gpu, rows):
        plan, rounds = plan_probes(sweep, node, gpu, probes, lambda _: None), rounds + 1
        points = [point for span in plan.spans for point in span.points()]
        outcomes = [model.outcome(point, sweep.workloads[point.curve.workload], gpu) for point in points]
        outcomes += [Outcome.of(skip.point, "skipped", skip.reason) for skip in plan.skips]
        curves = {point.curve.id: point.curve for point in (*points, *(skip.point for skip in plan.skips))}
        site = plan.spans[0].sites[0] if plan.spans else plan.skips[0].site
        rows += rows_of(start, Entry(at_ms=0, site=site, curves=tuple(curves.values()), outcomes=tuple(outcomes)))
    return figures_of(ProbeRows(start.sweep, gpu, rows)), rows, rounds
