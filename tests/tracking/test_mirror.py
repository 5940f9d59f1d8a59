"""The mirror must leave the same runs, however often it is cut off."""

import pytest
from harness import assert_each_point_once, runs_of
from made_sweeps import READS, made_folder, measured, reviewed

from orchestrator.model.outcome import Outcome
from orchestrator.store.journal import read_journal
from orchestrator.tracking.client import connect
from orchestrator.tracking.mirror import Mirror

GRID = "grid.stride=[1,2]", "grid.footprint=[1MiB,8MiB,64MiB]"


def store(path):
    return f"sqlite:///{path}"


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


def test_writing_in_parts_equals_writing_at_once(tmp_path):
    def outcome(sweep, site, point):
        fails = (point.footprint, point.curve.params["stride"]) == (8 << 20, 2)
        return Outcome.of(point, "failed", "It broke.") if fails else measured(sweep, site, point)

    folder = made_folder(tmp_path, *READS, *GRID, outcome=outcome)
    early, whole = in_two_parts(folder)
    found = []
    for uri, first in ((store(tmp_path / "parts.db"), early), (store(tmp_path / "once.db"), whole)):
        folder.journal.write_text(first)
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
    uri, folder = store(tmp_path / "store.db"), reviewed(made_folder(tmp_path, *READS, *GRID))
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
