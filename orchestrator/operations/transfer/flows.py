"""The copies of one stream, and their buffers."""

import struct
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestrator.gpu.device import Device, LaunchConfig, Launcher
from orchestrator.gpu.memory import Arena, round_up
from orchestrator.gpu.side_streams import SideStream
from orchestrator.operations.transfer.workload import ELEMENT_BYTES

_BUFFER_ALIGNMENT = 4096
_SET_UP_THREADS, _LEAST_THREADS = 1024, 64
_KERNELS = {1: ("copy", 4), 2: ("exchange", 0.5)}  # By legs, with the elements that a thread takes at a time.


class ArenaSlice(NamedTuple):
    """A place in an arena. Its address changes when the arena grows."""

    arena: Arena
    offset: int

    @property
    def address(self) -> int:
        return self.arena.address + self.offset


class Layout:
    """Places buffers one after another. Growing an arena moves it, so addresses are read only at a launch."""

    def __init__(self) -> None:
        self._used: Counter[Arena] = Counter()

    @property
    def size(self) -> int:
        """The bytes of all its buffers, in every arena."""
        return self._used.total()

    def add(self, arena: Arena, size: int) -> ArenaSlice:
        """Places a buffer after those already in its arena. Nothing is allocated until `reserve`."""
        buffer = ArenaSlice(arena, self._used[arena])
        self._used[arena] += round_up(size, _BUFFER_ALIGNMENT)
        return buffer

    def reserve(self) -> None:
        """Grows each arena to hold its buffers."""
        for arena, size in self._used.items():
            arena.reserve(size)


class CopyShape(NamedTuple):
    """A launch shape to try for the kernel that copies."""

    threads: int  # Of a block, if the kernel has its GPU to itself.
    loops: bool  # A block an SM that loops over the buffer, or else as many blocks as it takes.


class Leg(NamedTuple):
    """One direction of a flow, with the buffers that it copies from and to."""

    direction: str
    source: ArenaSlice
    target: ArenaSlice
    first_element: int  # Where its data starts in the test pattern, so that no two legs copy the same.


@dataclass(frozen=True)
class Flow:
    """One direction of a route, or both where one kernel does them. Its device's context must be current."""

    gpu: int  # The one whose rate it counts towards.
    legs: tuple[Leg, ...]
    size: int
    device: Device
    kernels: dict[str, Any]
    side_stream: SideStream
    routes_of_gpu: int  # Their kernels must all be resident, or they would run in turn.
    repeats: int

    def fill(self) -> None:
        """Queues kernels that give each source its pattern, and zero each target."""
        for _, source, target, first in self.legs:
            self._over_all("fill", source.address, target.address, self.size // ELEMENT_BYTES, first)

    def verify(self, is_wrong: int) -> None:
        """Queues kernels that set the word at the address `is_wrong` if a target lacks its source's pattern."""
        for leg in self.legs:
            self._over_all("verify", leg.target.address, self.size // ELEMENT_BYTES, leg.first_element, is_wrong)

    def copies(self, total: int, shape: CopyShape | None) -> list[Launcher]:
        """Launchers that move `total` bytes: whole copies, then a part of one. With no shape, by a copy engine."""
        whole, rest = divmod(total, self.size)
        return [self._copy(self.size, shape)] * whole + [self._copy(rest, shape)] * bool(rest)

    def _copy(self, size: int, shape: CopyShape | None) -> Launcher:
        addresses = [buffer.address for leg in self.legs for buffer in (leg.source, leg.target)]
        if not shape:
            source, target = addresses
            return lambda: self.side_stream.copy(target, source, size)
        count, (kernel, a_thread) = size // ELEMENT_BYTES, _KERNELS[len(self.legs)]
        threads = max(_LEAST_THREADS, shape.threads >> (self.routes_of_gpu - 1).bit_length())
        blocks = -(-count // int(threads * a_thread))
        if shape.loops or self.routes_of_gpu > 1:
            blocks = min(blocks, self.device.sms)
        arguments = words(*addresses, count, *[self.repeats] * (kernel == "exchange"))
        call = LaunchConfig((blocks, 1, 1), (threads, 1, 1), arguments=arguments)
        return self.device.launcher(self.kernels[kernel], call, self.side_stream.stream)

    def _over_all(self, kernel: str, *arguments: int) -> None:
        call = LaunchConfig((self.device.sms, 1, 1), (_SET_UP_THREADS, 1, 1), arguments=words(*arguments))
        self.device.launcher(self.kernels[kernel], call)()


def words(*values: int) -> tuple[bytes, ...]:
    """Packs kernel arguments of 64 bits or fewer."""
    return tuple(struct.pack("Q", value) for value in values)
