"""The requests that go to Ray's head. Ray takes no signal during one, and waits a minute for a head that is ending."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import ray

_Answer = TypeVar("_Answer")


def living_nodes() -> dict[str, dict[str, Any]]:
    """Ray's description of each node that it counts as alive, by the node's id."""
    return {each["NodeID"]: each for each in _interruptibly(ray.nodes) if each["Alive"]}


def kill_agent(agent: Any) -> None:
    """Ends an agent's actor, wherever it is."""
    _interruptibly(lambda: ray.kill(agent))


def _interruptibly(request: Callable[[], _Answer]) -> _Answer:
    """Makes the request in another thread, so that Ctrl-C or Slurm's SIGTERM still reaches this one."""
    answer: Future[_Answer] = Future()

    def ask() -> None:
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer.result()
