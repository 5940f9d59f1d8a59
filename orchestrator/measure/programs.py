"""Measures a program: ncu starts it, and times and counts each of its kernels."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.measure.ncu import NcuRun, counters_of, report_name, run_ncu
from orchestrator.model.counters import DURATION
from orchestrator.model.operation import Program
from orchestrator.model.outcome import BatchResult, KernelResult, Outcome, Timing
from orchestrator.model.sweep import ProfilerSettings


def measure_program(
    program: Program, metrics: Sequence[str], settings: ProfilerSettings, on_poll: Callable[[], None]
) -> BatchResult:
    """Runs one point's program under ncu, and gives an outcome with a result for each kernel launch."""
    point, metrics = program.point, list(dict.fromkeys((DURATION, *metrics)))
    profiler = "ncu_kernel_replay" if point.curve.profiler == "ncu_kernel_replay" else "ncu"
    # Without a flush, only a fresh run of the program gives every pass the same caches.
    replay_mode = "application" if (point.curve.cache_control, profiler) == ("none", "ncu") else "kernel"
    with tempfile.TemporaryDirectory(prefix="cachesweep-") as temporary:
        files = Path(temporary, "files")
        files.mkdir()
        run = NcuRun(program.staged(files), metrics, replay_mode, point.curve.cache_control)
        result = run_ncu(run, settings, Path(temporary), on_poll)
    kernels = []
    for kernel in result.kernels:
        counters = counters_of(kernel, metrics)
        timing = Timing(time_ns=time_ns, timed="ncu") if (time_ns := counters[DURATION]) else None
        declared = {"bytes_moved": program.declaration.bytes_moved, "flops": program.declaration.flops}
        kernels.append(KernelResult(kernel=kernel.name, counters=counters, timing=timing, **declared))
    outcome = Outcome.of(point, profiler=profiler, kernels=tuple(kernels), passes=result.passes)
    # ncu's report holds the command line.
    if any(secret in word for secret in run.command.secrets for word in run.command.argv) or any(
        secret.encode() in result.report for secret in run.command.secrets
    ):
        warnings = ("ncu's report was not kept, since it holds the value of an environment variable.",)
        return BatchResult([outcome.model_copy(update={"warnings": warnings})])
    name = report_name(point.id)
    return BatchResult([outcome.model_copy(update={"artifact": name})], {name: result.report})
