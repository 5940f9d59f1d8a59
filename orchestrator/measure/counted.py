"""Completes the outcomes of timed points with their counters, or with why there are none."""

from orchestrator.analysis.checks import is_worth_recounting
from orchestrator.measure.counting import Counting, JobCounts, counts_each_kernel, profiler_for
from orchestrator.measure.ncu import ProfilerError, report_name
from orchestrator.measure.outcomes import warned, with_counts
from orchestrator.measure.timer import Timed
from orchestrator.model.operation import OperationError
from orchestrator.model.outcome import BatchResult, Counters, Outcome
from orchestrator.model.plurals import counted
from orchestrator.model.profile import Problem
from orchestrator.model.work import Job
from orchestrator.worker.protocol import Heartbeat

Measured = dict[str, tuple[Timed, Outcome]]  # By point id.

# A function is set up again in each pass, unless that would take longer than a collection of its own.
_MOST_REPEATED_SET_UP_S = 0.025
_NOT_COUNTED_APART = "Kernels were counted one by one, so copies and memsets are in the time but not in the counters."
_GRAPH_KERNELS = "CUPTI cannot count the kernels of a CUDA graph one by one."


def is_counted_at_once(timed: Timed, job: Job) -> bool:
    """Whether a function is counted right after it is timed, while it is still set up.

    So it is where setting up again would be slow, or where every kernel is a range, as a set-up's would be too.
    """
    operation = timed.state.operation
    is_slow = operation.set_up_s > _MOST_REPEATED_SET_UP_S
    return operation.runs_python and (is_slow or counts_each_kernel(job.counters, [timed.state]))


def add_counters(counting: Counting, job: Job, measured: Measured, heartbeat: Heartbeat, result: BatchResult) -> None:
    """Counts the timed points, and gives every one an outcome in `result`, also where the profiler fails."""

    def is_in_doubt(point: str, counters: Counters) -> bool:
        timed, outcome = measured[point]
        return not timed.state.is_cold and is_worth_recounting(outcome.timing, counters, job.site)

    states, reason = [timed.state for timed, _ in measured.values()], None
    workspace, is_cupti = states[0].workspace, profiler_for(job) == "cupti"
    is_apart = not is_cupti or counts_each_kernel(job.counters, states)
    try:
        if is_cupti and is_apart and any(each.is_in_graph for timed, _ in measured.values() for each in timed.launches):
            raise ProfilerError(Problem("other", _GRAPH_KERNELS, _GRAPH_KERNELS, "Use profiler=ncu."))
        counts = counting.count(job, states, heartbeat, is_in_doubt)
    except (OperationError, ProfilerError) as error:
        if not workspace.is_closed:
            workspace.device.raise_any_fault()  # A kernel's fault may be the real cause.
        if isinstance(error, OperationError):  # A function that fails only when it is set up or called again.
            result.outcomes.append(Outcome.of(error.point, "failed", str(error)))
            if others := {point: each for point, each in measured.items() if point != error.point.id}:
                add_counters(counting, job, others, heartbeat, result)
            return
        counts = JobCounts("none")
        if job.points[0].curve.profiler == "auto":
            counts.warnings = (f"Timing only. {error}",)
        else:
            reason = f"No counters. {error}"
    names = {each.report: report_name(point) for point, each in counts.points.items() if each.report}
    result.artifacts |= {name: report for report, name in names.items()}
    for point, (timed, outcome) in measured.items():
        update: dict[str, object] = {"profiler": counts.profiler, "passes": counts.passes}
        if own := counts.points.get(point):
            outcome = with_counts(outcome, own, job)
            update["artifact"] = names.get(own.report or b"")
            if is_apart and job.runs_python:
                outcome = _held_to_its_kernels(outcome, timed, len(own.by_kernel[0]))
        elif reason or counts.profiler != "none":
            update |= {"status": "failed", "reason": reason or "The profiler returned no counters for this point."}
        result.outcomes.append(warned(outcome.model_copy(update=update), *counts.warnings))


def _held_to_its_kernels(outcome: Outcome, timed: Timed, counted_kernels: int) -> Outcome:
    """Fails a function that launched a different number of kernels when counted than when timed."""
    kernels = sum(not each.is_transfer for each in timed.launches)
    if outcome.timing and outcome.timing.timed == "timestamps" and kernels != counted_kernels:
        reason = (
            f"The call launched {counted(kernels, 'kernel')} when it was timed, and {counted_kernels:,} when counted."
        )
        return Outcome.of(timed.state.operation.point, "failed", reason)
    return warned(outcome, _NOT_COUNTED_APART) if kernels < len(timed.launches) else outcome
