"""Counts operations with ncu. It profiles this module, which runs each inside an NVTX range of its name."""

import pickle
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.gpu.workspace import Workspace
from orchestrator.measure.cache_state import CacheState
from orchestrator.measure.ncu import NcuRun, counters_of, run_ncu
from orchestrator.measure.ranges import Collection, RangeCounters, ranges_of
from orchestrator.model.operation import Command, Operation
from orchestrator.model.work import Job
from orchestrator.worker.protocol import Heartbeat

_NVTX_DOMAIN = "cachesweep"
_JOB_FILE, _PROGRESS_FILE = "job.pickle", "progress"


def collect_with_ncu(
    job: Job,
    metrics: Sequence[str],
    states: Mapping[str, CacheState],
    started: Heartbeat,
    replay_mode: str = "application",
    cache_control: str = "none",
) -> Collection:
    """Counts each state's run under ncu, in a new process that sets the operations up again.

    By default ncu leaves the caches alone, since every run of the program sets them up itself.
    """
    with tempfile.TemporaryDirectory(prefix="cachesweep-") as temporary:
        folder = Path(temporary)
        wanted = {name: (state.operation.point, state.priming) for name, state in states.items()}
        (folder / _JOB_FILE).write_bytes(pickle.dumps((replace(job, points=()), wanted)))
        filters = ["--nvtx", f"--nvtx-include=regex:{_NVTX_DOMAIN}@.+/"]
        command = Command([sys.executable, "-P", "-m", __name__, temporary], filters)
        with (folder / _PROGRESS_FILE).open("a+") as progress:

            def pass_on_progress() -> None:
                for line in progress.readlines()[-1:]:
                    started(line.strip())

            result = run_ncu(
                NcuRun(command, metrics, replay_mode, cache_control), job.profiler, folder, pass_on_progress
            )
    counters: RangeCounters = defaultdict(list)
    for kernel in result.kernels:
        if kernel.nvtx_ranges:
            counters[kernel.nvtx_ranges[-1]].append(counters_of(kernel, metrics))
    return Collection(dict(counters), result.passes, dict.fromkeys(states, result.report))


def _replay(folder: Path) -> None:
    import nvtx

    job, wanted = pickle.loads((folder / _JOB_FILE).read_bytes())
    workspace = Workspace(job.site.gpu.uuid)
    workspace.move_to(job.site)
    states = {}
    for name, (point, priming) in wanted.items():
        operation: Operation = job.workloads[point.curve.workload].prepare(point, job, workspace)
        states[name] = CacheState(operation, workspace, priming)
    with (folder / _PROGRESS_FILE).open("a", buffering=1) as progress:

        def started(point: str) -> None:
            workspace.device.wait()  # So that a hang is blamed on the point that caused it.
            print(point, file=progress)

        for name, prepare, launch in ranges_of(states, started):
            prepare()
            with nvtx.annotate(name, domain=_NVTX_DOMAIN):
                launch()
    workspace.device.wait()


if __name__ == "__main__":
    _replay(Path(sys.argv[1]))
