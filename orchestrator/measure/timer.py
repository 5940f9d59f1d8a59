"""Times a trial from unprofiled launches.

A sample is the difference between two launches, so that what a launch itself costs cancels out.
"""

import statistics
from collections.abc import Callable
from operator import mul
from typing import Any

from cuda.bindings import driver as cu

from orchestrator.gpu.device import Launch
from orchestrator.gpu.driver import checked
from orchestrator.measure.sampling import sample_until_steady
from orchestrator.model.outcome import Timing
from orchestrator.model.sweep import TimingSettings
from orchestrator.model.workload import STEADY
from orchestrator.operations.launches import Trial

# Long enough for the events' jitter to be a small fraction of a percent.
_TARGET_NS = 60_000
_SLOW_FILL = 4
_MOST_GROWTH = 100
_MOST_LOOPS = 2**24
# What a launch costs varies by some 0.4 us with its place in the stream, in cycles of two and four.
# In these orders of baseline (-1) and measured (+1), each kernel takes every place equally often.
_SHORT_ORDER = (-1, 1, 1, -1)
_FULL_ORDER = (-1, 1, 1, -1, 1, -1, -1, 1)


class Timer:
    def __init__(self) -> None:
        self._events: list[tuple[Any, Any]] = []
        # Each curve's last rate, from which its next point starts.
        self._bytes_per_ns: dict[str, float] = {}
        self._baseline_ns = 0.0  # Of the last sample.

    def time(self, trial: Trial, settings: TimingSettings) -> Timing:
        workload = trial.workload
        trial.prepare_caches()
        if workload.self_timed:
            return _time_by_own_clock(trial, settings)
        if workload.repeat and not trial.is_cold and trial.evaluator.value(workload.repeat_when):
            return self._time_steady_state(trial, workload.repeat, settings)
        prepare = trial.workspace.flush if trial.is_cold else trial.device.hold
        return sample_until_steady(self._sampler(trial, prepare, trial.empty, trial.launch, _FULL_ORDER), settings)

    def _time_steady_state(self, trial: Trial, repeat: str, settings: TimingSettings) -> Timing:
        """Times many extra loops in one launch, and scales them to the loops of the point."""
        curve, size = trial.point.curve.id, trial.point.footprint or 1
        once = trial.launch_with(**{repeat: 1, STEADY: 1})
        extra = min(max(1, round(_TARGET_NS * self._bytes_per_ns.get(curve, 0) / size)), _MOST_LOOPS)
        while True:
            longer = trial.launch_with(**{repeat: 1 + extra, STEADY: 1})
            sample = self._sampler(trial, trial.device.hold, once, longer, _SHORT_ORDER)
            (elapsed,) = sample(1)  # It also warms the caches.
            # A first loop that is far slower than the rest, as when it fills L1 over PCIe, overlaps them.
            is_slow_to_fill = self._baseline_ns > _SLOW_FILL * elapsed / extra
            target = max(_TARGET_NS, 2 * _SLOW_FILL * self._baseline_ns * is_slow_to_fill)
            if elapsed >= target / 2 or extra >= _MOST_LOOPS:
                break
            growth = target / max(elapsed, target / _MOST_GROWTH)
            extra = min(round(extra * growth), _MOST_LOOPS)
        self._bytes_per_ns[curve] = size * extra / max(elapsed, 1)
        timing = sample_until_steady(sample, settings)
        time_ns = timing.time_ns * trial.evaluator.count(repeat) / extra
        return timing.model_copy(update={"time_ns": time_ns, "timed": "steady"})

    def _sampler(
        self, trial: Trial, prepare: Launch, baseline: Launch, measured: Launch, order: tuple[int, ...]
    ) -> Callable[[int], list[float]]:
        stream = trial.device.stream

        def sample(samples: int) -> list[float]:
            launches = [measured if sign > 0 else baseline for sign in order] * samples
            while len(self._events) < len(launches):
                self._events.append((checked(cu.cuEventCreate(0)), checked(cu.cuEventCreate(0))))
            for (start, stop), launch in zip(self._events, launches, strict=False):
                prepare()
                checked(cu.cuEventRecord(start, stream))
                launch()
                checked(cu.cuEventRecord(stop, stream))
            trial.device.wait()
            ns = [1e6 * checked(cu.cuEventElapsedTime(*pair)) for pair in self._events[: len(launches)]]
            size, self._baseline_ns = len(order), ns[order.index(-1)]
            return [2 * sum(map(mul, order, ns[at : at + size])) / size for at in range(0, len(ns), size)]

        return sample


def _time_by_own_clock(trial: Trial, settings: TimingSettings) -> Timing:
    clock = trial.workload.self_timed
    assert clock
    cycles: list[int] = []

    def sample(samples: int) -> list[float]:
        times = []
        for _ in range(samples):
            if trial.is_cold:
                trial.workspace.flush()
            trial.launch()
            elapsed_cycles, elapsed_ns = trial.device.read(trial.addresses[clock.buffer], "QQ")
            cycles.append(elapsed_cycles)
            times.append(float(elapsed_ns))
        return times

    timing = sample_until_steady(sample, settings)
    accesses = max(1, trial.evaluator.count(clock.accesses))
    latency = {
        "latency_cycles": statistics.median(cycles) / accesses,
        "latency_ns": timing.time_ns / accesses,
    }
    return timing.model_copy(update=latency | {"timed": "own_clock"})
