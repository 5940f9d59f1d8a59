"""Takes one kernel's machine code out of a cubin.

A library's cubin has thousands of sections, and pyelftools would take a second to find one of them.
"""

import re
import struct
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

_ELF64 = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<8xB31xQI8xHH")  # ABI version, section table, flags, sections, and the section of names.
_SECTION = struct.Struct("<I20xQQI20x")  # Name, offset, size and link.
_IN_FIRST_SECTION = 0xFFFF
_CODE_SECTION = re.compile(rb"(?<=\0)\.text\.([^\0]+)")


class MachineCode(NamedTuple):
    """The machine code of one kernel, with the functions that the compiler placed inside it."""

    compute_capability: int
    text: bytes


class Cubin:
    """An index of the kernels in a cubin. It keeps no reference to `image`. Raises ValueError for other data."""

    def __init__(self, image: memoryview, keeps_code: bool = True) -> None:
        if image[: len(_ELF64)] != _ELF64:
            raise ValueError("not a 64-bit ELF file")
        try:
            abi, table, flags, count, names = _HEADER.unpack_from(image)
            _, _, extended_count, extended_names = _SECTION.unpack_from(image, table)
            self._table = bytes(image[table : table + (count or extended_count) * _SECTION.size])
            names = extended_names if names == _IN_FIRST_SECTION else names
            _, start, size, _ = _SECTION.unpack_from(self._table, names * _SECTION.size)
        except (struct.error, OverflowError) as error:
            raise ValueError("a damaged ELF file") from error
        self._names = bytes(image[start : start + size])
        self._compute_capability: int = (flags >> 8 if abi >= 8 else flags) & 0xFF
        self._image = bytes(image) if keeps_code else b""

    @cached_property
    def symbols(self) -> dict[str, int]:
        """Each function's mangled name, and where the name of its section starts."""
        return {each[1].decode(errors="replace"): each.start() for each in _CODE_SECTION.finditer(self._names)}

    def code_of(self, symbol: str) -> MachineCode | None:
        """A kernel's machine code. None where the cubin has no such kernel, or its code was not kept."""
        start, size = self._places.get(self.symbols.get(symbol, -1), (0, 0))
        text = self._image[start : start + size]
        return MachineCode(self._compute_capability, text) if 0 < len(text) == size else None

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        whole = len(self._table) - len(self._table) % _SECTION.size
        return {name: (start, size) for name, start, size, _ in _SECTION.iter_unpack(self._table[:whole])}


def same_code(symbol: str, cubins: Iterable[Cubin]) -> MachineCode | None:
    """The symbol's code, if it is the same in all of them."""
    codes = (cubin.code_of(symbol) for cubin in cubins)
    first = next(codes, None)
    return first if first and all(code == first for code in codes) else None
