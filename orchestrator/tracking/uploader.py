"""Runs the MLflow mirror in a process of its own, so that measuring never waits for it.

The process reads lines of JSON on standard input: first which sweep to send where, then news of it. It prints
an Upload as soon as the parent run exists. When the input closes, for whatever reason, it sends the rest of the
sweep and prints the final Upload.
"""

import contextlib
import gc
import json
import os
import select
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from pathlib import Path

from filelock import FileLock

from orchestrator.model.errors import CachesweepError
from orchestrator.store.folder import SweepFolder
from orchestrator.store.secrets import public_address, redacted
from orchestrator.tracking.client import import_mlflow

_RETRY_AFTER_S = 5
_PROGRESS_EVERY_S = 2
_LAST_TRIES = 2
_MESSAGES_KEPT = 3
_LONGEST_MESSAGE = 600  # So that its line fits in one write to a pipe, which is all or nothing up to 4 KiB.


@dataclass(frozen=True)
class Upload:
    """Where a sweep is in MLflow, or why it is not there. A sweep's folder keeps the latest."""

    uri: str
    link: str | None = None
    experiment_id: str | None = None
    run_id: str | None = None
    error: str | None = None
    is_partial: bool = False  # The parent run exists, but its uploader has not finished.

    @classmethod
    def of(cls, folder: SweepFolder) -> "Upload | None":
        """None where the sweep has none, or the file is damaged: uploading again restores it."""
        with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            upload = cls(**json.loads(folder.mirror_state.read_bytes()))
            texts = upload.uri, upload.link, upload.experiment_id, upload.run_id, upload.error
            if upload.uri and all(isinstance(text, str | None) for text in texts):
                return upload
        return None


class Uploader:
    """The process that sends one sweep to MLflow. Start it early: importing MLflow takes as long as a small sweep."""

    def __init__(self) -> None:
        # In its own session, so that it outlives a Ctrl-C and closes the runs.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._listener: threading.Thread | None = None
        self._result = Upload("")

    def follow(
        self, folder: SweepFolder, uri: str, experiment: str, on_link: Callable[[Upload], None] = lambda _: None
    ) -> None:
        """Begins to send a sweep. Another thread calls `on_link` once its run exists, unless it has ended by then."""
        self._result = Upload(public_address(uri), error="The process that writes to MLflow ended early.")
        self._send({"uri": uri, "experiment": experiment, "folder": str(folder.path)})
        os.set_blocking(self._input.fileno(), False)
        self._listener = threading.Thread(target=self._listen, args=[on_link], daemon=True)
        self._listener.start()

    def notify(self, points_left: int | None = None, message: str | None = None) -> None:
        """Says that the journal may have grown, and passes on the sweep's progress or a message. It never waits."""
        if self._listener:
            self._send({"points_left": points_left, "message": message and redacted(message)[:_LONGEST_MESSAGE]})

    def end_input(self) -> None:
        """Says that the folder is complete."""
        self._input.close()

    def is_done_within(self, seconds: float | None) -> bool:
        """Ends the input, and waits that long for the upload to end."""
        self.end_input()
        assert self._listener
        self._listener.join(seconds)
        return not self._listener.is_alive()

    def wait(self) -> Upload:
        """Ends the input, and waits for the upload to end."""
        self.is_done_within(None)
        self._process.wait()
        return self._result

    def close(self) -> None:
        """Ends a process that was given no sweep. One that has a sweep goes on alone, and closes its runs."""
        self.end_input()
        if not self._listener:
            with self._process:
                self._process.kill()

    def _send(self, content: dict[str, object]) -> None:
        with contextlib.suppress(OSError, ValueError):  # It has died, or the input is closed.
            self._input.write(f"{json.dumps(content, ensure_ascii=False)}\n".encode(errors="backslashreplace"))

    def _listen(self, on_link: Callable[[Upload], None]) -> None:
        with self._output:
            for line in self._output:
                with contextlib.suppress(ValueError, TypeError, OSError):  # A library may have printed the line.
                    if not (upload := Upload(**json.loads(line))).is_partial:
                        self._result = upload
                    elif not self._input.closed:
                        on_link(upload)


@dataclass
class _News:
    """What the uploader's process has heard from the sweep."""

    is_open: bool
    points_left: int | None = None
    messages: deque[str] = field(default_factory=lambda: deque(maxlen=_MESSAGES_KEPT))
    _unread: bytes = b""

    def wait(self) -> None:
        """Until there is news, or progress is due again."""
        timeout = _PROGRESS_EVERY_S
        while self.is_open and select.select([0], [], [], timeout)[0]:
            received = os.read(0, 65536)
            self.is_open, timeout = bool(received), 0
            *lines, self._unread = (self._unread + received).split(b"\n")
            for news in map(json.loads, lines):
                self.points_left = self.points_left if news["points_left"] is None else news["points_left"]
                self.messages.extend(filter(None, [news["message"]]))


def upload_if_idle(uri: str, experiment: str, folder: SweepFolder) -> Upload | None:
    """Sends a sweep from this process. None where another is sending it, or the folder is read-only."""
    try:
        with _upload_lock(folder).acquire(blocking=False):
            return _saved(folder, _upload(uri, experiment, folder, _News(is_open=False)))
    except OSError:
        return None


def is_uploading(folder: SweepFolder) -> bool:
    """Whether some process is sending this sweep to MLflow now."""
    if not Path(_upload_lock(folder).lock_file).exists():
        return False
    try:
        with _upload_lock(folder).acquire(blocking=False):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _upload_lock(folder: SweepFolder) -> FileLock:
    return FileLock(folder.path / ".mlflow.lock")


def _saved(folder: SweepFolder, upload: Upload) -> Upload:
    with contextlib.suppress(CachesweepError):
        folder.write(folder.mirror_state, json.dumps(asdict(upload)))
    return upload


def _answer(folder: SweepFolder, upload: Upload) -> None:
    line = json.dumps(asdict(_saved(folder, upload)))
    with contextlib.suppress(OSError):  # The sweep's process may be gone.
        os.write(1, f"{line}\n".encode())


def _upload(uri: str, experiment: str, folder: SweepFolder, news: _News) -> Upload:
    import_mlflow()
    from orchestrator.tracking.mirror import Mirror

    may_fork = news.is_open  # Only in the uploader's own process.
    mirror, has_told_link, retry_at, progress_at, tries_left = None, False, 0.0, 0.0, _LAST_TRIES
    while True:
        try:
            if not news.is_open or time.monotonic() >= retry_at:
                mirror = mirror or Mirror(uri, experiment, folder, may_fork)
                upload = Upload(public_address(uri), mirror.link, mirror.experiment_id, mirror.run_id)
                if not news.is_open:
                    mirror.finish(list(news.messages))
                    return upload
                if not has_told_link:
                    _answer(folder, replace(upload, is_partial=True))
                    has_told_link = True
                mirror.catch_up()
                if news.points_left is not None and time.monotonic() >= progress_at:
                    mirror.show_progress(news.points_left)
                    progress_at = time.monotonic() + _PROGRESS_EVERY_S
        except Exception as error:  # Whatever MLflow or its database raises, the folder still holds the sweep.
            if mirror:
                mirror.close()
            mirror, retry_at = None, time.monotonic() + _RETRY_AFTER_S
            tries_left -= not news.is_open
            if not tries_left:
                return Upload(public_address(uri), error=cause_of(error, uri))
        news.wait()


def cause_of(error: BaseException, uri: str = "") -> str:
    """An error's first cause in one line, without the credentials of `uri`."""
    while not isinstance(error, CachesweepError) and isinstance(
        deeper := error.__cause__ or error.__context__, Exception
    ):
        error = deeper
    return (redacted(str(error), uri).strip().splitlines() or [type(error).__name__])[0][:300]


def _main() -> None:
    gc.set_threshold(100_000)  # Importing MLflow makes many objects and little garbage.
    import_mlflow()
    if not select.select([0], [], [], 0)[0]:  # In a session there is time for what most sweeps will need.
        with contextlib.suppress(ImportError):
            import_module("orchestrator.tracking.mirror")
            import_module("mlflow.store.tracking.sqlalchemy_store")
    with open(0, "rb", buffering=0, closefd=False) as orders:
        order = json.loads(orders.readline() or "null")
    if order:
        folder = SweepFolder(Path(order["folder"]))
        # A killed sweep's uploader may still be at work when its resume starts.
        with _upload_lock(folder):
            _answer(folder, _upload(order["uri"], order["experiment"], folder, _News(is_open=True)))
    os._exit(0)  # Unloading MLflow takes a third of a second.


if __name__ == "__main__":
    _main()
