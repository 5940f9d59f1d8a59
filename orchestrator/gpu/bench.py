"""A GPU with the memory of every aperture that the current job uses."""

import contextlib
from collections.abc import Iterator

from orchestrator.gpu.device import Device
from orchestrator.gpu.memory import Arena, allocate_on_gpu, allocate_on_host
from orchestrator.model.hardware import Site

# Larger arenas go back after each job, since another GPU's worker may need the room for peer memory.
_MOST_KEPT_BYTES = 2**29


class Bench:
    def __init__(self, uuid: str) -> None:
        self.device = self._owner = Device(uuid)
        self._numa_node: int | None = None
        accessor = self.device.handle
        self.arenas = {
            "device": Arena(lambda size: allocate_on_gpu(size, accessor, accessor)),
            "peer": Arena(lambda size: allocate_on_gpu(size, self._owner.handle, accessor)),
            "sysmem": Arena(lambda size: allocate_on_host(size, self._numa_node)),
        }
        self.errors_word, _ = allocate_on_gpu(4, accessor, accessor)
        self._has_peer = False

    @contextlib.contextmanager
    def at(self, site: Site) -> Iterator[None]:
        if site.host_numa_node not in (None, self._numa_node):
            self.arenas["sysmem"].release()
            self._numa_node = site.host_numa_node
        if site.peer:
            self._owner, self._has_peer = Device(site.peer.uuid), True
            self.device.make_current()
        yield
        self.release(keep_bytes=_MOST_KEPT_BYTES)
        if self._has_peer:
            self.arenas["peer"].release()
            self._owner.close()
            self._owner, self._has_peer = self.device, False

    def release(self, keep_bytes: int = 0) -> None:
        self.device.wait()
        for arena in self.arenas.values():
            if arena.size > keep_bytes:
                arena.release()

    def flush(self) -> None:
        self.device.forget_priorities()
        if self._has_peer:
            # Peer data is cached in its owner's L2.
            self._owner.make_current()
            self._owner.forget_priorities()
            self._owner.flush()
            self._owner.wait()
            self.device.make_current()
        self.device.flush()
