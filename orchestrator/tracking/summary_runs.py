"""A child run for each judged node or each atlas, in place of hundreds of curves of one point."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from orchestrator import experiments
from orchestrator.model.atlas import ATLAS_FILE
from orchestrator.model.text import as_markdown
from orchestrator.model.verdict import NodeVerdict
from orchestrator.store.atlas_file import read_atlases
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.run_contents import FINDINGS_FILE, LONGEST_NAME


class Summary(NamedTuple):
    key: str
    texts: dict[str, str]  # Its run's name and description.
    tags: dict[str, str]
    metrics: dict[str, float]
    passed: bool | None = None


class Summaries(NamedTuple):
    heading: str  # Of their charts.
    read: Callable[[SweepFolder], list[Summary]]  # A sweep that was killed has none.


def summaries_for(questions: Iterable[str]) -> Summaries | None:
    if experiments.having("judge", questions):
        return Summaries("Each node's worst figures", _of_nodes)
    return Summaries("Each GPU's figures", _of_atlases) if experiments.having("survey", questions) else None


def _texts(name: str, description: str) -> dict[str, str]:
    return {"mlflow.runName": name[:LONGEST_NAME], "mlflow.note.content": description}


def _of_nodes(folder: SweepFolder) -> list[Summary]:
    """In order of name, the nodes that failed come first."""
    file = folder.path / FINDINGS_FILE
    review: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else {}
    return [
        Summary(
            f"node {node.name}",
            _texts(
                ": ".join([f"{node.word} {node.name}", *node.reasons[:1]]),
                "\n".join(f"- {as_markdown(each)}" for each in node.reasons) or "It passed.",
            ),
            {"mlflow.runColor": "#059669" if node.passed else "#dc2626", "node": node.name, "verdict": node.word},
            node.worst,
            node.passed,
        )
        for node in (NodeVerdict(**each) for each in review.get("nodes", ()))
    ]


def _of_atlases(folder: SweepFolder) -> list[Summary]:
    file = folder.path / ATLAS_FILE
    return [
        Summary(
            f"atlas {atlas.name}",
            _texts(atlas.name, as_markdown(f"{atlas.source.capitalize()} on {atlas.measured_on}.")),
            {},
            {
                f"{part}/{name}": figure.number
                for part, own in atlas.parts.items()
                for name, figure in own.items()
                if figure.number is not None
            },
        )
        for atlas in (read_atlases(file) if file.exists() else ())
    ]
