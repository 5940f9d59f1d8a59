"""Makes calls to MLflow side by side: in threads for a server, in forked processes for a database."""

import multiprocessing
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from mlflow import MlflowClient
from sqlalchemy import Engine, event

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_REQUESTS_AT_ONCE = 4
# Most of a request's time is Python's, but for a third of it SQLite admits one writer.
_MOST_PROCESSES = 4

_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()
event.listen(Engine, "engine_connect", lambda connection: _engines.add(connection.engine))
_forked_client: MlflowClient


class ParallelCalls:
    """Calls `call(client, job)` for many jobs at once. `may_fork` is only for a process that has no other threads."""

    def __init__(self, client: MlflowClient, is_server: bool, may_fork: bool) -> None:
        self._client = client
        self._threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE) if is_server else None
        self._most_forks = min(_MOST_PROCESSES, _cores()) if may_fork and not is_server else 1
        self._forks: Executor | None = None

    def map(self, call: Callable[[MlflowClient, _Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
        """The results in order. Only a server gets these calls side by side: at a database they would just queue."""
        return list((self._threads.map if self._threads else map)(partial(call, self._client), jobs))

    def map_large(self, call: Callable[[MlflowClient, _Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
        """Like `map`, for calls that are long enough to be worth a forked process. `call` must pickle."""
        if self._most_forks > 1 and len(jobs) > 2:
            return list(self._forked().map(partial(_in_fork, call), jobs))
        return self.map(call, jobs)

    def close(self) -> None:
        """Ends the threads and processes, and drops the calls that have not begun."""
        for executor in filter(None, (self._threads, self._forks)):
            executor.shutdown(cancel_futures=True)

    def _forked(self) -> Executor:
        """A fork starts with MLflow imported and its queries compiled, which takes a new process two seconds."""
        if not self._forks:
            for engine in _engines:
                engine.dispose()  # A connection must not cross a fork.
            context = multiprocessing.get_context("fork")
            self._forks = ProcessPoolExecutor(self._most_forks, context, _start_fork, (self._client,))
        return self._forks


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def _start_fork(client: MlflowClient) -> None:
    global _forked_client
    _forked_client = client
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Whoever reads the parent's answer waits for the pipe to close.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(0)


def _in_fork(call: Callable[[MlflowClient, _Job], _Result], job: _Job) -> _Result:
    return call(_forked_client, job)
