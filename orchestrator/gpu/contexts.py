"""This process's CUDA contexts, whichever library made them."""

from cuda.bindings import driver as cu

from orchestrator.gpu.driver import checked, device_of, visible_devices


def has_context_on(uuid: str) -> bool:
    """Whether this process has a context on a GPU. PyTorch and CuPy keep it alive after we have let it go."""
    return bool(cu.cuDevicePrimaryCtxGetState(device_of(uuid))[-1])


def quiet_gpus() -> list[str]:
    """Waits for all queued work, and gives the bare UUIDs of the GPUs with a context. It starts no CUDA."""
    if cu.cuDeviceGetCount()[0] != cu.CUresult.CUDA_SUCCESS:
        return []
    in_use = {uuid: each for uuid, each in visible_devices().items() if cu.cuDevicePrimaryCtxGetState(each)[-1]}
    for device in in_use.values():
        # Unchecked, since a context with a fault is idle too.
        cu.cuCtxPushCurrent(cu.cuDevicePrimaryCtxRetain(device)[1])
        cu.cuCtxSynchronize()
        cu.cuCtxPopCurrent()
        checked(cu.cuDevicePrimaryCtxRelease(device))
    return list(in_use)
