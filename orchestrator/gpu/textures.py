"""Texture objects over linear memory, which kernels read with tex1Dfetch."""

from typing import NamedTuple

from cuda.bindings import driver as cu

from orchestrator.gpu.c_types import TEXTURE_FORMATS
from orchestrator.gpu.driver import checked


class LinearTexture(NamedTuple):
    """The element type and extent of a texture over the start of a buffer."""

    dtype: str
    channels: int
    size: int  # In bytes.

    def mistake(self, buffer_bytes: int) -> str | None:
        """Why this texture cannot be made over a buffer of this size, or None."""
        if self.channels not in (1, 2, 4):
            return f"channels is {self.channels}, but must be 1, 2 or 4"
        return (
            f"it spans {self.size:,} bytes, but its buffer has {buffer_bytes:,}" if self.size > buffer_bytes else None
        )

    def created(self, address: int) -> int:
        """Makes the texture object over `address`, and gives its handle. `destroy_texture` frees it."""
        resource, sampling = cu.CUDA_RESOURCE_DESC(), cu.CUDA_TEXTURE_DESC()
        resource.resType = cu.CUresourcetype.CU_RESOURCE_TYPE_LINEAR
        linear = resource.res.linear
        linear.devPtr, linear.sizeInBytes, linear.numChannels = address, self.size, self.channels
        linear.format = getattr(cu.CUarray_format, f"CU_AD_FORMAT_{TEXTURE_FORMATS[self.dtype]}")
        sampling.flags = cu.CU_TRSF_READ_AS_INTEGER
        return int(checked(cu.cuTexObjectCreate(resource, sampling, None)))


def destroy_texture(handle: int) -> None:
    """Frees a texture object. No queued kernel may still use it."""
    checked(cu.cuTexObjectDestroy(handle))
