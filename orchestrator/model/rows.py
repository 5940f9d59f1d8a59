"""The columns of results.parquet that every sweep has, and how to read them. Parameters and counters add more."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from orchestrator.model.outcome import SHARED_GPU, LaunchedKernel

Row = Mapping[str, Any]  # Missing is None. Parameters and counters may be absent as well.
Ceilings = Mapping[str, float]  # A GPU's best rates, such as `dram_read_gbps` and `fp32_gflops`.

AXIS_COLUMNS: dict[str, type] = {
    "workload": str,
    "topology": str,
    "aperture": str,
    "cache_control": str,
    "host_numa": str,
    "profiler": str,
    "footprint": int,
}
SITE_COLUMNS: dict[str, type] = {
    "node": str,
    "gpu": int,
    "peer_gpu": int,
    "link": str,
    "gpu_model": str,
    "gpu_uuid": str,
}
_PART = re.compile(r"(gpu\d+|(gpu\d+_)?(read|write))_gbps")
_LONGEST_REASON = 160
RATE_COLUMNS = ("l1_hit_pct", "l2_hit_pct", "l2_read_hit_pct", "l2_write_hit_pct")
CEILING_COLUMNS = {name: f"{name.lower()}_ceiling_pct" for name in ("L1", "L2", "DRAM", "sysmem", "peer", "flops")}
FIXED_COLUMNS: dict[str, type] = {
    "point": str,
    "curve": str,
    **AXIS_COLUMNS,
    **SITE_COLUMNS,
    "source": str,
    "status": str,
    "reason": str,
    "rerun": str,
    "auto_parameter": str,
    "cache_state": str,
    "kernel": str,
    "launch": int,
    "launched_kernels": str,
    "allocated_bytes": int,
    "time_ns": float,
    "spread_pct": float,
    "noise_pct": float,
    "samples": int,
    "timed": str,
    "priming_launches": int,
    "bytes_moved": float,
    "bandwidth_gbps": float,
    "declared_flops": float,
    "latency_cycles": float,
    "latency_ns": float,
    **dict.fromkeys(RATE_COLUMNS, float),
    "serving_level": str,
    "limited_by": str,
    **dict.fromkeys(CEILING_COLUMNS.values(), float),
    "asked_bytes_pct": float,
    "sm_clock_mhz": int,
    "passes": int,
    "failed_checks": str,
    "failed_checks_json": str,
    "warnings": str,
    "artifact": str,
}


class FailedCheck(NamedTuple):
    """One check that a row failed."""

    rule: str
    message: str  # What is wrong, with its numbers.
    off_pct: float | None = None  # How far the number is from what the check allows or expects, where that is known.


def kernels_of(row: Row) -> tuple[LaunchedKernel, ...]:
    """The kernels whose time and counters a row holds. Empty where that was not recorded."""
    return _parsed_kernels(row["launched_kernels"]) if row["launched_kernels"] else named_kernel(row["kernel"])


def code_key(row: Row) -> Hashable:
    """Equal for rows whose kernels have the same names and instructions, however often and long each one ran."""
    return _code_key(row["launched_kernels"] or "[]")


@lru_cache(maxsize=1024)
def _code_key(text: str) -> Hashable:
    return tuple((each["name"], *each.get("instructions", {}).items()) for each in json.loads(text))


@lru_cache(maxsize=1024)
def named_kernel(name: str | None) -> tuple[LaunchedKernel, ...]:
    """The kernels of a row that is one launch of a program, where only the name is known."""
    return (LaunchedKernel(name=name),) if name else ()


@lru_cache(maxsize=1024)
def _parsed_kernels(text: str) -> tuple[LaunchedKernel, ...]:
    return tuple(LaunchedKernel(**each) for each in json.loads(text))


def part_rates(row: Row) -> dict[str, float]:
    """The rates that a transfer's bandwidth is the sum of: each direction's, each GPU's, and each GPU's directions'."""
    return {name: row[name] for name in row if _PART.fullmatch(name) and row[name] is not None}


def is_warm_replay(row: Row) -> bool:
    """Whether a row is of kernel replay with no flush. One pass is then cold and the others warm."""
    return bool(row["profiler"] == "ncu_kernel_replay" and row["cache_control"] == "none")


def check_columns(checks: Sequence[FailedCheck]) -> dict[str, str | None]:
    """A row's two columns for its failed checks: as text for people, and as JSON for `checks_of` and scripts."""
    return {
        "failed_checks": "\n".join(f"{check.rule}: {check.message}" for check in checks) or None,
        "failed_checks_json": json.dumps([check._asdict() for check in checks]) if checks else None,
    }


def checks_of(row: Row) -> list[FailedCheck]:
    """The checks that a row failed."""
    return [FailedCheck(**each) for each in json.loads(text)] if (text := row["failed_checks_json"]) else []


def short_reason(row: Row) -> str:
    """Why a row failed or was skipped, short enough to quote in a sentence, and without a full stop."""
    return (row["reason"] or "").partition("\n")[0][:_LONGEST_REASON].rstrip(".:") or "no reason given"


def had_shared_gpu(row: Row) -> bool:
    """Whether another process was on the GPU while this row was measured."""
    return SHARED_GPU in (row["warnings"] or "")
