"""The owner's side of the protocol: starts a worker, calls it and ends it."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from orchestrator.model.errors import CachesweepError, InputError

GPU_WORKER = "orchestrator.measure.backend"
START_TIMEOUT_S = 180
_OUTPUT_TAIL = 2000
_EXIT_WAIT_S = 10


class WorkerLostError(CachesweepError):
    """A worker died, hung or faulted. `point` is the one that it had last started, if any."""

    def __init__(self, reason: str, point: str | None = None, *, caused_by_point: bool = False) -> None:
        super().__init__(reason)
        self.point, self.caused_by_point = point, caused_by_point


@dataclass(frozen=True)
class Handover:
    """Where another process of this user finds a running worker's pipes and output."""

    requests: str
    replies: str
    output: str
    unanswered: int


class Worker:
    """A handle on one worker process, through the pipes that carry its requests and replies."""

    def __init__(self, requests: int, replies: int, output: int) -> None:
        self._requests = Connection(requests, readable=False)
        self._replies = Connection(replies, writable=False)
        self._output = output
        self._process: subprocess.Popen[bytes] | None = None
        self._unanswered = 0

    @classmethod
    def start(cls, module: str, env: Mapping[str, str] | None = None) -> "Worker":
        """Starts `python -m module` in a process session of its own. The module calls `serve`."""
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        with tempfile.TemporaryFile() as output:
            worker = cls(requests, replies, os.dup(output.fileno()))
            # -P keeps files in the user's folder from shadowing modules.
            worker._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(their_requests), str(their_replies)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(their_requests, their_replies),
                start_new_session=True,
                env=env,
            )
        os.close(their_requests)
        os.close(their_replies)
        return worker

    def handover(self) -> Handover:
        """What another process needs to `adopt` this worker.

        Lets CUDA start in a worker while Ray, whose agent will own it, is still starting.
        """
        fds = (self._requests.fileno(), self._replies.fileno(), self._output)
        requests, replies, output = (f"/proc/{os.getpid()}/fd/{fd}" for fd in fds)
        return Handover(requests, replies, output, self._unanswered)

    @classmethod
    def adopt(cls, handover: Handover) -> "Worker":
        """Opens the pipes of a worker that another process started."""
        # Opened without blocking, which a pipe whose other end has died would do for ever.
        ends = (
            (handover.requests, os.O_WRONLY),
            (handover.replies, os.O_RDONLY),
            (handover.output, os.O_RDONLY),
        )
        fds = [os.open(path, mode | os.O_NONBLOCK) for path, mode in ends]
        for fd in fds:
            os.set_blocking(fd, True)
        worker = cls(*fds)
        worker._unanswered = handover.unanswered
        return worker

    def send(self, method: str, *arguments: object) -> None:
        """Asks for a method of the worker's Backend, without waiting for its answer."""
        self._unanswered += 1
        # A dead worker shows when its answer is read.
        with contextlib.suppress(OSError):
            self._requests.send((method, arguments))

    def call(self, method: str, *arguments: object, patience_s: float = START_TIMEOUT_S) -> Any:
        """Calls a method of the worker's Backend, and waits for what it returns."""
        self.send(method, *arguments)
        return self.receive(patience_s)

    def receive(self, patience_s: float = START_TIMEOUT_S) -> Any:
        """The answer to the last request. `patience_s` is how long one point may take."""
        point = None
        while True:
            waited_s = patience_s if point else max(patience_s, START_TIMEOUT_S)
            try:
                kind, value = self._replies.recv() if self._replies.poll(waited_s) else ("hung", None)
            except (EOFError, OSError):
                raise WorkerLostError(self._post_mortem(), point) from None
            if kind == "started":
                point = value
            elif kind in ("hung", "poisoned"):
                self.close()
                reason = value or f"No progress for {waited_s:g} s (timing.timeout_s), so the worker was ended."
                raise WorkerLostError(reason, point, caused_by_point=point is not None)
            else:
                self._unanswered -= 1
                if kind == "refused":
                    raise InputError(value)
                if not self._unanswered:
                    return value

    def let_go(self) -> None:
        """Closes our ends. Unless another process has adopted the worker, its watchdog then ends it."""
        if not self._requests.closed:
            self._requests.close()
            self._replies.close()
            os.close(self._output)

    def close(self) -> None:
        """Ends the worker. If this process started it, waits until it has gone and its GPU is free."""
        self.let_go()
        if self._process:
            # Its GPU is free only once it has gone.
            self._process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_WAIT_S)

    def _post_mortem(self) -> str:
        if self._requests.closed:
            return "The worker was stopped."
        size = os.fstat(self._output).st_size
        said = os.pread(self._output, _OUTPUT_TAIL, max(0, size - _OUTPUT_TAIL)).decode(errors="replace").strip()
        self.close()
        status = self._process.returncode if self._process else None
        how = f" by {signal.Signals(-status).name}" if status and status < 0 else ""
        return f"The worker process ended{how}." + (f" Its last output:\n{said}" if said else "")
