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
from orchestrator.report.engine import LIBRARY, Engine

DISTRIBUTION = "vl-convert-python"
# Starting an engine costs about as much as drawing this many charts.
_CHARTS_AN_ENGINE, _MOST_ENGINES = 12, 8
_kept: dict[int, Engine] = {}  # By process id, since a forked child must not share its parent's.
_starting = threading.Lock()


def warm_up() -> None:
    """Starts the engine, so that a sweep's end does not wait for it."""
    _engine()


def start_drawing(specs: Sequence[str]) -> "Future[list[str]]":
    """The SVG of each Vega spec, which is given as one line of JSON."""
    count = max(1, min(len(specs) // _CHARTS_AN_ENGINE, _MOST_ENGINES, len(os.sched_getaffinity(0))))
    waiting, pictures = enumerate(specs), [""] * len(specs)

    def draw(engine: Engine) -> None:
        for at, spec in waiting:
            pictures[at] = engine.ask(spec)

    def draw_all() -> list[str]:
        with contextlib.ExitStack() as stack:
            more = [stack.enter_context(contextlib.closing(Engine())) for _ in range(count - 1)]
            list(stack.enter_context(ThreadPoolExecutor(count)).map(draw, [_engine(), *more]))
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
    bundle = _engine().ask(LIBRARY)
    keep_in_cache(_bundle_file(), bundle.encode())
    return bundle


def _engine() -> Engine:
    with _starting:
        engine = _kept.get(os.getpid())
        if not engine or engine.has_ended:
            engine = _kept[os.getpid()] = Engine() if _is_bundled() else Engine(LIBRARY)
        return engine


@atexit.register
def _close() -> None:
    if engine := _kept.pop(os.getpid(), None):
        engine.close()


def _is_bundled() -> bool:
    return os.access(_bundle_file(), os.R_OK)


def _bundle_file() -> Path:
    return cache_dir() / "charts" / f"vl-convert-{_version()}.js"


@cache
def _version() -> str:
    return metadata.version(DISTRIBUTION)
