"""Finds the parts of the CUDA toolkit, in NVIDIA's wheels or on the machine.

The wheels of CUDA 13 are always installed, and the cu12 extra, PyTorch or CuPy may add those of CUDA 12.
cuda.pathfinder takes what is loaded already or else the newest, so alone it would go by the order of imports.
"""

import contextlib
import ctypes
import os
import re
import runpy
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from cuda.bindings import __version__ as bindings_version
from cuda.pathfinder import find_nvidia_header_directory, load_nvidia_dynamic_lib

from orchestrator.model.wheels import why_unsuited_gpu

_BINDINGS_MAJOR = int(bindings_version.partition(".")[0])
_NVRTC_12 = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
_CUPTI = {12: "nvidia/cuda_cupti/lib/libcupti.so.12", 13: "nvidia/cu13/lib/libcupti.so.13"}
_RANGE_PROFILER_12 = "nvidia/cuda_cupti/include/cupti_range_profiler.h"  # From 12.6.80.
# For each part of the headers: a file in it, and its folder in the wheels of each CUDA.
_HEADERS = {
    "cudart": ("cuda_runtime.h", {12: "nvidia/cuda_runtime/include", 13: "nvidia/cu13/include"}),
    "crt": ("crt/host_defines.h", {12: "nvidia/cuda_nvcc/include", 13: "nvidia/cu13/include"}),
    "cccl": ("cuda/std/version", {12: "nvidia/cuda_cccl/include", 13: "nvidia/cu13/include/cccl"}),
}
_VERSION_TIMEOUT_S = 20


@cache
def cuda_major() -> int:
    """The CUDA whose NVRTC, CUPTI and headers we use: PyTorch's, or else CuPy's, or else that of cuda.bindings.

    A process then holds one of each, whichever of us loads it first.
    """
    if not (_installed(_NVRTC_12) and _installed(_RANGE_PROFILER_12)):
        return 13
    return 12 if (_pytorch_major() or _cupy_major() or _BINDINGS_MAJOR) == 12 else 13


def driver_major_needed() -> int:
    """The oldest CUDA that the driver may be for."""
    return max(cuda_major(), _BINDINGS_MAJOR)


@cache
def program(name: str, compute_capability: int | None = None) -> str | None:
    """The path of nvcc or nvdisasm. Given a GPU's compute capability, only of one that knows that GPU.

    CUDA 12 has no wheel of either, so there a toolkit on the machine comes first, and then CUDA 13's wheel.
    """
    majors = [cuda_major()]
    # A CUDA 12 driver cannot load what nvcc 13 makes. With no driver, nothing will be loaded here.
    if majors == [12] and (name != "nvcc" or _driver_major() != 12):
        majors.append(13)
    for major in majors:
        if compute_capability and major == 13 and why_unsuited_gpu(compute_capability, "13.0"):
            continue
        if major == 13 and (wheel := _installed(f"nvidia/cu13/bin/{name}")):
            return str(wheel)
        for path in _on_the_machine(name):
            release = _release_of(path)
            is_unsuited = compute_capability and why_unsuited_gpu(compute_capability, release)
            if release.startswith(f"{major}.") and not is_unsuited:
                return path
    return None


def how_to_install(name: str) -> str:
    """Tells the user how to get nvcc or nvdisasm, where `program` finds none."""
    if cuda_major() == 13:
        return f"Install it with pip install nvidia-cuda-{name}."
    return (
        f"CUDA 12 has no wheel of {name}. Install a CUDA 12 toolkit, or conda-forge's cuda-{name}=12.9, "
        "and name its folder in CUDA_HOME."
    )


@cache
def header_folders() -> tuple[str, ...]:
    """CUDA's own headers, and those of libcu++, CUB and Thrust.

    PyTorch brings only the runtime's for CUDA 12. CUDA 13's CCCL serves both, but its crt cannot stand in: that
    shares a folder with its runtime's headers, and nvcc 13 would then search the folder after CUDA 12's.
    """
    folders = []
    for part, (file, in_wheels) in _HEADERS.items():
        if found := _installed(f"{in_wheels[cuda_major()]}/{file}"):
            folders.append(str(found).removesuffix(f"/{file}"))
        elif part != "crt":
            folders.append(find_nvidia_header_directory(part))
    return tuple(dict.fromkeys(filter(None, folders)))


def cupti() -> ctypes.CDLL:
    """Loads CUPTI. Raises OSError where the only one would crash."""
    major = cuda_major()
    if major == 13 and (_driver_major() or 0) < 13 and _cupti_13_needs_a_driver():
        # Counter names can still be looked up, with the CUPTI of CUDA 12.
        if not _installed(_RANGE_PROFILER_12):
            raise OSError("CUPTI 13.2 needs NVIDIA driver 580 or later.")
        major = 12
    wheel = _installed(_CUPTI[major])
    if not wheel:
        return ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path)
    # CUPTI asks for these by a name with no version, and would get those of any toolkit in LD_LIBRARY_PATH.
    return _load(wheel, "libnvperf_*.so")


def _load(library: Path, helpers: str) -> ctypes.CDLL:
    """Loads this file and the helpers beside it, unless the process has another library of its name."""
    if (other := _loaded(library.name)) and not _loaded(str(library)):
        return other
    for helper in library.parent.glob(helpers):
        ctypes.CDLL(str(helper))
    return ctypes.CDLL(str(library))


def _loaded(name_or_path: str) -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):
        return ctypes.CDLL(name_or_path, mode=os.RTLD_NOLOAD)
    return None


def _installed(file: str) -> Path | None:
    return next((path.absolute() for folder in sys.path if os.access(path := Path(folder, file), os.R_OK)), None)


def _pytorch_major() -> int | None:
    """The CUDA that PyTorch was built for. It is read from a file, since importing PyTorch takes seconds."""
    file = _installed("torch/version.py")
    cuda = runpy.run_path(str(file)).get("cuda") if file else None
    return int(cuda.partition(".")[0]) if cuda else None


def _cupy_major() -> int | None:
    return next((major for major in (13, 12) if any(distributions(name=f"cupy-cuda{major}x"))), None)


def _cupti_13_needs_a_driver() -> bool:
    """Whether CUPTI is 13.2 or later, where any call overflows the stack or fails without a driver."""
    wheel = next(iter(distributions(name="nvidia-cuda-cupti")), None)
    return wheel is not None and int(wheel.version.split(".")[1]) >= 2


def _driver_major() -> int | None:
    """The newest CUDA that the driver runs, or None without one. cuda.bindings would take longer to say."""
    version = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000 or None


def _on_the_machine(name: str) -> Iterator[str]:
    named = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")))
    usual = sorted(Path("/usr/local").glob("cuda*"), reverse=True)
    for command in (*(f"{root}/bin/{name}" for root in named), name, *(f"{root}/bin/{name}" for root in usual)):
        if path := shutil.which(command):
            yield path


@cache
def _release_of(path: str) -> str:
    """A CUDA program's release, such as 12.9, or empty where it does not say."""
    try:
        done = subprocess.run([path, "--version"], capture_output=True, timeout=_VERSION_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    found = re.search(rb"release (\d+\.\d+)", done.stdout)
    return found[1].decode() if found else ""


# cuda.bindings and CuPy take the NVRTC that is loaded, so it must be before either compiles.
if cuda_major() == 12 and (_nvrtc := _installed(_NVRTC_12)):
    _load(_nvrtc, "libnvrtc-builtins.so.*")
