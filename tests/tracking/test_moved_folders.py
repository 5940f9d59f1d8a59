"""A folder of sweeps works wherever it is put."""

import contextlib
import shutil
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from harness import cachesweep, runs_of, sweeps_in, ui_link
from made_sweeps import READS, made_folder, reviewed

from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.client import connect, resolve_uri, sqlite_path
from orchestrator.tracking.locating import Locator
from orchestrator.tracking.uploader import upload_if_idle

ODD = "a%2Fb?c=d #é 100%"
RELEASED = Path(__file__).parents[1] / "data" / "format_1_mlflow.tar.xz"


def swept(output_dir, uri=None):
    folder = reviewed(made_folder(output_dir, *READS, "grid.footprint=[1MiB,8MiB]"))
    assert upload_if_idle(resolve_uri(uri, output_dir), "sweeps", folder).error is None
    return folder.path


def assert_artifacts_are_beside(folder):
    client, parent, _ = runs_of(folder)
    assert "report.html" in {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert parent.info.artifact_uri.startswith((folder.parent / "mlartifacts").as_uri())


def served_report(output_dir):
    with ui_link(output_dir) as link:
        parts = urlsplit(link)
        run_id = parts.fragment.partition("?")[0].rpartition("/")[2]
        with urlopen(f"http://{parts.netloc}/get-artifact?path=report.html&run_uuid={run_id}") as answer:
            return answer.read()


@pytest.mark.parametrize("put", [shutil.move, shutil.copytree])
@pytest.mark.parametrize(("old", "new"), [("sweeps", ODD), (ODD, "sweeps")])
def test_old_and_new_sweeps_keep_to_the_new_place(put, old, new, tmp_path):
    first = swept(tmp_path / old).name
    put(tmp_path / old, tmp_path / new)
    left = sorted((tmp_path / old).rglob("*"))
    assert sqlite_path(Locator(tmp_path / new).upload_of(SweepFolder(tmp_path / new / first)).uri).parent.name == new
    assert_artifacts_are_beside(swept(tmp_path / new))
    assert_artifacts_are_beside(tmp_path / new / first)
    assert sorted((tmp_path / old).rglob("*")) == left
    assert {each.name for each in tmp_path.iterdir()} <= {old, new}


@pytest.mark.parametrize("receipt", ["whole", "empty", "missing"])
def test_a_sweep_copied_alone_joins_the_store_beside_it(receipt, tmp_path):
    original = swept(tmp_path / "sweeps")
    swept(tmp_path / "other")
    copy = SweepFolder(shutil.copytree(original, tmp_path / "other" / original.name))
    if receipt == "empty":
        copy.mirror_state.write_text("")
    elif receipt == "missing":
        copy.mirror_state.unlink()
    assert Locator(tmp_path / "other").upload_of(copy).run_id == runs_of(copy.path)[1].info.run_id
    assert_artifacts_are_beside(copy.path)


def test_ui_serves_a_sweep_copied_alone_to_an_odd_path(tmp_path):
    original = swept(tmp_path / "sweeps")
    copy = shutil.copytree(original, tmp_path / ODD / original.name)
    (copy / "report.html").write_text("the copy's")
    assert served_report(tmp_path / ODD) == b"the copy's"


def test_two_uis_started_together_each_serve_their_own_store(tmp_path):
    folders = [swept(tmp_path / name) for name in ("one", "two")]
    with ThreadPoolExecutor() as pool:
        served = list(pool.map(served_report, [each.parent for each in folders]))
    assert served == [(each / "report.html").read_bytes() for each in folders]


def test_a_store_elsewhere_and_a_place_that_the_user_chose_are_kept(tmp_path):
    uri, chosen = f"sqlite:///{tmp_path}/shared/runs.db?timeout=30", (tmp_path / "disk" / "mlartifacts").as_uri()
    connect(uri).create_experiment("sweeps", chosen)
    folder = swept(tmp_path / "sweeps", uri)
    assert Locator(folder.parent).upload_of(SweepFolder(folder)).uri == uri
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
    assert after.info.run_name == "Mine"
    assert after.data.tags["mlflow.note.content"].endswith((released[0] / "summary.md").read_text())
    assert after.data.tags["mlflow.note.content"] != parent.data.tags["mlflow.note.content"]
