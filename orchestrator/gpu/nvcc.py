"""Compiles with nvcc, which takes host code and host headers, and needs a host compiler for them."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from orchestrator.gpu.source import NAMES_FILE, Build, BuildError, KernelSource, Staged
from orchestrator.gpu.toolkit import header_folders, how_to_install, program

_TIME_LIMIT_S = 600
_NO_HOST_COMPILER = (
    "Host code and host headers need nvcc, and nvcc needs a host C++ compiler, which this machine lacks. Install g++ "
    "(`apt install g++`, `dnf install gcc-c++` or `conda install gxx`), or set NVCC_CCBIN to its path."
)


def nvcc_stamp(source: KernelSource) -> str:
    """nvcc's path and modification time, so that cached cubins are rebuilt when it changes."""
    path = program("nvcc", source.compute_capability)
    return f"{path} {Path(path).stat().st_mtime_ns}" if path else ""


def why_no_nvcc(source: KernelSource) -> str | None:
    """What to install, where nvcc cannot run here."""
    if not program("nvcc", source.compute_capability):
        return f"Host code and host headers need nvcc, and none for this GPU was found. {how_to_install('nvcc')}"
    is_named = any(option.startswith(("-ccbin", "--compiler-bindir")) for option in source.options)
    return None if is_named or os.environ.get("NVCC_CCBIN") or shutil.which("g++") else _NO_HOST_COMPILER


def build_with_nvcc(source: KernelSource, staged: Staged, addresses: Sequence[str]) -> Build:
    """Compiles a staged source's device code, or raises BuildError.

    nvcc has no call that gives a mangled name, so each is read from a pointer to it in the PTX.
    """
    # nvcc hands its options to a shell and splits them at commas, so the user's macros and paths stay out of them.
    folder = staged.scratch
    lines = [f"#define {define.replace('=', ' ', 1)}" for define in source.defines]
    lines += [f'#include "{staged.main}"', f'#line {len(source.names) + 1} "{NAMES_FILE}"']
    lines += (f'extern "C" {{ __device__ auto cachesweep_symbol_{at} = {each}; }}' for at, each in enumerate(addresses))
    (folder / "kernels.cu").write_text("\n".join(lines), encoding="utf-8")
    cubin = folder / "kernels.cubin"
    nvcc = str(program("nvcc", source.compute_capability))
    command = [nvcc, "--cubin", "--keep", "--disable-warnings", *staged.options, "kernels.cu"]
    for at, include_folder in enumerate(staged.include_folders):
        (folder / f"include{at}").symlink_to(include_folder)
        command.append(f"-Iinclude{at}")
    # After nvcc's own headers, which are the ones that match it.
    last = os.pathsep.join(filter(None, (os.environ.get("CPLUS_INCLUDE_PATH"), *header_folders())))
    env = os.environ | {"CPLUS_INCLUDE_PATH": last, "LC_ALL": "C"}
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIME_LIMIT_S
        )
    except subprocess.TimeoutExpired:
        raise BuildError(f"error: nvcc did not finish in {_TIME_LIMIT_S} s") from None
    except OSError as error:
        raise BuildError(f"error: nvcc did not start: {error}") from None
    ptx = "".join(path.read_text(errors="replace") for path in folder.glob("*.ptx"))
    if done.returncode or not cubin.exists():
        raise BuildError((done.stdout + done.stderr).decode(errors="replace"), ptx)
    symbols = dict(re.findall(r"\bcachesweep_symbol_(\d+) = (?:generic\()?([\w$]+)", ptx))
    return Build(cubin.read_bytes(), ptx, [symbols.get(str(at), "") for at in range(len(addresses))])
