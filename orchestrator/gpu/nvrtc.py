"""Compiles with NVRTC: quick, and needs no host compiler, but takes no host code."""

import re
from collections.abc import Sequence
from typing import Any

from cuda.bindings import nvrtc

from orchestrator.gpu.source import Build, BuildError, KernelSource, Staged
from orchestrator.gpu.toolkit import header_folders

_INCLUDED_NAME = re.compile(r'#\s*include\s*[<"](?:[^>"\n]*/)?([^>"\n]+)')


def nvrtc_version() -> str:
    """The release of the loaded NVRTC, such as `13.0`."""
    _, major, minor = nvrtc.nvrtcVersion()
    return f"{major}.{minor}"


def build_with_nvrtc(source: KernelSource, staged: Staged, addresses: Sequence[str]) -> Build:
    """Compiles a staged source, or raises BuildError. `addresses` are the expressions whose symbols are wanted."""
    handle = _checked(nvrtc.nvrtcCreateProgram(staged.main.read_bytes(), bytes(staged.main), 0, [], []))
    try:
        for address in addresses:
            _checked(nvrtc.nvrtcAddNameExpression(handle, address.encode()))
        words = [*staged.options, *(f"--define-macro={define}" for define in source.defines)]
        words += [f"--include-path={folder}" for folder in staged.include_folders]
        # Finding the toolkit takes time that the built-in workloads need not spend.
        own = {path.rpartition("/")[2] for path in source.files}
        if any(name not in own for text in source.files.values() for name in _INCLUDED_NAME.findall(text)):
            words += [f"--include-path={folder}" for folder in header_folders()]
        options = [word.encode() for word in words]
        if nvrtc.nvrtcCompileProgram(handle, len(options), options)[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise BuildError(_text(handle, "ProgramLog"))
        symbols = [_checked(nvrtc.nvrtcGetLoweredName(handle, address.encode())).decode() for address in addresses]
        return Build(_read(handle, "CUBIN"), _text(handle, "PTX"), symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(handle)


def _text(handle: Any, part: str) -> str:
    return _read(handle, part).decode(errors="replace").strip("\0\n ")


def _read(handle: Any, part: str) -> bytes:
    data = b" " * _checked(getattr(nvrtc, f"nvrtcGet{part}Size")(handle))
    _checked(getattr(nvrtc, f"nvrtcGet{part}")(handle, data))
    return bytes(data)


def _checked(returned: tuple[Any, ...]) -> Any:
    if returned[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise BuildError(f"error: NVRTC gave {returned[0].name}")
    return returned[1] if len(returned) > 1 else None
