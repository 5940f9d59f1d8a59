"""Tells this user's sweeps from other people's, whose journals could name any program or server."""

import contextlib
import hashlib
from pathlib import Path

from orchestrator.paths import state_dir
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History


def remember_as_own(folder: SweepFolder, history: History) -> None:
    """Notes the sweep in the user's state folder. If that cannot be written, `resume` will ask."""
    with contextlib.suppress(OSError):
        mark = _mark(folder, history)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def is_own(folder: SweepFolder, history: History) -> bool:
    """Whether this user started or last resumed the sweep, on a machine with this home folder."""
    return _mark(folder, history).exists()


def _mark(folder: SweepFolder, history: History) -> Path:
    """Named by the line that `resume` acts on, so it holds for a moved folder and not for an edited one."""
    first, last = history.start_bytes
    with folder.journal.open("rb") as journal:
        journal.seek(first)
        return state_dir() / "own-sweeps" / hashlib.sha256(journal.read(last - first)).hexdigest()
