"""Tries a plan's points without a GPU, so that a mistake stops the sweep once and does not fail each of them."""

from orchestrator.gpu.compiler import compile_side_by_side, compiled
from orchestrator.model.sweep import Sweep
from orchestrator.planning.planner import Plan


def check_workloads(sweep: Sweep, plan: Plan, says_if_sound: bool = False) -> list[str]:
    """Raises InputError for a mistake, and gives what the user should know before the sweep runs.

    `says_if_sound` is for a machine that can check a workload and not run it.
    """
    preflights = {}
    for name, workload in sweep.workloads.items():
        spans = [span for span in plan.spans if span.curve.workload == name and span.footprints]
        if preflight := workload.preflight(sweep, spans):
            preflights[name] = preflight
    # First one build of each workload, since a mistake is usually in all of them.
    for part in (slice(1), slice(1, None)):
        sources = [source for each in preflights.values() for source in each.builds[part]]
        for source, _ in zip(sources, compile_side_by_side(sources), strict=True):
            compiled(source)
    notes = [f"{name}: {note}" for name, preflight in preflights.items() for note in preflight.notes()]
    sound = [
        name
        for name, preflight in preflights.items()
        if says_if_sound and preflight.builds and not sweep.workloads[name].is_shipped(name)
    ]
    return notes + [
        f"{name}: it compiles, and its launches fit this GPU. Measuring it needs a real one." for name in sound
    ]
