"""Today's equivalents of retired metric names.

They follow the table in the Nsight Compute CLI guide, but where that changes the unit or the clients counted:
throughputs stay in bytes, `ipc` stays by SM, a percentage stays one, and `l2_tex_` hit rates keep to `srcunit_tex`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.model.counters import SECTOR_BYTES

_L1 = "l1tex__t_sectors_pipe_lsu_mem"
_L2 = "lts__t_sectors_srcunit_tex"
_PEAK = "avg.pct_of_peak_sustained"
_L2_READ_HITS = f"{_L2}_op_read_lookup_hit.sum / {_L2}_op_read.sum"
_L2_ATOMICS = ("lts__t_sectors_op_atom.sum", "lts__t_sectors_op_red.sum")


class NvprofMetric(NamedTuple):
    """What an nvprof metric counted, and how to get the same from ncu."""

    meaning: str
    today: str  # An ncu metric, or a formula of them.


def _grouped(terms: Sequence[str]) -> str:
    return f"({' + '.join(terms)})" if len(terms) > 1 else terms[0]


def _sum_of(counters: Sequence[str], times: int = 1, suffix: str = "") -> str:
    terms = [name + suffix for name in counters]
    return " + ".join(terms) if times == 1 else f"{times} * {_grouped(terms)}"


def _by_direction(direction: str) -> dict[str, NvprofMetric]:
    link = {"read": ("received", "receive", "nvlrx"), "write": ("transmitted", "transmit", "nvltx")}
    moved, verb, nvlink = link[direction]
    counts = {
        "dram": ("device memory", f"dram__sectors_{direction}.sum"),
        "l2": ("L2, by every client, atomics included", f"lts__t_sectors_op_{direction}.sum", *_L2_ATOMICS),
        "l2_tex": ("L2, by the L1/texture cache", f"{_L2}_op_{direction}.sum"),
        "l2_l1": ("L2, by Kepler's L1", f"{_L2}_op_{direction}.sum"),
        "sysmem": ("host memory", f"lts__t_sectors_aperture_sysmem_op_{direction}.sum"),
    }
    names = {}
    for unit, (where, *sectors) in counts.items():
        in_bytes = ([f"dram__bytes_{direction}.sum"], 1) if unit == "dram" else (sectors, SECTOR_BYTES)
        what = f"{direction}s of {where}"
        names[f"{unit}_{direction}_transactions"] = NvprofMetric(f"32-byte {what}", _sum_of(sectors))
        names[f"{unit}_{direction}_throughput"] = NvprofMetric(
            f"Bytes a second in {what}", _sum_of(*in_bytes, ".per_second")
        )
        if unit in ("dram", "sysmem"):
            names[f"{unit}_{direction}_bytes"] = NvprofMetric(f"Bytes in {what}", _sum_of(*in_bytes))
    return names | {
        f"nvlink_total_data_{moved}": NvprofMetric(f"Bytes {moved} over NVLink", f"{nvlink}__bytes.sum"),
        f"nvlink_user_data_{moved}": NvprofMetric(f"Payload {moved} over NVLink", f"{nvlink}__bytes_data_user.sum"),
        f"nvlink_{verb}_throughput": NvprofMetric(
            f"Bytes a second {moved} over NVLink", f"{nvlink}__bytes.sum.per_second"
        ),
        f"pcie_total_data_{moved}": NvprofMetric(f"Bytes {moved} over PCIe", f"pcie__{direction}_bytes.sum"),
    }


def _by_access(short: str, access: str, op: str) -> dict[str, NvprofMetric]:
    names = {
        f"{short}_efficiency": NvprofMetric(
            f"Share of the bytes that global {access}s move which the threads asked for",
            f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}.pct",
        ),
        f"shared_{access}_transactions": NvprofMetric(
            f"Transactions of shared-memory {access}s",
            f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum",
        ),
    }
    for prefix, space in ((short, "global"), (f"local_{access}", "local")):
        counter, what = f"pipe_lsu_mem_{space}_op_{op}", f"{space} {access}s"
        names |= {
            f"{prefix}_transactions": NvprofMetric(f"Transactions of {what}", f"l1tex__t_sectors_{counter}.sum"),
            f"{prefix}_throughput": NvprofMetric(
                f"Bytes a second in {what}", f"l1tex__t_bytes_{counter}.sum.per_second"
            ),
            f"{prefix}_transactions_per_request": NvprofMetric(
                f"Transactions a request, in {what}", f"l1tex__average_t_sectors_per_request_{counter}.ratio"
            ),
            f"{space}_{access}_requests": NvprofMetric(f"Requests for {what}", f"l1tex__t_requests_{counter}.sum"),
        }
    return names


def _l1_hit_rate(meaning: str, space: str, ops: Sequence[str] = ("ld",)) -> NvprofMetric:
    hits, total = (_grouped([f"{_L1}_{space}_op_{op}{end}.sum" for op in ops]) for end in ("_lookup_hit", ""))
    return NvprofMetric(meaning, f"{hits} / {total}")


NVPROF_NAMES: dict[str, NvprofMetric] = {
    **_by_direction("read"),
    **_by_direction("write"),
    **_by_access("gld", "load", "ld"),
    **_by_access("gst", "store", "st"),
    "l2_l1_read_hit_rate": NvprofMetric(
        "Kepler: L2 hit rate of ordinary global and local loads, which always pass through L1",
        _L2_READ_HITS,
    ),
    "l2_texture_read_hit_rate": NvprofMetric("Kepler: L2 hit rate of texture and read-only (LDG) loads", _L2_READ_HITS),
    "l2_tex_read_hit_rate": NvprofMetric("L2 hit rate of loads from the L1/texture cache", _L2_READ_HITS),
    "l2_tex_write_hit_rate": NvprofMetric(
        "L2 hit rate of stores", f"{_L2}_op_write_lookup_hit.sum / {_L2}_op_write.sum"
    ),
    "l2_tex_hit_rate": NvprofMetric(
        "L2 hit rate of all that the L1/texture cache sends", f"{_L2}_lookup_hit.sum / {_L2}.sum"
    ),
    "l1_cache_global_hit_rate": _l1_hit_rate("Kepler: L1 hit rate of global loads; 0 without -dlcm=ca", "global"),
    "l1_cache_local_hit_rate": _l1_hit_rate("Kepler: L1 hit rate of local loads and stores", "local", ("ld", "st")),
    "global_hit_rate": _l1_hit_rate(
        "L1 hit rate of global loads, stores and atomics", "global", ("ld", "st", "red", "atom")
    ),
    "local_hit_rate": _l1_hit_rate("L1 hit rate of local loads and stores", "local", ("ld", "st")),
    "nc_cache_global_hit_rate": _l1_hit_rate("Kepler: hit rate of LDG loads in the read-only cache", "global"),
    "tex_cache_hit_rate": NvprofMetric("Hit rate of the L1/texture cache", "l1tex__t_sector_hit_rate.pct"),
    "l2_atomic_transactions": NvprofMetric("Atomics at L2, each as a read and a write", _sum_of(_L2_ATOMICS, 2)),
    "l2_atomic_throughput": NvprofMetric(
        "Bytes a second that atomics read and write at L2", _sum_of(_L2_ATOMICS, 2 * SECTOR_BYTES, ".per_second")
    ),
    "l2_utilization": NvprofMetric("How busy L2 is, from 0 to 10", f"lts__t_sectors.{_PEAK}_elapsed"),
    "dram_utilization": NvprofMetric("How busy device memory is, from 0 to 10", f"dram__throughput.{_PEAK}_elapsed"),
    "achieved_occupancy": NvprofMetric("Active warps over the most that fit", f"sm__warps_active.{_PEAK}_active"),
    "sm_efficiency": NvprofMetric("Share of the time that an SM has a warp", f"smsp__cycles_active.{_PEAK}_elapsed"),
    "ipc": NvprofMetric("Instructions a cycle on each SM", "sm__inst_executed.avg.per_cycle_active"),
    "inst_executed": NvprofMetric("Warp instructions executed", "smsp__inst_executed.sum"),
    "inst_issued": NvprofMetric("Warp instructions issued", "smsp__inst_issued.sum"),
    "elapsed_cycles_sm": NvprofMetric("Cycles, summed over the SMs", "sm__cycles_elapsed.sum"),
    "warp_execution_efficiency": NvprofMetric(
        "Share of a warp's threads that are active", "smsp__thread_inst_executed_per_inst_executed.pct"
    ),
    "branch_efficiency": NvprofMetric(
        "Share of branches that do not diverge", "smsp__sass_average_branch_targets_threads_uniform.pct"
    ),
    "stall_memory_dependency": NvprofMetric(
        "Share of stalls that wait for memory", "smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct"
    ),
}
