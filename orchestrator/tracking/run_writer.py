"""Writes runs through MLflow's client, in an order that can be cut off anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from orchestrator.tracking.lanes import Lanes
from orchestrator.tracking.run_contents import LONGEST_NAME

_LONGEST_VALUE = 5000
_MOST_IN_A_BATCH = 1000  # MLflow's limit.
_LARGE_BATCH = 200

Sample = tuple[str, float, int, int]  # The arguments of a Metric: name, value, time and step.


@dataclass
class StoredRun:
    id: str = ""  # Empty until the store has it.
    status: str = "RUNNING"
    points: int = 0  # That the store is known to hold.
    params: set[str] = field(default_factory=set)

    def lacking(self, params: dict[str, str]) -> dict[str, str]:
        """MLflow refuses a batch that would change a param."""
        return {name: value for name, value in params.items() if name not in self.params}


@dataclass(frozen=True)
class Update:
    run: StoredRun
    name: str
    at_ms: int
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    samples: list[Sample]


class Batch(NamedTuple):
    run_id: str
    samples: Sequence[Sample] = ()
    params: Mapping[str, str] = {}
    tags: Mapping[str, str] = {}


def write_runs(lanes: Lanes, experiment_id: str, updates: Sequence[Update]) -> None:
    """A batch is not atomic, so what marks an update as whole goes last and alone.

    That is a run's status the first time, and after that its count of points.
    """
    new, grown = [each for each in updates if not each.run.id], [each for each in updates if each.run.id]
    made = lanes.each(lambda client, each: create_run(client, experiment_id, each.name, each.at_ms, each.tags), new)
    for update, run_id in zip(new, made, strict=True):
        update.run.id = run_id
    of_runs = [batches(each.run.id, each.samples, each.params) for each in updates]
    firsts = [first for first, *_ in of_runs]
    lanes.each(log_batch, [first for first in firsts if len(first.samples) < _LARGE_BATCH])
    lanes.each_large(log_batch, [first for first in firsts if len(first.samples) >= _LARGE_BATCH])
    lanes.each_large(log_batch, [batch for _, *later in of_runs for batch in later])
    lanes.each(_close, [each for each in updates if each.run.points and each.run.status != each.status])
    lanes.each(log_batch, [Batch(each.run.id, tags=each.tags) for each in grown])
    lanes.each(_close, [each for each in updates if not each.run.points])


def batches(run_id: str, samples: Sequence[Sample], params: Mapping[str, str]) -> list[Batch]:
    """One request each. Two that bring the same new name collide in PostgreSQL, so the first brings every name."""
    if len(samples) + len(params) <= _MOST_IN_A_BATCH:
        return [Batch(run_id, samples, params)]
    # MLflow is fastest with few names in a batch, and once it has each name's highest step.
    highest, rest = [], []
    for _, of_name in groupby(sorted(samples, key=itemgetter(0, 3)), itemgetter(0)):
        *lower, last = of_name
        highest.append(last)
        rest += lower
    parts = (rest[at : at + _MOST_IN_A_BATCH] for at in range(0, len(rest), _MOST_IN_A_BATCH))
    return [Batch(run_id, highest, params), *(Batch(run_id, part) for part in parts)]


def create_run(client: MlflowClient, experiment_id: str, name: str, at_ms: int, tags: Mapping[str, str]) -> str:
    return str(client.create_run(experiment_id, at_ms, as_stored(tags), name[:LONGEST_NAME]).info.run_id)


def log_batch(client: MlflowClient, batch: Batch) -> None:
    client.log_batch(
        batch.run_id,
        [Metric(*each) for each in batch.samples],
        [Param(*each) for each in as_stored(batch.params).items()],
        [RunTag(*each) for each in as_stored(batch.tags).items()],
    )


def as_stored(values: Mapping[str, str]) -> dict[str, str]:
    return {name: value[:_LONGEST_VALUE] for name, value in values.items()}


def _close(client: MlflowClient, update: Update) -> None:
    client.set_terminated(update.run.id, update.status)
