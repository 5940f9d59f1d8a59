"""Finds the store that holds a sweep now, since the folder may have been moved or copied after its upload."""

from dataclasses import replace

from orchestrator.model.errors import CachesweepError
from orchestrator.model.sweep import TrackingSettings
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.tracking.client import STORE_FILE, experiment_name, sqlite_path, sqlite_uri
from orchestrator.tracking.sqlite_store import has_run
from orchestrator.tracking.uploader import Upload, upload_if_idle


def locate_or_upload(folder: SweepFolder) -> Upload | None:
    """Where a sweep is in MLflow. One that came without its SQLite store is written into the one beside it.

    So is the rest of one whose uploader was killed. None where the sweep was never meant for a store here.
    """
    upload, output_dir = Upload.of(folder), folder.path.parent
    was_at = sqlite_path(upload.uri) if upload else None
    if upload and not was_at:
        return upload
    found = None
    if upload and was_at and has_run(beside := output_dir / was_at.name, str(upload.run_id)):
        found = replace(upload, uri=sqlite_uri(beside))
        if not upload.is_partial:
            return found
    try:
        start = History.of(folder).start
    except CachesweepError:
        return found
    tracking = TrackingSettings.model_validate(start.sweep.tracking)
    if upload and was_at:
        is_named = tracking.uri or was_at.name != STORE_FILE
        if is_named and (found or has_run(was_at, str(upload.run_id))):
            return found or upload
    elif not tracking.enabled or (tracking.uri and not sqlite_path(tracking.uri)):
        return None
    return upload_if_idle(sqlite_uri(output_dir / STORE_FILE), experiment_name(tracking, start.source), folder) or found
