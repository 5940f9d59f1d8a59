"""The mirror must leave the same runs, however often it is cut off."""

import json
import os

import pytest
from harness import (
    ONE_CURVE,
    STAND_IN,
    assert_each_point_once,
    cachesweep,
    marked_processes,
    runs_of,
    sweeps_in,
    wait_for,
)
from made_sweeps import READS, made_folder, measured, reviewed

from orchestrator.model.outcome import Outcome
from orchestrator.store.folder import SweepFolder
from orchestrator.store.journal import read_journal
from orchestrator.tracking.client import connect
from orchestrator.tracking.mirror import Mirror
from orchestrator.tracking.uploader import Upload, Uploader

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
    (status, *_), tags, params, latest, _ = found[0][f"read stride=2 [{folder.path.name[-6:]}]"]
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


def test_points_measured_after_damage_arrive_in_any_order(tmp_path):
    uri, folder = store(tmp_path / "store.db"), made_folder(tmp_path, *READS, "grid.footprint=[1MiB,8MiB,64MiB]")
    start, ends, middle, end = in_two_parts(folder)[1].splitlines(keepends=True)
    folder.journal.write_text(start + ends)
    Mirror(uri, "sweeps", folder).finish()
    folder.journal.write_text(start + "damaged\n" + start + middle + ends + end)
    Mirror(uri, "sweeps", folder).finish()
    client, _, (child,) = runs_of(folder.path, uri)
    sizes = sorted(each.value for each in client.get_metric_history(child.info.run_id, "footprint_bytes"))
    assert (sizes, child.data.tags["points"]) == ([1 << 20, 8 << 20, 64 << 20], "3")


def test_a_long_list_of_words_is_one_run_whose_positions_survive_a_wider_grid(tmp_path):
    (tmp_path / "workload").mkdir()
    (tmp_path / "workload" / "mine.yaml").write_text('command: [app, "{shape}", "{footprint}"]\nparameters: {shape: a}')

    def outcome(sweep, site, point):
        return measured(sweep, site, point, gbps=int(point.curve.params["shape"][1:]))

    def sweep_of(numbers):
        grid = "grid.workload=mine", "grid.footprint=1MiB", f"grid.shape=[{','.join(f's{n}' for n in numbers)}]"
        return made_folder(tmp_path, *grid, outcome=outcome, config_dir=tmp_path)

    uri, folder, wider = store(tmp_path / "store.db"), sweep_of(range(2, 72)), sweep_of(range(1, 72))
    Mirror(uri, "sweeps", folder).finish()
    start, added, *_ = wider.journal.read_text().replace(wider.path.name, folder.path.name).splitlines(keepends=True)
    folder.journal.write_text(folder.journal.read_text() + start + added)
    Mirror(uri, "sweeps", folder).finish()
    client, _, (child,) = runs_of(folder.path, uri)
    found = {each.step: round(each.value) for each in client.get_metric_history(child.info.run_id, "bandwidth_gbps")}
    assert found == dict(enumerate([*range(2, 72), 1]))


def test_runs_filter_by_any_axis_node_or_gpu_model(tmp_path):
    uri, folder = store(tmp_path / "store.db"), made_folder(tmp_path, *READS, *GRID)
    mirror = Mirror(uri, "sweeps", folder)
    mirror.finish()
    query = (
        "params.stride = '2' AND params.aperture = 'device' AND tags.node = 'node' AND params.gpu_model LIKE 'Stand%'"
    )
    (found,) = connect(uri).search_runs([mirror.experiment_id], query)
    assert found.info.run_name.startswith("read stride=2 ")


def test_forked_writers_leave_what_one_writer_does(tmp_path):
    folder = reviewed(made_folder(tmp_path, *READS, "grid.stride=[1,2,3]", "grid.footprint=1MiB..64MiB:120"))
    uploader = Uploader()
    uploader.follow(folder, store(tmp_path / "forked.db"), "sweeps")
    assert uploader.wait().error is None
    Mirror(store(tmp_path / "alone.db"), "sweeps", folder).finish()
    assert children_in(store(tmp_path / "forked.db"), folder) == children_in(store(tmp_path / "alone.db"), folder)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core has one writer")
def test_forked_writers_end_with_a_killed_uploader(tmp_path, monkeypatch):
    folder = reviewed(made_folder(tmp_path, *READS, "grid.footprint=1MiB..64MiB:300"))
    monkeypatch.setenv("MARK", str(tmp_path))
    uploader = Uploader()
    uploader.follow(folder, store(tmp_path / "mlflow.db"), "sweeps")
    (process,) = wait_for(lambda: marked_processes(tmp_path, "tracking.uploader"), "the uploader")
    wait_for(process.children, "its writers")
    process.kill()
    assert "ended early" in uploader.wait().error
    wait_for(lambda: not marked_processes(tmp_path, "tracking.uploader"), "its writers to end")
    Mirror(store(tmp_path / "mlflow.db"), "sweeps", folder).finish()
    assert_each_point_once(folder.path, 300)


@pytest.fixture
def delivered(tmp_path):
    """A sweep that was cut off, and a function that finishes it and delivers it again."""
    uri, folder = store(tmp_path / "mlflow.db"), made_folder(tmp_path, *READS, *GRID)
    early, whole = in_two_parts(folder)

    def deliver(journal=whole):
        folder.journal.write_text(journal)
        Mirror(uri, "sweeps", reviewed(folder)).finish()
        return runs_of(folder.path)

    return folder, deliver(early), deliver


@pytest.mark.parametrize("typed", ["mlflow.runName", "mlflow.note.content"])
def test_what_was_typed_in_mlflow_stays_and_the_rest_is_updated(delivered, typed):
    _, (client, before, _), deliver = delivered
    (other,) = {"mlflow.runName", "mlflow.note.content"} - {typed}
    client.set_tag(before.info.run_id, typed, f"{before.data.tags[typed]} Ask Ada.")
    for _ in range(2):
        tags = deliver()[1].data.tags
        assert tags[typed] == f"{before.data.tags[typed]} Ask Ada."
        assert tags[other] != before.data.tags[other]


def test_children_of_a_deleted_parent_go_under_the_new_one(delivered):
    folder, (client, deleted, before), deliver = delivered
    client.delete_run(deleted.info.run_id)
    _, parent, children = deliver()
    assert {run.info.run_id for run in children} == {run.info.run_id for run in before}
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id} != {deleted.info.run_id}
    assert_each_point_once(folder.path, 6)


def test_a_resume_with_a_longer_time_limit_and_more_values_is_delivered(tmp_path):
    cachesweep("run", *STAND_IN, *ONE_CURVE, "grid.stride=[1,2]", "grid.footprint=1MiB", cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    wider = "timing.timeout_s=999", "grid.stride=[1,2,3]", "grid.footprint=[1MiB,2MiB]"
    assert "MLflow: http" in cachesweep("resume", folder, *wider, cwd=tmp_path).stdout
    assert_each_point_once(folder, 6)
    assert sorted(run.data.params["footprint"] for run in runs_of(folder)[2]) == [str(1 << 20), str(2 << 20)]


@pytest.mark.parametrize("content", ["", "{", "[]", "null", '{"uri": 5}', '{"uri": "x", "other": 1}', "\0\0"])
def test_a_damaged_upload_file_counts_as_none(content, tmp_path):
    folder = SweepFolder(tmp_path)
    folder.mirror_state.write_text(json.dumps({"uri": "http://host", "link": "here"}))
    assert Upload.of(folder).link == "here"
    folder.mirror_state.write_text(content)
    assert Upload.of(folder) is None
