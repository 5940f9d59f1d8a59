"""What a cubin says about its kernels' needs and code. Needs no GPU."""

import hashlib
import io
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

_REGISTER_COUNT, _SIZED_FORMAT = 0x2F, 4  # In the attributes of .nv.info.
_RESERVED_SHARED_BYTES = 1024


class KernelImage(NamedTuple):
    """One kernel of a cubin."""

    registers: int
    static_shared_bytes: int
    code: str  # A digest of its instructions and constants, without line numbers and names.


@lru_cache(maxsize=256)
def image_of(cubin: bytes, symbol: str, compute_capability: int) -> KernelImage:
    """Reads one kernel's registers, static shared memory and a digest of its code from a cubin."""
    elf: Any = ELFFile(io.BytesIO(cubin))
    sections = {section.name: section for section in elf.iter_sections()}
    symbols = [each.name for each in sections[".symtab"].iter_symbols()]
    counts = dict(struct.unpack("<II", value) for value in _attributes(sections[".nv.info"].data(), _REGISTER_COUNT))
    shared = sections[name]["sh_size"] if (name := f".nv.shared.{symbol}") in sections else 0
    if compute_capability >= 90:  # From Hopper on, the section begins with the system's share.
        shared = max(0, shared - _RESERVED_SHARED_BYTES)
    kernels = {name.removeprefix(".nv.constant0.") for name in sections if name.startswith(".nv.constant0.")}
    code = hashlib.sha256(str(shared).encode())
    for name, section in sections.items():
        is_of_another = name.rpartition(".")[2] in kernels - {symbol}
        if name.startswith((".text.", ".nv.constant", ".nv.global.init")) and not is_of_another:
            code.update(section.data())
    return KernelImage(counts[symbols.index(symbol)], shared, code.hexdigest())


def _attributes(info: bytes, wanted: int) -> Iterator[bytes]:
    at = 0
    while at < len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, at)
        end = at + 4 + (size if form == _SIZED_FORMAT else 0)
        if attribute == wanted:
            yield info[at + 4 : end]
        at = end
