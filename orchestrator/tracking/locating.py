"""Finds the store that holds a sweep now, since the folder may have been moved or copied after its upload."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.model.errors import CachesweepError
from orchestrator.model.sweep import TrackingSettings
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.tracking.client import STORE_FILE, connect, experiment_name, sqlite_path, sqlite_uri
from orchestrator.tracking.uploader import Upload, deliver_if_idle

if TYPE_CHECKING:
    from mlflow import MlflowClient


class Locator:
    def __init__(self, output_dir: Path) -> None:
        self._output_dir = output_dir
        self._clients: dict[Path, MlflowClient] = {}

    def upload_of(self, folder: SweepFolder) -> Upload | None:
        """A sweep that came without its SQLite store is written into the one beside it."""
        upload = Upload.of(folder)
        was_at = sqlite_path(upload.uri) if upload else None
        if upload and not was_at:
            return upload
        if upload and was_at and self._holds(beside := self._output_dir / was_at.name, upload):
            return replace(upload, uri=sqlite_uri(beside))
        try:
            start = History.of(folder).start
        except CachesweepError:
            return None
        tracking = TrackingSettings.model_validate(start.sweep.tracking)
        if upload and was_at:
            is_named = tracking.uri or was_at.name != STORE_FILE
            if is_named and self._holds(was_at, upload):
                return upload
        elif not tracking.enabled or (tracking.uri and not sqlite_path(tracking.uri)):
            return None
        uri = sqlite_uri(self._output_dir / STORE_FILE)
        return deliver_if_idle(uri, experiment_name(tracking, start.source), folder)

    def _holds(self, store: Path, upload: Upload) -> bool:
        if not (upload.run_id and store.is_file()):
            return False
        if store not in self._clients:
            self._clients[store] = connect(sqlite_uri(store))
        from mlflow.exceptions import MlflowException  # Only now, since `connect` sets MLflow's environment first.

        with contextlib.suppress(MlflowException):
            return bool(self._clients[store].get_run(upload.run_id))
        return False
