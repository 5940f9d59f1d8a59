"""Creates an SQLite store for MLflow."""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

from mlflow import __version__ as mlflow_version
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from orchestrator.paths import cache_dir, keep_in_cache


def create_store(path: Path) -> None:
    """Whole or not at all: a store whose migrations were cut off never opens again.

    The migrations take over a second, so an empty store is kept for the next time.
    """
    template = cache_dir() / f"mlflow-{mlflow_version}.db"
    partial = path.with_name(f".{path.name}.new")
    try:
        shutil.copyfile(template, partial)
    except OSError:
        with tempfile.TemporaryDirectory() as folder:
            SqlAlchemyStore(f"sqlite:///{folder}/new.db", folder)
            shutil.copyfile(f"{folder}/new.db", partial)
        keep_in_cache(template, partial.read_bytes())
    with contextlib.closing(sqlite3.connect(partial)) as store, store:
        store.execute("UPDATE experiments SET artifact_location = ?", [(path.parent / "mlartifacts").as_uri()])
    partial.replace(path)
