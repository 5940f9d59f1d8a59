"""Compiles kernels with NVRTC, which needs no GPU, and keeps the cubins."""

import base64
import contextlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from orchestrator.model.base import digest
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.model.workload import KernelWorkload
from orchestrator.paths import cache_dir, keep_in_cache

_SIGNATURE_HEADER = "cachesweep_signature.cuh"


@dataclass(frozen=True)
class Program:
    source: str
    files: dict[str, str]
    kernels: tuple[str, ...]
    defines: tuple[str, ...]
    compute_capability: int

    @classmethod
    def of(cls, workload: KernelWorkload, evaluator: Evaluator) -> "Program":
        values = {name: evaluator.value(expression) for name, expression in workload.defines.items()}
        steps = (workload, workload.setup, workload.check)
        return cls(
            workload.source,
            workload.files,
            tuple(step.kernel for step in steps if step),
            tuple(f"{name}={int(v) if isinstance(v, bool) else v}" for name, v in values.items()),
            evaluator.count("compute_capability"),
        )


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    symbols: dict[str, str]
    signatures: dict[str, str]  # Each kernel's parameters as `struct` codes; `x` is one we cannot pass.


def nvrtc_version() -> str:
    _, major, minor = nvrtc.nvrtcVersion()
    return f"{major}.{minor}"


def compiled(program: Program) -> Compiled:
    path = cache_dir() / f"{digest(vars(program), own_source(_SIGNATURE_HEADER), nvrtc_version())}.json"
    with contextlib.suppress(OSError, ValueError):
        kept = json.loads(path.read_bytes())
        return Compiled(base64.b64decode(kept["cubin"]), kept["symbols"], kept["signatures"])
    result = _compile(program)
    keep_in_cache(path, json.dumps(vars(result) | {"cubin": base64.b64encode(result.cubin).decode()}).encode())
    return result


@cache
def own_source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _compile(program: Program) -> Compiled:
    headers = program.files | {_SIGNATURE_HEADER: own_source(_SIGNATURE_HEADER)}
    # Appended, so that NVRTC's line numbers stay the user's.
    text = f'{headers.pop(program.source)}\n\n#include "{_SIGNATURE_HEADER}"\n'
    handle = _checked(
        nvrtc.nvrtcCreateProgram(
            text.encode(),
            program.source.encode(),
            len(headers),
            [header.encode() for header in headers.values()],
            [name.encode() for name in headers],
        )
    )
    try:
        probes = {name: f"cachesweep::probe<decltype(cachesweep::codes_of(&{name}))>" for name in program.kernels}
        for expression in (*probes, *probes.values()):
            _checked(nvrtc.nvrtcAddNameExpression(handle, expression.encode()))
        options = [option.encode() for option in _options(program)]
        if nvrtc.nvrtcCompileProgram(handle, len(options), options)[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise InputError(_explain_failure(program, _read(handle, "ProgramLog")))

        def lowered(expression: str) -> str:
            return str(_checked(nvrtc.nvrtcGetLoweredName(handle, expression.encode())).decode())

        return Compiled(
            _read(handle, "CUBIN"),
            {name: lowered(name) for name in probes},
            {
                name: "".join(chr(int(code)) for code in re.findall(r"Lc(\d+)E", lowered(probe)))
                for name, probe in probes.items()
            },
        )
    finally:
        nvrtc.nvrtcDestroyProgram(handle)


def _options(program: Program) -> list[str]:
    options = [f"--gpu-architecture=sm_{program.compute_capability}", "--std=c++17", "--generate-line-info"]
    options += [f"--define-macro={define}" for define in program.defines]
    if any(re.search(r"#\s*include\s*<", text) for text in program.files.values()):
        folders = (find_nvidia_header_directory(library) for library in ("cudart", "cccl"))
        options += [f"--include-path={folder}" for folder in folders if folder]
    return options


def _explain_failure(program: Program, raw_log: bytes) -> str:
    log = raw_log.decode(errors="replace").strip("\0\n ")
    missing = re.search(r'__nv_name_map\(\d+\): error: identifier "(\w+)" is undefined', log)
    if missing and not re.search(rf"^{re.escape(program.source)}\(\d+\): .*error", log, re.MULTILINE):
        return f"{program.source} has no kernel named '{missing[1]}'."
    own_errors = log.partition("__nv_name_map")[0].strip() or log
    settings = " ".join((f"sm_{program.compute_capability}", *program.defines))
    return f"{program.source} does not compile ({settings}):\n{own_errors}"


def _read(handle: Any, part: str) -> bytes:
    data = b" " * _checked(getattr(nvrtc, f"nvrtcGet{part}Size")(handle))
    _checked(getattr(nvrtc, f"nvrtcGet{part}")(handle, data))
    return bytes(data)


def _checked(returned: tuple[Any, ...]) -> Any:
    if returned[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise InputError(f"NVRTC refused the kernel: {returned[0].name}")
    return returned[1] if len(returned) > 1 else None
