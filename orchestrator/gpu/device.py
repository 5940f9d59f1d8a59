"""One GPU's context: its stream, its loaded kernels and the control of its caches."""

import ctypes
import struct
from collections.abc import Callable
from math import prod
from typing import Any

from cuda.bindings import driver as cu

from orchestrator.gpu.arguments import Call
from orchestrator.gpu.compiler import Compiled, Program, compiled, own_source
from orchestrator.gpu.driver import attribute, checked, device_of
from orchestrator.gpu.memory import allocate_on_gpu
from orchestrator.model.hardware import FLUSH_L2_MULTIPLE

Launch = Callable[[], None]

_HOLD_CYCLES = 30_000
_WAKE_CYCLES = 40_000_000
_DEFAULT_SHARED_BYTES = 48 * 1024


def harness_program(compute_capability: int) -> Program:
    files = {"harness.cu": own_source("harness.cu")}
    return Program("harness.cu", files, ("flush", "hold", "empty"), (), compute_capability)


class Device:
    def __init__(self, uuid: str) -> None:
        self.uuid = uuid
        self.handle = device_of(uuid)
        self.context = checked(cu.cuDevicePrimaryCtxRetain(self.handle))
        self.make_current()
        self.stream = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._modules: dict[tuple[object, ...], tuple[Compiled, dict[str, Any]]] = {}
        major, minor = (attribute(self.handle, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        _, self._harness = self.load(harness_program(10 * major + minor))

        size = FLUSH_L2_MULTIPLE * attribute(self.handle, "L2_CACHE_SIZE")
        scratch, self._free_scratch = allocate_on_gpu(size, self.handle, self.handle)
        self.zero(scratch, size)
        self._sms = attribute(self.handle, "MULTIPROCESSOR_COUNT")
        everywhere = (2 * self._sms, 1, 1), (1024, 1, 1)
        arguments = tuple(struct.pack("Q", value) for value in (scratch, size // 16, 0))
        self.flush = self.launcher(self._harness["flush"], Call(*everywhere, arguments=arguments))
        self.hold = self._holder(_HOLD_CYCLES)
        self.empty = self.empty_like(Call(*everywhere))

    def make_current(self) -> None:
        checked(cu.cuCtxSetCurrent(self.context))

    def load(self, program: Program) -> tuple[Compiled, dict[str, Any]]:
        key = (program.source, program.kernels, program.defines, *program.files.values())
        if key not in self._modules:
            binary = compiled(program)
            module = checked(cu.cuModuleLoadData(binary.cubin))
            functions = {
                name: checked(cu.cuModuleGetFunction(module, symbol.encode()))
                for name, symbol in binary.symbols.items()
            }
            self._modules[key] = binary, functions
        return self._modules[key]

    def launcher(self, function: Any, call: Call) -> Launch:
        """Packs the launch once, so that repeating it costs one driver call."""
        values = [ctypes.create_string_buffer(argument, len(argument)) for argument in call.arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (*call.blocks, *call.threads, call.shared_bytes)
        if call.shared_bytes > _DEFAULT_SHARED_BYTES:
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            allowed = checked(cu.cuFuncGetAttribute(limit, function))
            checked(cu.cuFuncSetAttribute(function, limit, max(allowed, call.shared_bytes)))

        def launch() -> None:
            # Naming `values` here keeps the memory behind `pointers` alive.
            checked(cu.cuLaunchKernel(function, *shape, self.stream, ctypes.addressof(pointers) if values else 0, 0))

        return launch

    def empty_like(self, call: Call) -> Launch:
        """With one block an SM at most: starting further blocks overlaps a real kernel's work, so it is no overhead."""
        return self.launcher(self._harness["empty"], Call((min(prod(call.blocks), self._sms), 1, 1), call.threads))

    def wake(self) -> None:
        """Works for long enough to bring an idle GPU's clocks up."""
        self._holder(_WAKE_CYCLES)()
        self.wait()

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

    def is_poisoned(self) -> bool:
        """After a kernel fault every call fails until the process ends."""
        return bool(cu.cuCtxSynchronize()[0] != cu.CUresult.CUDA_SUCCESS)

    def close(self) -> None:
        self._free_scratch()
        checked(cu.cuDevicePrimaryCtxRelease(self.handle))

    def _holder(self, cycles: int) -> Launch:
        call = Call((1, 1, 1), (1, 1, 1), arguments=(struct.pack("q", cycles),))
        return self.launcher(self._harness["hold"], call)
