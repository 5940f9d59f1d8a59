"""Runs Vega, through vl-convert, in a process of its own. Keep its imports light.

vl-convert holds the GIL while it works, so in a thread it would stall the sweep. The process answers each line of its
input with a line of JSON, and ends when its input closes.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
from functools import cache

from orchestrator.model.errors import CachesweepError

LIBRARY = "library"  # The request for Vega's JavaScript. Any other is a spec to draw.
_FIRST_SPEC = {"marks": [{"type": "text", "encode": {"enter": {"text": {"value": "Loads the fonts"}}}}]}
_OUTPUT_TAIL = 500
_NEEDS_ADDRESSES = "Its JavaScript engine reserves up to 128 GiB of addresses, so `ulimit -v` must allow that."


class EngineError(CachesweepError):
    """The chart engine ended without an answer."""


class Engine:
    """One such process. It takes a third of a second to start, and nothing waits for that until it is asked."""

    def __init__(self, *early_requests: str) -> None:
        self._turn, self._cause = threading.Lock(), ""
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        # In its own session, so that a sweep stopped by Ctrl-C still gets its plots.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *early_requests],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            start_new_session=True,
        )

    @property
    def has_ended(self) -> bool:
        """Whether the process has gone, as when the system ran out of memory."""
        return self._process.poll() is not None

    def ask(self, request: str) -> str:
        """The SVG of a spec that is one line of JSON, or the answer to LIBRARY."""
        assert self._process.stdin and self._process.stdout
        with self._turn:
            try:
                self._process.stdin.write(f"{request}\n".encode())
                self._process.stdin.flush()
                return str(json.loads(self._process.stdout.readline()))
            except (OSError, ValueError):
                self._cause = self._cause or (_NEEDS_ADDRESSES if _has_address_limit() else self._last_output())
                self.close()
                raise EngineError(f"The process that draws charts ended early. {self._cause}".strip()) from None

    def _last_output(self) -> str:
        if self._output.closed:
            return ""
        self._output.seek(0)
        return self._output.read().decode(errors="replace").strip()[-_OUTPUT_TAIL:]

    def close(self) -> None:
        """Ends the process at once."""
        self._process.kill()
        self._output.close()
        # Part of a request may still be unsent.
        with contextlib.suppress(BrokenPipeError), self._process:
            pass


def _has_address_limit() -> bool:
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def _serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Vega's warnings must not land among the replies.
    import vl_convert

    library = cache(lambda: vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))
    if not _has_address_limit():  # Under one, drawing may be fatal, but the library can still be made.
        vl_convert.vega_to_svg(_FIRST_SPEC)
    if LIBRARY in sys.argv:
        library()
    for line in sys.stdin.buffer:
        request = line.decode().strip()
        answer = library() if request == LIBRARY else vl_convert.vega_to_svg(request, allowed_base_urls=[])
        # After an error, Vega logs it and gives a blank picture. Every chart has text.
        if request != LIBRARY and "<text" not in answer:
            sys.exit("Vega could not draw a chart.")
        print(json.dumps(answer), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
