"""Memory in each aperture, kept from point to point because allocating costs more than measuring."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cuda.bindings import driver as cu

from orchestrator.gpu.driver import CudaError, attribute, checked

_PAGE_BYTES = 2**21


class Allocation(NamedTuple):
    """An address that the accessor can use, and the function that frees its memory."""

    address: int
    free: Callable[[], None]


def allocate_on_gpu(size: int, owner: cu.CUdevice, accessor: cu.CUdevice) -> Allocation:
    """Allocates on the `owner` GPU, for the kernels and copy engines of both it and `accessor` to reach."""
    # Some virtual GPUs lack the virtual memory API.
    can_map = all(attribute(each, "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED") for each in (owner, accessor))
    with contextlib.ExitStack() as undo:
        address = (_mapped if can_map else _plain)(size, owner, accessor, undo)
        return Allocation(int(address), undo.pop_all().close)


def _mapped(size: int, owner: cu.CUdevice, accessor: cu.CUdevice, undo: contextlib.ExitStack) -> cu.CUdeviceptr:
    on_device = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties = cu.CUmemAllocationProp()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type, properties.location.id = on_device, int(owner)
    recommended = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_RECOMMENDED
    size = round_up(size, checked(cu.cuMemGetAllocationGranularity(properties, recommended)))
    handle = checked(cu.cuMemCreate(size, properties, 0))
    undo.callback(cu.cuMemRelease, handle)
    address = checked(cu.cuMemAddressReserve(size, 0, 0, 0))
    undo.callback(cu.cuMemAddressFree, address, size)
    checked(cu.cuMemMap(address, size, 0, handle, 0))
    undo.callback(cu.cuMemUnmap, address, size)
    for device in {int(owner), int(accessor)}:
        access = cu.CUmemAccessDesc()
        access.location.type, access.location.id = on_device, device
        access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        checked(cu.cuMemSetAccess(address, size, [access], 1))
    return address


def _plain(size: int, owner: cu.CUdevice, accessor: cu.CUdevice, undo: contextlib.ExitStack) -> cu.CUdeviceptr:
    """Allocates with cuMemAlloc. Such memory and peer access to it end with their contexts, so those are retained."""

    def retained(device: cu.CUdevice) -> cu.CUcontext:
        context = checked(cu.cuDevicePrimaryCtxRetain(device))
        undo.callback(cu.cuDevicePrimaryCtxRelease, device)
        return context

    def free() -> None:
        with contextlib.suppress(CudaError), _current(owners):  # After a fault, every call fails.
            cu.cuMemFree(address)

    owners = retained(owner)
    if int(accessor) != int(owner):
        with _current(retained(accessor)):
            enabled = cu.cuCtxEnablePeerAccess(owners, 0)
        if enabled[0] != cu.CUresult.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
            checked(enabled)
    with _current(owners):
        # In whole pages, as mapped memory is. The driver would pack smaller buffers into one.
        address = checked(cu.cuMemAlloc(round_up(size, _PAGE_BYTES)))
    undo.callback(free)
    return address


@contextlib.contextmanager
def _current(context: cu.CUcontext) -> Iterator[None]:
    checked(cu.cuCtxPushCurrent(context))
    try:
        yield
    finally:
        cu.cuCtxPopCurrent()


def allocate_on_host(size: int, numa_node: int | None) -> Allocation:
    """Allocates pinned memory on a NUMA node. Every context can use it, for as long as the current one lives."""
    with _running_on(numa_node):
        host = checked(cu.cuMemHostAlloc(size, cu.CU_MEMHOSTALLOC_DEVICEMAP | cu.CU_MEMHOSTALLOC_PORTABLE))
    return Allocation(int(checked(cu.cuMemHostGetDevicePointer(host, 0))), lambda: cu.cuMemFreeHost(host))


def numa_cpus() -> dict[int, set[int]]:
    """Each NUMA node's CPUs that this process may use."""
    allowed = os.sched_getaffinity(0)
    nodes = {
        int(node.name[4:]): {int(cpu.name[3:]) for cpu in node.glob("cpu[0-9]*")} & allowed
        for node in Path("/sys/devices/system/node").glob("node[0-9]*")
    }
    return {node: cpus for node, cpus in sorted(nodes.items()) if cpus}


@contextlib.contextmanager
def _running_on(numa_node: int | None) -> Iterator[None]:
    # Pinned pages come from the allocating thread's node. Unlike mbind, this needs no privilege in a container.
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before if numa_node is None else numa_cpus()[numa_node])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def round_up(size: int, grain: int) -> int:
    """The first multiple of `grain` from `size` up."""
    return -(-size // grain) * grain


class Arena:
    """One allocation that points share, and that only grows. Growing moves it, and loses its contents."""

    def __init__(self, allocate: Callable[[int], Allocation]) -> None:
        self.allocate = allocate  # For memory of the same aperture that is not shared.
        self._free: Callable[[], None] | None = None
        self.address = self.size = 0

    def reserve(self, size: int) -> None:
        """Grows it to at least `size`. Where that fails, it gets its old size back and CudaError is raised."""
        if size <= self.size:
            return
        before = self.size
        self.release()
        try:
            self.address, self._free = self.allocate(size)
            self.size = size
        except CudaError:
            self.reserve(before)
            raise

    def release(self) -> None:
        """Frees the memory. A later `reserve` allocates anew."""
        if self._free:
            self._free()
        self._free, self.address, self.size = None, 0, 0
