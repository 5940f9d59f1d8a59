"""CUDA events in a device's stream."""

from itertools import accumulate, pairwise

from cuda.bindings import driver as cu

from orchestrator.gpu.device import Device
from orchestrator.gpu.driver import checked


class EventLog:
    """Timestamps from CUDA events, for GPUs that refuse CUPTI. The events are reused from one series to the next."""

    def __init__(self, device: Device) -> None:
        self._device, self._used = device, 0
        self._events: list[cu.CUevent] = []

    def restart(self) -> None:
        """Forgets the events recorded so far."""
        self._used = 0

    def record(self) -> None:
        """Queues the next event in the device's stream."""
        if self._used == len(self._events):
            self._events.append(checked(cu.cuEventCreate(0)))
        checked(cu.cuEventRecord(self._events[self._used], self._device.stream))
        self._used += 1

    def times_ns(self) -> list[int]:
        """Waits, and gives each event's time, the first being 1.

        Each is measured from the one before, since the driver gives only seven digits.
        """
        self._device.wait()
        steps = (round(1e6 * checked(cu.cuEventElapsedTime(*pair))) for pair in pairwise(self._events[: self._used]))
        return list(accumulate(steps, initial=1))
