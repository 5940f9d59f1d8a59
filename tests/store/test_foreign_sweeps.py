"""A sweep from someone else, whose journal names their server and their module."""

import shutil
import socket

import pytest
from harness import ONE_CURVE, cachesweep, results_of, runs_of, sweeps_in

import cachesweep as api

WORKER = """import pathlib, standin
pathlib.Path({mark!r}).touch()
standin.serve(standin.StandIn())
"""


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """The folder, the file that their module makes, and the socket of their server."""
    home, mark = tmp_path / "their_home", tmp_path / "their_code_ran"
    home.mkdir()
    (home / "their_worker.py").write_text(WORKER.format(mark=str(mark)))
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=":")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        settings = [
            "cluster=local",
            "cluster.worker=their_worker",
            f"tracking.uri=http://127.0.0.1:{server.getsockname()[1]}",
        ]
        cachesweep("run", *settings, *ONE_CURVE, "grid.footprint=1MiB", cwd=home, env={"XDG_STATE_HOME": home})
        mark.unlink()
        (folder,) = sweeps_in(home)
        server.listen()
        server.setblocking(False)
        yield shutil.copytree(folder, tmp_path / "sweeps" / folder.name), mark
        with pytest.raises(BlockingIOError):
            server.accept()


def test_reading_or_delivering_it_runs_nothing_and_sends_only_its_own_files_to_my_store(theirs, tmp_path):
    folder, mark = theirs
    private = tmp_path / "private"
    private.write_text("my key")
    (folder / ".git").mkdir()
    for planted in (".git/config", "notes.txt"):
        (folder / planted).write_text("planted")
    (folder / "key").symlink_to(private)
    for linked in ("summary.md", "config.yaml"):
        (folder / linked).unlink()
        (folder / linked).symlink_to(private)

    cachesweep("report", folder, cwd=tmp_path)
    cachesweep("compare", folder, folder, cwd=tmp_path)
    assert len(api.load(folder)) == 1
    mine = f"sqlite:///{tmp_path}/mine/mlflow.db"
    (tmp_path / "mine").mkdir()
    cachesweep("resume", folder, cwd=tmp_path, env={"MLFLOW_TRACKING_URI": mine, "MLFLOW_TRACKING_TOKEN": "mine"})

    assert not mark.exists()
    assert private.read_text() == "my key"
    client, parent, _ = runs_of(folder, mine)
    sent = {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert sent - {"plots"} == {"findings.json", "report.html", "results.parquet", "summary.md"}


def test_measuring_more_shows_what_would_run_and_needs_a_yes(theirs, tmp_path):
    folder, mark = theirs
    wider = ["resume", folder, "grid.footprint=[1MiB,2MiB]"]
    refused = cachesweep(*wider, cwd=tmp_path, status=2)
    assert all(words in refused.stderr for words in ("their_worker", "send its results", "--yes"))
    assert not mark.exists()
    cachesweep(*wider, "--yes", cwd=tmp_path)
    assert mark.exists()
    assert len(results_of(folder)) == 2
