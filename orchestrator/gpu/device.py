"""One GPU's context: its stream, its loaded kernels and the control of its caches."""

import ctypes
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from cuda.bindings import driver as cu

from orchestrator.gpu.compiler import Compiled, Source, compiled, own_source
from orchestrator.gpu.driver import attribute, checked, device_of
from orchestrator.gpu.memory import allocate_on_gpu
from orchestrator.model.hardware import FLUSH_L2_MULTIPLE

Launcher = Callable[[], None]

HARNESS_PREFIX = "cachesweep_"
MARK_KERNEL = f"{HARNESS_PREFIX}mark"
_WAKE_CYCLES = 40_000_000
_PAUSE_CYCLES = range(0, 160_000, 10_000)
_DEFAULT_SHARED_BYTES = 48 * 1024


@dataclass(frozen=True)
class Call:
    """A launch's shape and packed arguments."""

    blocks: tuple[int, ...] = (1, 1, 1)
    threads: tuple[int, ...] = (1, 1, 1)
    shared_bytes: int = 0
    arguments: tuple[bytes, ...] = ()


def harness_source(compute_capability: int) -> Source:
    kernels = tuple(HARNESS_PREFIX + name for name in ("flush", "spin", "mark", "empty"))
    return Source("harness.cu", {"harness.cu": own_source("harness.cu")}, kernels, (), compute_capability)


class Device:
    def __init__(self, uuid: str) -> None:
        self.uuid = uuid
        self.handle = device_of(uuid)
        self.context = checked(cu.cuDevicePrimaryCtxRetain(self.handle))
        self.make_current()
        self.stream = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._modules: dict[tuple[object, ...], tuple[Compiled, dict[str, Any]]] = {}
        major, minor = (attribute(self.handle, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        _, harness = self.load(harness_source(10 * major + minor))

        def own(name: str, call: Call) -> Launcher:
            return self.launcher(harness[HARNESS_PREFIX + name], call)

        self.l2_bytes = attribute(self.handle, "L2_CACHE_SIZE")
        size = FLUSH_L2_MULTIPLE * self.l2_bytes
        scratch, self._free_scratch = allocate_on_gpu(size, self.handle, self.handle)
        self.zero(scratch, size)
        sms = attribute(self.handle, "MULTIPROCESSOR_COUNT")
        arguments = tuple(struct.pack("Q", value) for value in (scratch, size // 16, 0))
        self.flush = own("flush", Call((2 * sms, 1, 1), (1024, 1, 1), arguments=arguments))
        self.empty = own("empty", Call((sms, 1, 1), (1024, 1, 1)))
        self.mark = own("mark", Call())
        self._long_spin, *self._short_spins = (
            own("spin", Call(arguments=(struct.pack("q", cycles),))) for cycles in (_WAKE_CYCLES, *_PAUSE_CYCLES)
        )

    def make_current(self) -> None:
        checked(cu.cuCtxSetCurrent(self.context))

    def load(self, source: Source) -> tuple[Compiled, dict[str, Any]]:
        key = (source.name, source.kernels, source.defines, *source.files.values())
        if key not in self._modules:
            binary = compiled(source)
            module = checked(cu.cuModuleLoadData(binary.cubin))
            functions = {
                name: checked(cu.cuModuleGetFunction(module, symbol.encode()))
                for name, symbol in binary.symbols.items()
            }
            self._modules[key] = binary, functions
        return self._modules[key]

    def launcher(self, function: Any, call: Call) -> Launcher:
        """Packs the launch once, so that repeating it costs one driver call."""
        # The driver copies each argument from its pointer, so none needs to be aligned.
        values = ctypes.create_string_buffer(b"".join(call.arguments))
        starts = accumulate(map(len, call.arguments), initial=ctypes.addressof(values))
        pointers = (ctypes.c_void_p * (len(call.arguments) + 1))(*starts)
        shape = (*call.blocks, *call.threads, call.shared_bytes)
        if call.shared_bytes > _DEFAULT_SHARED_BYTES:
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            allowed = checked(cu.cuFuncGetAttribute(limit, function))
            checked(cu.cuFuncSetAttribute(function, limit, max(allowed, call.shared_bytes)))

        arguments = (function, *shape, self.stream, ctypes.addressof(pointers) if call.arguments else 0, 0)

        def launch(_keeps_alive: object = (values, pointers)) -> None:
            checked(cu.cuLaunchKernel(*arguments))

        return launch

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
        """Lines loaded with evict_last would outlive a flush. GPUs without that policy refuse, harmlessly."""
        self.wait()
        cu.cuCtxResetPersistingL2Cache()

    def zero(self, address: int, size: int) -> None:
        checked(cu.cuMemsetD8Async(address, 0, size, self.stream))

    def read(self, address: int, layout: str) -> tuple[int, ...]:
        data = bytearray(struct.calcsize(layout))
        self.wait()
        checked(cu.cuMemcpyDtoH(data, address, len(data)))
        return struct.unpack(layout, data)

    def wait(self) -> None:
        checked(cu.cuStreamSynchronize(self.stream))

    def raise_any_fault(self) -> None:
        """After a kernel fault every call fails until the process ends."""
        checked(cu.cuCtxSynchronize())

    def close(self) -> None:
        self._free_scratch()
        checked(cu.cuDevicePrimaryCtxRelease(self.handle))
