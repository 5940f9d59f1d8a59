"""Turns a kernel's cycles into time, on GPUs whose own timer is too coarse for a short kernel."""

from orchestrator.gpu.compiler import KernelSource, own_source
from orchestrator.gpu.device import HARNESS_PREFIX, Device, LaunchConfig

# %globaltimer ticks every 32 ns from Hopper on, and before that about once a microsecond.
FIRST_FINE_TIMER = 90

_FILE, _KERNEL, _RESULT = "sm_clock.cu", f"{HARNESS_PREFIX}sm_clock", f"{HARNESS_PREFIX}stretch"


class SmClock:
    """Measures the length of an SM cycle, with a kernel that reads both clocks over a long stretch."""

    def __init__(self, device: Device) -> None:
        source = KernelSource(
            _FILE, {_FILE: own_source(_FILE)}, (_KERNEL,), (), device.compute_capability, variables=(_RESULT,)
        )
        _, symbols = device.load(source)
        self._device, self._result = device, symbols[_RESULT].address
        self._launch = device.launcher(symbols[_KERNEL], LaunchConfig())

    def cycle_ns(self) -> float:
        """One cycle's length. It is measured at each call, over 0.1 ms, as it follows load and temperature."""
        self._launch()
        cycles, ns = self._device.read(self._result, "QQ")
        return ns / cycles
