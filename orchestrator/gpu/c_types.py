"""C++ types, as far as giving them a value needs."""

import struct
from collections.abc import Mapping
from typing import NamedTuple


class CType(NamedTuple):
    """A C++ type. A number or pointer has a `code`, an array a `length`, an enum `enumerators`, a struct `members`."""

    name: str
    size: int
    code: str = ""  # As `struct` has it, and `E` for bfloat16.
    element: "CType | None" = None  # Of an array, or of a pointer to numbers.
    length: int = 0
    enumerators: Mapping[str, int] | None = None
    members: "tuple[StructMember, ...]" = ()
    is_const: bool = False  # Known only for a variable.

    @property
    def is_float(self) -> bool:
        return self.code in ("e", "E", "f", "d")

    def packed(self, value: float) -> bytes:
        """A number as the bytes of this type. Raises ValueError where it does not fit."""
        try:
            if self.code == "E":
                (bits,) = struct.unpack("I", struct.pack("=f", value))
                return struct.pack("H", (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)  # To the nearest, ties to even.
            return struct.pack(f"={self.code}", int(value) if not self.is_float and value == int(value) else value)
        except (struct.error, OverflowError):
            raise ValueError(f"is {value}, which does not fit the kernel's {self.name}") from None


class StructMember(NamedTuple):
    """A member of a struct. Its place is in bits, since it may be a bit-field."""

    name: str
    start_bit: int
    bits: int
    type: CType


_INTEGERS = {"b": "int8", "B": "uint8", "h": "int16", "H": "uint16", "i": "int32", "I": "uint32", "q": "int64"}
_NAMES = _INTEGERS | {"Q": "uint64", "?": "bool", "e": "float16", "E": "bfloat16", "f": "float32", "d": "float64"}
SCALARS = {code: CType(name, struct.calcsize(code.replace("E", "e")), code) for code, name in _NAMES.items()}
DTYPES = {each.name: each for each in SCALARS.values()}
POINTER = CType("pointer", 8, "P")
# The types that a texture can hold, as the driver names them.
TEXTURE_FORMATS = {
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
    "float16": "HALF",
    "float32": "FLOAT",
}
