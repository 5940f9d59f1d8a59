"""`list`: the stored sweeps, and the experiments, workloads and counters that a sweep can use."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.config.catalog import Choice
    from orchestrator.store.listing import ListedSweep


def sweeps_in(output_dir: Path, words: Sequence[str]) -> "list[ListedSweep]":
    """Oldest first. A word of the form KEY=VALUE has to be a whole tag."""
    from orchestrator.store.folder import SweepFolder
    from orchestrator.store.listing import listed_sweep

    tags = [word.removeprefix("tags.").partition("=")[::2] for word in words if "=" in word]
    others = [word for word in words if "=" not in word]
    return [
        sweep
        for sweep in map(listed_sweep, SweepFolder.all_in(output_dir))
        if all(sweep.tags.get(key) == value for key, value in tags)
        and _has_all(others, sweep.id, sweep.name, sweep.state, sweep.source, *sweep.gpus, *sweep.tags.items())
    ]


def choices_of(kind: str, config_dir: Path | None, words: Sequence[str]) -> "list[Choice]":
    """`kind` is experiments, workloads or counters."""
    from orchestrator.config import catalog
    from orchestrator.config.files import ConfigFiles

    files = ConfigFiles(config_dir and config_dir.expanduser().resolve())
    choices = {"experiments": catalog.experiments, "workloads": catalog.workloads, "counters": catalog.counter_sets}
    return [each for each in choices[kind](files) if _has_all(words, each.name, each.description, each.members)]


def _has_all(words: Iterable[str], *described: object) -> bool:
    text = " ".join(str(each) for each in described if each).lower()
    return all(word.lower() in text for word in words)
