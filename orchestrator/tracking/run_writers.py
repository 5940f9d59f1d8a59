"""Writes curves into MLflow's child runs: through its client, or straight into an SQLite store."""

import contextlib
import sqlite3
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.utils.uri import append_to_uri_path

from orchestrator.model.journal import now_ms
from orchestrator.tracking.client import is_server, sqlite_path
from orchestrator.tracking.run_contents import LONGEST_NAME

_LONGEST_VALUE = 5000
_REQUESTS_AT_ONCE = 4
_BUSY_TIMEOUT_S = 20
_CACHE_KIB = 64 * 1024  # Holds the indexes that a round touches, which would otherwise spill to disk.
# The tables as this module knows them. A store with any other columns is left to MLflow's client.
_TABLES = {
    "runs": "run_uuid name experiment_id artifact_uri start_time end_time status lifecycle_stage source_type "
    "source_name source_version entry_point_name user_id deleted_time",
    "metrics": "run_uuid key value timestamp step is_nan",
    "latest_metrics": "run_uuid key value timestamp step is_nan",
    "params": "run_uuid key value",
    "tags": "run_uuid key value",
}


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


class SqliteWriter:
    """One transaction for any number of curves, where MLflow's client commits several times for each."""

    def __init__(self, path: Path, experiment_id: str, artifacts: str) -> None:
        self._path, self._experiment_id, self._artifacts = path, int(experiment_id), artifacts

    def knows_the_tables(self) -> bool:
        with self._open() as store:
            found = {name: {row[1] for row in store.execute(f"PRAGMA table_info({name})")} for name in _TABLES}
        return found == {name: set(columns.split()) for name, columns in _TABLES.items()}

    def write(self, updates: Sequence[Update]) -> None:
        with self._open() as store, store:
            store.execute("BEGIN IMMEDIATE")
            for update in updates:
                self._write(store, update)

    def _open(self) -> contextlib.closing[sqlite3.Connection]:
        store = sqlite3.connect(f"{self._path.resolve().as_uri()}?mode=rw", _BUSY_TIMEOUT_S, uri=True)
        store.execute("PRAGMA foreign_keys = ON")
        store.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        return contextlib.closing(store)

    def _write(self, store: sqlite3.Connection, update: Update) -> None:
        run_id, tags, now = update.run.id or uuid.uuid4().hex, _cut(update.tags), now_ms()
        if update.run.id:
            store.execute("UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", (update.status, now, run_id))
        else:
            name = tags["mlflow.runName"] = update.name[:LONGEST_NAME]
            artifacts = append_to_uri_path(self._artifacts, run_id, "artifacts")
            run = (run_id, name, self._experiment_id, artifacts, update.at_ms, now, update.status, "active", "UNKNOWN")
            store.execute(_insert("runs"), (*run, "", "", "", "unknown", None))
            update.run.id = run_id
        store.executemany(_insert("params", "OR IGNORE"), [(run_id, *each) for each in _cut(update.params).items()])
        store.executemany(_insert("tags", "OR REPLACE"), [(run_id, *each) for each in tags.items()])
        values = [(run_id, metric, value, at_ms, step, 0) for step, at_ms, value, metric in sorted(update.samples)]
        store.executemany(_insert("metrics", "OR IGNORE"), values)
        store.executemany(
            _insert("latest_metrics") + " ON CONFLICT (key, run_uuid) DO UPDATE"
            " SET (step, timestamp, value) = (excluded.step, excluded.timestamp, excluded.value)"
            " WHERE (step, timestamp, value) < (excluded.step, excluded.timestamp, excluded.value)",
            {row[1]: row for row in values}.values(),
        )


def fastest_writer(client: MlflowClient, uri: str, experiment_id: str) -> ClientWriter | SqliteWriter:
    if (path := sqlite_path(uri)) and path.is_file():
        writer = SqliteWriter(path, experiment_id, client.get_experiment(experiment_id).artifact_location)
        if writer.knows_the_tables():
            return writer
    return ClientWriter(client, experiment_id, _REQUESTS_AT_ONCE if is_server(uri) else 1)


def _insert(table: str, on_conflict: str = "") -> str:
    columns = _TABLES[table].split()
    return f"INSERT {on_conflict} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _cut(values: dict[str, str]) -> dict[str, str]:
    return {name: value[:_LONGEST_VALUE] for name, value in values.items()}
