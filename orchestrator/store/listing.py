"""What `list` says of a stored sweep, read without its rows."""

import contextlib
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.model.errors import InputError
from orchestrator.store.folder import SweepFolder
from orchestrator.store.footer import Footer, current_footer
from orchestrator.store.history import History

State = Literal["done", "failed", "running", "unfinished", "unreadable"]


@dataclass(frozen=True)
class ListedSweep:
    """One sweep of an output folder. `failed` means that some point did, or that acceptance failed a node."""

    id: str
    path: str
    state: State
    verdict: str | None  # Its first finding, or why it cannot be read.
    name: str | None = None
    started_ms: int | None = None
    source: str | None = None
    points: dict[str, int] = field(default_factory=dict)  # By status.
    gpus: dict[str, int] = field(default_factory=dict)  # By model.
    tags: dict[str, str] = field(default_factory=dict)


def listed_sweep(folder: SweepFolder) -> ListedSweep:
    """A sweep that cannot be read is listed with the reason, so that it does not hide the others."""
    try:
        stored = current_footer(folder)
        footer = stored or Footer.of(History.of(folder))
    except (InputError, OSError) as error:
        state: State = "running" if folder.is_in_use() else "unreadable"
        return ListedSweep(folder.path.name, str(folder.path), state, None if state == "running" else str(error))
    verdict, has_failed_nodes = _conclusion(folder) if stored or footer.remaining is not None else (None, False)
    if footer.remaining == 0:
        state = "failed" if footer.counts.get("failed") or has_failed_nodes else "done"
    else:
        state = "running" if folder.is_in_use() else "unfinished"
    start = footer.start
    gpus = Counter(gpu.model for gpu in {gpu.uuid: gpu for node in start.nodes for gpu in node.gpus}.values())
    about = start.sweep.name, start.at_ms, start.source, footer.counts, dict(gpus), start.sweep.tags
    return ListedSweep(folder.path.name, str(folder.path), state, verdict, *about)


def _conclusion(folder: SweepFolder) -> tuple[str | None, bool]:
    """The first finding, and whether any node failed."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(folder.findings.read_bytes())
        return str(stored["findings"][0]["summary"]), any(node["reasons"] for node in stored.get("nodes", ()))
    return None, False
