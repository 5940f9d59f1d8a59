"""Chooses a profiler for a job's trials and collects their counters."""

import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from orchestrator.gpu.workspace import Workspace
from orchestrator.measure import replay
from orchestrator.measure.chips import Chip
from orchestrator.measure.cupti import RangeProfiler, chip_name, problem_in
from orchestrator.measure.cupti_api import CuptiError
from orchestrator.measure.ncu import NcuRun, ProfilerError, find_ncu, run_ncu
from orchestrator.measure.ranges import Range, without_background
from orchestrator.model.base import ProfilerName
from orchestrator.model.counters import is_ncu_own, needs_ncu
from orchestrator.model.outcome import Counters
from orchestrator.model.work import Job
from orchestrator.operations.launches import Trial

_BUSY_WAITS_S = (0.5, 1.5)


@dataclass
class Counted:
    profiler: ProfilerName
    counters: dict[str, Counters] = field(default_factory=dict)  # By point id.
    passes: int | None = None
    reports: dict[str, bytes] = field(default_factory=dict)  # By point id; points of one run share the bytes.
    warnings: tuple[str, ...] = ()


class Counting:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._denied: ProfilerError | None = None

    @cached_property
    def _cupti(self) -> RangeProfiler:
        return RangeProfiler(int(self._workspace.device.handle), int(self._workspace.device.context))

    def warm_up(self) -> ProfilerError | None:
        """Starts CUPTI, and says why where it cannot."""
        try:
            _ = self._cupti
        except CuptiError as error:
            return ProfilerError(problem_in(error))
        return None

    def try_one_counter(self) -> ProfilerError | None:
        """Permission and DCGM's hold on the counters show only once collection starts."""
        device = self._workspace.device
        try:
            self._cupti.collect(["lts__t_sectors.sum"], [Range("probe", device.wait, device.empty)])
        except CuptiError as error:
            return ProfilerError(problem_in(error))
        return None

    def resolve(self, names: Sequence[str]) -> dict[str, str | None]:
        """Each name as ncu should ask this GPU for it."""
        try:
            chip = self._cupti.chip if not self.warm_up() else Chip(chip_name(int(self._workspace.device.handle)))
            found = chip.resolve(name for name in names if not is_ncu_own(name))
        except CuptiError:  # ncu may know a chip that this CUPTI does not.
            found = {}
        return {name: found.get(name, name) for name in names}

    def count(self, job: Job, trials: Sequence[Trial], started: Callable[[str], None]) -> Counted:
        """Raises ProfilerError where the counters cannot be had."""
        profiler = job.points[0].curve.profiler
        if profiler == "auto":
            profiler = "ncu" if any(map(needs_ncu, job.counters)) and find_ncu(job.profiler) else "cupti"
        if profiler == "none" or not job.counters:
            return Counted("none")
        if self._denied:
            raise self._denied
        names = self.resolve(job.counters)
        for wait_s in (*_BUSY_WAITS_S, None):
            try:
                return self._count_with(profiler, names, job, trials, started)
            except ProfilerError as error:
                if error.problem.kind == "no-permission":
                    self._denied = error
                if error.problem.kind != "counters-busy" or wait_s is None:
                    raise
                time.sleep(wait_s)
        raise AssertionError

    def _count_with(
        self,
        profiler: ProfilerName,
        names: dict[str, str | None],
        job: Job,
        trials: Sequence[Trial],
        started: Callable[[str], None],
    ) -> Counted:
        warnings = []
        if absent := [name for name, found in names.items() if not found]:
            warnings.append(f"This GPU does not offer {', '.join(absent)}.")
        metrics = list(dict.fromkeys(filter(None, names.values())))
        if profiler == "cupti" and (timed := list(filter(needs_ncu, metrics))):
            warnings.append(f"Only profiler=ncu can measure {', '.join(timed)}.")
            metrics = [name for name in metrics if name not in timed]
        counted = Counted(profiler if metrics else "none", warnings=tuple(warnings))
        if not metrics:
            return counted
        if profiler == "cupti":
            try:
                by_range, counted.passes = self._cupti.collect(metrics, replay.ranges_of(trials, started))
            except CuptiError as error:
                raise ProfilerError(problem_in(error)) from None
            counted.counters = without_background(by_range)
        elif profiler == "ncu":
            # We flush and prime in every run of the program, so ncu must leave the caches alone.
            self._add_ncu_run(counted, job, trials, metrics, ("application", "none"), started)
        else:
            for control in dict.fromkeys(trial.point.curve.cache_control for trial in trials):
                alike = [trial for trial in trials if trial.point.curve.cache_control == control]
                self._add_ncu_run(counted, job, alike, metrics, ("kernel", control), started)
        return counted

    def _add_ncu_run(
        self,
        counted: Counted,
        job: Job,
        trials: Sequence[Trial],
        metrics: list[str],
        replay_and_cache: tuple[str, str],
        started: Callable[[str], None],
    ) -> None:
        self._workspace.close()
        with tempfile.TemporaryDirectory(prefix="cachesweep-") as temporary:
            folder = Path(temporary)
            points = tuple(trial.point for trial in trials)
            (folder / replay.JOB_FILE).write_bytes(pickle.dumps(replace(job, points=points)))
            program = [sys.executable, "-P", "-m", replay.__name__, temporary]
            filters = ["--nvtx", f"--nvtx-include=regex:{replay.NVTX_DOMAIN}@.+/"]
            with (folder / replay.PROGRESS_FILE).open("a+") as progress:

                def pass_on_progress() -> None:
                    for line in progress.readlines()[-1:]:
                        started(line.strip())

                run = NcuRun(program, metrics, *replay_and_cache, filters)
                result = run_ncu(run, job.profiler, folder, pass_on_progress)
        counted.counters |= without_background(result.by_nvtx_range(metrics))
        counted.passes = result.passes
        counted.reports |= {point.id: result.report for point in points}
