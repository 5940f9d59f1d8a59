"""The console that commands print to."""

import sys

from rich.console import Console

_PIPE_WIDTH = 120


def plain_console(stderr: bool = False) -> Console:
    """A console with markup off, so that users' text stays text."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else _PIPE_WIDTH
    )
