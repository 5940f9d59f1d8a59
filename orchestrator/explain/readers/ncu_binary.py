"""`.ncu-rep` reports, and `.ncu-repz`, which is the same under zstd."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from orchestrator.explain.readers.files import LARGEST_FILE
from orchestrator.explain.replay import replay_of
from orchestrator.model.errors import InputError
from orchestrator.model.profile import Kernel, Profile

MAGIC = b"NVR\0"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK_BYTES = 2**24
# Field numbers in ncu's ProfilerReport.proto: two of BlockHeader, and one of its session details.
_SESSION_FIELD, _PAYLOAD_SIZE_FIELD, _COMMAND_LINE_FIELD = 3, 5, 11
_FIXED_WIDTHS = {1: 8, 5: 4}  # By protobuf's wire type.
_DUMP_SCRIPT = Path(__file__).with_name("ncu_binary_dump.py")
_LEAST_SECONDS = 30
_SLOWEST_BYTES_A_SECOND = 100_000


def decompressed(data: bytes) -> bytes:
    """Unpacks zstd data, and gives anything else back as it is."""
    if not data.startswith(_ZSTD_MAGIC):
        return data
    import pyarrow as pa  # Slow to load, and no sweep's worker comes here.

    chunks: list[bytes] = []
    try:
        with pa.input_stream(pa.py_buffer(data), compression="zstd") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                chunks.append(chunk)
                if len(chunks) * _CHUNK_BYTES > LARGEST_FILE + _CHUNK_BYTES:
                    raise InputError(f"unpacked, it is over the limit of {LARGEST_FILE / 1e9:g} GB.")
    except OSError as error:
        raise InputError(f"the compressed data is truncated or damaged: {error}.") from error
    return b"".join(chunks)


def read_report(data: bytes) -> Profile:
    """Reads a .ncu-rep. NVIDIA's library runs in a child: it can crash on a damaged one, and clashes with CUPTI."""
    try:
        commands = [command for header in _block_headers(data) for command in _command_lines(header)]
    except IndexError:
        raise InputError("the report is truncated or damaged: its blocks do not add up to its size.") from None
    with tempfile.TemporaryDirectory() as folder:
        # The library goes by the file's ending, and cannot read a pipe.
        report, dump = Path(folder, "input.ncu-rep"), Path(folder, "dump.json")
        report.write_bytes(data)
        command = [sys.executable, "-P", str(_DUMP_SCRIPT), str(report), str(dump)]
        limit = _LEAST_SECONDS + len(data) / _SLOWEST_BYTES_A_SECOND
        try:
            child = subprocess.run(command, capture_output=True, timeout=limit, check=False)
        except subprocess.TimeoutExpired as error:
            raise InputError(f"the report is damaged: ncu-report did not finish in {limit:.0f} s.") from error
        if child.returncode != 0:
            said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it crashed"
            raise InputError(f"the report is damaged, or ncu-report cannot read it: {said}.")
        content = json.loads(dump.read_bytes())
    kernels = [
        Kernel(launch["name"], launch["metrics"], tuple(launch["nvtx_ranges"]), id=str(number))
        for number, launch in enumerate(content["launches"])
    ]
    if not any(kernel.metrics for kernel in kernels):
        raise InputError(
            "the report holds no kernels. It is damaged, nothing was profiled, "
            "or it is newer than the ncu-report package (pip install -U ncu-report)."
        )
    return Profile(kernels, units=content["units"], replay=replay_of("\n".join(commands)))


def _block_headers(data: bytes) -> Iterator[dict[int, int | bytes]]:
    """Each block's header. Raises IndexError for a cut report, which the library would silently read in part."""
    at = len(MAGIC) + 4 + _length_at(data, len(MAGIC))
    while at < len(data):
        end = at + 4 + _length_at(data, at)
        header = _fields(data[at + 4 : end])
        size = header.get(_PAYLOAD_SIZE_FIELD)
        at = end + (size if isinstance(size, int) else 0)
        yield header
    if at != len(data):
        raise IndexError


def _command_lines(header: dict[int, int | bytes]) -> list[str]:
    """The ncu command line in a block's header, if it has one. NVIDIA's library does not give it."""
    session = header.get(_SESSION_FIELD)
    command = _fields(session).get(_COMMAND_LINE_FIELD) if isinstance(session, bytes) else None
    return [command.decode(errors="replace")] if isinstance(command, bytes) else []


def _length_at(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _fields(message: bytes) -> dict[int, int | bytes]:
    fields: dict[int, int | bytes] = {}
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 in _FIXED_WIDTHS:
            at += _FIXED_WIDTHS[key & 7]
            continue
        value, at = _varint(message, at)
        if key & 7 == 2:  # Text or a nested message, of `value` bytes.
            fields[key >> 3], at = message[at : at + value], at + value
        else:
            fields[key >> 3] = value
    return fields


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            break
    return value, at + place + 1
