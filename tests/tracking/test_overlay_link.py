"""`compare` links to both sweeps only where the link can work, and where the store is the user's own choice."""

import json
import socket

import pytest
from made_sweeps import READS, made_folder

from orchestrator.cli.main import dispatch
from orchestrator.store.history import History
from orchestrator.store.ownership import remember_as_own


@pytest.fixture
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


@pytest.mark.parametrize(
    ("baseline", "candidate", "is_own", "line"),
    [
        (None, None, True, None),
        (None, {}, True, "The baseline is not in MLflow."),
        ({"experiment_id": "2"}, {}, True, "The two are in different experiments."),
        ({"uri": "sqlite:///other.db"}, {}, True, "The two are in different stores."),
        ({"uri": "sqlite:///gone.db"}, {"uri": "sqlite:///gone.db"}, True, "The two are in different stores."),
        ({}, {}, True, "does not answer."),
        ({}, {}, False, "The candidate was run elsewhere."),
    ],
)
def test_compare_says_why_it_has_no_link(baseline, candidate, is_own, line, closed_port, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.tracking.overlay_link.getproxies", dict)
    folders = [made_folder(tmp_path, *READS, "grid.footprint=1MiB", f"tracking.uri={closed_port}") for _ in range(2)]
    for folder, changes in zip(folders, (baseline, candidate), strict=True):
        if changes is not None:
            upload = {"uri": closed_port, "link": "here", "experiment_id": "1", "run_id": "a"} | changes
            folder.mirror_state.write_text(json.dumps(upload))
    if is_own:
        remember_as_own(folders[1], History.of(folders[1]))
    arguments = ["compare", *(str(folder.path) for folder in folders)]
    assert dispatch(arguments) == 0
    said = capsys.readouterr().out
    assert line in said.splitlines()[-1] if line else "MLflow" not in said
    assert dispatch([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mlflow_link"] is None
