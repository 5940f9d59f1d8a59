"""Keeps Ctrl-C and SIGTERM out of steps that must not be cut in half."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Raises an interrupt only afterwards. A second one is raised at once."""
    with interrupts_held() as held:
        yield
    if held:
        raise KeyboardInterrupt


@contextlib.contextmanager
def interrupts_held() -> Iterator[list[int]]:
    """Notes the signal of a first interrupt in the list that it gives, and raises only a second."""
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        held.append(number)
        if len(held) > 1:
            raise KeyboardInterrupt

    stopping = [each for each in signal.Signals if signal.getsignal(each) is signal.default_int_handler]
    for each in stopping:
        signal.signal(each, hold)
    try:
        yield held
    finally:
        for each in stopping:
            signal.signal(each, signal.default_int_handler)
