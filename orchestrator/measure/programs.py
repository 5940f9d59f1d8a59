"""Profiles a user's own command line."""

import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.measure.ncu import NcuResult, NcuRun, counters_of, run_ncu
from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.model.outcome import Launch
from orchestrator.model.work import Job, Point
from orchestrator.model.workload import PLACEHOLDER, CommandWorkload

DURATION = "gpu__time_duration.sum"


def fill_in(text: Scalar, evaluator: Evaluator) -> str:
    def replacement(match: re.Match[str]) -> str:
        return str(evaluator.value(match[1])) if match[1] else match[0][0]

    return PLACEHOLDER.sub(replacement, str(text))


def profile_program(
    job: Job, point: Point, workload: CommandWorkload, metrics: Sequence[str], on_poll: Callable[[], None]
) -> tuple[tuple[Launch, ...], NcuResult]:
    evaluator = point.evaluator(workload, job.site.gpu)
    metrics = list(dict.fromkeys((DURATION, *metrics)))
    is_cold = point.curve.cache_control == "all"
    with tempfile.TemporaryDirectory(prefix="cachesweep-") as temporary:
        folder = Path(temporary)
        (folder / "files").mkdir()
        for name, text in workload.files.items():
            (folder / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "files" / name).write_text(text, encoding="utf-8")
            (folder / "files" / name).chmod(0o700)
        evaluator.scope["files"] = str(folder / "files")
        if workload.cwd and not Path(workload.cwd).is_dir():
            raise InputError(f"The working directory {workload.cwd} does not exist on {job.site.node}.")
        program = [fill_in(word, evaluator) for word in workload.command]
        # Nodes need not have the folder that the sweep was started in.
        cwd = workload.cwd or (job.cwd if Path(job.cwd).is_dir() else temporary)
        found = shutil.which(str(Path(cwd, program[0])) if "/" in program[0] else program[0])
        if not found:
            raise InputError(f"'{program[0]}' is not a program that {job.site.node} can run.")
        visible = ",".join(dict.fromkeys(gpu.uuid for gpu in (job.site.gpu, job.site.peer) if gpu))
        env = {name: fill_in(value, evaluator) for name, value in workload.env.items()}
        run = NcuRun(
            [found, *program[1:]],
            metrics,
            # Without a flush, only a fresh run of the program gives every pass the same caches.
            replay_mode="kernel" if is_cold or point.curve.profiler == "ncu_kernel_replay" else "application",
            cache_control=point.curve.cache_control,
            filters=_filters(workload, evaluator),
            env=env | {"CUDA_VISIBLE_DEVICES": visible},
            cwd=cwd,
            time_limit_s=workload.time_limit_s,
        )
        result = run_ncu(run, job.profiler, folder, on_poll)
    return tuple(Launch(kernel=each.name, counters=counters_of(each, metrics)) for each in result.kernels), result


def _filters(workload: CommandWorkload, evaluator: Evaluator) -> list[str]:
    options = {
        "kernel-name": workload.kernel_name,
        "nvtx-include": workload.nvtx_include,
        "launch-skip": workload.launch_skip,
        "launch-count": workload.launch_count,
    }
    filters = [f"--{name}={fill_in(value, evaluator)}" for name, value in options.items() if value]
    return ["--nvtx", *filters] if workload.nvtx_include else filters
