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
    found = [each for each in choices[kind](files) if _has_all(words, each.name, each.description, each.members)]
    return found + _metrics_with(words) if kind == "counters" and words else found


def _metrics_with(words: Sequence[str]) -> "list[Choice]":
    """Those of any chip. A word may be a whole name, with its suffix."""
    from orchestrator.config.catalog import Choice
    from orchestrator.measure.chips import known_chips

    stems = [word.partition(".")[0] for word in words]
    described: dict[str, str] = {}
    for chip in known_chips():
        described |= chip.descriptions(lambda name: name not in described and _has_all(stems, name))
    return [Choice(name, described[name], None) for name in sorted(described)]


def _has_all(words: Iterable[str], *described: object) -> bool:
    text = " ".join(str(each) for each in described if each).lower()
    return all(word.lower() in text for word in words)
