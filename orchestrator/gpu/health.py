"""Whether a GPU is fit to be timed: its clocks, and who else is on it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import pynvml as nvml

from orchestrator.gpu.driver import device_of, newer_attribute

T = TypeVar("T")
NvmlHandle: TypeAlias = "nvml.c_nvmlDevice_t"

_MPS_SERVER = "nvidia-cuda-mps-server"
_THROTTLES = {
    nvml.nvmlClocksEventReasonSwPowerCap: "power cap",
    nvml.nvmlClocksEventReasonHwSlowdown: "hardware slowdown",
    nvml.nvmlClocksEventReasonSwThermalSlowdown: "temperature",
    nvml.nvmlClocksEventReasonHwThermalSlowdown: "temperature",
    nvml.nvmlClocksEventReasonHwPowerBrakeSlowdown: "power brake",
}


def optional(query: Callable[..., T], *arguments: Any) -> T | None:
    """An NVML answer, or None where this GPU or container does not give it."""
    try:
        return query(*arguments)
    except nvml.NVMLError:
        return None


def handles_of(uuid: str) -> tuple[NvmlHandle, NvmlHandle]:
    """NVML's handles for a GPU and for its card. They differ for a MIG instance."""
    nvml.nvmlInit()
    try:
        handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
    except nvml.NVMLError:  # NVML's own search fails when any GPU of the node is lost.
        handle = next((each for each in _all_handles() if optional(nvml.nvmlDeviceGetUUID, each) == uuid), None)
        if handle is None:
            raise
    is_instance = uuid.startswith("MIG-")
    return handle, nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle) if is_instance else handle


def _all_handles() -> Iterator[NvmlHandle]:
    """NVML's handles of the cards that answer, and of their MIG instances."""
    for index in range(nvml.nvmlDeviceGetCount()):
        if card := optional(nvml.nvmlDeviceGetHandleByIndex, index):
            yield card
            slots = range(optional(nvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0)
            yield from filter(None, (optional(nvml.nvmlDeviceGetMigDeviceHandleByIndex, card, at) for at in slots))


class Health:
    """NVML's view of one GPU: its SM clock, what throttles it, and the processes on it."""

    def __init__(self, uuid: str) -> None:
        self._uuid = uuid
        self._handle, self._card = handles_of(uuid)

    def throttles(self) -> list[str]:
        """What is holding the clocks down right now, such as `power cap` or `temperature`."""
        active = optional(nvml.nvmlDeviceGetCurrentClocksEventReasons, self._card)
        if active is None:  # Driver 525 has it only under its older name.
            active = optional(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, self._card) or 0
        return list(dict.fromkeys(name for bit, name in _THROTTLES.items() if active & bit))

    def sm_clock_mhz(self) -> int | None:
        """The SM clock right now, or None where NVML does not give it."""
        return optional(nvml.nvmlDeviceGetClockInfo, self._card, nvml.NVML_CLOCK_SM)

    @cached_property
    def is_under_mps(self) -> bool:
        """Whether this GPU's contexts go through the Multi-Process Service."""
        if (is_enabled := newer_attribute(device_of(self._uuid), "MPS_ENABLED")) is not None:
            return bool(is_enabled)
        # Before driver 545, only its server and its clients show it.
        names = (optional(nvml.nvmlSystemGetProcessName, pid) or "" for pid in self._compute_pids())
        return bool(self._mps_client_pids()) or any(name.endswith(_MPS_SERVER) for name in names)

    def processes(self) -> int:
        """How many compute processes are on the GPU, ours included. MPS's server does no work, and is left out.

        They are counted, not named: inside a container NVML's process ids are the host's.
        """
        clients = self._mps_client_pids()
        others = sum(pid not in clients for pid in self._compute_pids())
        return len(clients) + max(0, others - self.is_under_mps)

    def _compute_pids(self) -> list[int]:
        return [each.pid for each in optional(nvml.nvmlDeviceGetComputeRunningProcesses, self._handle) or ()]

    def _mps_client_pids(self) -> list[int]:
        return [each.pid for each in optional(nvml.nvmlDeviceGetMPSComputeRunningProcesses, self._handle) or ()]
