"""Keeps a name or a description that someone typed in MLflow."""

import contextlib
import hashlib
import json
import tempfile
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from orchestrator.model.journal import Start
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.client import view_link
from orchestrator.tracking.descriptions import report_link, run_name
from orchestrator.tracking.run_contents import DESCRIPTION_TAG, NAME_TAG
from orchestrator.tracking.run_writer import as_stored

_WRITTEN = "cachesweep.written"  # Digests of the texts that were ours.


def marked_as_ours(texts: dict[str, str]) -> dict[str, str]:
    """For a new run: the tags, and the one by which `unedited` will know them."""
    return {_WRITTEN: " ".join(map(_digest, as_stored(texts).values()))} | texts


def unedited(client: MlflowClient, run_id: str, start: Start, wanted: dict[str, str]) -> dict[str, str]:
    """Those of the wanted tags that overwrite only our own text, and a tag by which to know them next time."""
    run = client.get_run(run_id)
    typed = {name: text for name in wanted if (text := run.data.tags.get(name)) not in (None, start.id)}
    ours = run.data.tags.get(_WRITTEN, "").split()
    if typed and not ours:
        ours = [_digest(text) for text in _texts_of_first_release(client, run, start).values()]
    # A batch is not atomic, so the texts being replaced stay ours.
    replaced = {name: _digest(text) for name, text in typed.items() if _digest(text) in ours}
    digests = dict.fromkeys([*map(_digest, as_stored(wanted).values()), *replaced.values()])
    free = {name: text for name, text in wanted.items() if name not in typed or name in replaced}
    return {_WRITTEN: " ".join(digests)} | free


def _texts_of_first_release(client: MlflowClient, run: Run, start: Start) -> dict[str, str]:
    """cachesweep 0.1 kept no digests, but it uploaded the files that it made the name and description from."""
    experiment_id, run_id = run.info.experiment_id, run.info.run_id
    with tempfile.TemporaryDirectory() as path, contextlib.suppress(ValueError, LookupError, FileNotFoundError):
        folder = SweepFolder(Path(path))
        for name in {each.path for each in client.list_artifacts(run_id)} & {folder.summary.name, folder.findings.name}:
            client.download_artifacts(run_id, name, path)
        review = json.loads(folder.findings.read_bytes())
        name = run_name(start, "unfinished" * (review["owed"] != 0), review["findings"][0]["summary"])
        curves, report = view_link(experiment_id, start.id, has_charts=True), report_link(experiment_id, run_id)
        links = f"**[Compare the curves]({curves})** | **[Open the report]({report})**"
        return as_stored({NAME_TAG: name, DESCRIPTION_TAG: f"{links}\n{folder.summary.read_text(encoding='utf-8')}"})
    return {}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
