"""The GPU's own start and end time of each kernel, from CUPTI's activity records. They need no permission.

cupti-python reads the same records, but each of its releases is tied to one CUPTI's layout of the whole record.
"""

import contextlib
import ctypes
import struct
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_size_t, c_uint32, c_void_p
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from orchestrator.gpu.device import HARNESS_PREFIX, MARK_KERNEL
from orchestrator.measure.cupti_api import call_plain

_CONCURRENT_KERNEL = 10
_FLUSH_FORCED = 1
_BUFFER_BYTES = 2**22
# The start of CUpti_ActivityKernel: start, end, contextId, correlationId and name. Versions add fields at the end.
RECORD_START = struct.Struct("<16xQQ12xI44xI8xQ")
_Requested = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_Completed = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class TracedKernel(NamedTuple):
    name: str
    start_ns: int
    end_ns: int
    context: int


class KernelTrace:
    """CUPTI takes one pair of callbacks for a process, so use `kernel_trace`."""

    def __init__(self) -> None:
        self._lent: dict[int, ctypes.Array[ctypes.c_char]] = {}
        self._spare: list[ctypes.Array[ctypes.c_char]] = []
        self._filled: list[tuple[int, int]] = []
        self._callbacks = _Requested(self._lend), _Completed(self._get_back)
        call_plain("ActivityRegisterCallbacks", *self._callbacks)

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[TracedKernel]]:
        """The list is filled at the end, in the order of launch. Wait for the GPU before leaving."""
        kernels: list[TracedKernel] = []
        call_plain("ActivityEnable", _CONCURRENT_KERNEL)
        try:
            yield kernels
        finally:
            call_plain("ActivityDisable", _CONCURRENT_KERNEL, may_fail=True)
            call_plain("ActivityFlushAll", _FLUSH_FORCED, may_fail=True)
            kernels += self._read()

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = self._spare.pop() if self._spare else ctypes.create_string_buffer(_BUFFER_BYTES)
        self._lent[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), len(buffer), 0

    def _get_back(self, _context: int, _stream: int, address: int, _size: int, valid_bytes: int) -> None:
        self._filled.append((address, valid_bytes))

    def _read(self) -> list[TracedKernel]:
        records: list[tuple[int, ...]] = []
        while self._filled:
            address, valid_bytes = self._filled.pop(0)
            buffer = self._lent.pop(address)
            records += _records_in(buffer, valid_bytes)
            self._spare.append(buffer)
        names = {pointer: ctypes.string_at(pointer).decode() for pointer in {record[-1] for record in records}}
        in_order = sorted(records, key=itemgetter(3))
        return [TracedKernel(names[name], start, end, context) for start, end, context, _, name in in_order]


def _records_in(buffer: "ctypes.Array[ctypes.c_char]", valid_bytes: int) -> Iterator[tuple[int, ...]]:
    """Only one kind of record is enabled, so all are as long as the first."""
    record, address = c_void_p(), ctypes.addressof(buffer)
    arguments = c_void_p(address), c_size_t(valid_bytes), ctypes.pointer(record)
    has_second = valid_bytes and all(call_plain("ActivityGetNextRecord", *arguments, may_fail=True) for _ in range(2))
    size = (record.value or 0) - address if has_second else max(valid_bytes, 1)
    kinds = memoryview(buffer).cast("B")[:valid_bytes:size]
    return (RECORD_START.unpack_from(buffer, size * at) for at, kind in enumerate(kinds) if kind == _CONCURRENT_KERNEL)


@cache
def kernel_trace() -> KernelTrace:
    return KernelTrace()


def marked_runs(kernels: Sequence[TracedKernel]) -> list[list[TracedKernel]]:
    """The kernels after each mark, up to the next kernel of the harness."""
    runs: list[list[TracedKernel]] = []
    is_inside = False
    for kernel in kernels:
        if kernel.name.startswith(HARNESS_PREFIX):
            if is_inside := kernel.name == MARK_KERNEL:
                runs.append([])
        elif is_inside:
            runs[-1].append(kernel)
    return runs


def busy_ns(kernels: Sequence[TracedKernel]) -> float:
    """How long any of them ran, so without the host's gaps between launches."""
    total = reached = 0
    for _, start, end, _ in sorted(kernels, key=itemgetter(1)):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return float(total)
