"""The program of a Slurm step: keeps its node in the sweep's Ray until its input ends."""

import contextlib
import os
import select
import signal
import sys

import psutil

from orchestrator.cluster.connection import own_address_towards, private_home
from orchestrator.cluster.lean_ray import start_joining_node


def serve(head: str, name: str) -> None:
    """Joins the Ray at `head` as `name`, and leaves when stdin closes, on SIGTERM, or when the raylet ends."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), private_home() as folder:
        try:
            raylet = start_joining_node(head, own_address_towards(head.rpartition(":")[0]), name, folder / "r")
            # The raylet gives up a head that has gone, which covers a link to srun that broke without a word.
            while raylet.poll() is None and not select.select([sys.stdin], [], [], 1)[0]:
                pass
        finally:
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                    # A worker's watchdog is in the worker's session, and ends all that the worker started.
                    if os.getsid(process.pid) == os.getsid(0):
                        process.kill()


if __name__ == "__main__":
    try:
        serve(*sys.argv[1:])
    except Exception as error:  # Ray raises many kinds here. The sweep quotes the last lines.
        print(f"{type(error).__name__}: {error}", flush=True)
    os._exit(0)
