"""What both profilers measure, and the background that both take away."""

import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.model.outcome import Counters

BACKGROUND_RANGES = tuple(f"background-{index}" for index in range(3))
# `srcunit_tex` counts only the SMs' own accesses. L2's other counts include the launch itself.
_CARRIES_BACKGROUND = re.compile(r"(sys)?lts__t_(?!.*srcunit_(tex|l1))\w+\.sum")


class Range(NamedTuple):
    name: str
    prepare: Callable[[], None]  # Runs before every pass, unprofiled.
    launch: Callable[[], None]


class Collection(NamedTuple):
    counters: dict[str, Counters]  # By range name.
    passes: int


def without_background(counters: dict[str, Counters]) -> dict[str, Counters]:
    empty = [counters[name] for name in BACKGROUND_RANGES if name in counters]
    background = {}
    for metric in filter(_CARRIES_BACKGROUND.fullmatch, empty[0] if empty else ()):
        if values := [value for launch in empty if (value := launch.get(metric)) is not None]:
            background[metric] = statistics.median(values)
    return {
        name: {metric: None if v is None else v - background.get(metric, 0) for metric, v in values.items()}
        for name, values in counters.items()
        if name not in BACKGROUND_RANGES
    }
