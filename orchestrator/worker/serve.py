"""The worker's side of the protocol."""

import contextlib
import gc
import os
import select
import signal
import sys
from multiprocessing.connection import Connection
from typing import NoReturn

from orchestrator.model.errors import InputError
from orchestrator.worker.protocol import Backend, PoisonedError, ReplyKind


def serve(backend: Backend) -> NoReturn:
    """A worker's main loop: answers requests from the pipes that argv names, until they close or the GPU faults."""
    requests_fd, replies_fd = (int(argument) for argument in sys.argv[1:3])
    _fork_watchdog(requests_fd, replies_fd)
    gc.set_threshold(100_000)  # A batch makes many small objects and few cycles, and the GPU idles in each collection.
    requests, replies = Connection(requests_fd, writable=False), Connection(replies_fd, readable=False)

    def reply(kind: ReplyKind, value: object) -> None:
        replies.send((kind, value))

    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            method, arguments = requests.recv()
            if method == "run":
                arguments += (lambda point: reply("started", point),)
            try:
                reply("returned", getattr(backend, method)(*arguments))
            except InputError as error:
                reply("refused", str(error))
            except PoisonedError as error:
                reply("poisoned", str(error))
                break
    # CUDA's and CUPTI's exit handlers can hang after a fault.
    os._exit(0)


def _fork_watchdog(requests_fd: int, replies_fd: int) -> None:
    """Ends this whole process session when the worker or its owner goes, however that happens.

    It is a process of its own because a hung worker cannot act, and because Ray kills an actor's
    direct children outright, which would leave ncu and its program running.
    """
    worker_gone, worker_alive = os.pipe()
    if os.fork():
        os.close(worker_gone)
        return
    os.close(worker_alive)
    os.close(replies_fd)
    hang_ups = select.poll()
    for fd in (requests_fd, worker_gone):
        hang_ups.register(fd, 0)
    hang_ups.poll()
    # A profiled program may have left the process group, though not the session.
    for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()):
        with contextlib.suppress(OSError):
            if pid != os.getpid() and os.getsid(pid) == os.getsid(0):
                os.kill(pid, signal.SIGKILL)
    os.killpg(0, signal.SIGKILL)
