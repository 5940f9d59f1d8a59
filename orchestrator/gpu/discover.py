"""Describes this node's visible GPUs through the CUDA driver and NVML."""

import contextlib
import os
import platform
import socket
from importlib.metadata import version
from pathlib import Path

import psutil
import pynvml as nvml
from cuda.bindings import driver as cu

from orchestrator import __version__
from orchestrator.gpu.compiler import nvrtc_version
from orchestrator.gpu.driver import CudaError, all_devices, attribute, bare_uuid_of, checked, newer_attribute
from orchestrator.gpu.health import Health, NvmlHandle, handles_of, optional
from orchestrator.gpu.links import links_between
from orchestrator.gpu.memory import numa_cpus
from orchestrator.gpu.toolkit import driver_major_needed
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Gpu, Node
from orchestrator.model.wheels import why_unsuited_driver

_BROKEN = (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED)
_PCIE_LANE_GBPS = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.877}


def discover() -> Node:
    """Describes this node, and lists broken GPUs as unusable. Raises InputError where no GPU is usable."""
    devices = _cuda_devices()
    gpus, unusable = {}, _lost_gpus(len(devices))
    for device in devices:
        try:
            gpus[_describe(device)] = device
        except (CudaError, nvml.NVMLError) as error:
            unusable[_label(device)] = _why_unusable(error)
    if not gpus:
        raise _no_usable_gpu("none can be described", unusable)
    cuda = checked(cu.cuDriverGetVersion())
    software = {
        "cachesweep": __version__,
        "python": platform.python_version(),
        "driver": nvml.nvmlSystemGetDriverVersion(),
        "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
        "cuda-bindings": version("cuda-bindings"),
        "nvrtc": nvrtc_version(),
    }
    return Node(
        name=socket.gethostname(),
        gpus=tuple(sorted(gpus, key=lambda gpu: gpu.index)),
        links=links_between({gpu: device for gpu, device in gpus.items() if not gpu.mig}),
        unusable_gpus=unusable,
        numa_nodes=tuple(numa_cpus()),
        host_free_bytes=psutil.virtual_memory().available,
        software=software,
    )


def _cuda_devices() -> list[cu.CUdevice]:
    try:
        nvml.nvmlInit()
        # First, since bindings that are newer than the driver may lack the calls below.
        driver, cuda = nvml.nvmlSystemGetDriverVersion(), checked(cu.cuDriverGetVersion())
        if unsuited := why_unsuited_driver(driver, cuda // 1000, driver_major_needed()):
            raise InputError(unsuited)
        return all_devices()
    except (CudaError, nvml.NVMLError, RuntimeError, OSError) as error:
        raise _no_usable_gpu(str(error), _lost_gpus(0)) from None


def _no_usable_gpu(cause: str, unusable: dict[str, str]) -> InputError:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    fix = "Check that nvidia-smi works." if visible is None else f"CUDA_VISIBLE_DEVICES is '{visible}'."
    named = "".join(f"{label}: {why} " for label, why in unusable.items())
    return InputError(f"The NVIDIA driver gives no usable GPU ({cause}). {named}{fix}")


def _lost_gpus(cuda_count: int) -> dict[str, str]:
    """Why each GPU that NVML counts and CUDA does not is unusable. Empty if CUDA has as many as we were given."""
    cards, visible = optional(nvml.nvmlDeviceGetCount) or 0, os.environ.get("CUDA_VISIBLE_DEVICES")
    given = cards if visible is None else sum(each.strip() not in ("", "-1") for each in visible.split(","))
    lost = {}
    for index in range(cards if cuda_count < min(given, cards) else 0):
        try:
            _free_bytes(nvml.nvmlDeviceGetHandleByIndex(index))
        except nvml.NVMLError as error:
            if error.value != nvml.NVML_ERROR_NO_PERMISSION:  # A cgroup hides it.
                lost[f"gpu{index}"] = _why_unusable(error)
    return lost


def _why_unusable(error: Exception) -> str:
    return f"{'CUDA' if isinstance(error, CudaError) else 'NVML'} cannot reach it ({error})."


def _label(device: cu.CUdevice) -> str:
    """The most useful name that a broken GPU still gives."""
    with contextlib.suppress(CudaError, nvml.NVMLError):
        return f"gpu{nvml.nvmlDeviceGetIndex(handles_of(_uuid_of(device))[1])}"
    with contextlib.suppress(CudaError):
        return _bus_id(device)
    return f"cuda:{int(device)}"


def _uuid_of(device: cu.CUdevice) -> str:
    """The UUID with its GPU- or MIG- prefix, which CUDA does not give. It is MIG- only if NVML has that instance."""
    whole, instance = (f"{kind}-{bare_uuid_of(device)}" for kind in ("GPU", "MIG"))
    return next((uuid for uuid in (whole, instance) if optional(handles_of, uuid) is not None), whole)


def _free_bytes(handle: NvmlHandle) -> int | None:
    """Free memory, or None where NVML does not say. Raises for a broken GPU, whose handle NVML may still give."""
    try:
        return int(nvml.nvmlDeviceGetMemoryInfo(handle).free)
    except nvml.NVMLError as error:
        if error.value in _BROKEN:
            raise
        return None


def _describe(device: cu.CUdevice) -> Gpu:
    uuid = _uuid_of(device)
    (handle, card), health = handles_of(uuid), Health(uuid)
    total, free = int(checked(cu.cuDeviceTotalMem(device))), _free_bytes(handle)
    major, minor = (attribute(device, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    bus_bytes = attribute(device, "GLOBAL_MEMORY_BUS_WIDTH") / 8
    return Gpu(
        index=nvml.nvmlDeviceGetIndex(card),
        uuid=uuid,
        model=checked(cu.cuDeviceGetName(256, device)).partition(b"\0")[0].decode(),
        compute_capability=10 * major + minor,
        sms=attribute(device, "MULTIPROCESSOR_COUNT"),
        l2_bytes=attribute(device, "L2_CACHE_SIZE"),
        memory_bytes=total,
        free_bytes=total if free is None else free,
        shared_bytes_per_sm=attribute(device, "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        numa_node=_numa_node(device),
        dram_peak_gbps=2 * attribute(device, "MEMORY_CLOCK_RATE") * bus_bytes / 1e6 or None,
        pcie_peak_gbps=_pcie_peak_gbps(device, card),
        mig=uuid.startswith("MIG-"),
        exclusive=attribute(device, "COMPUTE_MODE") == cu.CUcomputemode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS,
        mps=health.is_under_mps,
        busy=health.processes() > 0,
    )


def _bus_id(device: cu.CUdevice) -> str:
    return str(checked(cu.cuDeviceGetPCIBusId(16, device)).partition(b"\0")[0].decode().lower())


def _numa_node(device: cu.CUdevice) -> int | None:
    path = Path("/sys/bus/pci/devices", _bus_id(device), "numa_node")
    # Each says -1 where it does not know, as the kernel often does in a virtual machine.
    answers = (int(path.read_text()) if path.exists() else None, newer_attribute(device, "HOST_NUMA_ID"))
    return next((node for node in answers if node is not None and node >= 0), None)


def _pcie_peak_gbps(device: cu.CUdevice, card: NvmlHandle) -> float | None:
    # A host that shares page tables with the GPU is attached by NVLink, and PCIe is not the limit.
    if attribute(device, "PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES"):
        return None
    lane = _PCIE_LANE_GBPS.get(optional(nvml.nvmlDeviceGetMaxPcieLinkGeneration, card) or 0)
    lanes = optional(nvml.nvmlDeviceGetMaxPcieLinkWidth, card)
    return lane * lanes if lane and lanes else None
