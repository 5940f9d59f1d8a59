"""A GPU with the memory of every aperture that the current job uses."""

from orchestrator.gpu.device import Device
from orchestrator.gpu.memory import Arena, allocate_on_gpu, allocate_on_host
from orchestrator.model.hardware import Site

# Larger arenas go back after each job, since another GPU's worker may need the room for peer memory.
_MOST_KEPT_BYTES = 2**29


class Workspace:
    """It lives from job to job, since a context and its memory cost more than hundreds of points."""

    def __init__(self, uuid: str) -> None:
        self.device = self._owner = Device(uuid)
        self._numa_node: int | None = None
        accessor = self.device.handle
        self.arenas = {
            "device": Arena(lambda size: allocate_on_gpu(size, accessor, accessor)),
            "peer": Arena(lambda size: allocate_on_gpu(size, self._owner.handle, accessor)),
            "sysmem": Arena(lambda size: allocate_on_host(size, self._numa_node)),
        }
        self.errors_word, self._free_errors_word = allocate_on_gpu(4, accessor, accessor)
        self._has_peer = self.is_closed = False
        self.has_pinned_lines = True  # Whether L2 may hold lines that would outlive a flush.

    def move_to(self, site: Site) -> None:
        self.has_pinned_lines = True
        if site.host_numa_node not in (None, self._numa_node):
            self.arenas["sysmem"].release()
            self._numa_node = site.host_numa_node
        if site.peer:
            try:
                self._owner, self._has_peer = Device(site.peer.uuid), True
            finally:
                self.device.make_current()

    def tidy(self, keep_bytes: int = _MOST_KEPT_BYTES) -> None:
        """After a job: leaves the peer's GPU, and gives large arenas back."""
        if self.is_closed:
            return
        self.device.wait()
        for aperture, arena in self.arenas.items():
            if arena.size > keep_bytes or aperture == "peer":
                arena.release()
        if self._has_peer:
            self._owner.close()
            self._owner, self._has_peer = self.device, False

    def close(self) -> None:
        """Leaves the GPU to a program under ncu, which needs the memory and in exclusive mode the only context."""
        if not self.is_closed:
            self.tidy(keep_bytes=0)
            self._free_errors_word()
            self.device.close()
        self.is_closed = True

    def flush(self) -> None:
        if self.has_pinned_lines:
            self.device.forget_priorities()
            self.has_pinned_lines = False
        if self._has_peer:
            # Peer data is cached in its owner's L2, which our earlier launches must have reached first.
            self.device.wait()
            self._owner.make_current()
            self._owner.forget_priorities()
            self._owner.flush()
            self._owner.wait()
            self.device.make_current()
        self.device.flush()
