"""Reaches an MLflow store: its address, its client and links into its UI."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode, urlsplit

from filelock import FileLock

from orchestrator.model.errors import InputError
from orchestrator.store.secrets import redacted

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_UI = "http://127.0.0.1:5000"
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_LOGGING_LEVEL": "ERROR"}
# MLflow would retry for minutes, and a retried request to create a run can create two.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
_SQLITE = "sqlite:///"


def resolve_uri(uri: str | None, output_dir: Path) -> str:
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return f"{_SQLITE}{output_dir.resolve() / 'mlflow.db'}"
    if path := sqlite_path(uri):
        return f"{_SQLITE}{path.expanduser().resolve()}"
    if uri != "databricks" and (not re.match(r"[\w+.-]+://|arn:", uri) or uri.startswith("file:")):
        raise InputError(
            f"tracking.uri: '{redacted(uri)}' is not a server or a database. "
            "Write http://HOST:5000 or sqlite:///mlflow.db; MLflow no longer takes a folder."
        )
    return uri


def sqlite_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def import_mlflow() -> "type[MlflowClient]":
    os.environ.update(QUIET | {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"})
    for name, value in _IMPATIENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    return MlflowClient


@contextlib.contextmanager
def taking_turns(uri: str) -> Iterator[None]:
    """Processes that open a new SQLite store together crash in its migrations, and writers time each other out."""
    path = sqlite_path(uri)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")) if path else contextlib.nullcontext():
        yield


def connect(uri: str) -> "MlflowClient":
    client_type = import_mlflow()
    with taking_turns(uri):
        if (path := sqlite_path(uri)) and not path.exists():
            from orchestrator.tracking.sqlite_store import create_store

            create_store(path)
        return client_type(uri)


def experiment_id(client: "MlflowClient", uri: str, name: str) -> str:
    with taking_turns(uri):
        experiment = client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage != "active":
            raise InputError(f"The MLflow experiment '{name}' is deleted. Restore it, or set tracking.experiment.")
        if experiment:
            return str(experiment.experiment_id)
        # Left to itself, a database store keeps artifacts wherever its first client happened to run.
        path = sqlite_path(uri)
        location = (path.parent / "mlartifacts").as_uri() if path else None
        return str(client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"}))


def metric_name(text: str) -> str:
    """MLflow rejects a whole batch for one name that it dislikes."""
    return re.sub(r"[^\w\-. ]+", "_", text.replace("%", "pct")).strip(". ")[:250] or "_"


def run_link(uri: str, experiment_id: str, run_id: str, ui: str = DEFAULT_UI) -> str:
    if is_server(uri):
        parts = urlsplit(uri)
        ui = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return f"{ui}/{page_link(f'{experiment_id}/runs/{run_id}')}"


def page_link(path: str, **query: str) -> str:
    # Without workflowType, a fresh browser lands on MLflow's empty GenAI pages.
    return f"#/experiments/{path}?{urlencode({'workflowType': 'machine_learning'} | query)}"
