"""PyTorch and CuPy arrays in the memory of a point's aperture."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.gpu.memory import Allocation


@dataclass
class ApertureMemory:
    """Where the point that is being set up gets its memory."""

    allocate: "Callable[[int], Allocation] | None"  # None for device memory, which libraries have.
    bytes_lent: int = 0


CURRENT: ContextVar[ApertureMemory | None] = ContextVar("aperture", default=None)


def empty(shape: int | Sequence[int], dtype: Any) -> Any:
    """An array in the point's aperture: PyTorch's for a torch dtype, else CuPy's. Outside a sweep it is on the device.

    out = cachesweep.empty((rows, columns), torch.float16)
    """
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    is_torch = type(dtype).__module__ == "torch"
    library, aperture = import_module("torch" if is_torch else "cupy"), CURRENT.get()
    size = math.prod(sizes) * (dtype if is_torch else library.dtype(dtype)).itemsize
    if not (aperture and aperture.allocate and size > 0):
        return library.empty(sizes, dtype=dtype, device="cuda") if is_torch else library.empty(sizes, dtype)
    from orchestrator.operations.function.dlpack import LentBytes

    address, free = aperture.allocate(size)
    aperture.bytes_lent += size
    return library.from_dlpack(LentBytes(address, size, free)).view(dtype).reshape(sizes)


def place(array: Any) -> Any:
    """A contiguous copy in the point's aperture: a CUDA tensor of a tensor, and a CuPy array of a CuPy or NumPy array.

    x = cachesweep.place(torch.rand(n, device="cuda"))
    """
    copy = empty(array.shape, array.dtype)
    if hasattr(array, "requires_grad"):
        return copy.copy_(array.detach()).requires_grad_(array.requires_grad)
    copy[...] = import_module("cupy").asarray(array)
    return copy
