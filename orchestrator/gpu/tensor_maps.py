"""The descriptors through which Hopper's tensor memory accelerator (TMA) copies tiles."""

import ctypes
from typing import NamedTuple

from cuda.bindings import driver as cu

from orchestrator.gpu.c_types import CType
from orchestrator.gpu.driver import checked

TENSOR_MAP_BYTES = 128
_MOST_BOX, _MOST_ELEMENT_STRIDE, _MOST_EXTENT, _MOST_STRIDE, _ALIGNMENT = 256, 8, 2**32, 2**40, 16
# The driver has no type for these, and copies the same bits.
_MOVED_AS = {"bool": "uint8", "int8": "uint8", "int16": "uint16"}


class TiledMap(NamedTuple):
    """The arguments of cuTensorMapEncodeTiled, innermost dimension first."""

    element: CType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes, of all dimensions but the first.
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    swizzle: int
    l2_promotion: int
    fills_with_nan: bool

    def mistake(self, buffer_bytes: int) -> str | None:
        """Why the driver would refuse this map, or None. It says more than the driver does, and needs no GPU."""
        rank = len(self.shape)
        if not len(self.box) == len(self.element_strides) == len(self.strides) + 1 == rank:
            return f"shape has {rank} dimensions, so box and element_strides need {rank} and strides {rank - 1}"
        for key, most in (("shape", _MOST_EXTENT), ("box", _MOST_BOX), ("element_strides", _MOST_ELEMENT_STRIDE)):
            if not all(1 <= each <= most for each in getattr(self, key)):
                return f"{key} is {list(getattr(self, key))}, but each must be from 1 to {most:,}"
        if any(stride % _ALIGNMENT or stride >= _MOST_STRIDE for stride in self.strides):
            return f"its strides are {list(self.strides)} bytes, but each must be a multiple of 16 below 2 ** 40"
        if self.swizzle not in (0, 32, 64, 128) or self.l2_promotion not in (0, 64, 128, 256):
            return "swizzle must be 0, 32, 64 or 128, and l2_promotion 0, 64, 128 or 256"
        row = self.box[0] * self.element.size
        if row % _ALIGNMENT or row > (self.swizzle or row):
            return f"a row of the box is {row} bytes, but must be a multiple of 16, and no more than a swizzle"
        if self.fills_with_nan and not self.element.is_float:
            return f"{self.element.name} has no NaN to fill with"
        steps = zip(self.shape[1:], self.strides, strict=True)
        reach = self.shape[0] * self.element.size + sum((count - 1) * stride for count, stride in steps)
        return f"it spans {reach:,} bytes, but its buffer has {buffer_bytes:,}" if reach > buffer_bytes else None

    def encoded(self, address: int) -> bytes:
        """The bytes of the CUtensorMap over the buffer at `address`."""
        name = _MOVED_AS.get(self.element.name, self.element.name).upper()
        swizzle = f"{self.swizzle}B" if self.swizzle else "NONE"
        promotion = f"L2_{self.l2_promotion}B" if self.l2_promotion else "NONE"
        fill = "NAN_REQUEST_ZERO_FMA" if self.fills_with_nan else "NONE"
        tensor_map = checked(
            cu.cuTensorMapEncodeTiled(
                getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{name}"),
                len(self.shape),
                address,
                [cu.cuuint64_t(each) for each in self.shape],
                # The driver refuses a null list even where it reads none of it.
                [cu.cuuint64_t(each) for each in self.strides or (0,)],
                [cu.cuuint32_t(each) for each in self.box],
                [cu.cuuint32_t(each) for each in self.element_strides],
                cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
                getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
                getattr(cu.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
                getattr(cu.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{fill}"),
            )
        )
        return ctypes.string_at(tensor_map.getPtr(), TENSOR_MAP_BYTES)
