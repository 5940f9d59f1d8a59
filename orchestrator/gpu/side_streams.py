"""Streams that leave a GPU's own stream at one event, and join it again when they end."""

from cuda.bindings import driver as cu

from orchestrator.gpu.driver import checked


class SideStream:
    """An extra stream for one flow of a transfer, timed from a start event that those of its GPU share."""

    def __init__(self, own_stream: cu.CUstream, start: cu.CUevent) -> None:
        self._own_stream, self._start = own_stream, start
        self.stream = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._end = checked(cu.cuEventCreate(0))

    def mark_start(self) -> None:
        """Records the start event in the GPU's own stream. Call it on one side stream of each GPU."""
        checked(cu.cuEventRecord(self._start, self._own_stream))

    def wait_for_start(self) -> None:
        """Holds this stream's later work until the start event."""
        checked(cu.cuStreamWaitEvent(self.stream, self._start, 0))

    def copy(self, target: int, source: int, size: int) -> None:
        """Queues a copy by a copy engine in this stream."""
        checked(cu.cuMemcpyAsync(target, source, size, self.stream))

    def mark_end(self) -> None:
        """Records this stream's end, and makes the GPU's own stream wait for it."""
        checked(cu.cuEventRecord(self._end, self.stream))
        checked(cu.cuStreamWaitEvent(self._own_stream, self._end, 0))

    def elapsed_ns(self) -> float:
        """The time from the start event to this stream's end. Wait for the GPU first."""
        return 1e6 * float(checked(cu.cuEventElapsedTime(self._start, self._end)))


def new_start_event() -> cu.CUevent:
    """A start event for the side streams of the current context to share."""
    return checked(cu.cuEventCreate(0))
