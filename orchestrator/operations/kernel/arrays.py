"""Arrays from .npy files, which travel to the nodes inside their workload."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from orchestrator.model.errors import InputError

MOST_MIB = 64  # Of a workload's arrays together. Each batch carries them.


class Array(NamedTuple):
    """The values of a .npy file, as little-endian bytes in C order."""

    dtype: str  # Empty for records and complex numbers, which are taken as bytes.
    length: int
    digest: str
    data: bytes


def array_key(file: str, dtype: str | None) -> str:
    """The key of a file's array in its workload. One file may be converted to several dtypes."""
    return f"{file} as {dtype}" if dtype else file


def read_array(path: Path, dtype: str | None, bytes_left: int) -> Array:
    """Reads a .npy file and converts it to `dtype`. `bytes_left` is what the workload's arrays may still take."""
    import numpy as np

    try:
        # Mapped, so that nothing is unpickled, and nothing read before its size is known.
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError, EOFError, SyntaxError, OverflowError) as error:
        raise InputError(f"{path} is not a .npy file of numbers ({error}). Write it with numpy.save.") from None
    if values.dtype.kind not in "biufcV" or not values.nbytes:
        raise InputError(f"{path} holds {values.size:,} of {values.dtype}, and no numbers.")
    is_plain = values.dtype.kind in "biuf" and values.itemsize <= 8
    if dtype and not is_plain:
        raise InputError(f"{path} holds {values.dtype}, which is passed as bytes. Leave dtype out.")
    wanted = np.dtype("uint16" if dtype == "bfloat16" else dtype or values.dtype).newbyteorder("<")
    if values.size * wanted.itemsize > bytes_left:
        raise InputError(
            f"{path} takes this workload's arrays past the limit of {MOST_MIB} MiB that can travel to the nodes. "
            "Use `random`, a `setup` kernel, or a smaller file, which is repeated to fill its buffer."
        )
    with np.errstate(all="ignore"):
        if dtype == "bfloat16":
            bits = values.astype("<f4").view("<u4")
            converted = np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(wanted)
        else:
            converted = values.astype(wanted)
            is_kept = (
                np.isinf(converted) == np.isinf(values) if wanted.kind == "f" and is_plain else converted == values
            )
            if dtype and not is_kept.all():
                raise InputError(f"{path} holds {values[~is_kept][0]}, which does not fit {dtype}.")
    data = converted.tobytes("C")
    return Array(dtype or wanted.name * is_plain, values.size, hashlib.sha256(data).hexdigest()[:32], data)
