"""Runs a job on one GPU: checks each point's output, times it, then collects its counters."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from orchestrator.gpu.driver import CudaError
from orchestrator.gpu.health import Health
from orchestrator.gpu.workspace import Workspace
from orchestrator.measure.counting import Counted, Counting
from orchestrator.measure.ncu import ProfilerError
from orchestrator.measure.programs import profile_program
from orchestrator.measure.timer import Timer
from orchestrator.model.base import digest
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.model.hardware import Site
from orchestrator.model.outcome import BatchResult, Outcome, Timing
from orchestrator.model.work import Job, Point
from orchestrator.model.workload import CommandWorkload, KernelWorkload, Workload
from orchestrator.operations.launches import Trial
from orchestrator.worker.protocol import Heartbeat, PoisonedError

_COOL_DOWN_S = 0.02
_SHARED = "Another process was on this GPU, so these numbers may include its work."


class Measurer:
    def __init__(self, uuid: str) -> None:
        self.workspace = Workspace(uuid)
        self.counting = Counting(self.workspace)
        self._health = Health(uuid)
        self._timer = Timer()

    def run(self, job: Job, heartbeat: Heartbeat) -> BatchResult:
        result = BatchResult()
        shared = self._is_shared(job.site)
        try:
            if isinstance(job.workloads[job.points[0].curve.workload], CommandWorkload):
                self._run_programs(job, heartbeat, result)
            else:
                self._run_kernels(job, heartbeat, result)
            self.workspace.tidy()
        except CudaError as error:
            raise PoisonedError(f"The GPU reported {error}.") from None
        if shared or self._is_shared(job.site):
            result.outcomes = [
                each.model_copy(update={"warnings": (*each.warnings, _SHARED)}) for each in result.outcomes
            ]
        return result

    def _is_shared(self, site: Site) -> bool:
        # One process on the peer's GPU may be our own idle worker.
        on_peer = site.peer and (site.peer.busy or Health(site.peer.uuid).processes() > 1)
        return bool(on_peer) or self._health.processes() > (0 if self.workspace.is_closed else 1)

    @contextlib.contextmanager
    def _failing_alone(self, point: Point, result: BatchResult) -> Iterator[None]:
        try:
            yield
        except (InputError, CudaError, ProfilerError) as error:
            if isinstance(error, CudaError) and self.workspace.device.is_poisoned():
                raise
            result.outcomes.append(Outcome.of(point, "failed", str(error)))

    def _run_kernels(self, job: Job, heartbeat: Heartbeat, result: BatchResult) -> None:
        try:
            self.workspace.move_to(job.site)
        except CudaError as error:  # The owner's trouble, which must not cost this GPU its other work.
            reason = f"Cannot use the peer's GPU ({error}). It may be full, or in exclusive compute mode."
            result.outcomes += [Outcome.of(point, "failed", reason) for point in job.points]
            return
        trials = []
        # Largest first, so that each arena is allocated once.
        for point in sorted(job.points, key=lambda point: -(point.footprint or 0)):
            workload = job.workloads[point.curve.workload]
            assert isinstance(workload, KernelWorkload)
            heartbeat(point.id)
            with self._failing_alone(point, result):
                trials.append(Trial(self.workspace, job.site.gpu, workload, point))
        # All are checked before any is timed, since a fault costs the whole job's work so far.
        sound = []
        for trial in trials:
            heartbeat(trial.point.id)
            with self._failing_alone(trial.point, result):
                if not trial.output_is_right():
                    raise InputError("The kernel's output failed its check.")
                sound.append(trial)
        self.workspace.device.wake()
        timed: dict[Trial, dict[str, Any]] = {}
        for trial in sound:
            heartbeat(trial.point.id)
            with self._failing_alone(trial.point, result):
                timed[trial] = _predictions(trial.workload, trial.evaluator) | self._time(trial, job)
        if timed:
            self._add_counters(job, timed, heartbeat, result)

    def _time(self, trial: Trial, job: Job) -> dict[str, Any]:
        timing = self._timer.time(trial, job.timing)
        if throttle := self._health.throttled_by():
            time.sleep(_COOL_DOWN_S)
            timing = self._timer.time(trial, job.timing)
            throttle = self._health.throttled_by()
        warnings = [f"The GPU was throttled ({throttle}) while this was timed."] if throttle else []
        if timing.time_ns <= 0:
            return {"warnings": (*warnings, "The kernel is too short to tell from an empty launch.")}
        clocked: Timing = timing.model_copy(update={"sm_clock_mhz": self._health.sm_clock_mhz()})
        return {"timing": clocked, "warnings": tuple(warnings)}

    def _add_counters(
        self, job: Job, timed: dict[Trial, dict[str, Any]], heartbeat: Heartbeat, result: BatchResult
    ) -> None:
        reason = None
        try:
            counted = self.counting.count(job, list(timed), heartbeat)
        except ProfilerError as error:
            self.workspace.tidy()  # Raises where a kernel fault is the real cause.
            counted = Counted("none")
            if job.points[0].curve.profiler == "auto":
                counted.warnings = (f"Timing only. {error}",)
            else:
                reason = f"No counters. {error}"
        names = {report: _report_name(point) for point, report in counted.reports.items()}
        result.artifacts |= {name: report for report, name in names.items()}
        for trial, fields in timed.items():
            point = trial.point
            lost = counted.profiler != "none" and point.id not in counted.counters
            failure = "The profiler returned no counters for this point." if lost else reason
            counters = counted.counters.get(point.id, {})
            unread = [name for name, value in counters.items() if value is None]
            warnings = (f"The profiler gave no value for {', '.join(unread)}.",) if unread else ()
            outcome = Outcome.of(
                point,
                "failed" if failure else "ok",
                failure,
                profiler=counted.profiler,
                counters=counters,
                passes=counted.passes,
                artifact=names.get(counted.reports.get(point.id, b"")),
                **fields | {"warnings": fields["warnings"] + counted.warnings + warnings},
            )
            result.outcomes.append(outcome)

    def _run_programs(self, job: Job, heartbeat: Heartbeat, result: BatchResult) -> None:
        metrics = list(filter(None, self.counting.resolve(job.counters).values()))
        self.workspace.close()
        for point in job.points:
            workload = job.workloads[point.curve.workload]
            assert isinstance(workload, CommandWorkload)
            wanted = [] if point.curve.profiler == "none" else metrics
            with self._failing_alone(point, result):
                # The program has its own time limit, so every poll counts as progress.
                launches, run = profile_program(job, point, workload, wanted, partial(heartbeat, point.id))
                name = _report_name(point.id)
                result.artifacts[name] = run.report
                fields = _predictions(workload, point.evaluator(workload, job.site.gpu))
                profiler = "ncu_kernel_replay" if point.curve.profiler == "ncu_kernel_replay" else "ncu"
                result.outcomes.append(
                    Outcome.of(
                        point,
                        profiler=profiler,
                        launches=launches,
                        passes=run.passes,
                        artifact=name,
                        **fields,
                    )
                )


def _report_name(point_id: str) -> str:
    return f"{digest(point_id)}.ncu-rep"


def _predictions(workload: Workload, evaluator: Evaluator) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if workload.bytes_moved is not None:
        fields["bytes_moved"] = evaluator.number(workload.bytes_moved)
    if isinstance(workload, KernelWorkload):
        expected = {name: evaluator.number(expression) for name, expression in workload.expect.items()}
        fields["expected"] = {name: count for name, count in expected.items() if count >= 0}
        if workload.link_bytes is not None:
            fields["link_bytes"] = evaluator.number(workload.link_bytes)
    return fields
