"""`.ncu-rep` reports."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.model.errors import InputError
from orchestrator.model.profile import Kernel, Profile

MAGIC = b"NVR\0"
_PAYLOAD_SIZE_FIELD = 5  # Of BlockHeader, in ncu's ProfilerReport.proto.
_DUMP_SCRIPT = Path(__file__).with_name("ncu_binary_dump.py")
_LEAST_SECONDS = 30
_SLOWEST_BYTES_A_SECOND = 100_000


def read_report(data: bytes) -> Profile:
    """NVIDIA's library runs in a child: it can crash on a damaged report, and it clashes with CUPTI."""
    if not _is_whole(data):
        raise InputError("the report is truncated or damaged: its blocks do not add up to its size.")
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
    return Profile(kernels, units=content["units"])


def _is_whole(data: bytes) -> bool:
    """Walks the blocks, because the library reads a cut report up to the cut and says nothing."""
    at = len(MAGIC) + 4 + _length_at(data, len(MAGIC))
    try:
        while at < len(data):
            end = at + 4 + _length_at(data, at)
            at = end + _payload_size(data[at + 4 : end])
    except IndexError:
        return False
    return at == len(data)


def _length_at(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _payload_size(block_header: bytes) -> int:
    at = 0
    while at < len(block_header):
        key, at = _varint(block_header, at)
        value, at = _varint(block_header, at)
        if key >> 3 == _PAYLOAD_SIZE_FIELD:
            return value
        if key & 7 == 2:  # A nested message, of `value` bytes.
            at += value
    return 0


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            break
    return value, at + place + 1
