"""Builds a point's outcome from its times, and then adds its counters."""

from collections.abc import Mapping

from orchestrator.analysis.checks import hit_more_when_timed
from orchestrator.analysis.passes import passes_differ
from orchestrator.gpu.symbols import kernel_name
from orchestrator.measure.chips import is_device_level
from orchestrator.measure.counting import PointCounts
from orchestrator.measure.ranges import medians
from orchestrator.measure.timer import Timed
from orchestrator.model.outcome import KernelResult, Outcome, is_transfer
from orchestrator.model.work import Job


def warned(outcome: Outcome, *warnings: str) -> Outcome:
    """The outcome with these warnings added."""
    return outcome.model_copy(update={"warnings": (*outcome.warnings, *warnings)}) if warnings else outcome


def timed_outcome(timed: Timed, how: Mapping[str, object], warnings: tuple[str, ...]) -> Outcome:
    """A timed point's outcome, with no counters yet. `how` holds fields for its Timing, such as the SM clock."""
    operation = timed.state.operation
    timing, *of_kernels = (each and each.model_copy(update=how) for each in (timed.timing, *timed.kernel_timings))
    names = [kernel_name(each.name) for each in timed.launches] if of_kernels else []
    kernels = (
        KernelResult(kernel=name, timing=own, launched_as=names[at] if own else None)
        for at, (name, own) in enumerate(zip(operation.kernel_rows or names, of_kernels, strict=True))
    )
    return Outcome.of(
        operation.point,
        cache_state=timed.cache_state,
        timing=timing,
        allocated_bytes=operation.bytes_used or None,
        launched=timed.launched,
        kernels=tuple(kernels),
        warnings=warnings,
        **vars(operation.declaration),
    )


def with_counts(outcome: Outcome, counts: PointCounts, job: Job) -> Outcome:
    """Adds a point's counters, as medians if it was counted again, and marks a cache state that is on an edge."""
    collections = counts.collections()
    counters = medians(collections) if len(collections) > 1 else collections[0]
    update: dict[str, object] = {"counters": counters}
    if len(collections) > 1:
        update["collections"] = tuple(collections)
        is_on_edge = passes_differ(collections) or hit_more_when_timed(outcome.timing, counters, job.site)
        if outcome.cache_state == "settled" and is_on_edge:
            update["cache_state"] = "edge"
    if outcome.kernels:
        # No profiler makes a range of a copy or a memset.
        counted = iter(counts.kernels())
        update["kernels"] = tuple(
            kernel if is_transfer(kernel.kernel) else kernel.model_copy(update={"counters": next(counted, {})})
            for kernel in outcome.kernels
        )
    unread = [name for name in counters if all(kernel.get(name) is None for kernel in counts.by_kernel[0])]
    # Only collecting shows whether a GPU has the link that its chip can have.
    unread = [name for name in unread if not (name in job.optional_counters and is_device_level(name))]
    warnings = [f"The profiler gave no value for {', '.join(unread)}."] if unread else []
    return warned(outcome.model_copy(update=update), *warnings)
