"""Compiles kernels, which needs no GPU, and keeps the cubins. NVRTC goes first, and nvcc takes what it cannot."""

import base64
import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat
from pathlib import Path

from orchestrator.gpu.nvrtc import build_with_nvrtc, nvrtc_version
from orchestrator.gpu.ptx import KernelTraits, traits_of, variables_in
from orchestrator.gpu.source import SIGNATURE_HEADER, Build, BuildError, KernelSource, address_of, own_source, staged
from orchestrator.model.base import digest
from orchestrator.model.errors import InputError
from orchestrator.model.wheels import why_unsuited_gpu
from orchestrator.paths import cache_dir, keep_in_cache

__all__ = [
    "Compiled",
    "KernelSource",
    "compile_side_by_side",
    "compiled",
    "compiled_for_types",
    "nvrtc_version",
    "own_source",
]

_CACHE_FORMAT = 5
_MOST_AT_ONCE = 12
_TYPES_KERNEL = "cachesweep_types"


@dataclass(frozen=True)
class Compiled:
    """A cubin. The mappings go by the names that the source asked for."""

    cubin: bytes
    compiler: str
    symbols: dict[str, str]
    signatures: dict[str, str]  # Each kernel's parameters as `struct` codes; `x` is a struct or an enum.
    pointees: dict[str, str]  # Likewise, what each parameter points to.
    traits: dict[str, KernelTraits]
    has_cache_hints: bool


def compiled(source: KernelSource) -> Compiled:
    """A source's cubin, from the cache if it is there. Raises InputError where it does not compile."""
    result = _remembered(source, False)
    if isinstance(result, str):
        raise InputError(result)
    return result


def compile_side_by_side(sources: Iterable[KernelSource]) -> Iterator[object]:
    """Compiles in threads, and yields once for each source. `compiled` then has its cubin or its error."""
    with ThreadPoolExecutor(min(_MOST_AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        yield from pool.map(_remembered, sources, repeat(False))


def compiled_for_types(source: KernelSource) -> bytes:
    """A cubin whose debug information has the type of each of the source's names."""
    # Nothing that goes to ptxas changes a type, and some of it is refused beside -G.
    options = [option for option in source.options if not option.startswith(("-Xptxas", "--ptxas-options"))]
    options += ["--device-debug", f"--ptxas-options=--entry={_TYPES_KERNEL}"]
    text = f'{source.files[source.name]}\n\nextern "C" __global__ void {_TYPES_KERNEL}() {{}}'
    files, compiler = source.files | {source.name: text}, compiled(source).compiler
    result = _remembered(replace(source, files=files, options=tuple(options), compiler=compiler), True)
    if isinstance(result, str):
        raise InputError(result)
    return result.cubin


@lru_cache(maxsize=256)
def _remembered(source: KernelSource, is_for_types: bool) -> Compiled | str:
    """The cubin or the error message. Errors are cached too, or each point of a curve would compile again."""
    key = digest(_CACHE_FORMAT, vars(source), own_source(SIGNATURE_HEADER), nvrtc_version())
    path = cache_dir() / f"{key}.json"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        kept = json.loads(path.read_bytes())
        if kept.pop("stamp") == _stamp(source, kept["compiler"]):
            traits = {name: KernelTraits(*each) for name, each in kept["traits"].items()}
            return Compiled(**kept | {"cubin": base64.b64decode(kept["cubin"]), "traits": traits})
    try:
        result = _compile(source, is_for_types)
    except InputError as error:
        return str(error)
    encoded = {"cubin": base64.b64encode(result.cubin).decode(), "stamp": _stamp(source, result.compiler)}
    keep_in_cache(path, json.dumps(vars(result) | encoded).encode())
    return result


def _stamp(source: KernelSource, compiler: str) -> str:
    if compiler != "nvcc":
        return ""
    from orchestrator.gpu.nvcc import nvcc_stamp

    return nvcc_stamp(source)


def _compile(source: KernelSource, is_for_types: bool) -> Compiled:
    if unsuited := why_unsuited_gpu(source.compute_capability, nvrtc_version()):
        raise InputError(f"{unsuited}.")
    if is_for_types:
        # A template's parameter types are laid out only once it is instantiated.
        compiler, build = _build(source, list(map(address_of, source.kernels)))
        return Compiled(build.cubin, compiler, {}, {}, {}, {}, False)
    probes = [f"&cachesweep_probe<decltype(cachesweep_codes({address_of(name)}))>" for name in source.kernels]
    compiler, build = _build(source, [*map(address_of, source.names), *probes])
    symbols = dict(zip(source.names, build.symbols, strict=False))
    signatures, pointees, traits = {}, {}, {}
    found = traits_of(build.ptx, build.symbols[: len(source.kernels)])
    for name, own, probe in zip(source.kernels, found, build.symbols[len(source.names) :], strict=True):
        if not own:
            raise InputError(f"'{name}' of {source.name} is not a __global__ function with a body.")
        codes = "".join(chr(int(code)) for code in re.findall(r"Lc(\d+)E", probe))
        signatures[name], pointees[name], traits[name] = codes[: len(codes) // 2], codes[len(codes) // 2 :], own
    for name in source.variables:
        if symbols[name] not in variables_in(build.ptx):
            raise InputError(f"'{name}' of {source.name} is not a __constant__ or __device__ variable.")
    has_cache_hints = bool(re.search("evict_last|cache_hint", build.ptx))
    return Compiled(build.cubin, compiler, symbols, signatures, pointees, traits, has_cache_hints)


def _build(source: KernelSource, addresses: Sequence[str]) -> tuple[str, Build]:
    failure = None
    if source.compiler != "nvcc":
        try:
            with tempfile.TemporaryDirectory(prefix="cachesweep-") as folder:
                return "nvrtc", build_with_nvrtc(source, staged(source, Path(folder)), addresses)
        except BuildError as error:
            failure = error
    from orchestrator.gpu.compile_errors import explained
    from orchestrator.gpu.nvcc import build_with_nvcc, why_no_nvcc

    lack = "" if source.compiler == "nvrtc" else why_no_nvcc(source)
    if lack is not None:
        raise InputError(f"{explained(source, 'nvrtc', failure) if failure else ''}\n{lack}".strip())
    try:
        with tempfile.TemporaryDirectory(prefix="cachesweep-") as folder:
            return "nvcc", build_with_nvcc(source, staged(source, Path(folder)), addresses)
    except BuildError as error:
        raise InputError(explained(source, "nvcc", error)) from None
