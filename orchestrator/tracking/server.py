"""Serves MLflow's UI in this process, with one script of ours added to its page."""

import os
import socket
import warnings
from collections.abc import Callable
from pathlib import Path

from orchestrator.tracking.client import import_mlflow

_SCRIPT = Path(__file__).with_name("page_defaults.js")


def serve(uri: str, artifact_root: Path, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serves the store at `uri` until interrupted. `artifact_root` is for experiments that are made in the UI."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    import_mlflow()
    warnings.simplefilter("ignore")  # They are about MLflow's own libraries, and would bury the links.
    import uvicorn  # Before MLflow's app, which checks hosts and origins only where it sees a server imported.

    # isort: split
    from flask import request
    from mlflow.server import app, handlers
    from mlflow.server.fastapi_app import create_fastapi_app

    handlers.initialize_backend_stores(uri, uri, artifact_root.resolve().as_uri())
    page = Path(str(app.static_folder), "index.html").read_text(encoding="utf-8")
    page = page.replace("</head>", f"<script>{_SCRIPT.read_text(encoding='utf-8')}</script></head>", 1)
    app.before_request(lambda: page if request.path == "/" else None)
    config = uvicorn.Config(create_fastapi_app(app), log_level="critical", timeout_graceful_shutdown=1)
    on_ready()  # The listener holds connections until the server takes them.
    uvicorn.Server(config).run([listener])
