"""Which launches a GPU can make, worked out without one."""

from math import prod
from typing import NamedTuple

from orchestrator.gpu.cubin import KernelImage
from orchestrator.gpu.device import LaunchConfig
from orchestrator.gpu.memory import round_up
from orchestrator.gpu.ptx import KernelTraits
from orchestrator.model.hardware import reserved_shared_bytes

_WARP = 32
# An SM's registers are four files, and a warp takes its own from one of them.
_REGISTER_FILES, _REGISTERS_PER_FILE, _REGISTER_GRAIN = 4, 16384, 256


class SmLimits(NamedTuple):
    """What one SM holds at once."""

    threads: int
    blocks: int
    shared_kib: int


_BY_COMPUTE_CAPABILITY = {
    70: SmLimits(2048, 32, 96),
    72: SmLimits(2048, 32, 96),
    75: SmLimits(1024, 16, 64),
    80: SmLimits(2048, 32, 164),
    86: SmLimits(1536, 16, 100),
    87: SmLimits(1536, 16, 164),
    89: SmLimits(1536, 24, 100),
    90: SmLimits(2048, 32, 228),
    100: SmLimits(2048, 32, 228),
    103: SmLimits(2048, 32, 228),
    110: SmLimits(1536, 24, 228),
    120: SmLimits(1536, 24, 100),
    121: SmLimits(1536, 24, 100),
}
_MOST_SO_FAR = SmLimits(2048, 32, 256)  # So that an unknown GPU is refused nothing that it might do.


class GpuLimits:
    """The threads, registers and shared memory that a GPU has for a launch.

    `shared_bytes_per_sm` may be an upper bound, as it is for a declared GPU.
    """

    def __init__(self, compute_capability: int, sms: int, shared_bytes_per_sm: int) -> None:
        self._sms, self._sm = sms, _BY_COMPUTE_CAPABILITY.get(compute_capability, _MOST_SO_FAR)
        self._shared_bytes = min(shared_bytes_per_sm, 1024 * self._sm.shared_kib)
        self._reserved_bytes = reserved_shared_bytes(compute_capability)
        self._shared_grain = 128 if compute_capability >= 80 else 256

    def why_not_shared(self, dynamic_bytes: int, static_bytes: int = 0) -> str | None:
        """Why a block cannot have this much shared memory, or None if it can."""
        most = self._shared_bytes - self._reserved_bytes
        if dynamic_bytes + static_bytes <= most:
            return None
        own = f", and the kernel declares {static_bytes:,} more" * bool(static_bytes)
        return f"shared_bytes is {dynamic_bytes:,}{own}, but a block can have {most:,} ({most // 1024} KiB) on this GPU"

    def why_not(self, launch: LaunchConfig, image: KernelImage, traits: KernelTraits) -> str | None:
        """Why the driver would refuse this launch of a kernel, or None if it fits."""
        threads = prod(launch.threads)
        if traits.most_threads and threads > prod(traits.most_threads):
            return f"threads is {threads}, but its __launch_bounds__ allow {prod(traits.most_threads)}"
        if threads > (most := _WARP * _warps_by_registers(image)):
            way = "Use fewer threads, __launch_bounds__ or the option -maxrregcount"
            return f"threads is {threads}, but at {image.registers} registers each a block can have {most}. {way}"
        if any(count % each for count, each in zip(launch.blocks, traits.cluster, strict=False)):
            return f"blocks is {launch.blocks}, which is no multiple of its __cluster_dims__{tuple(traits.cluster)}"
        if reason := self.why_not_shared(launch.shared_bytes, image.static_shared_bytes):
            return reason
        if launch.cooperative and prod(launch.blocks) > self._sms * (each := self.blocks_per_sm(launch, image)):
            fit = f"this GPU holds {self._sms * each:,} of them at once ({each} * sms)"
            return f"a cooperative launch needs all of its {prod(launch.blocks):,} blocks resident, and {fit}"
        return None

    def blocks_per_sm(self, launch: LaunchConfig, image: KernelImage) -> int:
        """The occupancy: how many of the launch's blocks are resident on one SM at once."""
        warps = round_up(prod(launch.threads), _WARP) // _WARP
        shared = round_up(launch.shared_bytes + image.static_shared_bytes + self._reserved_bytes, self._shared_grain)
        most_warps = min(self._sm.threads // _WARP, _warps_by_registers(image))
        return min(self._sm.blocks, most_warps // warps, self._shared_bytes // max(shared, 1))


def _warps_by_registers(image: KernelImage) -> int:
    return _REGISTER_FILES * (_REGISTERS_PER_FILE // round_up(_WARP * max(image.registers, 1), _REGISTER_GRAIN))
