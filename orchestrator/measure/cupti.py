"""Collects counters inside the worker, with CUPTI's range profiler and user replay."""

import ctypes
import math
from collections.abc import Sequence

from orchestrator.explain.readers.ncu_errors import problem_of
from orchestrator.measure.chips import Chip, collectable_groups, schedule
from orchestrator.measure.cupti_api import USER_RANGE, USER_REPLAY, CuptiError, call, metric_fields
from orchestrator.measure.ranges import Collection, Range
from orchestrator.model.outcome import Counters
from orchestrator.model.profile import Problem

_PROBLEM_KINDS = {
    "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES": "no-permission",
    "CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES": "no-permission",
    "CUPTI_ERROR_HARDWARE_BUSY": "counters-busy",
    "CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED": "mig",
}


def problem_in(error: CuptiError) -> Problem:
    if error.name in _PROBLEM_KINDS:
        return problem_of(_PROBLEM_KINDS[error.name], str(error))
    return Problem("other", str(error), f"{error}.", "Try profiler=ncu, and run `cachesweep doctor`.")


def chip_name(device: int) -> str:
    call("ProfilerInitialize")
    return str(call("DeviceGetChipName", device=device).chip.decode())


class RangeProfiler:
    def __init__(self, device: int, context: int) -> None:
        self._context = context
        name = chip_name(device)
        image = ctypes.create_string_buffer(call("ProfilerGetCounterAvailability", context=context).size)
        call("ProfilerGetCounterAvailability", context=context, size=len(image), image=ctypes.addressof(image))
        self.chip = Chip(name, image)

    def collect(self, metrics: Sequence[str], ranges: Sequence[Range]) -> Collection:
        counters: dict[str, Counters] = {}
        passes = 0
        for group in collectable_groups(metrics):
            try:
                collected = self._collect_group(group, ranges)
            except CuptiError:
                # A virtual machine may deny the links' counters alone.
                if not counters:
                    raise
                collected = Collection({name: dict.fromkeys(group) for name in counters}, 0)
            counters = {name: counters.get(name, {}) | values for name, values in collected.counters.items()}
            passes += collected.passes
        return Collection(counters, passes)

    def _collect_group(self, metrics: Sequence[str], ranges: Sequence[Range]) -> Collection:
        with self.chip.host() as host:
            config, passes = schedule(host, metrics)
            # Enabled for this collection alone: launches in between are timed, and CUPTI ends
            # the process when an enabled profiler's metrics change.
            profiler = call("RangeProfilerEnable", context=self._context).profiler
            try:
                data = _configure(profiler, config, metrics, len(ranges))
                while not _run_pass(profiler, ranges):
                    pass
            finally:
                call("RangeProfilerDisable", profiler=profiler)
            return Collection(_evaluate(host, data, metrics), passes)


def _configure(
    profiler: int, config: ctypes.Array[ctypes.c_char], metrics: Sequence[str], ranges: int
) -> ctypes.Array[ctypes.c_char]:
    sized = call(
        "RangeProfilerGetCounterDataSize",
        profiler=profiler,
        most_ranges=ranges,
        most_tree_nodes=ranges,
        **metric_fields(metrics),
    )
    data = ctypes.create_string_buffer(sized.data_size)
    image = {"profiler": profiler, "data": ctypes.addressof(data), "data_size": len(data)}
    call("RangeProfilerCounterDataImageInitialize", **image)
    call(
        "RangeProfilerSetConfig",
        config=ctypes.addressof(config),
        config_size=len(config),
        range_mode=USER_RANGE,
        replay_mode=USER_REPLAY,
        most_ranges=ranges,
        nesting_levels=1,
        least_nesting_level=1,
        target_nesting_level=1,
        **image,
    )
    return data


def _run_pass(profiler: int, ranges: Sequence[Range]) -> bool:
    call("RangeProfilerStart", profiler=profiler)
    for name, prepare, launch in ranges:
        prepare()
        call("RangeProfilerPushRange", profiler=profiler, name=name.encode())
        launch()
        call("RangeProfilerPopRange", profiler=profiler)
    done = call("RangeProfilerStop", profiler=profiler).done
    call("RangeProfilerDecodeData", profiler=profiler)
    return bool(done)


def _evaluate(host: int, data: ctypes.Array[ctypes.c_char], metrics: Sequence[str]) -> dict[str, Counters]:
    image = {"data": ctypes.addressof(data), "data_size": len(data)}
    values = (ctypes.c_double * len(metrics))()
    wanted = {"host": host, "values": ctypes.addressof(values), **metric_fields(metrics), **image}
    by_range = {}
    for index in range(call("RangeProfilerGetCounterDataInfo", **image).ranges):
        name = call("RangeProfilerCounterDataGetRangeInfo", range=index, delimiter=b"/", **image).name.decode()
        call("ProfilerHostEvaluateToGpuValues", range=index, **wanted)
        by_range[name] = {m: v if math.isfinite(v) else None for m, v in zip(metrics, values, strict=True)}
    return by_range
