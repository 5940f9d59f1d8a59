"""Serves the Python API. Requests come on standard input, since every user of a machine can read a command line."""

import contextlib
import json
import sys
from dataclasses import asdict
from functools import partial

from orchestrator.app.head_start import head_start
from orchestrator.app.requests import REPLY_MARK, Greeting, Reply, Request
from orchestrator.app.serving import OtherClusterError, Server
from orchestrator.cli.main import main
from orchestrator.cli.run import watched
from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.store.secrets import redacted


def serve() -> int:
    """Answers one request after another, until the last or the end of its input."""
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        greeting = Greeting(**json.loads(sys.stdin.readline()))
        server = Server(stack.enter_context(head_start(greeting.overrides, greeting.libraries)), stack)
        import orchestrator.app.running  # noqa: F401

        while line := sys.stdin.readline().strip():
            reply = _answer(server, Request(**json.loads(line)))
            print(REPLY_MARK + json.dumps(asdict(reply)), flush=True)
            if reply.is_last:
                break
    return 0


def _answer(server: Server, request: Request) -> Reply:
    try:
        ending = watched(partial(server.run, request))
    except OtherClusterError:
        return Reply()
    except CachesweepError as error:
        is_bad_input = isinstance(error, InputError)
        is_last = request.is_last or not (is_bad_input and server.is_ready)
        return Reply(None, redacted(str(error)), is_bad_input, is_last)
    # Points are left over where a GPU or node was lost, and a new process would look for it again.
    return Reply(
        str(ending.folder.path), is_last=request.is_last or ending.interrupted or bool(ending.record.remaining)
    )


if __name__ == "__main__":
    main(serve)
