"""An SQLite store as a file: creating it, looking for a run without MLflow's slow import, and repairing its paths."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path
from urllib.parse import unquote

from orchestrator.paths import cache_dir, keep_in_cache

_ARTIFACTS = "mlartifacts"
_DEFAULT_EXPERIMENT = 0
_BUSY_TIMEOUT_S = 20


def artifact_location(store: Path) -> str:
    """The URI of the folder beside a store that holds its runs' files."""
    return (store.parent / _ARTIFACTS).as_uri()


def create_store(path: Path) -> None:
    """Makes an empty store, whole or not at all: a store whose migrations were cut off never opens again.

    The migrations take over a second, so an empty store is kept for the next time.
    """
    import mlflow

    template = cache_dir() / f"mlflow-{mlflow.__version__}.db"
    partial = path.with_name(f".{path.name}.new")
    try:
        shutil.copyfile(template, partial)
    except OSError:
        with tempfile.TemporaryDirectory() as folder:
            mlflow.MlflowClient(f"sqlite:///{folder}/new.db")
            shutil.copyfile(f"{folder}/new.db", partial)
        keep_in_cache(template, partial.read_bytes())
    with contextlib.closing(sqlite3.connect(partial)) as store, store:
        store.execute("UPDATE experiments SET artifact_location = ?", [artifact_location(path)])
    partial.replace(path)


def has_run(path: Path, run_id: str) -> bool:
    """False too where the file is missing or is no store."""
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", _BUSY_TIMEOUT_S, uri=True)) as store,
    ):
        return bool(store.execute("SELECT 1 FROM runs WHERE run_uuid = ?", [run_id]).fetchone())
    return False


def repair_paths(path: Path) -> None:
    """After a move, points the artifacts that lay beside the store beside it again.

    MLflow keeps their absolute paths, and has no call that changes them.
    """
    if not os.access(path, os.W_OK):
        return
    here = artifact_location(path)
    with contextlib.closing(sqlite3.connect(path, _BUSY_TIMEOUT_S)) as store, store:
        if not store.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
            return
        locations = dict(store.execute("SELECT experiment_id, artifact_location FROM experiments"))
        for experiment, old in locations.items():
            if old == here or not (old and old.startswith("file://") and old.endswith(f"/{_ARTIFACTS}")):
                continue
            runs = store.execute("SELECT run_uuid, artifact_uri FROM runs WHERE experiment_id = ?", [experiment])
            uris = {run: uri for run, uri in runs if uri.startswith(f"{old}/")}
            came_along = {run for run in uris if _has_files(here, run)}
            # `create_store` gives the default experiment the store's place. Any other may be the user's choice.
            if came_along or old == locations.get(_DEFAULT_EXPERIMENT):
                moved = [run for run in uris if run in came_along or not _has_files(old, run)]
                store.executemany(
                    "UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?",
                    [(here + uris[run].removeprefix(old), run) for run in moved],
                )
                store.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [here, experiment]
                )


def _has_files(location: str, run_id: str) -> bool:
    return os.access(Path(unquote(location.removeprefix("file://")), run_id), os.R_OK)
