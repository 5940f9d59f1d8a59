"""Spells out a metric's name: unit__quantity_qualifiers.rollup.submetric."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from orchestrator.explain.nvprof_names import NVPROF_NAMES
from orchestrator.model.counters import is_ncu_own, spellings

_UNITS = {
    "lts": "an L2 cache slice",
    "syslts": "an L2 slice for host and peer memory (Blackwell)",
    "ltc": "the L2 cache",
    "lrc": "the L2 request coalescer",
    "l1tex": "the L1/texture cache of an SM",
    "tex": "the texture cache",
    "dram": "device memory",
    "fbpa": "a frame buffer partition, between L2 and device memory",
    "nvlrx": "NVLink, receiving",
    "nvltx": "NVLink, transmitting",
    "pcie": "the PCIe link",
    "ctc": "the chip-to-chip link to the CPU",
    "gpu": "the whole GPU",
    "gpc": "a general processing cluster, which is a group of SMs",
    "tpc": "a pair of SMs",
    "sm": "a streaming multiprocessor",
    "smsp": "one of an SM's four partitions, each with a warp scheduler",
    "gcc": "a GPC's cache of constants and instructions",
    "idc": "the indexed constant cache",
    "fe": "the front end, which takes work from the driver",
    "gr": "the graphics and compute engine",
    "sys": "the units outside the GPCs",
    "launch": "the launch's configuration, not a counter",
    "device": "a property of the GPU, not a counter",
    "nvlink": "the NVLink topology that ncu records, not a counter",
    "c2clink": "the chip-to-chip link's presence, not a counter",
    "numa": "the NUMA topology that ncu records, not a counter",
    "profiler": "the profiler's own statistics",
    "sass": "counted by patching the machine code",
    "derived": "computed by ncu from other metrics",
}
_TERMS = {
    "t": "at the tag stage, where hit or miss is decided",
    "d": "at the data stage",
    "m": "at the miss stage, which talks to L2",
    "sectors": "32-byte sectors",
    "sector": "by 32-byte sector",
    "requests": "requests, each for one or more sectors",
    "bytes": "bytes",
    "wavefronts": "packets of work that take one cycle each",
    "hit_rate": "hits over lookups, which come from different passes",
    "throughput": "the busiest of several parts of the unit",
    "time_duration": "how long the kernel ran",
    "cycles_elapsed": "clock cycles that passed",
    "cycles_active": "clock cycles with work to do",
    "inst_executed": "warp instructions executed",
    "warps_active": "resident warps",
    "xbar2l1tex": "from the crossbar, and so from L2, into L1",
    "gnic2l1tex": "the old name for xbar2l1tex: from L2 into L1",
    "l1tex2xbar": "from L1 to the crossbar, and so to L2",
    "srcunit_tex": "sent by the L1/texture caches: the kernel's own loads, stores and atomics",
    "srcunit_l1": "sent by the unit named L1; a kernel's accesses count under srcunit_tex instead",
    "srcunit_ltcfabric": "sent by the other half of L2",
    "srcunit_gcc": "sent by the cache of constants and instructions",
    "srcnode_gpc": "sent by anything in a GPC, which includes the launch's background traffic",
    "aperture_device": "to this GPU's memory",
    "aperture_sysmem": "to host memory",
    "aperture_peer": "to another GPU's memory; NVLink traffic may show only in nvlrx__ and nvltx__",
    "lookup_hit": "that hit; in L2, stores count as hits",
    "lookup_miss": "that missed",
    "pipe_lsu": "through the load/store pipeline",
    "pipe_tex": "through the texture pipeline",
    "mem_lg": "in local or global memory",
    **{f"mem_{space}": f"in {space} memory" for space in ("global", "local", "shared", "surface", "texture")},
    **dict.fromkeys(("op_ld", "op_read", "read"), "reads"),
    **dict.fromkeys(("op_st", "op_write", "write"), "writes"),
    "op_atom": "atomics that return a value",
    "op_red": "reductions: atomics that return nothing",
    "op_ldgsts": "asynchronous copies from global to shared memory",
    "op_membar": "memory barriers",
    "dot_alu": "arithmetic ones",
    "dot_cas": "compare-and-swap ones",
    "data_user": "payload, without the protocol's overhead",
    **{f"evict_{when}": f"with the evict-{when} policy" for when in ("first", "last", "normal")},
}
_SUFFIXES = {
    "sum": "summed over all instances of the unit",
    "avg": "averaged over the instances of the unit",
    "min": "of the instance with the least",
    "max": "of the instance with the most",
    "pct": "as a percentage",
    "ratio": "as a ratio",
    "max_rate": "the highest that the ratio can be",
    "per_second": "a second",
    "per_cycle_active": "a cycle in which the unit had work",
    "per_cycle_elapsed": "a cycle of the whole kernel",
    "peak_sustained": "the most that the unit can sustain a cycle",
    "pct_of_peak_sustained_active": "as a share of this unit's own peak rate, while it had work",
    "pct_of_peak_sustained_elapsed": "as a share of this unit's own peak rate, over the whole kernel",
}
_LABELS = {
    "l2 hit rate": "lts__t_sector_hit_rate.pct",
    "l1/tex hit rate": "l1tex__t_sector_hit_rate.pct",
    "l2 cache throughput": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "l1/tex cache throughput": "l1tex__throughput.avg.pct_of_peak_sustained_active",
    "dram throughput": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "duration": "gpu__time_duration.sum",
}
_NCU_NAME = re.compile(r"([a-z][a-z0-9]*)__(\w+)((?:\.\w+)*)")
_TERM = re.compile(rf"(?:^|_)({'|'.join(sorted(_TERMS, key=len, reverse=True))})(?=_|$)")
_TOPOLOGY_PREFIXES = ("nvlink__", "c2clink__", "numa__")
_WHY_ZERO = {
    r"_peer": "NVIDIA's forum says that the peer aperture counts peers reached over PCIe, and that NVLink traffic "
    "shows in nvlrx__bytes and nvltx__bytes; ncu's own rules say that it counts both. Collect both families. "
    "It is also 0 without peer access, and for cudaMemcpyPeer, which is no kernel's access.",
    r"srcunit_l1(_|\b)": "A kernel's accesses count under srcunit_tex, not srcunit_l1.",
    r"aperture_sysmem.*lookup_hit": "Over PCIe, L2 usually keeps no copy of host memory, so loads from it miss.",
    r"op_atom": "An atomic whose result is unused compiles to a reduction, which counts under op_red.",
    r"^(sys)?lts__.*op_write.*lookup_miss": "L2 counts a store as a hit whether or not the data fits.",
    r"lookup_(hit|miss)": "Hits and misses come from different passes, which may meet different cache contents.",
    r"^lts__t_(?!.*(aperture_device|ltcfabric))": "On Blackwell, host and peer traffic counts only in syslts__.",
    r"aperture_device": "Spark and Jetson count all their memory as sysmem.",
    r"^nvl[rt]x__": "The GPU has no NVLink, or reaches this peer over PCIe.",
    r"^dram__.*(read|write)": "Data that L2 holds does not reach DRAM while the kernel runs.",
    r"^l1_cache_global_hit_rate": "Kepler's L1 keeps global loads only with -Xptxas -dlcm=ca.",
    r"^l2_texture_read|^nc_cache": "Only texture and read-only (LDG) loads take this path.",
}
_NO_ENTRY = "not in the glossary; see `ncu --query-metrics`"


class Part(NamedTuple):
    """One piece of a metric's name, such as `lts` or `.sum`, and what it means."""

    text: str
    meaning: str


@dataclass(frozen=True)
class MetricName:
    """A metric's name taken apart and explained, with what other chips and tools call it."""

    name: str
    parts: tuple[Part, ...]
    today: str | None = None  # What to ask ncu for, where that is not the name itself.
    other_spellings: tuple[str, ...] = ()
    why_zero: tuple[str, ...] = ()  # Why it can read 0 when the kernel does what it seems to count.


def is_hardware_counter(name: str) -> bool:
    """Whether a metric is counted by a GPU unit, and so must have a number for its value."""
    unit, separator, _ = name.partition("__")
    return bool(separator) and unit in _UNITS and not is_recorded_by_ncu(name)


def is_recorded_by_ncu(name: str) -> bool:
    """Whether ncu itself supplies a metric, as it does launch and topology facts. It may be text or blank."""
    return is_ncu_own(name) or name.startswith(_TOPOLOGY_PREFIXES) or "__pcsamp_" in name


def decode_metric_name(text: str) -> MetricName | None:
    """Explains a name of ncu's or nvprof's, or gives None. Whether a chip has the metric is not checked."""
    name = text.strip().lower()
    if retired := NVPROF_NAMES.get(name):
        return MetricName(name, (Part(name, f"nvprof. {retired.meaning}"),), retired.today, why_zero=_why_zero(name))
    match = _NCU_NAME.fullmatch(_LABELS.get(name, name))
    if match is None or match[1] not in _UNITS:
        return None
    suffixes = match[3].split(".")[1:]
    if suffixes and suffixes[0] not in _SUFFIXES:  # A file's ending, more likely.
        return None
    parts = [Part(match[1], _UNITS[match[1]])]
    parts += [Part(term.strip("_"), _TERMS.get(term, _NO_ENTRY)) for term in _TERM.split(match[2]) if term]
    parts += [Part(f".{suffix}", _SUFFIXES.get(suffix, _NO_ENTRY)) for suffix in suffixes]
    today = match[0].replace("gnic2l1tex", "xbar2l1tex")
    others = tuple(spelling for spelling in spellings(today) if spelling != today)
    return MetricName(text.strip(), tuple(parts), today if today != name else None, others, _why_zero(today))


def _why_zero(name: str) -> tuple[str, ...]:
    return tuple(why for sign, why in _WHY_ZERO.items() if re.search(sign, name) and not is_recorded_by_ncu(name))


def nearest_metric_name(text: str) -> str | None:
    """What a misspelt name may have meant. Markdown, for one, eats the two underscores after the unit."""
    name = text.strip().lower()
    unit = next((unit for unit in sorted(_UNITS, key=len, reverse=True) if name.startswith(unit)), None)
    if unit and "__" not in name and "." in name:
        repaired = f"{unit}__{name.removeprefix(unit).lstrip('_')}"
        return repaired if decode_metric_name(repaired) else None
    return next(iter(get_close_matches(name, NVPROF_NAMES.keys() - {name}, n=1, cutoff=0.8)), None)
