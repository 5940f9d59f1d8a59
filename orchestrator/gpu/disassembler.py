"""Runs nvdisasm while the GPU works, and keeps what it found by the code's content."""

import contextlib
import hashlib
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from orchestrator.gpu.machine_code import MachineCode
from orchestrator.gpu.opcodes import ACCESSES
from orchestrator.gpu.sass import Instructions, lines_in, memory_instructions
from orchestrator.gpu.toolkit import program
from orchestrator.model.base import digest
from orchestrator.paths import cache_dir, keep_in_cache

_INSTRUCTION_BYTES = 16
_MOST_CODE_BYTES = 2**22  # A few seconds of nvdisasm.
_MOST_PROCESSES = 2
_CACHE_FORMAT = 1  # Raise it when `memory_instructions` changes.


class Disassembler:
    """Finds kernels' memory instructions in child processes. A thread would hold up the launches being timed."""

    def __init__(self) -> None:
        self._known: dict[MachineCode, Instructions] = {}
        self._waiting: list[MachineCode] = []
        self._runs: list[_Nvdisasm] = []
        self._has_hung = False

    def start(self, codes: Iterable[MachineCode]) -> None:
        """Queues code that is not in the cache for nvdisasm, and returns at once."""
        for code in codes:
            if code not in self._known:
                kept = _kept(code)
                self._known[code] = kept or {}
                if kept is None and len(code.text) <= _MOST_CODE_BYTES:
                    self._waiting.append(code)
        for run in [run for run in self._runs if not run.is_running]:
            self._collect(run, deadline=0)
        if len(self._runs) < _MOST_PROCESSES:
            self._start_waiting()

    def finish(self, patience_s: float) -> dict[MachineCode, Instructions]:
        """Waits, and gives the instructions of all code so far. Empty where nvdisasm refused it or was too slow."""
        self._start_waiting()
        deadline = time.monotonic() + patience_s
        while self._runs:
            self._collect(self._runs[0], deadline)
        return self._known

    def _collect(self, run: "_Nvdisasm", deadline: float) -> None:
        self._runs.remove(run)
        try:
            found = run.result(deadline)
        except subprocess.TimeoutExpired:
            self._has_hung, found = True, {}
        self._known |= found
        for code, instructions in found.items():
            keep_in_cache(_cache_path(code), json.dumps(instructions).encode())

    def _start_waiting(self) -> None:
        """One process for all, since starting nvdisasm takes as long as 20,000 instructions."""
        by_target = defaultdict(list)
        while self._waiting:
            by_target[self._waiting[-1].compute_capability].append(self._waiting.pop())
        for codes in by_target.values():
            if not self._has_hung and (nvdisasm := program("nvdisasm")):
                with contextlib.suppress(OSError):
                    self._runs.append(_Nvdisasm(nvdisasm, codes))


class _Nvdisasm:
    """One nvdisasm, on several kernels laid end to end."""

    def __init__(self, nvdisasm: str, codes: list[MachineCode]) -> None:
        self._codes = codes
        with contextlib.ExitStack() as stack:
            text, self._listing = (stack.enter_context(tempfile.NamedTemporaryFile()) for _ in range(2))
            text.writelines(code.text for code in codes)
            text.flush()
            command = [nvdisasm, "--binary", _target(codes[0].compute_capability), "--no-dataflow", text.name]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=self._listing, stderr=subprocess.DEVNULL
            )
            self._files = stack.pop_all()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def result(self, deadline: float) -> dict[MachineCode, Instructions]:
        with self._files, self._process:
            try:
                status = self._process.wait(max(0, deadline - time.monotonic()))
            finally:
                self._process.kill()
            self._listing.seek(0)
            lines = lines_in(self._listing.read().decode(errors="replace"))
        if status or _INSTRUCTION_BYTES * len(lines) != sum(len(code.text) for code in self._codes):
            return {}
        found, start = {}, 0
        for code in self._codes:
            end = start + len(code.text) // _INSTRUCTION_BYTES
            found[code], start = memory_instructions(lines[start:end]), end
        return found


def _target(compute_capability: int) -> str:
    """The `a` targets have every instruction of the plain ones. nvdisasm 13 reads Volta's code only as Turing's."""
    return f"SM{max(compute_capability, 75)}{'a' if compute_capability >= 90 else ''}"


def _cache_path(code: MachineCode) -> Path:
    reading = digest(_CACHE_FORMAT, list(ACCESSES), code.compute_capability)
    return cache_dir() / "instructions" / f"{reading}-{hashlib.sha256(code.text).hexdigest()}.json"


def _kept(code: MachineCode) -> Instructions | None:
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        return {opcode: int(count) for opcode, count in json.loads(_cache_path(code).read_bytes()).items()}
    return None
