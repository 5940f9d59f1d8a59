"""Ways to learn when each run began and ended."""

import contextlib
from collections.abc import Iterator
from typing import Literal, Protocol

from orchestrator.gpu.device import Device
from orchestrator.gpu.events import EventLog
from orchestrator.measure.cupti_api import CuptiError
from orchestrator.measure.trace import TracedKernel, kernel_trace, marked_runs
from orchestrator.model.operation import Operation

Runs = list[list[TracedKernel]]


class Clock(Protocol):
    """Collects the GPU's start and end times of runs: by CUPTI's timestamps, or by CUDA events."""

    method: Literal["timestamps", "events"]

    def recording(self, with_transfers: bool = False) -> contextlib.AbstractContextManager[Runs]:
        """Records the runs that `time` launches inside it. The list gets each run's kernels on leaving."""

    def time(self, operation: Operation) -> None:
        """Runs the operation once, as a timed run."""

    def end_series(self) -> None:
        """Marks the end of runs in a row, so that what is launched next is not taken for part of the last."""


def best_clock(device: Device) -> Clock:
    """A clock by CUPTI's timestamps, or by CUDA events where the GPU refuses CUPTI."""
    try:
        with kernel_trace().recording():
            return _Timestamps(device)
    except CuptiError:  # Some virtual GPUs, and confidential computing, refuse all of CUPTI.
        return _Events(device)


class OwnEvents:
    """The Clock for an operation that times itself, with events in the streams of all its GPUs."""

    method: Literal["timestamps", "events"] = "events"

    @contextlib.contextmanager
    def recording(self, with_transfers: bool = False) -> Iterator[Runs]:
        self._runs: Runs = []
        yield self._runs

    def time(self, operation: Operation) -> None:
        operation.run()
        start = self._runs[-1][0].end_ns if self._runs else 1
        self._runs.append([TracedKernel("", start, start + round(operation.read_time_ns()), 0)])

    def end_series(self) -> None:
        """Nothing to mark, since each run has been waited for."""


class _Timestamps:
    method: Literal["timestamps", "events"] = "timestamps"

    def __init__(self, device: Device) -> None:
        self._device = device

    @contextlib.contextmanager
    def recording(self, with_transfers: bool = False) -> Iterator[Runs]:
        runs: Runs = []
        with kernel_trace().recording(with_transfers) as kernels:
            yield runs
            self._device.wait()
        runs += marked_runs(kernels)

    def time(self, operation: Operation) -> None:
        self._device.mark()
        operation.run()
        if operation.works_between_runs:
            self.end_series()

    def end_series(self) -> None:
        self._device.empty()


class _Events:
    """A run is one stretch between two events, which includes a few microseconds around its kernels."""

    method: Literal["timestamps", "events"] = "events"

    def __init__(self, device: Device) -> None:
        self._device, self._log = device, EventLog(device)

    @contextlib.contextmanager
    def recording(self, with_transfers: bool = False) -> Iterator[Runs]:
        runs: Runs = []
        self._log.restart()
        yield runs
        times = self._log.times_ns()
        runs += ([TracedKernel("", start, end, 0)] for start, end in zip(times[::2], times[1::2], strict=True))

    def time(self, operation: Operation) -> None:
        self._device.hold()  # So that the run is queued before its first event is reached.
        self._log.record()
        operation.run()
        self._log.record()

    def end_series(self) -> None:
        """Nothing to mark, since each run has an event at its end."""
