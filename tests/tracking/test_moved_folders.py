"""A folder of sweeps works wherever it is put."""

import contextlib
import json
import re
import shutil
import socket
import sqlite3
import tarfile
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from harness import cachesweep, runs_of, sweeps_in, ui_link
from made_sweeps import READS, made_folder, reviewed

from orchestrator.app.explain import track
from orchestrator.explain.explanation import explain
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.client import connect, resolve_uri, sqlite_path
from orchestrator.tracking.locating import locate_or_upload
from orchestrator.tracking.uploader import upload_if_idle

ODD = "a%2Fb?c=d #é 100%"
RELEASED = Path(__file__).parents[1] / "data" / "format_1_mlflow.tar.xz"


def swept(output_dir, uri=None):
    folder = reviewed(made_folder(output_dir, *READS, "grid.footprint=[1MiB,8MiB]", "tracking.experiment=sweeps"))
    assert upload_if_idle(resolve_uri(uri, output_dir), "sweeps", folder).error is None
    return folder.path


def assert_artifacts_are_beside(folder):
    client, parent, _ = runs_of(folder)
    assert "report.html" in {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert parent.info.artifact_uri.startswith((folder.parent / "mlartifacts").as_uri())


def run_id_in(link_parts):
    return link_parts.fragment.partition("?")[0].rpartition("/")[2]


def served_report(output_dir):
    with ui_link(output_dir) as link:
        parts = urlsplit(link)
        with urlopen(f"http://{parts.netloc}/get-artifact?path=report.html&run_uuid={run_id_in(parts)}") as answer:
            return answer.read()


@pytest.mark.parametrize("put", [shutil.move, shutil.copytree])
@pytest.mark.parametrize(("old", "new"), [("sweeps", ODD), (ODD, "sweeps")])
def test_old_and_new_sweeps_keep_to_the_new_place(put, old, new, tmp_path):
    first = swept(tmp_path / old).name
    put(tmp_path / old, tmp_path / new)
    left = sorted((tmp_path / old).rglob("*"))
    assert sqlite_path(locate_or_upload(SweepFolder(tmp_path / new / first)).uri).parent.name == new
    assert_artifacts_are_beside(swept(tmp_path / new))
    assert_artifacts_are_beside(tmp_path / new / first)
    assert sorted((tmp_path / old).rglob("*")) == left
    assert {each.name for each in tmp_path.iterdir()} <= {old, new}


@pytest.mark.parametrize("upload_file", ["whole", "empty", "missing"])
def test_a_sweep_copied_alone_joins_the_store_beside_it(upload_file, tmp_path):
    original = swept(tmp_path / "sweeps")
    swept(tmp_path / "other")
    copy = SweepFolder(shutil.copytree(original, tmp_path / "other" / original.name))
    if upload_file == "empty":
        copy.mirror_state.write_text("")
    elif upload_file == "missing":
        copy.mirror_state.unlink()
    assert locate_or_upload(copy).run_id == runs_of(copy.path)[1].info.run_id
    assert_artifacts_are_beside(copy.path)


def test_ui_serves_a_sweep_copied_alone_to_an_odd_path(tmp_path):
    original = swept(tmp_path / "sweeps")
    copy = shutil.copytree(original, tmp_path / ODD / original.name)
    (copy / "report.html").write_text("the copy's")
    assert served_report(tmp_path / ODD) == b"the copy's"


def test_ui_serves_a_folder_of_only_imports_beside_a_taken_port_and_only_to_this_machine(tmp_path):
    track(explain(RELEASED.with_name("h100_read.csv")), None, tmp_path)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Taken already.
            stack.enter_context(socket.create_server(("127.0.0.1", 5000)))
        parts = urlsplit(stack.enter_context(ui_link(tmp_path)))
        address = f"http://{parts.netloc}/api/2.0/mlflow/runs/get?run_id={run_id_in(parts)}"
        with urlopen(address) as answer:
            tags = {each["key"]: each["value"] for each in json.load(answer)["run"]["data"]["tags"]}
        with pytest.raises(HTTPError, match="403") as refusal:
            urlopen(Request(address, headers={"Host": "other.test"}))
        refusal.value.close()
    assert tags["mlflow.runName"] == "h100_read.csv"
    assert re.match(r"\d+ kernels? and \d+ findings? in ncu output.*\n\n- \*\*", tags["mlflow.note.content"])


def test_a_store_elsewhere_and_a_place_that_the_user_chose_are_kept(tmp_path):
    uri, chosen = f"sqlite:///{tmp_path}/shared/runs.db?timeout=30", (tmp_path / "disk" / "mlartifacts").as_uri()
    connect(uri).create_experiment("sweeps", chosen)
    folder = swept(tmp_path / "sweeps", uri)
    assert locate_or_upload(SweepFolder(folder)).uri == uri
    assert runs_of(folder, uri)[1].info.artifact_uri.startswith(chosen)


def test_resume_follows_a_store_that_was_named_inside_the_folder(tmp_path):
    uri = f"sqlite:///{tmp_path}/sweeps/runs.db"
    folder = made_folder(
        tmp_path / "sweeps", *READS, "grid.footprint=1MiB", f"output_dir={tmp_path}/sweeps", f"tracking.uri={uri}"
    )
    moved = shutil.move(tmp_path / "sweeps", tmp_path / "moved") / folder.path.name
    cachesweep("resume", moved, cwd=tmp_path)
    assert len(runs_of(moved, f"sqlite:///{tmp_path}/moved/runs.db")[2]) == 1
    assert not (tmp_path / "sweeps").exists()


def test_a_store_moved_without_its_artifacts_still_finds_them(tmp_path):
    folder = swept(tmp_path / "sweeps")
    client, parent, _ = runs_of(folder, f"sqlite:///{shutil.move(folder.parent / 'mlflow.db', tmp_path)}")
    assert parent.info.artifact_uri.startswith((folder.parent / "mlartifacts").as_uri())
    assert client.list_artifacts(parent.info.run_id)


@pytest.fixture
def released(tmp_path):
    """Two sweeps and their store as cachesweep 0.1 left them in another place: close footprints, and three strides."""
    with tarfile.open(RELEASED) as archive:
        archive.extractall(tmp_path, filter="data")
    return sweeps_in(tmp_path)


def test_ui_serves_a_moved_store_of_the_first_release(released):
    assert served_report(released[0].parent) in [(folder / "report.html").read_bytes() for folder in released]


def test_resume_adds_nothing_to_a_store_of_the_first_release_and_keeps_what_was_typed(released, tmp_path):
    def stored():
        with contextlib.closing(sqlite3.connect(tmp_path / "sweeps" / "mlflow.db")) as store:
            queries = "SELECT run_uuid, lifecycle_stage FROM runs", "SELECT * FROM metrics", "SELECT * FROM params"
            return [set(store.execute(query)) for query in queries]

    before, (client, parent, children) = stored(), runs_of(released[0])
    client.update_run(parent.info.run_id, name="Mine")
    client.update_run(children[0].info.run_id, status="RUNNING")  # As a killed writer leaves it.
    for folder in released:
        cachesweep("resume", folder, cwd=tmp_path)
        assert_artifacts_are_beside(folder)
    runs, metrics, params = stored()
    assert (runs, metrics) == (before[0], before[1])
    assert params >= before[2]
    after = client.get_run(parent.info.run_id)
    assert all(run.info.run_name.endswith(f" [{released[0].name[-6:]}]") for run in runs_of(released[0])[2])
    assert after.info.run_name == "Mine"
    assert after.data.tags["mlflow.note.content"].endswith((released[0] / "summary.md").read_text())
    assert after.data.tags["mlflow.note.content"] != parent.data.tags["mlflow.note.content"]


def test_ui_finishes_the_upload_of_a_writer_that_was_killed(tmp_path):
    folder = SweepFolder(swept(tmp_path))
    client, parent, _ = runs_of(folder.path)
    client.update_run(parent.info.run_id, status="RUNNING")
    folder.mirror_state.write_text(json.dumps(json.loads(folder.mirror_state.read_text()) | {"is_partial": True}))
    assert not locate_or_upload(folder).is_partial
    assert runs_of(folder.path)[1].info.status == "FINISHED"
