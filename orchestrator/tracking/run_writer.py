"""Writes runs through MLflow's client, in an order that can be cut off anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from orchestrator.tracking.parallel import ParallelCalls
from orchestrator.tracking.run_contents import LONGEST_NAME

_LONGEST_VALUE = 5000
_MOST_IN_A_REQUEST = 1000  # MLflow's limit.
_LARGE_REQUEST = 200

LoggedValue = tuple[str, float, int, int]  # The arguments of a Metric: name, value, time and step.


@dataclass
class StoredRun:
    """What the store holds of a run, so that nothing is sent twice."""

    id: str = ""  # Empty until the store has it.
    status: str = "RUNNING"
    tags: dict[str, str] = field(default_factory=dict)
    param_names: set[str] = field(default_factory=set)
    metric_names: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, run: Run) -> "StoredRun":
        """From a run as MLflow's client gives it."""
        return cls(run.info.run_id, run.info.status, dict(run.data.tags), set(run.data.params), set(run.data.metrics))

    def new_params(self, params: Mapping[str, str]) -> dict[str, str]:
        """Those that the run lacks. MLflow refuses a request that would change one."""
        return {name: value for name, value in params.items() if name not in self.param_names}

    def changed_tags(self, tags: Mapping[str, str]) -> dict[str, str]:
        """Those that the run lacks, or has with another value."""
        return {name: value for name, value in as_stored(tags).items() if self.tags.get(name) != value}


@dataclass(frozen=True)
class RunUpdate:
    """The state that a run should have, and the values to add to it. `name` and `at_ms` are for a new run."""

    run: StoredRun
    name: str
    at_ms: int
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    values: list[LoggedValue]


class LogRequest(NamedTuple):
    """What one call of MLflow's `log_batch` sends."""

    run_id: str
    values: Sequence[LoggedValue] = ()
    params: Mapping[str, str] = {}
    tags: Mapping[str, str] = {}


def write_runs(calls: ParallelCalls, experiment_id: str, updates: Sequence[RunUpdate]) -> None:
    """Sends whatever the store lacks of these updates, and notes it in their StoredRuns.

    MLflow's requests are not atomic, so values go first, then tags, then the status. The tags of a run that
    is not RUNNING therefore never count a point that it lacks.
    """
    new = [each for each in updates if not each.run.id]
    ids = calls.map(lambda client, each: create_run(client, experiment_id, each.name, each.at_ms, each.tags), new)
    for update, run_id in zip(new, ids, strict=True):
        update.run.id, update.run.tags = run_id, as_stored(update.tags)
    by_run = [log_requests(each.run.id, each.values, each.run.new_params(each.params)) for each in updates]
    firsts = [first for first, *_ in by_run if first.values or first.params]
    calls.map(send, [first for first in firsts if len(first.values) < _LARGE_REQUEST])
    calls.map_large(send, [first for first in firsts if len(first.values) >= _LARGE_REQUEST])
    calls.map_large(send, [request for _, *later in by_run for request in later])
    calls.map(
        send, [LogRequest(each.run.id, tags=tags) for each in updates if (tags := each.run.changed_tags(each.tags))]
    )
    moved_on = [each for each in updates if each.run.status != each.status]
    calls.map(lambda client, each: set_status(client, each.run, each.status), moved_on)
    for each in updates:
        each.run.tags |= as_stored(each.tags)
        each.run.param_names.update(each.params)
        each.run.metric_names.update(map(itemgetter(0), each.values))


def log_requests(run_id: str, values: Sequence[LoggedValue], params: Mapping[str, str]) -> list[LogRequest]:
    """Splits a run's values into requests within MLflow's limit.

    Two requests that bring the same new name collide in PostgreSQL, so the first brings every name.
    """
    if len(values) + len(params) <= _MOST_IN_A_REQUEST:
        return [LogRequest(run_id, values, params)]
    # MLflow is fastest with few names in a request, and once it has each name's highest step.
    highest, rest = [], []
    for _, of_name in groupby(sorted(values, key=itemgetter(0, 3)), itemgetter(0)):
        *lower, last = of_name
        highest.append(last)
        rest += lower
    parts = (rest[at : at + _MOST_IN_A_REQUEST] for at in range(0, len(rest), _MOST_IN_A_REQUEST))
    return [LogRequest(run_id, highest, params), *(LogRequest(run_id, part) for part in parts)]


def create_run(client: MlflowClient, experiment_id: str, name: str, at_ms: int, tags: Mapping[str, str]) -> str:
    """Returns the id of a new run, which is RUNNING."""
    return str(client.create_run(experiment_id, at_ms, as_stored(tags), name[:LONGEST_NAME]).info.run_id)


def send(client: MlflowClient, request: LogRequest) -> None:
    """Logs a request's values, params and tags to its run."""
    client.log_batch(
        request.run_id,
        [Metric(*each) for each in request.values],
        [Param(*each) for each in as_stored(request.params).items()],
        [RunTag(*each) for each in as_stored(request.tags).items()],
    )


def set_status(client: MlflowClient, run: StoredRun, status: str) -> None:
    """Ends a run, or opens it again with RUNNING. A run that has this status is left alone."""
    if status == run.status:
        return
    if status == "RUNNING":
        client.update_run(run.id, status)
    else:
        client.set_terminated(run.id, status)
    run.status = status


def as_stored(values: Mapping[str, str]) -> dict[str, str]:
    """Tags or params, cut to a length that every store takes."""
    return {name: value[:_LONGEST_VALUE] for name, value in values.items()}
