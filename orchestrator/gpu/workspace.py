"""A GPU with the memory of every aperture that the current job uses, and the other GPUs of its site."""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator
from typing import Self

from orchestrator.gpu.device import Device
from orchestrator.gpu.driver import CudaError
from orchestrator.gpu.memory import Allocation, Arena, allocate_on_gpu, allocate_on_host
from orchestrator.model.hardware import Gpu, Route, Site

# Larger arenas go back after each job, since another GPU's worker may need the room for peer memory.
_MOST_KEPT_BYTES = 2**29
_EXIT_WAITS_S = (0.1, 0.3, 1, 3)

Arenas = dict[str, Arena]  # By aperture.


class Workspace:
    """A worker's GPU and its arenas. It lives from job to job, as making them costs more than hundreds of points."""

    def __init__(self, uuid: str) -> None:
        self.device = Device(uuid)
        self._route: Route | None = None  # The one that `arenas` serve.
        self._numa_node: int | None = None
        self._others: dict[int, Device] = {}  # By index. A GPU that is its own peer is here too.
        self._other_arenas: dict[Route, Arenas] = {}
        self.arenas = self._new_arenas(self.device, lambda: self._owner or self.device, lambda: self._numa_node)
        self.errors_word, self._free_errors_word = allocate_on_gpu(4, self.device.handle, self.device.handle)
        self.is_closed = False
        self.has_pinned_lines = True  # Whether L2 may hold lines that would outlive a flush.

    @property
    def _owner(self) -> Device | None:
        return None if not self._route or self._route.owner is None else self._others.get(self._route.owner)

    def move_to(self, site: Site) -> None:
        """Gets ready for a job at `site`: opens a context on its other GPUs, and takes its NUMA node for sysmem."""
        self.has_pinned_lines, self._route = True, site.route
        if site.host_numa_node not in (None, self._numa_node):
            self.arenas["sysmem"].release()
            self._numa_node = site.host_numa_node
        try:
            for gpu in site.others:
                self._others[gpu.index] = _once_free(gpu)
        finally:
            self.device.make_current()

    def device_of(self, route: Route) -> Device:
        """The GPU that launches on one of the site's routes."""
        return self._device_at(route.accessor)

    def arenas_of(self, route: Route) -> Arenas:
        """The memory of each aperture for one of the site's routes."""
        if route == self._route:
            return self.arenas
        if route not in self._other_arenas:
            owner = self._device_at(route.accessor if route.owner is None else route.owner)
            arenas = self._new_arenas(self.device_of(route), lambda: owner, lambda: route.host_numa_node)
            self._other_arenas[route] = arenas
        return self._other_arenas[route]

    @contextlib.contextmanager
    def working_on(self, device: Device) -> Iterator[None]:
        """Makes another GPU's context current, and the workspace's own again afterwards."""
        if device is self.device:
            yield
            return
        device.make_current()
        try:
            yield
        finally:
            self.device.make_current()

    @contextlib.contextmanager
    def with_own_memory(self) -> Iterator[Self]:
        """A copy with empty arenas, freed afterwards, for side work that must not move or grow a job's."""
        own = copy.copy(self)
        own.arenas = {aperture: Arena(arena.allocate) for aperture, arena in self.arenas.items()}
        try:
            yield own
        finally:
            self.device.wait()
            for arena in own.arenas.values():
                arena.release()

    def tidy(self, keep_bytes: int = _MOST_KEPT_BYTES) -> None:
        """Ends a job: releases the other GPUs' contexts, and frees peer memory and arenas above `keep_bytes`."""
        if self.is_closed:
            return
        for device in (self.device, *self._others.values()):
            with self.working_on(device):
                device.wait()
        for aperture, arena in self.arenas.items():
            if arena.size > keep_bytes or aperture == "peer":
                arena.release()
        while self._other_arenas:
            for arena in self._other_arenas.popitem()[1].values():
                arena.release()
        while self._others:
            self._others.popitem()[1].close()

    def close(self) -> None:
        """Leaves the GPU to a program under ncu, which needs the memory and in exclusive mode the only context."""
        if not self.is_closed:
            self.tidy(keep_bytes=0)
            self._free_errors_word()
            self.device.close()
        self.is_closed = True

    def flush(self) -> None:
        """Evicts everything from L2, and from the peer's L2 too where the site has one."""
        if self.has_pinned_lines:
            self.device.forget_priorities()
            self.has_pinned_lines = False
        if owner := self._owner:
            # Peer data is cached in its owner's L2, which our earlier launches must have reached first.
            self.device.wait()
            with self.working_on(owner):
                owner.forget_priorities()
                owner.flush()
                owner.wait()
        self.device.flush()

    def _device_at(self, index: int) -> Device:
        return self.device if self._route and index == self._route.accessor else self._others[index]

    def _new_arenas(self, accessor: Device, owner: Callable[[], Device], numa_node: Callable[[], int | None]) -> Arenas:
        def arena(allocate: Callable[[int], Allocation]) -> Arena:
            def in_context(size: int) -> Allocation:
                with self.working_on(accessor):
                    return allocate(size)

            return Arena(in_context)

        return {
            "device": arena(lambda size: allocate_on_gpu(size, accessor.handle, accessor.handle)),
            "peer": arena(lambda size: allocate_on_gpu(size, owner().handle, accessor.handle)),
            "sysmem": arena(lambda size: allocate_on_host(size, numa_node())),
        }


def _once_free(gpu: Gpu) -> Device:
    """Opens a context on a GPU. In exclusive mode it retries, while that GPU's own worker is still exiting."""
    for seconds in _EXIT_WAITS_S if gpu.exclusive else ():
        with contextlib.suppress(CudaError):
            return Device(gpu.uuid)
        time.sleep(seconds)
    return Device(gpu.uuid)
