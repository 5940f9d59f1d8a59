"""Writes curves into MLflow's child runs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from orchestrator.tracking.run_contents import LONGEST_NAME

_LONGEST_VALUE = 5000


class MetricPoint(NamedTuple):
    """In the order by which MLflow picks a metric's latest value."""

    step: int
    at_ms: int
    value: float
    metric: str


@dataclass
class StoredRun:
    id: str | None = None  # None until the store has it.
    status: str = "RUNNING"
    points: int = 0  # That the store is known to hold.


@dataclass(frozen=True)
class Update:
    run: StoredRun
    name: str
    at_ms: int
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    samples: list[MetricPoint]


class ClientWriter:
    def __init__(self, client: MlflowClient, experiment_id: str, at_once: int = 1) -> None:
        self._client, self._experiment_id, self._at_once = client, experiment_id, at_once

    def write(self, updates: Sequence[Update]) -> None:
        with ThreadPoolExecutor(self._at_once) as pool:
            list(pool.map(self._write, updates))

    def create(self, name: str, at_ms: int, tags: dict[str, str]) -> str:
        return str(self._client.create_run(self._experiment_id, at_ms, _cut(tags), name[:LONGEST_NAME]).info.run_id)

    def log(
        self, run_id: str, params: dict[str, str], tags: dict[str, str], samples: Sequence[MetricPoint] = ()
    ) -> None:
        self._client.log_batch(
            run_id,
            [Metric(each.metric, each.value, each.at_ms, each.step) for each in samples],
            [Param(*each) for each in _cut(params).items()],
            [RunTag(*each) for each in _cut(tags).items()],
        )

    def _write(self, update: Update) -> None:
        # A batch is not atomic, so what marks an update as whole goes last and alone:
        # a run's status the first time, and after that its count of points.
        run, is_new = update.run, update.run.id is None
        run.id = run.id or self.create(update.name, update.at_ms, update.tags)
        self.log(run.id, update.params, {}, update.samples)
        if run.status != update.status and run.points:
            self._client.set_terminated(run.id, update.status)
        if not is_new:
            self.log(run.id, {}, update.tags)
        if not run.points:
            self._client.set_terminated(run.id, update.status)


def _cut(values: dict[str, str]) -> dict[str, str]:
    return {name: value[:_LONGEST_VALUE] for name, value in values.items()}
