"""nsight-python collecting cachesweep's 14 counters from cachesweep's own kernel. It neither times nor checks."""

import sys

from orchestrator.config.compose import compose_sweep
from orchestrator.gpu.discover import discover
from orchestrator.gpu.workspace import Workspace
from orchestrator.model.work import Job
from orchestrator.model.workload import KernelWorkload
from orchestrator.operations.launches import Trial
from orchestrator.planning.planner import make_plan


def job_for(overrides: list[str]) -> Job:
    sweep, _ = compose_sweep(overrides)
    (span,) = make_plan(sweep, [discover()]).spans
    points = tuple(reversed(span.points()))
    return Job(span.sites[0], points, sweep.workloads, tuple(sweep.counters), sweep.timing, sweep.profiler)


def trials_of(job: Job) -> list[Trial]:
    workspace, workload = Workspace(job.site.gpu.uuid), job.workloads["read"]
    assert isinstance(workload, KernelWorkload)
    return [Trial(workspace, job.site.gpu, workload, point) for point in job.points]


def trials_for(overrides: list[str]) -> tuple[Job, list[Trial]]:
    job = job_for(overrides)
    return job, trials_of(job)


def main() -> None:
    import nsight

    job, trials = job_for(sys.argv[1:]), []

    @nsight.analyze.kernel(
        configs=[(index,) for index in range(len(job.points))],
        metrics=list(job.counters),
        clock_control="none",
        thermal_mode="off",
        output="quiet",
    )
    def read(index: int) -> None:
        trials[:] = trials or trials_of(job)
        with nsight.annotate("read"):
            trials[index].launch()
        trials[index].device.wait()

    assert len(read().to_dataframe()) >= len(job.points)


if __name__ == "__main__":
    main()
