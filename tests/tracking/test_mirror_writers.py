"""Both ways into MLflow must leave the same runs, however often they are cut off."""

import contextlib
import sqlite3

import pytest
from harness import assert_each_point_once, runs_of
from made_sweeps import READS, made_folder, measured, reviewed

from orchestrator.model.outcome import Outcome
from orchestrator.store.journal import read_journal
from orchestrator.tracking.client import connect
from orchestrator.tracking.mirror import Mirror
from orchestrator.tracking.run_writers import ClientWriter, SqliteWriter, fastest_writer

GRID = "grid.stride=[1,2]", "grid.footprint=[1MiB,8MiB,64MiB]"


def store(path, known=True):
    uri = f"sqlite:///{path}"
    client = connect(uri)
    if not known:  # As a later MLflow might leave it.
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("ALTER TABLE metrics ADD COLUMN unit TEXT")
    assert type(fastest_writer(client, uri, "0")) is (SqliteWriter if known else ClientWriter)
    return uri


def in_two_parts(folder):
    """Rewrites the journal so that each curve's middle point comes in a later entry. Returns both versions."""
    start, *entries, end = (line for line, _ in read_journal(folder.journal))
    early = [each.model_copy(update={"outcomes": each.outcomes[::2]}) for each in entries]
    late = [each.model_copy(update={"outcomes": each.outcomes[1:2]}) for each in entries]
    versions = [start, *early], [start, *early, *late, end]
    return ["".join(f"{line.model_dump_json()}\n" for line in lines) for lines in versions]


def children_in(uri, folder):
    client, parent, children = runs_of(folder.path, uri)
    described = {}
    for run in children:
        tags = dict(run.data.tags)
        assert tags.pop("mlflow.parentRunId") == parent.info.run_id
        assert run.info.artifact_uri == parent.info.artifact_uri.replace(parent.info.run_id, run.info.run_id)
        histories = {
            name: sorted(
                (each.step, each.timestamp, each.value) for each in client.get_metric_history(run.info.run_id, name)
            )
            for name in run.data.metrics
        }
        info = run.info.status, run.info.start_time, run.info.user_id, bool(run.info.end_time)
        described[run.info.run_name] = info, tags, run.data.params, run.data.metrics, histories
    return described


def test_writing_straight_into_sqlite_equals_writing_through_mlflow(tmp_path):
    def outcome(sweep, site, point):
        fails = (point.footprint, point.curve.params["stride"]) == (8 << 20, 2)
        return Outcome.of(point, "failed", "It broke.") if fails else measured(sweep, site, point)

    folder = made_folder(tmp_path, *READS, *GRID, outcome=outcome)
    early, whole = in_two_parts(folder)
    found = []
    for uri in (store(tmp_path / "direct.db"), store(tmp_path / "client.db", known=False)):
        folder.journal.write_text(early)
        mirror = Mirror(uri, "sweeps", folder)
        mirror.catch_up()
        folder.journal.write_text(whole)
        mirror.finish()
        Mirror(uri, "sweeps", folder).finish()
        found.append(children_in(uri, folder))
    assert found[0] == found[1]
    (status, *_), tags, params, latest, _ = found[0]["read stride=2"]
    assert (status, tags["points"], tags["points_failed"], params["stride"]) == ("FAILED", "3", "1", "2")
    assert latest["footprint_bytes"] == 64 << 20


@pytest.mark.parametrize("method", ["create_run", "log_batch", "set_terminated"])
@pytest.mark.parametrize("arrives", [False, True])
def test_a_request_that_fails_loses_and_doubles_nothing(method, arrives, tmp_path, monkeypatch):
    uri, folder = store(tmp_path / "store.db", known=False), reviewed(made_folder(tmp_path, *READS, *GRID))
    mirror, client_type = Mirror(uri, "sweeps", folder), type(connect(uri))
    real = getattr(client_type, method)

    def broken(*args, **options):
        if arrives:
            real(*args, **options)
        raise TimeoutError

    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(client_type, method, broken)
        mirror.catch_up()
    Mirror(uri, "sweeps", folder).finish()
    assert_each_point_once(folder.path, 6, uri)
    assert sorted(run.data.params["stride"] for run in runs_of(folder.path, uri)[2]) == ["1", "2"]


def test_runs_filter_by_any_axis_node_or_gpu_model(tmp_path):
    uri, folder = store(tmp_path / "store.db"), made_folder(tmp_path, *READS, *GRID)
    mirror = Mirror(uri, "sweeps", folder)
    mirror.finish()
    query = (
        "params.stride = '2' AND params.aperture = 'device' AND tags.node = 'node' AND params.gpu_model LIKE 'Stand%'"
    )
    assert [run.info.run_name for run in connect(uri).search_runs([mirror.experiment_id], query)] == ["read stride=2"]
