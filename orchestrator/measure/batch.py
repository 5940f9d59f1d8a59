"""Runs a job on one GPU: checks each point's output, times it, then collects its counters."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from orchestrator.gpu.compiler import compile_side_by_side
from orchestrator.gpu.contexts import has_context_on
from orchestrator.gpu.driver import CudaError
from orchestrator.gpu.health import Health
from orchestrator.gpu.vitals import read_vitals
from orchestrator.gpu.workspace import Workspace
from orchestrator.measure.cache_state import CacheState
from orchestrator.measure.ceilings import ceilings_for
from orchestrator.measure.clocks import OwnEvents, best_clock
from orchestrator.measure.counted import Measured, add_counters, is_counted_at_once
from orchestrator.measure.counting import Counting, profiler_for
from orchestrator.measure.cupti_api import CuptiError
from orchestrator.measure.instructions import InstructionReader
from orchestrator.measure.ncu import ProfilerError
from orchestrator.measure.outcomes import timed_outcome, warned
from orchestrator.measure.programs import measure_program
from orchestrator.measure.timer import Timed, time_all
from orchestrator.measure.trace import TraceError
from orchestrator.model.errors import InputError
from orchestrator.model.operation import Operation, Program
from orchestrator.model.outcome import SHARED_GPU, BatchResult, Outcome, Vitals
from orchestrator.model.work import Job, Point
from orchestrator.worker.protocol import SOME_POINT, Heartbeat, PoisonedError

_COOL_DOWN_S = 0.02
_BY_EVENTS = "This GPU refuses CUPTI's timestamps, so CUDA events timed it, which add a few microseconds to a launch."
_GROUP_S = 0.25  # Points are timed in groups of about this long.
# First guesses of what a point takes, which measured times then correct.
_RUNS_TO_TIME, _PASSES = 16, 4
_RANGE_S = {"cupti": 0.0002, "ncu": 0.035, "ncu_kernel_replay": 0.04}
# ncu takes seconds to start, and gives nothing until its last pass ends.
_NCU_PATIENCE = 12
_BY_EVENTS_IN_PYTHON = "Events also time the host's part of the call."


class Measurer:
    """Measures one GPU's jobs, and keeps its memory, clock and profiler from one job to the next."""

    def __init__(self, uuid: str) -> None:
        self._instructions = InstructionReader()  # Before any kernel is loaded.
        self.workspace = Workspace(uuid)
        self.counting = Counting(self.workspace)
        self._health = Health(uuid)
        self._throttles: set[str] = set()  # Those that held up the current job.
        self._clock = best_clock(self.workspace.device)

    def warm_up(self, job: Job) -> None:
        """Does the slow parts of a first job. Whatever fails here fails again there, and is reported."""
        if job.is_of_programs:
            return
        if profiler_for(job) == "cupti" and job.runs_python:  # While its libraries are still being imported.
            self.counting.warm_up(job.counters, len(job.points))
        with contextlib.suppress(CudaError, CuptiError), self._clock.recording():
            if not job.site.others:
                self.workspace.move_to(job.site)
                largest = {point.curve.id: point for point in sorted(job.points, key=_footprint)}
                self._prepare(job, list(largest.values())[-8:], lambda _: None, BatchResult())
            self.workspace.device.mark()
            self.workspace.tidy()
        if profiler_for(job) == "cupti":
            self.counting.warm_up(job.counters, len(job.points))

    def run(self, job: Job, heartbeat: Heartbeat, counting_factors: dict[str, float]) -> BatchResult:
        """Gives an outcome to as many of the job's points as it has time for. Raises PoisonedError on a GPU fault.

        `counting_factors` is how much longer than guessed each profiler took, which this updates.
        """
        result = BatchResult()
        shared, self._throttles = self._is_shared(job), set()
        try:
            if job.is_of_programs:
                self._run_programs(job, heartbeat, result)
            else:
                self._run_operations(job, heartbeat, counting_factors, result)
            self.workspace.tidy()
        except CudaError as error:
            raise PoisonedError(f"The GPU reported {error}.") from None
        result.outcomes = self._instructions.added_to(job, result.outcomes)
        if shared or self._is_shared(job):
            result.outcomes = [warned(each, SHARED_GPU) for each in result.outcomes]
        return result

    def _is_shared(self, job: Job) -> bool:
        gpu = job.site.gpu
        own = (not self.workspace.is_closed or has_context_on(gpu.uuid)) + job.callers_on(gpu.uuid)
        # One process on another GPU may be our own idle worker.
        return self._health.processes() > own or any(
            (other.busy and not job.callers_on(other.uuid))
            or Health(other.uuid).processes() > 1 + job.callers_on(other.uuid)
            for other in job.site.others
        )

    @contextlib.contextmanager
    def _failing_alone(self, point: Point, result: BatchResult) -> Iterator[None]:
        try:
            yield
        except (InputError, CudaError, CuptiError, ProfilerError, TraceError) as error:
            if not self.workspace.is_closed:
                self.workspace.device.raise_any_fault()
            result.outcomes.append(Outcome.of(point, "failed", str(error)))

    def _prepare(
        self, job: Job, points: Sequence[Point], heartbeat: Heartbeat, result: BatchResult
    ) -> list[Operation | Program]:
        prepared = []
        of_curves = {point.curve.id: point for point in points}.values()
        sources = {
            source
            for name, workload in job.workloads.items()
            for source in workload.builds([each for each in of_curves if each.curve.workload == name], job.site.gpu)
        }
        # A job that must name the point at fault compiles in each `prepare`, since a build can hang or crash too.
        for _ in compile_side_by_side(sources) if len(sources) > 1 and not job.waits_for_each_point else ():
            heartbeat(SOME_POINT)
        # Largest first, so that each arena is allocated once.
        for point in sorted(points, key=_footprint, reverse=True):
            heartbeat(point.id)
            with self._failing_alone(point, result):
                prepared.append(job.workloads[point.curve.workload].prepare(point, job, self.workspace))
        return prepared

    def _run_programs(self, job: Job, heartbeat: Heartbeat, result: BatchResult) -> None:
        deadline = time.monotonic() + job.seconds
        metrics, absent = self.counting.metrics(job, "ncu")
        self.counting.make_way_for_ncu()
        for program in self._prepare(job, job.points, heartbeat, result):
            assert isinstance(program, Program)
            wanted, warnings = ([], ()) if program.point.curve.profiler == "none" else (metrics, absent)
            with self._failing_alone(program.point, result):
                if self.counting.under_mps:  # ncu cannot time it either.
                    raise self.counting.under_mps
                # The program has its own time limit, so every poll counts as progress.
                done = measure_program(program, wanted, job.profiler, partial(heartbeat, program.point.id))
                result.outcomes += [warned(each, *warnings) for each in done.outcomes]
                result.artifacts |= done.artifacts
            if time.monotonic() >= deadline:
                break

    def _run_operations(self, job: Job, heartbeat: Heartbeat, factors: dict[str, float], result: BatchResult) -> None:
        profiler = profiler_for(job)
        deadline = time.monotonic() + job.seconds * (_NCU_PATIENCE if profiler.startswith("ncu") else 1)
        try:
            self.workspace.move_to(job.site)
        except CudaError as error:  # The owner's trouble, which must not cost this GPU its other work.
            reason = f"Cannot use the peer's GPU ({error}). It may be full, or in exclusive compute mode."
            result.outcomes += [Outcome.of(point, "failed", reason) for point in job.points]
            return
        result.ceilings = ceilings_for(job, self.workspace, self._clock)
        prepared = self._prepare(job, job.points, heartbeat, result)
        waiting = deque(each for each in prepared if isinstance(each, Operation))
        self.workspace.device.wake()
        started = partial(self._start_point, job, heartbeat)
        measured: Measured = {}
        counting_s, point_s = 0.0, _GROUP_S
        while waiting:
            began, before = time.monotonic(), len(waiting)
            group = self._checked_group(waiting, max(point_s, _RANGE_S.get(profiler, 0) / 2), heartbeat, result)
            for timed, outcome in self._time_sound(group, job, started, result):
                if profiler == "cupti" and is_counted_at_once(timed, job):
                    add_counters(self.counting, job, {outcome.point: (timed, outcome)}, started, result)
                    continue
                measured[outcome.point] = timed, outcome
                run_s = (timed.state.priming + 2) * timed.timing.time_ns / 1e9 + timed.state.operation.set_up_s
                counting_s += _PASSES * (run_s + _RANGE_S[profiler]) if profiler != "none" else 0
            point_s = (time.monotonic() - began) / (before - len(waiting))
            if time.monotonic() + factors.get(profiler, 1) * counting_s >= deadline:
                break
        if job.reads_vitals and not job.site.others:
            result.vitals = self._vitals_under_load(job, [timed for timed, _ in measured.values()], heartbeat)
        if profiler.startswith("ncu"):  # Its process needs the memory.
            self._release(prepared)
        if measured:
            began = time.monotonic()
            add_counters(self.counting, job, measured, started, result)
            # A small batch is mostly the profiler's start, and says little about a large one.
            if counting_s > job.seconds / 10:
                factors[profiler] = (time.monotonic() - began) / counting_s
        self._release(prepared)

    def _vitals_under_load(self, job: Job, measured: Sequence[Timed], heartbeat: Heartbeat) -> Vitals:
        if longest := max(measured, key=lambda each: each.timing.time_ns, default=None):
            heartbeat(longest.state.operation.point.id)
            with self._failing_alone(longest.state.operation.point, BatchResult()):
                longest.state.establish()
                longest.state.operation.run()
        uses_host_link = bool(longest and longest.state.operation.point.curve.host_numa)
        return read_vitals(job.site.gpu.uuid, uses_host_link, self._throttles)

    def _release(self, prepared: Sequence[Operation | Program]) -> None:
        for operation in (each for each in prepared if isinstance(each, Operation)):
            with self._failing_alone(operation.point, BatchResult()):
                operation.release()

    def _start_point(self, job: Job, heartbeat: Heartbeat, point: str) -> None:
        """Tells the supervisor which point to blame for a fault from here on.

        Naming one means waiting for the GPU. A point that passed its check seldom faults later, so by default none is
        named and the GPU is kept busy.
        """
        if self.workspace.is_closed:  # It is ncu's program that runs, and that waits.
            heartbeat(point)
        elif job.waits_for_each_point or job.runs_python:
            self.workspace.device.wait()
            heartbeat(point)
        else:
            heartbeat(SOME_POINT)

    def _checked_group(
        self, waiting: deque[Operation], point_s: float, heartbeat: Heartbeat, result: BatchResult
    ) -> list[Operation]:
        """Takes as many waiting operations as can be timed together, and keeps those whose output is right."""
        group, expected_s = [], 0.0
        while waiting and expected_s < _GROUP_S and not (expected_s and waiting[0].runs_python):
            operation, began = waiting.popleft(), time.monotonic()
            heartbeat(operation.point.id)
            with self._failing_alone(operation.point, result):
                self.workspace.has_pinned_lines |= operation.pins_lines
                if not operation.verify():
                    raise InputError(f"The {'call' if operation.runs_python else 'kernel'}'s output failed its check.")
                group.append(operation)
            expected_s += max(point_s, _RUNS_TO_TIME * (time.monotonic() - began))
        return group

    def _time_sound(
        self, group: Sequence[Operation], job: Job, heartbeat: Heartbeat, result: BatchResult
    ) -> list[tuple[Timed, Outcome]]:
        """Times a group. Where that fails, each operation is timed alone, so that only those at fault fail."""
        if len(group) > 1:
            with self._failing_alone(group[0].point, BatchResult()):
                return self._time(group, job, heartbeat)
        timed = []
        for operation in group:
            with self._failing_alone(operation.point, result):
                timed += self._time([operation], job, heartbeat)
        return timed

    def _time(self, group: Sequence[Operation], job: Job, heartbeat: Heartbeat) -> list[tuple[Timed, Outcome]]:
        states = [CacheState(operation, self.workspace) for operation in group]
        clock = OwnEvents() if group[0].times_itself else self._clock
        timed = time_all(states, job.timing, clock, heartbeat)
        if throttles := self._health.throttles():
            time.sleep(_COOL_DOWN_S)
            timed = time_all(states, job.timing, clock, heartbeat)
            throttles = self._health.throttles()
        self._throttles.update(throttles)
        warnings: tuple[str, ...] = ()
        if clock is self._clock and clock.method == "events":
            warnings += (f"{_BY_EVENTS} {_BY_EVENTS_IN_PYTHON}" if job.runs_python else _BY_EVENTS,)
        warnings += (f"The GPU was throttled ({', '.join(throttles)}) while this was timed.",) if throttles else ()
        how = {"timed": clock.method, "sm_clock_mhz": self._health.sm_clock_mhz()}
        self._instructions.start_on(job, timed, heartbeat)
        return [(each, timed_outcome(each, how, warnings)) for each in timed]


def _footprint(point: Point) -> int:
    return point.footprint or 0
