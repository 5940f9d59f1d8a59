"""The program that ncu profiles: it launches each point of a job inside an NVTX range named by its id."""

import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.gpu.workspace import Workspace
from orchestrator.measure.ranges import BACKGROUND_RANGES, Range
from orchestrator.model.work import Job
from orchestrator.model.workload import KernelWorkload
from orchestrator.operations.launches import Trial

NVTX_DOMAIN = "cachesweep"
JOB_FILE, PROGRESS_FILE = "job.pickle", "progress"


def ranges_of(trials: Sequence[Trial], started: Callable[[str], None]) -> list[Range]:
    def prepare(trial: Trial) -> Callable[[], None]:
        def run() -> None:
            # Waiting first puts the blame for a fault on the point that caused it.
            trial.device.wait()
            started(trial.point.id)
            trial.prepare_caches()

        return run

    workspace = trials[0].workspace
    background = [Range(name, workspace.flush, workspace.device.empty) for name in BACKGROUND_RANGES]
    return background + [Range(trial.point.id, prepare(trial), trial.launch) for trial in trials]


def replay(folder: Path) -> None:
    import nvtx

    job: Job = pickle.loads((folder / JOB_FILE).read_bytes())
    workspace = Workspace(job.site.gpu.uuid)
    workspace.move_to(job.site)
    with (folder / PROGRESS_FILE).open("a", buffering=1) as progress:
        trials = []
        for point in job.points:
            workload = job.workloads[point.curve.workload]
            assert isinstance(workload, KernelWorkload)
            trials.append(Trial(workspace, job.site.gpu, workload, point))
        for name, prepare, launch in ranges_of(trials, lambda point: print(point, file=progress)):
            prepare()
            with nvtx.annotate(name, domain=NVTX_DOMAIN):
                launch()
    workspace.device.wait()


if __name__ == "__main__":
    replay(Path(sys.argv[1]))
