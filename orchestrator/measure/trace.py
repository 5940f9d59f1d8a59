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
from orchestrator.model.outcome import is_transfer

_MEMCPY, _MEMSET, _CONCURRENT_KERNEL, _PEER_MEMCPY = 1, 2, 10, 22
_FLUSH_FORCED = 1
_BUFFER_BYTES, _MOST_RECORD_BYTES = 2**22, 4096
_BUFFERS_ARE_ZEROED = 5
# The start of CUpti_ActivityKernel: start, end, contextId, correlationId and name. Versions add fields at the end.
RECORD_START = struct.Struct("<16xQQ12xI44xI8xQ")
_GRAPH_NODE = struct.Struct("<144xQ")
# The direction, start, end, contextId and correlationId of each kind of transfer.
_TRANSFERS = {
    **dict.fromkeys((_MEMCPY, _MEMSET), struct.Struct("<4xB11xQQ4xI4xI")),
    _PEER_MEMCPY: struct.Struct("<4xB11xQQ4xI20xI"),
}
_DIRECTIONS = {1: " HtoD", 2: " DtoH", 8: " DtoD", 9: " HtoH", 10: " PtoP"}
_Requested = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_Completed = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class TraceError(Exception):
    """The trace does not hold the runs that were launched."""


class TracedKernel(NamedTuple):
    """One kernel launch, memcpy or memset, with the GPU's timestamps."""

    name: str
    start_ns: int
    end_ns: int
    context: int
    is_in_graph: bool = False

    @property
    def is_transfer(self) -> bool:
        return is_transfer(self.name)


class KernelTrace:
    """Records launches. CUPTI takes one pair of buffer callbacks for a process, so use `kernel_trace`."""

    def __init__(self) -> None:
        self._lent: dict[int, ctypes.Array[ctypes.c_char]] = {}
        self._spare: list[ctypes.Array[ctypes.c_char]] = []
        self._filled: list[tuple[int, int]] = []
        self._record_bytes: dict[int, int] = {}  # By kind.
        self._callbacks = _Requested(self._lend), _Completed(self._get_back)
        call_plain("ActivityRegisterCallbacks", *self._callbacks)
        # Or CUPTI would clear the whole of a buffer for each recording, which takes longer than a short one.
        is_zeroed = ctypes.pointer(c_size_t(1)), ctypes.pointer(ctypes.c_uint8(1))
        call_plain("ActivitySetAttribute", _BUFFERS_ARE_ZEROED, *is_zeroed, may_fail=True)

    @contextlib.contextmanager
    def recording(self, with_transfers: bool = False) -> Iterator[list[TracedKernel]]:
        """Gives a list that gets the launches inside it, in order, on leaving. Wait for the GPU before that."""
        kernels: list[TracedKernel] = []
        kinds = (_CONCURRENT_KERNEL, *(_TRANSFERS if with_transfers else ()))
        try:
            for kind in kinds:
                call_plain("ActivityEnable", kind)
            yield kernels
        finally:
            for kind in kinds:
                call_plain("ActivityDisable", kind, may_fail=True)
            call_plain("ActivityFlushAll", _FLUSH_FORCED, may_fail=True)
            kernels += self._read()

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = self._spare.pop() if self._spare else ctypes.create_string_buffer(_BUFFER_BYTES)
        self._lent[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), len(buffer), 0

    def _get_back(self, _context: int, _stream: int, address: int, _size: int, valid_bytes: int) -> None:
        self._filled.append((address, valid_bytes))

    def _read(self) -> list[TracedKernel]:
        records: list[tuple[int, int, TracedKernel]] = []
        names: dict[int, str] = {}
        while self._filled:
            address, valid_bytes = self._filled.pop(0)
            buffer = self._lent.pop(address)
            for kind, at in self._records_in(buffer, valid_bytes):
                if kind == _CONCURRENT_KERNEL:
                    start, end, context, order, pointer = RECORD_START.unpack_from(buffer, at)
                    name = names.get(pointer) or names.setdefault(pointer, ctypes.string_at(pointer).decode())
                    record = TracedKernel(name, start, end, context, _GRAPH_NODE.unpack_from(buffer, at) != (0,))
                else:
                    direction, start, end, context, order = _TRANSFERS[kind].unpack_from(buffer, at)
                    name = "memset" if kind == _MEMSET else f"memcpy{_DIRECTIONS.get(direction, '')}"
                    record = TracedKernel(name, start, end, context)
                records.append((order, start, record))  # A graph's launches share one place in the order.
            ctypes.memset(buffer, 0, min(len(buffer), valid_bytes + _MOST_RECORD_BYTES))
            self._spare.append(buffer)
        return [record for _, _, record in sorted(records)]

    def _records_in(self, buffer: "ctypes.Array[ctypes.c_char]", valid_bytes: int) -> Iterator[tuple[int, int]]:
        """The kind and offset of each record in a buffer. CUPTI is asked only once how long a kind is."""
        view, address, at = memoryview(buffer).cast("B"), ctypes.addressof(buffer), 0
        while at < valid_bytes:
            if (kind := view[at]) == _CONCURRENT_KERNEL or kind in _TRANSFERS:
                yield kind, at
            if not kind or kind not in self._record_bytes:
                record = c_void_p(address + at)
                arguments = c_void_p(address), c_size_t(valid_bytes), ctypes.pointer(record)
                if not call_plain("ActivityGetNextRecord", *arguments, may_fail=True):
                    return
                self._record_bytes[kind] = (record.value or 0) - address - at
            at += self._record_bytes[kind]


@cache
def kernel_trace() -> KernelTrace:
    """This process's one KernelTrace."""
    return KernelTrace()


def marked_runs(kernels: Sequence[TracedKernel]) -> list[list[TracedKernel]]:
    """Splits a trace into timed runs: the kernels after each mark, up to the next kernel of the harness."""
    runs: list[list[TracedKernel]] = []
    mark = None
    for kernel in kernels:
        if kernel.name.startswith(HARNESS_PREFIX):
            if mark := (kernel if kernel.name == MARK_KERNEL else None):
                runs.append([])
        elif mark:
            if kernel.context != mark.context and not kernel.is_transfer:  # It would be timed, but not counted.
                raise TraceError('The call launches on another GPU or context. The point\'s GPU is "cuda" or "cuda:0".')
            runs[-1].append(kernel)
    return runs


def busy_ns(kernels: Sequence[TracedKernel]) -> float:
    """The time in which at least one of these kernels ran, so without the host's gaps between launches."""
    total = reached = 0
    for _, start, end, *_ in sorted(kernels, key=itemgetter(1)):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return float(total)
