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
from orchestrator.tracking.run_contents import COLOUR_TAG, DESCRIPTION_TAG, LONGEST_NAME, NAME_TAG


class FigureRun(NamedTuple):
    """The child run of one node or one atlas, with a metric for each of its figures."""

    key: str
    texts: dict[str, str]  # Its run's name and description.
    tags: dict[str, str]
    metrics: dict[str, float]
    passed: bool | None = None


class FigureRuns(NamedTuple):
    """How an experiment that ends in figures gets its child runs."""

    noun: str  # What they stand for.
    heading: str  # Of their charts.
    read: Callable[[SweepFolder], list[FigureRun]]  # A sweep that was killed has none.


def figure_runs_for(questions: Iterable[str]) -> FigureRuns | None:
    """None for a sweep whose child runs are its curves."""
    if experiments.having("judge", questions):
        return FigureRuns("nodes", "Each node's worst figures", _of_nodes)
    if experiments.having("survey", questions):
        return FigureRuns("figures", "Each GPU's figures", _of_atlases)
    return None


def _texts(name: str, description: str) -> dict[str, str]:
    return {NAME_TAG: name[:LONGEST_NAME], DESCRIPTION_TAG: description}


def _of_nodes(folder: SweepFolder) -> list[FigureRun]:
    """In order of name, the nodes that failed come first."""
    file = folder.findings
    review: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else {}
    return [
        FigureRun(
            f"node {node.name}",
            _texts(
                ": ".join([f"{node.word} {node.name}", *node.reasons[:1]]),
                "\n".join(f"- {as_markdown(each)}" for each in node.reasons) or "It passed.",
            ),
            {COLOUR_TAG: "#059669" if node.passed else "#dc2626", "node": node.name, "verdict": node.word},
            node.worst,
            node.passed,
        )
        for node in (NodeVerdict(**each) for each in review.get("nodes", ()))
    ]


def _of_atlases(folder: SweepFolder) -> list[FigureRun]:
    file = folder.path / ATLAS_FILE
    return [
        FigureRun(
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
