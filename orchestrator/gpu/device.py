"""One GPU's context: its stream, its loaded kernels and the control of its caches."""

import ctypes
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from orchestrator.gpu.compiler import Compiled, KernelSource, compiled, own_source
from orchestrator.gpu.driver import attribute, checked, device_of
from orchestrator.gpu.memory import Allocation, allocate_on_gpu
from orchestrator.gpu.side_streams import SideStream, new_start_event
from orchestrator.model.hardware import FLUSH_L2_MULTIPLE

Launcher = Callable[[], None]

HARNESS_PREFIX = "cachesweep_"
MARK_KERNEL = f"{HARNESS_PREFIX}mark"
_CARVEOUT = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
_WAKE_CYCLES = 40_000_000
_PAUSE_CYCLES = range(0, 160_000, 10_000)
_MOST_COPIES, _MOST_COPIED_BYTES = 64, 2**28


@dataclass(frozen=True)
class LaunchConfig:
    """A launch's shape and packed arguments."""

    blocks: tuple[int, ...] = (1, 1, 1)
    threads: tuple[int, ...] = (1, 1, 1)
    shared_bytes: int = 0
    arguments: tuple[bytes, ...] = ()
    cooperative: bool = False
    carveout: int | None = None  # The percentage of the SM's shared memory that it asks for. The rest goes to L1.


class Variable(NamedTuple):
    """A module's __device__ or __constant__ variable."""

    address: int
    size: int


def harness_source(compute_capability: int) -> KernelSource:
    """Our own small kernels, which flush L2, keep the GPU busy, and mark the runs in a trace."""
    kernels = tuple(HARNESS_PREFIX + name for name in ("flush", "spin", "mark", "empty"))
    return KernelSource("harness.cu", {"harness.cu": own_source("harness.cu")}, kernels, (), compute_capability)


class Device:
    """A GPU's primary context with one stream, on which every method queues its work. Making one makes it current."""

    def __init__(self, uuid: str) -> None:
        self.uuid = uuid
        self.handle = device_of(uuid)
        self.context = checked(cu.cuDevicePrimaryCtxRetain(self.handle))
        self.make_current()
        self.stream = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._modules: dict[KernelSource, tuple[Compiled, dict[str, Any]]] = {}
        self._copies: dict[str, tuple[Allocation, int]] = {}  # With its size.
        self._side_streams: list[SideStream] = []
        self._side_streams_start = new_start_event()
        major, minor = (attribute(self.handle, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.compute_capability = 10 * major + minor
        _, harness = self.load(harness_source(self.compute_capability))

        def own(name: str, call: LaunchConfig) -> Launcher:
            return self.launcher(harness[HARNESS_PREFIX + name], call)

        self.l2_bytes = attribute(self.handle, "L2_CACHE_SIZE")
        size = FLUSH_L2_MULTIPLE * self.l2_bytes
        scratch, self._free_scratch = allocate_on_gpu(size, self.handle, self.handle)
        self.zero(scratch, size)
        self.sms = sms = attribute(self.handle, "MULTIPROCESSOR_COUNT")
        arguments = tuple(struct.pack("Q", value) for value in (scratch, size // 16, 0))
        self.flush = own("flush", LaunchConfig((2 * sms, 1, 1), (1024, 1, 1), arguments=arguments))
        self.empty = own("empty", LaunchConfig((sms, 1, 1), (1024, 1, 1)))
        self.mark = own("mark", LaunchConfig())
        self._long_spin, *self._short_spins = (
            own("spin", LaunchConfig(arguments=(struct.pack("q", cycles),)))
            for cycles in (_WAKE_CYCLES, *_PAUSE_CYCLES)
        )

    def make_current(self) -> None:
        """Makes this GPU's context the calling thread's."""
        checked(cu.cuCtxSetCurrent(self.context))

    def load(self, source: KernelSource) -> tuple[Compiled, dict[str, Any]]:
        """Compiles and loads a source, once. Gives its cubin, and each kernel's handle and each Variable by name."""
        if not (loaded := self._modules.get(source)):
            binary = compiled(source)
            module = checked(cu.cuModuleLoadData(binary.cubin))
            found = {
                name: checked(cu.cuModuleGetFunction(module, binary.symbols[name].encode())) for name in source.kernels
            }
            for name in source.variables:
                status, address, size = cu.cuModuleGetGlobal(module, binary.symbols[name].encode())
                found[name] = Variable(int(checked((status, address))), size)
            loaded = self._modules[source] = binary, found
        return loaded

    def launcher(self, function: cu.CUfunction, call: LaunchConfig, stream: "cu.CUstream | None" = None) -> Launcher:
        """A function that launches a kernel. Its arguments are packed once, so each launch costs one driver call."""
        # The driver copies each argument from its pointer, so none needs to be aligned.
        values = ctypes.create_string_buffer(b"".join(call.arguments))
        starts = accumulate(map(len, call.arguments), initial=ctypes.addressof(values))
        pointers = (ctypes.c_void_p * (len(call.arguments) + 1))(*starts)
        shape = (*call.blocks, *call.threads, call.shared_bytes)
        if call.shared_bytes:  # The default limit is 48 KiB less what the kernel declares.
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            allowed = checked(cu.cuFuncGetAttribute(limit, function))
            checked(cu.cuFuncSetAttribute(function, limit, max(allowed, call.shared_bytes)))

        arguments: tuple[Any, ...] = (
            function,
            *shape,
            self.stream if stream is None else stream,
            ctypes.addressof(pointers) if call.arguments else 0,
        )
        start, arguments = (
            (cu.cuLaunchCooperativeKernel, arguments) if call.cooperative else (cu.cuLaunchKernel, (*arguments, 0))
        )

        def launch(_keeps_alive: object = (values, pointers)) -> None:
            if call.carveout is not None:  # It is the function's, which other points share.
                checked(cu.cuFuncSetAttribute(function, _CARVEOUT, call.carveout))
            checked(start(*arguments))

        return launch

    def side_stream(self, number: int) -> SideStream:
        """One of this GPU's extra streams, which are made when first asked for."""
        self._side_streams += (
            SideStream(self.stream, self._side_streams_start) for _ in range(len(self._side_streams), number + 1)
        )
        return self._side_streams[number]

    def wake(self) -> None:
        """Works for long enough to bring an idle GPU's clocks up."""
        self._long_spin()
        self.wait()

    def pause(self) -> None:
        """Keeps the stream busy for a random few tens of microseconds, without touching memory."""
        random.choice(self._short_spins)()

    def hold(self) -> None:
        """Keeps the stream busy while the host queues what follows."""
        self._short_spins[-1]()

    def forget_priorities(self) -> None:
        """Resets lines loaded with evict_last, which would outlive a flush. Older GPUs refuse, harmlessly."""
        self.wait()
        cu.cuCtxResetPersistingL2Cache()

    def zero(self, address: int, size: int) -> None:
        """Queues a memset of `size` bytes to 0."""
        checked(cu.cuMemsetD8Async(address, 0, size, self.stream))

    def copy(self, target: int, source: int, size: int) -> None:
        """Queues a memcpy between two addresses in any aperture."""
        checked(cu.cuMemcpyAsync(target, source, size, self.stream))

    def copy_of(self, key: str, data: bytes) -> int:
        """The address of `data` in device memory, which holds until the next call. Each is sent once."""
        if key not in self._copies:
            held = sum(size for _, size in self._copies.values())
            if len(self._copies) >= _MOST_COPIES or held + len(data) > _MOST_COPIED_BYTES:
                self.wait()
                self._free_copies()
            memory = allocate_on_gpu(len(data), self.handle, self.handle)
            self._copies[key] = memory, len(data)
            self.write(memory.address, data)
        return self._copies[key][0].address

    def write(self, address: int, data: bytes) -> None:
        """Queues a copy of host bytes to `address`. The driver has taken the bytes by the time that it returns."""
        checked(cu.cuMemcpyHtoDAsync(address, data, len(data), self.stream))

    def read(self, address: int, layout: str) -> tuple[int, ...]:
        """Waits for the stream, then reads the values at `address`. `layout` is a format of `struct`."""
        data = bytearray(struct.calcsize(layout))
        self.wait()
        checked(cu.cuMemcpyDtoH(data, address, len(data)))
        return struct.unpack(layout, data)

    def wait(self) -> None:
        """Blocks until the stream is idle."""
        checked(cu.cuStreamSynchronize(self.stream))

    def raise_any_fault(self) -> None:
        """Waits for every stream of the context, and raises CudaError if a kernel has faulted."""
        checked(cu.cuCtxSynchronize())

    def close(self) -> None:
        """Frees its own memory and releases the context."""
        self._free_scratch()
        self._free_copies()
        checked(cu.cuDevicePrimaryCtxRelease(self.handle))

    def _free_copies(self) -> None:
        while self._copies:
            _, (memory, _) = self._copies.popitem()
            memory.free()
