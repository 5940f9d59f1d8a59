"""Hands work to chart engines: one that is kept, and more while there is much to draw. Keep its imports light."""

import atexit
import contextlib
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import metadata
from pathlib import Path

from orchestrator.paths import cache_dir, keep_in_cache
from orchestrator.report.engine import LIBRARY, Engine, EngineError

DISTRIBUTION = "vl-convert-python"
# Starting an engine costs about as much as drawing this many charts.
_CHARTS_AN_ENGINE, _MOST_ENGINES = 12, 8
_running: dict[int, list[Engine]] = {}  # By process id, since a forked child must not share its parent's.
_changing = threading.RLock()


def warm_up(charts: int = 0) -> None:
    """Starts the engines for about this many charts, so that a sweep's end does not wait for them."""
    _engines(_engines_for(charts))


@atexit.register
def stop_engines() -> None:
    """Ends them at once. Drawing again starts another."""
    with _changing:
        for engine in _running.pop(os.getpid(), []):
            engine.close()


def start_drawing(specs: Sequence[str]) -> "Future[list[str]]":
    """The SVG of each Vega spec, which is given as one line of JSON."""
    waiting, pictures = enumerate(specs), [""] * len(specs)

    def draw(engine: Engine) -> None:
        for at, spec in waiting:
            pictures[at] = engine.ask(spec)

    def draw_all() -> list[str]:
        with _changing:
            running = _engines(count := _engines_for(len(specs)))
            kept, *others = running[:count]
            del running[1:count]  # Each holds about 100 MB, so only the first outlives its work.
        with contextlib.ExitStack() as stack:
            for engine in others:
                stack.callback(engine.close)
            list(stack.enter_context(ThreadPoolExecutor(count)).map(draw, [kept, *others]))
        return pictures

    thread = ThreadPoolExecutor(1, "drawing")
    drawn = thread.submit(draw_all if specs else list)
    thread.shutdown(wait=False)
    return drawn


def vega_bundle() -> str:
    """A script that defines `vegaEmbed`. Making it takes over a second, so it is kept in the cache."""
    with contextlib.suppress(OSError, ValueError):
        if bundle := _bundle_file().read_text(encoding="utf-8"):
            return bundle
    try:
        bundle = _engines(1)[0].ask(LIBRARY)
    except EngineError:  # A plot may have ended it.
        with contextlib.closing(Engine()) as engine:
            bundle = engine.ask(LIBRARY)
    keep_in_cache(_bundle_file(), bundle.encode())
    return bundle


def _engines_for(charts: int) -> int:
    return max(1, min(charts // _CHARTS_AN_ENGINE, _MOST_ENGINES, len(os.sched_getaffinity(0))))


def _engines(count: int) -> list[Engine]:
    """This process's engines, of which there are then at least `count`."""
    with _changing:
        running = _running.setdefault(os.getpid(), [])
        for engine in [each for each in running if each.has_ended]:
            engine.close()
            running.remove(engine)
        while len(running) < count:
            running.append(Engine() if running or os.access(_bundle_file(), os.R_OK) else Engine(LIBRARY))
        return running


def _bundle_file() -> Path:
    return cache_dir() / "charts" / f"vl-convert-{_version()}.js"


@cache
def _version() -> str:
    return metadata.version(DISTRIBUTION)
