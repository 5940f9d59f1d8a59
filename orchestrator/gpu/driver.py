"""CUDA driver calls that raise on failure."""

import contextlib
import uuid
from typing import Any

from cuda.bindings import driver as cu

_SUCCESS = cu.CUresult.CUDA_SUCCESS


class CudaError(Exception):
    """A driver call failed. `status` is its CUresult."""

    def __init__(self, status: cu.CUresult) -> None:
        _, text = cu.cuGetErrorString(status)
        super().__init__(f"{status.name}: {text.decode()}" if text else status.name)
        self.status = status


def checked(returned: tuple[Any, ...]) -> Any:
    """The value of a cuda.bindings call, which returns its status first."""
    if returned[0] != _SUCCESS:
        raise CudaError(returned[0])
    return returned[1] if len(returned) > 1 else None


def attribute(device: cu.CUdevice, name: str) -> int:
    """A device attribute, named without its CU_DEVICE_ATTRIBUTE_ prefix."""
    return int(checked(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)))


def newer_attribute(device: cu.CUdevice, name: str) -> int | None:
    """As `attribute`, but None where the driver is too old to know it."""
    try:
        return attribute(device, name)
    except CudaError as error:
        if error.status != cu.CUresult.CUDA_ERROR_INVALID_VALUE:
            raise
        return None


def all_devices() -> list[cu.CUdevice]:
    """Initialises CUDA, and gives the handle of each visible GPU."""
    checked(cu.cuInit(0))
    return [checked(cu.cuDeviceGet(ordinal)) for ordinal in range(checked(cu.cuDeviceGetCount()))]


def bare_uuid_of(device: cu.CUdevice) -> str:
    """A GPU's UUID without the GPU- or MIG- prefix."""
    # In CUDA 12's bindings the plain name is the first version, which gives a MIG instance its card's UUID.
    uuid_of = getattr(cu, "cuDeviceGetUuid_v2", cu.cuDeviceGetUuid)
    return str(uuid.UUID(bytes=bytes(checked(uuid_of(device)).bytes)))


def visible_devices() -> dict[str, cu.CUdevice]:
    """The GPUs that answer, by bare UUID, since CUDA's numbering is neither NVML's nor the same in every process."""
    devices = {}
    for device in all_devices():
        with contextlib.suppress(CudaError):
            devices[bare_uuid_of(device)] = device
    return devices


def device_of(gpu_uuid: str) -> cu.CUdevice:
    """CUDA's handle for the GPU with this prefixed UUID."""
    return visible_devices()[gpu_uuid.partition("-")[2]]
