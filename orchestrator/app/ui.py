"""`ui`: serves the local MLflow store and finds the link to the latest sweep."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.client import QUIET, is_server, run_link, with_credentials
from orchestrator.tracking.locating import Locator
from orchestrator.tracking.uploader import Upload, cause_of

_HOST, _USUAL_PORT = "127.0.0.1", 5000
_START_TIMEOUT_S = 120


class _NeverListenedError(CachesweepError):
    pass


def serve_ui(output_dir: Path, port: int | None, announce: Callable[[str, bool], None]) -> None:
    """Calls announce(link, whether we serve it), then serves until interrupted."""
    latest = _latest_upload(output_dir)
    if is_server(latest.uri):
        announce(str(latest.link), False)
        return
    if not (uri := with_credentials(latest.uri)):
        raise InputError(f"The password of {latest.uri} is not stored. Set MLFLOW_TRACKING_URI to the URI with it.")
    chosen = _free_port(port)
    try:
        _serve(latest, uri, output_dir, chosen, announce)
    except _NeverListenedError:
        if port or chosen != _USUAL_PORT:
            raise
        # Another server may have taken the port while ours was starting.
        _serve(latest, uri, output_dir, _free_port(None), announce)


def _serve(latest: Upload, uri: str, output_dir: Path, port: int, announce: Callable[[str, bool], None]) -> None:
    argv = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        _HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    # The URI goes by the environment, since a command line is visible to every user.
    env = os.environ | QUIET | {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(argv, env=env, cwd=output_dir, stdout=log, stderr=log, start_new_session=True)
        try:
            if is_up := _becomes_healthy(server, port):
                announce(
                    run_link(uri, str(latest.experiment_id), str(latest.run_id), f"http://{_HOST}:{port}"),
                    True,
                )
                server.wait()
            log.seek(0)
            error = CachesweepError if is_up else _NeverListenedError
            raise error(f"MLflow's server stopped:\n{log.read()[-1500:].decode(errors='replace')}")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _latest_upload(output_dir: Path) -> Upload:
    locator = Locator(output_dir)
    try:
        uploads = [upload for folder in SweepFolder.all_in(output_dir) if (upload := locator.upload_of(folder))]
    except Exception as error:  # Whatever MLflow or its database raises.
        raise CachesweepError(f"The MLflow store of {output_dir} does not open: {cause_of(error)}") from error
    if arrived := [upload for upload in uploads if upload.link]:
        return arrived[-1]
    advice = uploads[-1].error if uploads else "Run one, or give its folder: output_dir=PATH."
    raise InputError(f"No sweep in {output_dir} has reached MLflow. {advice}")


def _free_port(wanted: int | None) -> int:
    for port in (wanted,) if wanted else (_USUAL_PORT, 0):
        with contextlib.suppress(OSError, OverflowError), socket.create_server((_HOST, port)) as listener:
            return int(listener.getsockname()[1])
    raise InputError(f"--port: {wanted} is taken or not allowed. Choose another.")


def _listens_on(server: subprocess.Popen[bytes], port: int) -> bool:
    """An answer may come from someone else's server, which has other runs."""
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(server.pid)
        sockets = (each for process in (parent, *parent.children(recursive=True)) for each in process.net_connections())
        return any(each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port for each in sockets)
    return False


def _becomes_healthy(server: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while server.poll() is None and time.monotonic() < deadline:
        with (
            contextlib.suppress(OSError, HTTPException),
            contextlib.closing(HTTPConnection(_HOST, port, 5)) as connection,
        ):
            connection.request("GET", "/health")
            if connection.getresponse().status == 200 and _listens_on(server, port):
                return True
        time.sleep(0.2)
    return False
