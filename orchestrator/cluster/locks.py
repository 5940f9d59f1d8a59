"""Keeps two sweeps on one machine off the same GPU, whichever users and Ray instances they belong to."""

import fcntl
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from orchestrator.model.errors import CachesweepError

_FOLDER_VARIABLE = "CACHESWEEP_LOCK_DIR"
_RETRY_S = 0.2


class GpuLocks:
    """One lock file for each GPU. The kernel releases them when this process ends, however it does."""

    def __init__(self) -> None:
        self._held: dict[str, int] = {}
        self._guard = threading.Lock()

    def acquire(self, uuids: Iterable[str]) -> bool:
        """Tries to lock these GPUs, all or none, so that two sweeps cannot each hold what the other waits for."""
        with self._guard:
            taken = {uuid: _locked(uuid) for uuid in sorted(set(uuids) - self._held.keys())}
            got = {uuid: fd for uuid, fd in taken.items() if fd is not None}
            if len(got) == len(taken):
                self._held |= got
                return True
            for fd in got.values():
                os.close(fd)
            return False

    def wait_for(self, uuids: Iterable[str]) -> None:
        """Blocks until it has locked all of these GPUs."""
        while not self.acquire(uuids):
            time.sleep(_RETRY_S)

    def held_elsewhere(self, uuids: Iterable[str]) -> set[str]:
        """Those of these GPUs that another sweep has locked."""
        held = set()
        for uuid in set(uuids) - self._held.keys():
            # A shared lock, so that two who only look do not see each other.
            if (fd := _locked(uuid, fcntl.LOCK_SH)) is None:
                held.add(uuid)
            else:
                os.close(fd)
        return held

    def release(self, uuids: Iterable[str] | None = None) -> None:
        """Unlocks these GPUs, or by default all that it holds."""
        with self._guard:
            for uuid in self._held.keys() & set(self._held if uuids is None else uuids):
                os.close(self._held.pop(uuid))


def _locked(uuid: str, mode: int = fcntl.LOCK_EX) -> int | None:
    # Not under TMPDIR, which batch systems set for each job.
    path = Path(os.environ.get(_FOLDER_VARIABLE) or "/tmp", f"cachesweep-{uuid}.lock")
    try:
        fd = _opened(path)
    except OSError as error:
        raise CachesweepError(
            f"Cannot open {path} ({error.strerror}), which keeps two sweeps off one GPU. "
            f"Set {_FOLDER_VARIABLE} to a folder that every user of this machine can write to."
        ) from None
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd


def _opened(path: Path) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        fd = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:  # In /tmp, O_CREAT is refused for another user's file.
        return os.open(path, flags)
    os.fchmod(fd, 0o644)  # Whatever the umask.
    return fd
