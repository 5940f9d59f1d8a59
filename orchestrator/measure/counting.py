"""Chooses a profiler for a job, collects its counters, and counts again where they do not add up."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.explain.readers.ncu_errors import problem_of
from orchestrator.gpu.health import Health
from orchestrator.gpu.workspace import Workspace
from orchestrator.measure.cache_state import CacheState
from orchestrator.measure.chips import Chip
from orchestrator.measure.cupti import RangeProfiler, chip_name, problem_in
from orchestrator.measure.cupti_api import CuptiError
from orchestrator.measure.ncu import ProfilerError, find_ncu
from orchestrator.measure.ranges import BACKGROUND_RANGES, Collection, medians, ranges_of, without_background
from orchestrator.measure.replay import collect_with_ncu
from orchestrator.model.base import ProfilerName
from orchestrator.model.counters import depends_on_duration, is_ncu_own, over_kernels
from orchestrator.model.outcome import Counters
from orchestrator.model.work import Job
from orchestrator.worker.protocol import Heartbeat

_BUSY_WAITS_S = (0.5, 1.5)
_RECOUNTS = 4


@dataclass
class PointCounts:
    """Each collection of one point, as the counters of each kernel or of the whole run."""

    by_kernel: list[list[Counters]]
    report: bytes | None = None

    def collections(self) -> list[Counters]:
        """The whole run's counters, for each time that the point was counted."""
        return [over_kernels(kernels) for kernels in self.by_kernel]

    def kernels(self) -> list[Counters]:
        """Each kernel's counters, as medians over the collections."""
        return [medians(of_kernel) for of_kernel in zip(*self.by_kernel, strict=False)]


@dataclass
class JobCounts:
    """The counters of a job's points, with the profiler that ran and how many passes it took."""

    profiler: ProfilerName
    points: dict[str, PointCounts] = field(default_factory=dict)  # By point id.
    passes: int | None = None
    warnings: tuple[str, ...] = ()


def profiler_for(job: Job) -> ProfilerName:
    """The profiler that a job gets. `auto` is CUPTI, unless a counter needs ncu and ncu is installed."""
    asked = job.points[0].curve.profiler
    if not job.counters:
        return "none"
    if asked == "auto":
        return "ncu" if any(map(is_ncu_own, job.counters)) and find_ncu(job.profiler) else "cupti"
    return asked


def counts_each_kernel(metrics: Iterable[str], states: Iterable[CacheState]) -> bool:
    """Whether CUPTI has to make a range of every kernel, and not of every run."""
    return any(map(depends_on_duration, metrics)) or any(state.operation.has_row_per_kernel for state in states)


def _all_of(resolved: Mapping[str, Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(each for needs in resolved.values() for each in needs))


class Counting:
    """Collects counters on one GPU through CUPTI or ncu, and remembers when the driver has denied them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.under_mps = ProfilerError(problem_of("mps", "")) if Health(workspace.device.uuid).is_under_mps else None
        self._denied = self.under_mps
        self._profiler: RangeProfiler | None = None

    def warm_up(self, counters: Sequence[str], points: int) -> ProfilerError | None:
        """Starts CUPTI, and says why where it cannot. Permission and DCGM's hold show only once a pass runs."""
        if self.under_mps:
            return self.under_mps
        metrics = [name for name in _all_of(self._resolve(counters)) if not is_ncu_own(name)]
        try:
            if metrics and not any(map(depends_on_duration, metrics)):
                self._cupti().warm_up(metrics, points + len(BACKGROUND_RANGES))
        except CuptiError as error:
            return ProfilerError(problem_in(error))
        return None

    def metrics(self, job: Job, profiler: ProfilerName) -> tuple[list[str], tuple[str, ...]]:
        """What to collect on this GPU for the job's counters, and warnings about those that it cannot have."""
        found, warnings = self._resolve(job.counters), []
        metrics, absent = _all_of(found), [name for name, needs in found.items() if not needs]
        if metrics:  # A shipped set means those of its counters that the chip has.
            absent = [name for name in absent if name not in job.optional_counters or not self._chip().lacks(name)]
        if absent:
            warnings.append(f"This GPU does not offer {', '.join(absent)}.")
        if profiler == "cupti" and (of_ncu := list(filter(is_ncu_own, metrics))):
            warnings.append(f"Only profiler=ncu can measure {', '.join(of_ncu)}.")
            metrics = [name for name in metrics if name not in of_ncu]
        return metrics, tuple(warnings)

    def make_way_for_ncu(self) -> None:
        """Closes CUPTI and our context: ncu needs the counters, the memory, and in exclusive mode the GPU."""
        if self._profiler:
            self._profiler.close()
        self._workspace.close()

    def count(
        self, job: Job, states: Sequence[CacheState], started: Heartbeat, is_in_doubt: Callable[[str, Counters], bool]
    ) -> JobCounts:
        """Counts each state's run, and again for points that are `is_in_doubt`. Raises ProfilerError if it cannot."""
        profiler = profiler_for(job)
        if profiler == "none":
            return JobCounts("none")
        if self._denied:
            raise self._denied
        metrics, warnings = self.metrics(job, profiler)
        if not metrics:
            return JobCounts("none", warnings=warnings)
        by_id = {state.operation.point.id: state for state in states}
        first = self._collect_patiently(profiler, job, metrics, by_id, started)
        points = {key: PointCounts([each], first.reports.get(key)) for key, each in first.counters.items() if each}
        # Kernel replay's passes differ by design, and a second look would only show the same.
        doubted = [
            key
            for key, counts in points.items()
            if profiler != "ncu_kernel_replay" and is_in_doubt(key, counts.collections()[0])
        ]
        if again := {f"{key}-again{turn}": by_id[key] for turn in range(_RECOUNTS) for key in doubted}:
            with contextlib.suppress(ProfilerError):  # The first counts then stand, and fail their checks.
                for name, kernels in self._collect_patiently(profiler, job, metrics, again, started).counters.items():
                    points[again[name].operation.point.id].by_kernel.append(kernels)
        return JobCounts(profiler, points, first.passes, warnings)

    def _cupti(self) -> RangeProfiler:
        self._profiler = self._profiler or RangeProfiler(self._workspace.device)
        return self._profiler

    def _chip(self) -> Chip:
        try:
            return self._cupti().chip
        except CuptiError:  # Without permission, the chip's name is all there is.
            return Chip(chip_name(int(self._workspace.device.handle)))

    def _resolve(self, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        with contextlib.suppress(CuptiError):  # ncu may know a chip that this CUPTI does not.
            found = self._chip().resolve(name for name in names if not is_ncu_own(name))
        return {name: found.get(name, (name,)) for name in names}

    def _collect_patiently(
        self, profiler: ProfilerName, job: Job, metrics: list[str], states: Mapping[str, CacheState], started: Heartbeat
    ) -> Collection:
        waits = list(_BUSY_WAITS_S)
        while True:
            try:
                return self._collect(profiler, job, metrics, states, started)
            except ProfilerError as error:
                if error.problem.kind == "no-permission":
                    self._denied = error
                if error.problem.kind != "counters-busy" or not waits:
                    raise
                time.sleep(waits.pop(0))

    def _collect(
        self, profiler: ProfilerName, job: Job, metrics: list[str], states: Mapping[str, CacheState], started: Heartbeat
    ) -> Collection:
        if profiler == "cupti":
            by_kernel = counts_each_kernel(metrics, states.values())
            try:
                runs = [self._cupti().collect(metrics, ranges_of(states, started), by_kernel)]
            except CuptiError as error:
                raise ProfilerError(problem_in(error)) from None
        else:
            self.make_way_for_ncu()
            if profiler == "ncu":
                runs = [collect_with_ncu(job, metrics, states, started)]
            else:
                groups = ((c, {n: s for n, s in states.items() if s.is_cold == (c == "all")}) for c in ("all", "none"))
                runs = [collect_with_ncu(job, metrics, some, started, "kernel", c) for c, some in groups if some]
        counters = {name: each for run in runs for name, each in without_background(run.counters).items()}
        return Collection(counters, runs[0].passes, {name: each for run in runs for name, each in run.reports.items()})
