"""Fills memory on the GPU itself, so that doing it before every series of runs costs about one pass over it."""

import struct
from typing import NamedTuple

from orchestrator.gpu.c_types import CType
from orchestrator.gpu.compiler import KernelSource, own_source
from orchestrator.gpu.device import HARNESS_PREFIX, Device, LaunchConfig
from orchestrator.model.base import digest

_THREADS, _BYTES_PER_BLOCK, _MOST_BLOCKS = 256, 4096, 4096
_KERNELS = ("tile", "integers", "permutation", "floats")
_WORD = 2**64


class Repeated(NamedTuple):
    """Bytes that are cut or repeated to the size of what they fill."""

    key: str  # Equal keys stand for equal data.
    data: bytes


class Random(NamedTuple):
    """Seeded values, between `first` and `second` where uniform, and with that mean and deviation where normal."""

    distribution: str
    element: CType
    seed: int
    first: float = 0
    second: float = 1


FillContents = Repeated | Random


def fill_source(compute_capability: int) -> KernelSource:
    """The kernels that fill memory with a repeated pattern or with random values."""
    kernels = tuple(HARNESS_PREFIX + name for name in _KERNELS)
    return KernelSource("fill.cu", {"fill.cu": own_source("fill.cu")}, kernels, (), compute_capability)


def fill(device: Device, address: int, size: int, contents: FillContents) -> None:
    """Queues a kernel on the device's stream that writes `contents` to `size` bytes at `address`."""
    values: tuple[float, ...]
    if isinstance(contents, Repeated):
        kernel, values = "tile", (size, device.copy_of(contents.key, contents.data), len(contents.data))
    else:
        kernel, values = _generator(contents, size // contents.element.size)
        if rest := size % contents.element.size:
            device.zero(address + size - rest, rest)
    binary, functions = device.load(fill_source(device.compute_capability))
    codes = binary.signatures[HARNESS_PREFIX + kernel]
    arguments = tuple(struct.pack(code, value) for code, value in zip(codes, (address, *values), strict=True))
    blocks = min(size // _BYTES_PER_BLOCK + 1, _MOST_BLOCKS)
    device.launcher(functions[HARNESS_PREFIX + kernel], LaunchConfig((blocks, 1, 1), (_THREADS, 1, 1), 0, arguments))()


def _generator(random: Random, count: int) -> tuple[str, tuple[float, ...]]:
    element, first, second = random.element, random.first, random.second
    seed = int(digest(random.seed), 16)  # So that near seeds give unrelated values.
    if random.distribution == "permutation":
        return "permutation", (count, element.size, seed, max(2, (count - 1).bit_length()))
    if not element.is_float:
        return "integers", (count, element.size, seed, int(first) % _WORD, (int(second) - int(first)) % _WORD)
    is_normal = random.distribution == "normal"
    return "floats", (count, ord(element.code), seed, is_normal, first, second if is_normal else second - first)
