"""`ui`: serves the local MLflow store, and finds the links into it."""

import contextlib
import socket
import time
from collections.abc import Callable
from pathlib import Path

from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking import client as tracking
from orchestrator.tracking.imports import latest_import
from orchestrator.tracking.locating import locate_or_upload
from orchestrator.tracking.server import serve
from orchestrator.tracking.uploader import Upload, cause_of, is_uploading
from orchestrator.tracking.views import sweeps_view

_HOST, _USUAL_PORT = "127.0.0.1", 5000
_FIRST_RUN_TIMEOUT_S = 30


def serve_ui(output_dir: Path, port: int | None, announce: Callable[[dict[str, str], bool], None]) -> None:
    """Calls announce(links by their titles, whether we serve them), then serves until interrupted."""
    try:
        sweep = _latest_sweep(output_dir)
        uri = _with_password(sweep.uri) if sweep else tracking.resolve_uri(None, output_dir)
        is_served_here, path = not tracking.is_server(uri), tracking.sqlite_path(uri)
        # A server may be slow or down, and its sweep's link is known already. No empty store is made.
        is_opened = is_served_here if sweep else not path or path.exists()
        imported = latest_import(uri) if is_opened else None
    except CachesweepError:
        raise
    except Exception as error:  # Whatever MLflow or its database raises.
        raise CachesweepError(f"The MLflow store of {output_dir} does not open: {cause_of(error)}") from error
    if not (sweep or imported):
        raise InputError(f"No sweep in {output_dir} has reached MLflow. {_advice(output_dir)}")
    if not is_served_here:
        announce({"Latest sweep": str(sweep.link)} if sweep else _links(uri, None, imported), False)
        return
    with _listen(port) as listener:
        links = _links(uri, sweep, imported, f"http://{_HOST}:{listener.getsockname()[1]}")
        serve(uri, output_dir / "mlartifacts", listener, lambda: announce(links, True))


def _latest_sweep(output_dir: Path) -> Upload | None:
    """A sweep that has just begun gets its run within seconds, so that is waited for."""
    folders = SweepFolder.all_in(output_dir)
    uploads = [locate_or_upload(folder) for folder in folders]
    deadline = time.monotonic() + _FIRST_RUN_TIMEOUT_S
    while folders and not uploads[-1] and is_uploading(folders[-1]) and time.monotonic() < deadline:
        time.sleep(0.1)
        uploads[-1] = Upload.of(folders[-1])
    return next((upload for upload in reversed(uploads) if upload and upload.link), None)


def _with_password(stored_uri: str) -> str:
    if tracking.is_server(stored_uri):
        return stored_uri
    if not (uri := tracking.with_credentials(stored_uri)):
        raise InputError(f"The password of {stored_uri} is not stored. Set MLFLOW_TRACKING_URI to the URI with it.")
    return uri


def _advice(output_dir: Path) -> str:
    errors = [upload.error for each in SweepFolder.all_in(output_dir) if (upload := Upload.of(each)) and upload.error]
    return errors[-1] if errors else "Run one, or give its folder: output_dir=PATH."


def _links(
    uri: str, sweep: Upload | None, imported: tuple[str, str] | None, ui: str = tracking.DEFAULT_UI
) -> dict[str, str]:
    links = {}
    if sweep:
        experiment, listing = str(sweep.experiment_id), sweeps_view()
        links["Latest sweep"] = tracking.run_link(uri, experiment, str(sweep.run_id), ui)
        # A store of an earlier release lacks the view, and one that is read-only has to do without.
        with contextlib.suppress(Exception):
            client = tracking.connect(uri)
            with tracking.store_lock(uri):
                if listing.tag not in client.get_experiment(experiment).tags:
                    client.set_experiment_tag(experiment, listing.tag, listing.value)
            links[listing.title] = f"{ui}/{listing.link(experiment)}"
    if imported:
        links["Latest import"] = tracking.run_link(uri, *imported, ui)
    return links


def _listen(wanted: int | None) -> socket.socket:
    for port in (wanted,) if wanted else (_USUAL_PORT, 0):
        with contextlib.suppress(OSError, OverflowError):
            return socket.create_server((_HOST, port))
    raise InputError(f"--port: {wanted} is taken or not allowed. Choose another.")
