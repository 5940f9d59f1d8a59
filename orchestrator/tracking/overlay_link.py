"""The link that overlays two sweeps in MLflow. Keep its imports light: `compare` must not wait for MLflow."""

import contextlib
import json
import socket
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

from orchestrator.model.errors import CachesweepError
from orchestrator.model.text import printable
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.journal import read_journal
from orchestrator.store.ownership import is_own
from orchestrator.store.secrets import public_address
from orchestrator.tracking import client
from orchestrator.tracking.sqlite_store import has_run
from orchestrator.tracking.uploader import Upload

_CONNECT_TIMEOUT_S = 0.5
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class OverlayRequest:
    """What the process that saves the view needs to know."""

    uri: str
    experiment_id: str
    key: str
    baseline: str
    candidate: str
    candidate_folder: str
    speed: str | None  # The metric whose chart the link opens on.
    differing_curves: list[str]


class Overlay(NamedTuple):
    """The link to two sweeps' curves, or why they have none."""

    link: str | None = None
    why_none: str | None = None
    how_to_serve: str = ""


def overlay_of(
    folders: tuple[SweepFolder, SweepFolder], ids: tuple[str, str], speed: str | None, differing_curves: list[str]
) -> Overlay:
    """For a baseline and a candidate, in that order. Its view is saved in the background, within seconds.

    It has neither link nor reason where neither sweep is in MLflow.
    """
    before, after = (upload if (upload := Upload.of(each)) and upload.run_id else None for each in folders)
    if not (before and after):
        missing = "baseline" if after else "candidate"
        return Overlay(why_none=f"The {missing} is not in MLflow." if before or after else None)
    try:
        uri = _shared_store(before, after, folders[1])
    except CachesweepError as error:
        return Overlay(why_none=printable(str(error)))
    key, experiment = f"compare-{ids[0]}-{ids[1]}", str(after.experiment_id)
    _start_saving(OverlayRequest(uri, experiment, key, *ids, str(folders[1].path), speed, differing_curves))
    link = f"{client.ui_address(uri)}/{client.view_link(experiment, key, has_charts=True)}"
    return Overlay(link, how_to_serve=client.how_to_serve(uri, folders[1].path.parent))


def _shared_store(before: Upload, after: Upload, candidate: SweepFolder) -> str:
    """The URI, with its credentials, of the store that has both. Raises the reason if there is none to use."""
    uri = after.uri
    if path := client.sqlite_path(uri):
        stores = (candidate.path.parent / path.name, path)  # The folder may have moved, with its store.
        store = next((each for each in stores if all(has_run(each, str(one.run_id)) for one in (before, after))), None)
        if not store:
            raise CachesweepError(
                "The two are in different stores. Put their folders side by side, and run `cachesweep ui`."
            )
        uri = client.sqlite_uri(store)
    elif before.uri != uri:
        raise CachesweepError("The two are in different stores.")
    if before.experiment_id != after.experiment_id:
        raise CachesweepError("The two are in different experiments.")
    if client.is_databricks(uri):
        raise CachesweepError("Databricks has views of its own.")
    is_beside = path and uri == client.sqlite_uri(candidate.path.parent / path.name)
    if not (is_beside or _is_chosen_by_user(after.uri, candidate)):  # It would get this user's MLflow token.
        raise CachesweepError(f"The candidate was run elsewhere. To use its store, set MLFLOW_TRACKING_URI to {uri}.")
    if not (whole_uri := client.with_credentials(uri)):
        raise CachesweepError(f"The password of {uri} is not stored. Set MLFLOW_TRACKING_URI to the URI with it.")
    if not (path or _accepts_connections(whole_uri)):
        raise CachesweepError(f"{uri} does not answer.")
    return whole_uri


def _is_chosen_by_user(uri: str, folder: SweepFolder) -> bool:
    history = History()
    history.add(*next(read_journal(folder.journal)))  # The first line is enough, and a journal can be long.
    started_with = history.starts and is_own(folder, history) and history.start.sweep.tracking["uri"]
    return uri in (started_with, public_address(client.resolve_uri(None, folder.path.parent)))


def _accepts_connections(uri: str) -> bool:
    """True too where that cannot be told: behind a proxy, or at a database driver's own port."""
    parts, has_connected = urlsplit(uri), threading.Event()
    try:
        host, port = parts.hostname, parts.port or _USUAL_PORTS.get(parts.scheme)
    except ValueError:
        return False
    if parts.scheme in getproxies() or not (host and port):
        return True

    def connect() -> None:
        with contextlib.suppress(OSError), socket.create_connection((host, port), _CONNECT_TIMEOUT_S):
            has_connected.set()

    attempt = threading.Thread(target=connect, daemon=True)  # Looking a name up has no timeout.
    attempt.start()
    attempt.join(_CONNECT_TIMEOUT_S)
    return has_connected.is_set()


def _start_saving(request: OverlayRequest) -> None:
    """The request goes by a pipe, since it may hold a password and a command line is visible to every user."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "orchestrator.tracking.overlay"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    # Reaps it, should this process live that long.
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdin
    with contextlib.suppress(OSError), process.stdin:
        process.stdin.write(json.dumps(asdict(request)).encode())
