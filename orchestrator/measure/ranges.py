"""What both profilers measure, and how both turn kernels' counters into a point's."""

import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from orchestrator.measure.cache_state import CacheState
from orchestrator.model.outcome import Counters
from orchestrator.worker.protocol import Heartbeat

BACKGROUND_RANGES = tuple(f"background-{index}" for index in range(3))
# `srcunit_tex` counts only the SMs' own accesses. L2's other counts, and the links', include the launch itself.
_CARRIES_BACKGROUND = re.compile(r"((sys)?lts__t_(?!.*srcunit_(tex|l1))|(pcie|nvl[rt]x|ctc)__\w*bytes)\w*\.sum")

# By range name: the counters of each kernel in it, or of the whole range as one.
RangeCounters = dict[str, list[Counters]]


class Range(NamedTuple):
    """Launches that a profiler counts as one, under a name."""

    name: str
    prepare: Callable[[], None]  # Runs before every pass, and is not counted.
    launch: Callable[[], None]


class Collection(NamedTuple):
    """What one run of a profiler gave, over all of its passes."""

    counters: RangeCounters
    passes: int | None
    reports: Mapping[str, bytes] = {}  # By range name. Ranges of one ncu run share the bytes.


def ranges_of(states: Mapping[str, CacheState], started: Heartbeat) -> list[Range]:
    """A range for each state, by its name, after a few empty launches that measure the background traffic."""

    def prepare(state: CacheState) -> None:
        started(state.operation.point.id)
        state.establish()

    workspace = next(iter(states.values())).workspace
    background = [Range(name, workspace.flush, workspace.device.empty) for name in BACKGROUND_RANGES]
    return background + [Range(name, partial(prepare, state), state.operation.run) for name, state in states.items()]


def without_background(counters: RangeCounters) -> RangeCounters:
    """Subtracts what an empty launch counts from the counters that include it, and drops the empty ranges."""
    empty = [launch for name in BACKGROUND_RANGES for launch in counters.get(name, ())]
    background = {}
    for metric in filter(_CARRIES_BACKGROUND.fullmatch, empty[0] if empty else ()):
        if values := [value for launch in empty if (value := launch.get(metric)) is not None]:
            background[metric] = statistics.median(values)
    return {
        name: [
            {metric: None if v is None else v - background.get(metric, 0) for metric, v in launch.items()}
            for launch in launches
        ]
        for name, launches in counters.items()
        if name not in BACKGROUND_RANGES
    }


def medians(collections: Sequence[Counters]) -> Counters:
    """Each counter's median over the collections that have a value for it."""
    known = {name: [v for each in collections if (v := each.get(name)) is not None] for name in collections[0]}
    return {name: statistics.median(values) if values else None for name, values in known.items()}
