"""Reaches an MLflow store: its address, its client and links into its UI."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast
from urllib.parse import unquote, urlencode, urlsplit

from filelock import FileLock

from orchestrator.model.errors import InputError
from orchestrator.store.folder import DEFAULT_OUTPUT_DIR
from orchestrator.store.secrets import HIDDEN, public_address, with_login_escaped
from orchestrator.tracking.sqlite_store import artifact_location, create_store, repair_paths
from orchestrator.tracking.throttling import RetryingClient

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

    from orchestrator.model.base import Source
    from orchestrator.model.sweep import TrackingSettings

DEFAULT_UI = "http://127.0.0.1:5000"
STORE_FILE = "mlflow.db"
SWEEP_TAG = "cachesweep.sweep"  # On each of a sweep's runs: its id.
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_LOGGING_LEVEL": "ERROR"}
# MLflow would retry for minutes where the server is down.
_NO_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
# A run is closed once its values are in, so a call must not return before that.
_IN_ORDER = {"MLFLOW_ENABLE_ASYNC_LOGGING": "false"}
_SQLITE = re.compile(r"sqlite:///(?P<path>.*?)(?P<options>\?\w+=[^/]*)?", re.DOTALL)


def resolve_uri(uri: str | None, output_dir: Path) -> str:
    """The store to use: `uri`, else MLFLOW_TRACKING_URI, else SQLite in `output_dir`."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return sqlite_uri(output_dir / STORE_FILE)
    if match := _SQLITE.fullmatch(uri):
        return sqlite_uri(Path(unquote(match["path"])).expanduser()) + (match["options"] or "")
    if uri != "databricks" and (not re.match(r"[\w+.-]+://|arn:", uri) or uri.startswith("file:")):
        raise InputError(
            f"tracking.uri: '{public_address(uri)}' is not a server or a database. "
            "Write http://HOST:5000 or sqlite:///mlflow.db; MLflow no longer takes a folder."
        )
    # Hosted databases give the name that SQLAlchemy refuses.
    return with_login_escaped(re.sub("^postgres://", "postgresql://", uri))


def with_credentials(stored_uri: str) -> str | None:
    """A stored URI with its credentials back, from MLFLOW_TRACKING_URI. None where that names another store."""
    if HIDDEN not in stored_uri:
        return stored_uri
    uri = resolve_uri(None, Path())
    return uri if public_address(uri) == stored_uri else None


def carried_along(uri: str | None, old_output_dir: Path, output_dir: Path) -> str | None:
    """Where a sweep's store is now. An SQLite file inside the output folder moves, or is copied, with it."""
    if not (uri and (path := sqlite_path(uri)) and path.is_relative_to(old_output_dir)):
        return uri
    now_at = output_dir / path.relative_to(old_output_dir)
    return sqlite_uri(now_at) if now_at != path and (now_at.exists() or not path.exists()) else uri


def sqlite_uri(path: Path) -> str:
    """The URI of an SQLite file, escaped since SQLAlchemy decodes `%` and ends the path at `?`."""
    return "sqlite:///" + str(path.resolve()).replace("%", "%25").replace("?", "%3F")


def sqlite_path(uri: str) -> Path | None:
    """The file that an SQLite URI names. None for any other store."""
    return Path(unquote(match["path"])) if (match := _SQLITE.fullmatch(uri)) else None


def is_databricks(uri: str) -> bool:
    """Whether the URI is `databricks` or `databricks://PROFILE`."""
    return uri.partition("://")[0] == "databricks"


def is_server(uri: str) -> bool:
    """Whether the store has a UI of its own. A database needs `cachesweep ui`."""
    return uri.startswith(("http://", "https://")) or is_databricks(uri)


def import_mlflow() -> "type[MlflowClient]":
    """Imports MLflow with its telemetry and retries off, and returns its client's class."""
    os.environ.update(QUIET | _IN_ORDER | {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"})
    for name, value in _NO_RETRIES.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    return MlflowClient


@contextlib.contextmanager
def store_lock(uri: str) -> Iterator[None]:
    """Lets one process at a time use an SQLite store. Other stores need no lock.

    Processes that open a new one together crash in its migrations, and writers time each other out.
    """
    path = sqlite_path(uri)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    is_writable = path and os.access(path.parent, os.W_OK)
    with FileLock(path.with_name(f".{path.name}.lock")) if path and is_writable else contextlib.nullcontext():
        yield


def connect(uri: str) -> "MlflowClient":
    """A client for the store. An SQLite store is first created, or repaired if it was moved."""
    client_type = import_mlflow()
    with store_lock(uri):
        if path := sqlite_path(uri):
            (repair_paths if path.exists() else create_store)(path)
        try:
            client = client_type(uri)
        except ModuleNotFoundError as error:
            raise InputError(
                f"tracking.uri: its driver, {error.name}, is not installed. Install it, or name one that is, "
                "as in mysql+pymysql://."
            ) from None
    return cast("MlflowClient", RetryingClient(client)) if is_server(uri) else client


def experiment_name(tracking: "TrackingSettings", source: "Source") -> str:
    """The MLflow experiment for a sweep. Recorded runs never share one with measured runs."""
    return tracking.experiment + ("-recorded" if source == "recorded" else "")


def experiment_id(client: "MlflowClient", uri: str, name: str) -> str:
    """The id of the MLflow experiment of this name, which is created if it is new."""
    if is_databricks(uri) and not name.startswith("/"):
        name = f"/Shared/{name}"  # There a name is a path in the workspace, and every workspace has this folder.
    with store_lock(uri):
        experiment = client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage != "active":
            raise InputError(f"The MLflow experiment '{name}' is deleted. Restore it, or set tracking.experiment.")
        if experiment:
            return str(experiment.experiment_id)
        # Left to itself, a database store keeps artifacts wherever its first client happened to run.
        location = artifact_location(path) if (path := sqlite_path(uri)) else None
        return str(client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"}))


def runs_of_sweep(client: "MlflowClient", experiment_id: str, sweep_id: str) -> Iterator["Run"]:
    """The parent and every child, oldest first."""
    query, token = f"tags.`{SWEEP_TAG}` = '{sweep_id}'", None
    while True:
        page = client.search_runs([experiment_id], query, order_by=["start_time ASC"], page_token=token)
        yield from page
        if not (token := page.token):
            return


def metric_name(text: str) -> str:
    """`text` in the characters that MLflow allows. It rejects a whole request for one other name."""
    return re.sub(r"[^\w\-. ]+", "_", text.replace("%", "pct")).strip(". ")[:250] or "_"


def run_link(uri: str, experiment_id: str, run_id: str, ui: str = DEFAULT_UI) -> str:
    """The address of a run's page. `ui` is where a database is served."""
    if is_databricks(uri):
        from mlflow.utils.databricks_utils import get_databricks_host_creds

        return f"{_site(get_databricks_host_creds(uri).host)}/ml/experiments/{experiment_id}/runs/{run_id}"
    return f"{ui_address(uri, ui)}/{page_link(f'{experiment_id}/runs/{run_id}')}"


def ui_address(uri: str, ui: str = DEFAULT_UI) -> str:
    """Where a browser finds the store: at the server itself, or for a database at `ui`."""
    return _site(public_address(uri)) if is_server(uri) else ui


def how_to_serve(uri: str, output_dir: Path) -> str:
    """What to print after a link: the command that makes it work, or nothing for a server."""
    if is_server(uri):
        return ""
    argument = "" if output_dir == DEFAULT_OUTPUT_DIR.resolve() else f" {shlex.quote(str(output_dir))}"
    return f"\n        (start it with: cachesweep ui{argument})"


def view_link(experiment_id: str, key: str, has_charts: bool) -> str:
    """A link to a saved view, relative to the server's address."""
    return page_link(f"{experiment_id}/runs", viewStateShareKey=key, compareRunsMode="CHART" if has_charts else "TABLE")


def page_link(path: str, **query: str) -> str:
    """A link to a page under /experiments, relative to the server's address."""
    # Without workflowType, a fresh browser lands on MLflow's empty GenAI pages.
    return f"#/experiments/{path}?{urlencode({'workflowType': 'machine_learning'} | query)}"


def _site(uri: str) -> str:
    parts = urlsplit(uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
