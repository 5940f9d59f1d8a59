"""Opens the files that users hand over."""

import re
from pathlib import Path

from charset_normalizer import from_bytes

from orchestrator.model.errors import InputError

LARGEST_FILE = 2_000_000_000
# Tables of digits and quotes look like noise to an open-ended search, so it gets a short list.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
# A terminal paste keeps a colour code but often loses its escape byte.
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|\[[0-9;]{1,12}m(?!\w*\])")
_OTHER_KINDS = {
    b"\x1f\x8b": "a gzip archive. Unpack it first",
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"SQLite format": "an SQLite database. For an nvprof one, run: nvprof --import-profile FILE --csv",
    b"NVIDIA Tegra Profiler": "an Nsight Systems report, which holds no cache counters",
    b"\x7fELF": "a program. Profile it with ncu first",
    b"\x89PNG": "an image",
    b"%PDF": "a PDF",
    b"PAR1": "a Parquet file. For a sweep's results, run: cachesweep report SWEEP",
}


class UnreadableFileError(InputError):
    """A file that cannot be read. `why` is the message without the file's name."""

    def __init__(self, path: Path, why: str) -> None:
        super().__init__(f"{path}: {why}")
        self.why = why


def read_bytes(path: Path) -> bytes:
    """The content of a file or pipe. Raises UnreadableFileError where it is missing, empty or too large."""
    try:
        if path.exists() and not (path.is_file() or path.is_fifo()):
            raise UnreadableFileError(path, f"is {'a folder' if path.is_dir() else 'a device'}, not a file.")
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise UnreadableFileError(
                path,
                f"{size / 1e9:.1f} GB is over the limit of {LARGEST_FILE / 1e9:g} GB. Export fewer kernels or metrics.",
            )
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableFileError(path, f"{error.strerror}.") from error
    if not data:
        raise UnreadableFileError(path, "the file is empty.")
    return data


def decode(data: bytes) -> str:
    """The text of a file, without colour codes. The error does not name the file."""
    for signature, kind in _OTHER_KINDS.items():
        if data.startswith(signature):
            raise InputError(f"this is {kind}.")
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=0.5)
    # By score alone, a short paste with an arrow in it ranks as cp1252.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    if match is None:
        raise InputError("this is a binary file of an unknown kind, or damaged text.")
    text = str(match).replace("\ufeff", "").replace("\xa0", " ")  # Web pages paste no-break spaces.
    if not text or text.isspace():
        raise InputError("the file is empty.")
    return _TERMINAL_CODE.sub("", text) if "\x1b" in text or "[0m" in text or "[4m" in text else text
