"""Counter names: how chips spell them, and which profiler can read them."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from operator import mul
from typing import NamedTuple

SECTOR_BYTES = 32
DURATION = "gpu__time_duration.sum"
L1_LOADS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
L1_HITS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum"
L1_MISSES = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_miss.sum"
L2_SECTORS = "lts__t_sectors_srcunit_tex.sum"
L2_HITS = "lts__t_sectors_srcunit_tex_lookup_hit.sum"
L2_MISSES = "lts__t_sectors_srcunit_tex_lookup_miss.sum"
L2_READS = "lts__t_sectors_srcunit_tex_op_read.sum"
L2_WRITES = "lts__t_sectors_srcunit_tex_op_write.sum"
L2_WRITE_REQUESTS = "lts__t_requests_srcunit_tex_op_write.sum"
L2_WRITE_REQUEST_MISSES = "lts__t_requests_srcunit_tex_op_write_lookup_miss.sum"
L2_DEVICE = "lts__t_sectors_srcunit_tex_aperture_device.sum"
L2_SYSMEM = "lts__t_sectors_srcunit_tex_aperture_sysmem.sum"
L2_PEER = "lts__t_sectors_srcunit_tex_aperture_peer.sum"
NVLINK_BYTES = ("nvlrx__bytes_data_user.sum", "nvltx__bytes_data_user.sum")
DRAM_READ_BYTES = "dram__bytes_read.sum"
DRAM_WRITE_BYTES = "dram__bytes_write.sum"
_NUMBERS = (int, float)  # A union would be built anew for each of a sweep's millions of counters.
_NCU_OWN_PREFIXES = ("launch__", "device__", "profiler__", "derived__", "sass__")
_DEPENDS_ON_DURATION = re.compile(r"time_|cycles_elapsed|per_second|_elapsed$")
_IN_BOTH_CACHES = re.compile(r"lts__t_(?!.*(aperture_|ltcfabric))(sectors|requests|bytes)\w*\.sum")


class CounterSource(NamedTuple):
    """One way to get a counter's value, on a chip or from a row that has all of `needs`."""

    terms: tuple[str, ...]  # The counters whose sum is the value.
    needs: tuple[str, ...]  # The second L2's part comes first.


@cache
def spellings(name: str) -> tuple[str, ...]:
    """The names that one counter has across chips. Where a chip has several, the first is the right one."""
    if name.startswith("lts__") and re.search(r"aperture_(sysmem|peer)", name):
        return (f"sys{name}", name)
    if re.match(r"dram__(bytes|sectors)_(read|write)", name):
        return (name, re.sub(r"_(read|write)", r"_op_\1", name, count=1))
    return (name,)


def system_part(name: str) -> str | None:
    """Blackwell has a second L2 for sysmem and peer memory. This is that cache's part of a count of all apertures."""
    return f"sys{name}" if _IN_BOTH_CACHES.fullmatch(name) else None


@cache
def sources(name: str) -> tuple[CounterSource, ...]:
    """The ways to read what a counter means on a chip with one L2, best first."""
    plain = tuple(CounterSource((each,), (each,)) for each in spellings(name))
    unfiltered = name.replace("_aperture_device", "")
    if not (part := system_part(unfiltered)):
        return plain
    if unfiltered == name:
        return (CounterSource((name, part), (part, name)), *plain)
    # Beside a second L2, the first sees only device memory, and has no aperture counters.
    return (*plain, CounterSource((unfiltered,), (part, unfiltered)))


def lookup(metrics: Mapping[str, object], name: str) -> float | None:
    """A counter's number, from the first of its sources that is present."""
    for counter, beside, is_added in _steps(name):
        if beside and beside not in metrics:
            continue
        value = metrics.get(counter)
        if isinstance(value, _NUMBERS) and value == value:
            if not beside:
                return value
            if (other := lookup(metrics, beside)) is not None:
                return value + other if is_added else value
    return None


@cache
def _steps(name: str) -> list[tuple[str, str | None, bool]]:
    """A counter's sources as plain tuples, which unpack fastest."""
    return [(terms[0], needs[0] if len(needs) > 1 else None, len(terms) > 1) for terms, needs in sources(name)]


def as_one_l2(counters: Mapping[str, float | None]) -> Mapping[str, float | None]:
    """The counters with those of Blackwell's second L2 added to those of its first."""
    parts = _system_parts(tuple(counters))
    return {name: lookup(counters, name) for name in counters if name not in parts} if parts else counters


@lru_cache(maxsize=64)
def _system_parts(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(part for name in names if (part := system_part(name)) and part in names)


def may_bypass_l2(counters: Mapping[str, object], link_kind: str | None) -> bool:
    """Whether peer traffic may be missing from the reader's L2 counters, as is reported of NVLink."""
    return bool(link_kind and link_kind.startswith("NV") and not lookup(counters, L2_PEER))


def over_kernels(kernels: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    """The counters of several kernels as one. Sums add, rates are weighted by duration, and the rest are unknown."""
    if len(kernels) == 1:
        return dict(kernels[0])
    durations = [each.get(DURATION) or 0 for each in kernels]
    total: dict[str, float | None] = dict.fromkeys(kernels[0])
    for name in total:
        values = [value for each in kernels if (value := each.get(name)) is not None]
        if len(values) == len(kernels) and name.endswith(".sum"):
            total[name] = sum(values)
        elif len(values) == len(kernels) and name.endswith(("per_second", "_elapsed")) and all(durations):
            total[name] = sum(map(mul, values, durations)) / sum(durations)
    return total


def is_counter(column: str) -> bool:
    """Whether a column of the results holds a counter. Every ncu name starts with its unit and two underscores."""
    return "__" in column and ("." in column or is_ncu_own(column))


def is_ncu_own(name: str) -> bool:
    """Whether ncu computes this itself, so that no chip lists it."""
    return name.startswith(_NCU_OWN_PREFIXES)


def depends_on_duration(name: str) -> bool:
    """Whether a counter changes with a range's length. It then needs a range that is exactly one kernel."""
    return bool(_DEPENDS_ON_DURATION.search(name))
