"""nsight-python collecting cachesweep's 14 counters from cachesweep's own kernel. It neither times nor checks."""

import sys

from orchestrator.config.compose import compose_sweep
from orchestrator.gpu.discover import discover
from orchestrator.gpu.workspace import Workspace
from orchestrator.model.work import Job
from orchestrator.planning.planner import make_plan


def main() -> None:
    import nsight

    sweep, _ = compose_sweep(sys.argv[1:])
    (span,) = make_plan(sweep, [discover()]).spans
    job = Job.of(sweep, span.sites[0], span.points()[::-1], ".")
    workspaces, operations = [], []

    @nsight.analyze.kernel(
        configs=[(index,) for index in range(len(job.points))],
        metrics=list(job.counters),
        clock_control="none",
        thermal_mode="off",
        output="quiet",
    )
    def read(index: int) -> None:
        if not operations:
            workspaces.append(Workspace(job.site.gpu.uuid))
            operations.extend(sweep.workloads["read"].prepare(point, job, workspaces[0]) for point in job.points)
            operations[0].reset()  # The largest, whose contents serve every point.
        with nsight.annotate("read"):
            operations[index].run()
        workspaces[0].device.wait()

    assert len(read().to_dataframe()) >= len(job.points)


if __name__ == "__main__":
    main()
