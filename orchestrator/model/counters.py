"""Counter names: how chips spell them, and which profiler can read them."""

import re
from collections.abc import Mapping
from functools import cache

SECTOR_BYTES = 32
_NCU_OWN_PREFIXES = ("launch__", "device__", "profiler__", "derived__", "sass__")
_DEPENDS_ON_DURATION = re.compile(r"time_|cycles_elapsed|per_second|_elapsed$")


@cache
def spellings(name: str) -> tuple[str, ...]:
    """The names that one counter has across chips. Where a chip has several, the first is the right one."""
    if name.startswith("lts__") and re.search(r"aperture_(sysmem|peer)", name):
        return (f"sys{name}", name)
    if re.match(r"dram__(bytes|sectors)_(read|write)", name):
        return (name, re.sub(r"_(read|write)", r"_op_\1", name, count=1))
    return (name,)


def lookup(metrics: Mapping[str, object], name: str) -> float | None:
    """A counter's number under whichever spelling is present."""
    for spelling in spellings(name):
        value = metrics.get(spelling)
        if isinstance(value, int | float) and value == value:
            return value
    return None


def is_ncu_own(name: str) -> bool:
    """Whether ncu computes this itself, so that no chip lists it."""
    return name.startswith(_NCU_OWN_PREFIXES)


def needs_ncu(name: str) -> bool:
    """A CUPTI range includes the gaps around a launch, so its durations and rates are not the kernel's."""
    return is_ncu_own(name) or bool(_DEPENDS_ON_DURATION.search(name))
