"""What MLflow shows of a sweep that is running, was cut off, failed or was retried."""

import signal

import pytest
from harness import ONE_CURVE, STAND_IN, finish, runs_of, start, sweeps_in, wait_for
from made_sweeps import AT_MS, READS, made_folder, measured, reviewed

from orchestrator.model.outcome import Outcome
from orchestrator.store.folder import SweepFolder
from orchestrator.store.journal import read_journal
from orchestrator.tracking.client import resolve_uri
from orchestrator.tracking.locating import locate_or_upload
from orchestrator.tracking.mirror import Mirror

GRID = "grid.stride=[1,2]", "grid.footprint=[1MiB,8MiB,64MiB]"


def mirror_of(folder):
    return Mirror(resolve_uri(None, folder.path.parent), "sweeps", folder)


def lines_of(folder):
    return [line for line, _ in read_journal(folder.journal)]


def rewrite(folder, *lines):
    folder.journal.write_text("".join(f"{line.model_dump_json()}\n" for line in lines))


def with_outcomes(entry, part, at_ms=AT_MS):
    return entry.model_copy(update={"outcomes": entry.outcomes[part], "at_ms": at_ms})


def states(folder):
    """The parent's name and status, then each child's status in order of name."""
    _, parent, children = runs_of(folder.path)
    by_name = sorted(children, key=lambda run: run.info.run_name)
    return [parent.info.run_name, *(run.info.status for run in (parent, *by_name))]


def test_a_sweep_is_running_with_its_progress_until_it_is_cut_off_and_again_once_resumed(tmp_path):
    folder = made_folder(tmp_path, *READS, *GRID)
    first, whole, other, end = lines_of(folder)
    cut_off = first, whole, with_outcomes(other, slice(1))
    rewrite(folder, *cut_off)
    mirror = mirror_of(folder)
    mirror.catch_up()
    mirror.show_progress(2)
    assert states(folder) == ["read (running): 4 of 6 points", "RUNNING", "FINISHED", "RUNNING"]
    mirror.finish(["Node b was lost."])
    assert states(folder) == ["read (unfinished): Stopped after 4 points.", "KILLED", "FINISHED", "KILLED"]
    assert "Node b was lost." in runs_of(folder.path)[1].data.tags["mlflow.note.content"]

    rewrite(folder, *cut_off, first, with_outcomes(other, slice(1, 2)))
    mirror = mirror_of(folder)
    mirror.catch_up()
    mirror.show_progress(1)
    assert states(folder) == ["read (running): 5 of 6 points", "RUNNING", "FINISHED", "RUNNING"]
    rewrite(folder, *lines_of(folder), with_outcomes(other, slice(2, 3)), end)
    reviewed(folder)
    mirror.finish()
    name, *statuses = states(folder)
    assert (name[:6], statuses) == ("read: ", ["FINISHED"] * 3)


@pytest.mark.parametrize(
    ("overrides", "statuses"),
    [
        ((*GRID, "grid.exclude=[{stride:1,footprint:8MiB}]"), ["FINISHED", "KILLED"]),
        (("grid.stride=[1,2]", "grid.footprint=[1MiB,1000GiB,8MiB]"), ["FINISHED", "KILLED"]),
        ((*GRID, "refine=true"), ["KILLED", "KILLED"]),
        (("grid.loops=[1,2]", "grid.stride=[1,2,3]", "grid.footprint=1MiB"), ["FINISHED", "KILLED"]),
    ],
    ids=["excluded", "skipped", "refined", "along a parameter"],
)
def test_only_a_curve_with_all_its_points_is_finished(overrides, statuses, tmp_path):
    folder = made_folder(tmp_path, *READS, *overrides, remaining=None)
    *lines, last = lines_of(folder)
    rewrite(folder, *lines, with_outcomes(last, slice(-1)))
    mirror_of(folder).finish()
    assert states(folder)[2:] == statuses


def test_a_failure_is_described_in_full_and_leaves_no_trace_once_retried(tmp_path):
    def outcome(sweep, site, point):
        fails = point.footprint == 8 << 20
        return Outcome.of(point, "failed", "It broke:\nline 4: no x") if fails else measured(sweep, site, point)

    grid = *READS, "grid.footprint=[1MiB,8MiB,64MiB]"
    folder = reviewed(made_folder(tmp_path, *grid, outcome=outcome))
    mirror_of(folder).finish()
    assert states(folder)[1:] == ["FAILED", "FAILED"]
    assert "**1 point failed:** It broke:<br>line 4: no x" in runs_of(folder.path)[1].data.tags["mlflow.note.content"]

    first, failed, end = lines_of(folder)
    retried = with_outcomes(lines_of(made_folder(tmp_path / "again", *grid))[1], slice(1, 2), AT_MS + 1)
    rewrite(folder, first, failed, end, first, retried, end)
    for _ in range(2):
        mirror_of(folder).finish()
        client, parent, (child,) = runs_of(folder.path)
        assert states(folder)[1:] == ["FINISHED", "FINISHED"]
        assert "**1 point failed" not in parent.data.tags["mlflow.note.content"]
        assert [child.data.tags[name] for name in ("points", "points_failed")] == ["3", "0"]
        assert {len(client.get_metric_history(child.info.run_id, name)) for name in child.data.metrics} == {3}


def test_the_same_curve_has_another_name_and_colour_in_each_sweep(tmp_path):
    folders = [made_folder(tmp_path, *READS, "grid.footprint=1MiB") for _ in range(3)]
    for folder in folders:
        mirror_of(folder).finish()
    tags = [runs_of(folder.path)[2][0].data.tags for folder in folders]
    assert [each["mlflow.runName"] for each in tags] == [f"read [{folder.path.name[-6:]}]" for folder in folders]
    assert len({each["mlflow.runColor"] for each in tags}) == 3


def test_run_prints_its_link_while_it_measures_and_ui_finds_it(tmp_path):
    grid = *STAND_IN, *ONE_CURVE, "grid.footprint=1MiB..8MiB:500"
    driver = start("run", *grid, cwd=tmp_path, env={"STANDIN_POINT_MS": 200})
    try:
        folder = SweepFolder(wait_for(lambda: sweeps_in(tmp_path), "the sweep")[0])
        wait_for(folder.mirror_state.exists, "its run")
        wait_for(lambda: states(folder)[0].endswith(" of 500 points"), "its progress")
        upload = locate_or_upload(folder)
        assert states(folder)[1] == "RUNNING"
    finally:
        driver.send_signal(signal.SIGINT)
        done = finish(driver)
    assert f"Watch it in MLflow at {upload.link}\n" in done.stderr
    assert states(folder)[1] == "KILLED"
