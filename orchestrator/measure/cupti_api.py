"""A ctypes binding to the parts of CUPTI 12.6 to 13.2 that we use. cupti-python does not wrap the range profiler.

Its functions each take one struct that starts with its size and a private pointer. The fields below
follow them, in the order of cupti_profiler_host.h, cupti_range_profiler.h and cupti_target.h.
"""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from functools import cache
from typing import Any

from orchestrator.gpu import toolkit

_NAMES = POINTER(c_char_p)
_HOST, _PROFILER = {"host": c_void_p}, {"profiler": c_void_p}
_METRICS = {"metrics": _NAMES, "metric_count": c_size_t}
_DATA = {"data": c_void_p, "data_size": c_size_t}
_CONFIG = {"config_size": c_size_t, "config": c_void_p}

_FIELDS: dict[str, dict[str, Any]] = {
    "ProfilerInitialize": {},
    "DeviceGetChipName": {"device": c_size_t, "chip": c_char_p},
    "ProfilerGetCounterAvailability": {"context": c_void_p, "size": c_size_t, "image": c_void_p},
    "ProfilerHostInitialize": {"kind": c_int, "chip": c_char_p, "availability": c_void_p, **_HOST},
    "ProfilerHostDeinitialize": _HOST,
    "ProfilerHostGetSupportedChips": {"count": c_size_t, "chips": _NAMES},
    "ProfilerHostGetBaseMetrics": {**_HOST, "kind": c_int, **_METRICS},
    "ProfilerHostGetSubMetrics": {
        **_HOST,
        "kind": c_int,
        "metric": c_char_p,
        "count": c_size_t,
        "suffixes": _NAMES,
    },
    "ProfilerHostGetMetricProperties": {
        **_HOST,
        "metric": c_char_p,
        "description": c_char_p,
        "unit": c_char_p,
        "dimension": c_char_p,
        "kind": c_int,
    },
    "ProfilerHostConfigAddMetrics": {**_HOST, **_METRICS},
    "ProfilerHostGetConfigImageSize": {**_HOST, "config_size": c_size_t},
    "ProfilerHostGetConfigImage": {**_HOST, **_CONFIG},
    "ProfilerHostGetNumOfPasses": {**_CONFIG, "passes": c_size_t},
    "ProfilerHostEvaluateToGpuValues": {**_HOST, **_DATA, "range": c_size_t, **_METRICS, "values": c_void_p},
    "RangeProfilerEnable": {"context": c_void_p, **_PROFILER},
    "RangeProfilerDisable": _PROFILER,
    "RangeProfilerGetCounterDataSize": {
        **_PROFILER,
        **_METRICS,
        "most_ranges": c_size_t,
        "most_tree_nodes": c_uint32,
        "data_size": c_size_t,
    },
    "RangeProfilerCounterDataImageInitialize": {**_PROFILER, "data_size": c_size_t, "data": c_void_p},
    "RangeProfilerSetConfig": {
        **_PROFILER,
        **_CONFIG,
        "data_size": c_size_t,
        "data": c_void_p,
        "range_mode": c_int,
        "replay_mode": c_int,
        "most_ranges": c_size_t,
        "nesting_levels": c_uint16,
        "least_nesting_level": c_uint16,
        "pass_index": c_size_t,
        "target_nesting_level": c_uint16,
    },
    "RangeProfilerStart": _PROFILER,
    "RangeProfilerStop": {
        **_PROFILER,
        "pass_index": c_size_t,
        "target_nesting_level": c_size_t,
        "done": c_uint8,
    },
    "RangeProfilerPushRange": {**_PROFILER, "name": c_char_p},
    "RangeProfilerPopRange": _PROFILER,
    "RangeProfilerDecodeData": {**_PROFILER, "dropped": c_size_t},
    "RangeProfilerGetCounterDataInfo": {**_DATA, "ranges": c_size_t},
    "RangeProfilerCounterDataGetRangeInfo": {
        **_DATA,
        "range": c_size_t,
        "delimiter": c_char_p,
        "name": c_char_p,
    },
}
AUTO_RANGE, USER_RANGE, USER_REPLAY = 1, 2, 3
METRIC_KINDS = range(3)  # counter, ratio, throughput
_FIRST_OF_CUDA_13 = 130000


class CuptiError(Exception):
    """A CUPTI call failed. `name` is its CUptiResult, such as CUPTI_ERROR_HARDWARE_BUSY."""

    def __init__(self, function: str, status: int) -> None:
        text = c_char_p()
        _library().cuptiGetResultString(status, ctypes.byref(text))
        self.name = (text.value or b"CUPTI_ERROR_UNKNOWN").decode()
        super().__init__(f"cupti{function} failed with {self.name}")


@cache
def _library() -> ctypes.CDLL:
    return toolkit.cupti()


@cache
def _binding(function: str) -> tuple[Callable[..., int], type[ctypes.Structure], int]:
    fields = {"struct_size": c_size_t, "private": c_void_p} | _FIELDS[function]
    struct = type(function, (ctypes.Structure,), {"_fields_": list(fields.items())})
    # CUPTI wants the end of the last field, which is not the padded size.
    last = getattr(struct, list(fields)[-1])
    return getattr(_library(), f"cupti{function}"), struct, last.offset + last.size


def call(function: str, **fields: object) -> Any:
    """Calls `cupti<function>` and returns its struct, with the outputs filled in."""
    entry, struct, size = _binding(function)
    params = struct(struct_size=size, **fields)
    if status := entry(ctypes.byref(params)):
        raise CuptiError(function, status)
    return params


def call_plain(function: str, *arguments: object, may_fail: bool = False) -> bool:
    """Calls a `cupti<function>` that takes plain arguments. With `may_fail`, gives False instead of raising."""
    status = getattr(_library(), f"cupti{function}")(*arguments)
    if status and not may_fail:
        raise CuptiError(function, status)
    return not status


def metric_fields(names: Sequence[str]) -> dict[str, object]:
    """The two fields in which `call` passes a list of metric names."""
    return {
        "metrics": (c_char_p * len(names))(*(name.encode() for name in names)),
        "metric_count": len(names),
    }


def version() -> int:
    """The API version of the loaded CUPTI, such as 130000."""
    number = c_uint32()
    _library().cuptiGetVersion(ctypes.byref(number))
    return number.value


def auto_ranges_need_a_pushed_range() -> bool:
    """Under user replay, CUPTI 12 gives a kernel its automatic range only inside a range that was pushed."""
    return version() < _FIRST_OF_CUDA_13
