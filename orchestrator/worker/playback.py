"""The worker that plays back the bundled recording."""

from orchestrator.model.hardware import Diagnosis, Gpu, Node
from orchestrator.model.outcome import BatchResult
from orchestrator.model.sweep import ProfilerSettings
from orchestrator.model.wheels import LEAST_DRIVER
from orchestrator.model.work import Job
from orchestrator.worker.protocol import Heartbeat
from orchestrator.worker.recording import Recording
from orchestrator.worker.serve import serve


class PlaybackBackend:
    """A Backend that answers from the recording, and touches no GPU."""

    def __init__(self) -> None:
        self._recording = Recording({})

    def describe(self, settings: ProfilerSettings) -> Node:
        return self._recording.node

    def prepare(self, job: Job) -> None:
        """There is nothing to warm up."""

    def run(self, job: Job, heartbeat: Heartbeat) -> BatchResult:
        self._recording.use(job.workloads)
        return BatchResult([self._recording.play(point, job.counters) for point in job.points])

    def diagnose_node(self, node: Node, settings: ProfilerSettings) -> list[Diagnosis]:
        found = "no GPU is in use, so sweeps play back a recording"
        fix = f"To measure, use a machine with NVIDIA driver {LEAST_DRIVER[12]} or later, or cluster=ray."
        return [Diagnosis(check="driver", ok=False, found=found, fix=fix)]

    def diagnose_gpu(self, gpu: Gpu) -> list[Diagnosis]:
        return []


if __name__ == "__main__":
    serve(PlaybackBackend())
