"""Keeps one GPU supplied with a live worker, so that a fault costs only its own point."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from orchestrator.model.errors import CachesweepError
from orchestrator.model.outcome import BatchResult, Outcome
from orchestrator.model.work import Job
from orchestrator.worker.process import Worker, WorkerLostError
from orchestrator.worker.protocol import SOME_POINT

# A worker can be killed from outside, so a death that names no cause is blamed on a point only the second time.
_DEATHS_TO_BLAME = 2
_DEATHS_WITH_NO_POINT = 3


class Supervisor:
    """Runs one GPU's jobs in a worker. When that is lost it starts another, and fails the point at fault."""

    def __init__(self, start: Callable[[], Worker], running: Worker | None = None) -> None:
        self._start, self._worker = start, running
        self._is_stopped = False

    @property
    def worker(self) -> Worker:
        """The live worker, which is started if there is none."""
        if self._is_stopped:
            raise CachesweepError("The sweep is stopping.")
        self._worker = self._worker or self._start()
        return self._worker

    def prepare(self, job: Job) -> None:
        """Warms the worker up for a job. Errors are dropped, since they show again when the job runs."""
        try:
            self.worker.call("prepare", job)
        except CachesweepError:
            self.close()

    def run(self, job: Job) -> BatchResult:
        """Gives at least one point an outcome. Raises WorkerLostError where no worker can start on this GPU."""
        deaths: Counter[str | None] = Counter()
        while True:
            try:
                result: BatchResult = self.worker.call("run", job, patience_s=job.timing.timeout_s)
            except WorkerLostError as lost:
                self.close()
                if lost.point == SOME_POINT:
                    job = replace(job, waits_for_each_point=True)
                    continue
                deaths[lost.point] += 1
                if deaths[None] >= _DEATHS_WITH_NO_POINT:
                    raise
                if lost.point and (lost.caused_by_point or deaths[lost.point] >= _DEATHS_TO_BLAME):
                    return BatchResult(
                        [Outcome.of(each, "failed", str(lost)) for each in job.points if each.id == lost.point]
                    )
            else:
                return result

    def stop(self) -> None:
        """Ends the worker for good. Unlike after `close`, no new one takes over a job that is running."""
        self._is_stopped = True
        self.close()

    def close(self) -> None:
        """Ends the worker. The next job starts another."""
        if self._worker:
            self._worker.close()
        self._worker = None
