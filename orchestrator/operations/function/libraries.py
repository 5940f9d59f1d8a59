"""The process-wide state of PyTorch, CuPy and NumPy. Nothing here imports a library that the user has not."""

import random
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any

_MOST_CACHED_BYTES = 2**31
# Under `torch`: what decides which kernels run. Each is an attribute, or a getter with its setter.
_TORCH_SETTINGS: dict[str, str | None] = {
    "get_default_dtype": "set_default_dtype",
    "get_default_device": "set_default_device",
    "is_grad_enabled": "set_grad_enabled",
    "are_deterministic_algorithms_enabled": "use_deterministic_algorithms",
    "is_autocast_enabled": "set_autocast_enabled",
    "get_autocast_dtype": "set_autocast_dtype",
    "get_float32_matmul_precision": "set_float32_matmul_precision",
    **{
        f"backends.cuda.{k}_sdp_enabled": f"backends.cuda.enable_{k}_sdp"
        for k in ("flash", "mem_efficient", "math", "cudnn")
    },
    **dict.fromkeys(f"backends.cudnn.{name}" for name in ("enabled", "benchmark", "deterministic", "allow_tf32")),
    **dict.fromkeys(f"backends.cuda.matmul.allow_{kind}_reduced_precision_reduction" for kind in ("fp16", "bf16")),
    "backends.cuda.matmul.allow_fp16_accumulation": None,
    **dict.fromkeys(f"backends.{part}fp32_precision" for part in ("", "cuda.matmul.", "cudnn.", "cudnn.conv.")),
}
_COMPILER_CONFIGS = ("torch._dynamo.config", "torch._inductor.config")
WITH_SETTINGS = ("torch", *_COMPILER_CONFIGS)
_defaults: dict[str, object] = {}


def settings() -> dict[str, object]:
    """PyTorch's current settings, which a script may have set and a function sent on its own would lose."""
    found: dict[str, object] = {
        name: sys.modules[name].save_config() for name in _COMPILER_CONFIGS if name in sys.modules
    }
    for getter in _TORCH_SETTINGS if "torch" in sys.modules else ():
        if (value := _torch_setting(getter)) is not None:
            found[getter] = value
    return found


def note_defaults() -> None:
    """Remembers the settings to go back to. Call it right after a module of WITH_SETTINGS is imported."""
    _defaults.update(settings() | _defaults)


def restore_defaults() -> None:
    """Undoes what earlier functions have set."""
    _apply({})


def start_point(wanted: Mapping[str, object]) -> None:
    """Gives every set-up the same settings, random numbers and compiler state, whatever ran before."""
    _apply(wanted)
    random.seed(0)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(0)
    if cupy := sys.modules.get("cupy"):
        cupy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)  # torch.manual_seed takes longer than most calls.
        torch.cuda.manual_seed(0)
        # ncu's range holds only the calling thread's launches.
        torch.autograd.set_multithreading_enabled(False)
        # Otherwise a second size gets a kernel for dynamic shapes, and a ninth silently runs uncompiled.
        if "torch._dynamo" in sys.modules:
            torch.compiler.reset()


def allocated_bytes() -> int:
    """The GPU memory of the PyTorch and CuPy arrays that exist now."""
    return _pools()[0]


def free_cached(every_byte: bool) -> None:
    """Gives the libraries' cached GPU memory back. Without `every_byte`, up to 2 GiB stays for the next point."""
    if torch := sys.modules.get("torch"):
        torch.clear_autocast_cache()
    if every_byte or _pools()[1] > _MOST_CACHED_BYTES:
        if torch:
            torch.cuda.empty_cache()
        if cupy := sys.modules.get("cupy"):
            cupy.get_default_memory_pool().free_all_blocks()


def _pools() -> tuple[int, int]:
    """The bytes that the libraries' allocators have handed out, and those that they hold."""
    used = held = 0
    if (torch := sys.modules.get("torch")) and (stats := torch.cuda.memory_stats_as_nested_dict()):
        used, held = (stats[name]["all"]["current"] for name in ("requested_bytes", "reserved_bytes"))
    if cupy := sys.modules.get("cupy"):
        pool = cupy.get_default_memory_pool()
        used, held = used + pool.used_bytes(), held + pool.total_bytes()
    return used, held


def _apply(wanted: Mapping[str, object]) -> None:
    for name, value in (_defaults | dict(wanted)).items():
        if name not in _COMPILER_CONFIGS:
            if _torch_setting(name) != value:
                _set_torch_setting(name, value)
        elif (config := import_module(name)).save_config() != value:
            config.load_config(value)


def _torch_function(path: str) -> Any:
    found = attrgetter(path)(import_module("torch"))
    return partial(found, "cuda") if "autocast" in path else found


@cache
def _reader_of(getter: str) -> Callable[[], object]:
    owner, _, attribute = getter.rpartition(".")
    reader: Callable[[], object] = (
        _torch_function(getter) if _TORCH_SETTINGS[getter] else partial(getattr, _torch_function(owner), attribute)
    )
    return reader


def _torch_setting(getter: str) -> object:
    """A setting's value. None where this PyTorch lacks it, or refuses it once the newer API for it was used."""
    try:
        return _reader_of(getter)()
    except (AttributeError, RuntimeError):
        return None


def _set_torch_setting(getter: str, value: object) -> None:
    if setter := _TORCH_SETTINGS[getter]:
        _torch_function(setter)(value)
    else:
        owner, _, attribute = getter.rpartition(".")
        setattr(_torch_function(owner), attribute, value)
