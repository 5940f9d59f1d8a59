"""Reads what a kernel workload's YAML refers to: its source, its headers and its arrays."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.gpu.c_types import DTYPES, TEXTURE_FORMATS
from orchestrator.model.base import digest
from orchestrator.model.errors import InputError, unknown_value
from orchestrator.model.expressions import Expression
from orchestrator.model.workload import WorkloadFile
from orchestrator.operations.kernel.arrays import MOST_MIB, Array, array_key, read_array
from orchestrator.operations.kernel.keys import Fill
from orchestrator.operations.kernel.placeholders import every_path
from orchestrator.operations.kernel.sources import with_its_headers

if TYPE_CHECKING:
    from orchestrator.operations.kernel.workload import KernelWorkload

_FROM_FILE = "size of the file"  # In place of a size that is left out, until the file is read.


def normalised(file: WorkloadFile) -> dict[str, Any]:
    """The content, with what the YAML may leave out or shorten written in full."""
    content = dict(file.content)
    for key in ("options", "include_paths", "before", "then"):
        if isinstance(content.get(key), str | dict):
            content[key] = [content[key]]
    if isinstance(buffers := content.get("buffers"), dict):
        content["buffers"] = {
            name: {"size": _FROM_FILE} | each if isinstance(each, dict) and each.get("file") else each
            for name, each in buffers.items()
        }
    if isinstance(variables := content.pop("globals", None) or {}, dict):
        fills = {name: v for name, v in variables.items() if isinstance(v, dict) and v.keys() & {"file", "random"}}
        content["globals"] = {name: value for name, value in variables.items() if name not in fills}
        content["global_fills"] = {}
        for name, each in fills.items():
            try:
                content["global_fills"][name] = file.validated(Fill, each)
            except InputError as error:
                raise InputError(f"globals.{name}.{error}") from None
    else:
        content["globals"] = variables
    return content


def sources_of(workload: "KernelWorkload", file: WorkloadFile) -> dict[str, Any]:
    """Reads the source and its headers, and gives the workload's fields that hold them."""
    source = file.find(workload.source).absolute()
    files, folders = with_its_headers(source, file), {}
    for text in workload.include_paths:
        for _, path in every_path(text, workload.parameters):
            if not (folder := file.folder / Path(path).expanduser()).is_dir():
                raise InputError(f"include_paths: {folder} is not a folder.")
            is_absolute = path.startswith(("/", "~"))
            folders[path] = os.path.normpath(folder) if is_absolute else os.path.relpath(folder, source.parent)
    found = with_its_headers(source, file, set(folders.values())) if folders else {}
    headers = {path: text for path, text in found.items() if path not in files}
    return {
        "source": source.name,
        "files": files,
        "folder": os.path.normpath(source.parent),
        "include_folders": folders,
        "headers": headers,
        "headers_digest": digest(headers) if headers else None,
    }


def data_of(workload: "KernelWorkload", file: WorkloadFile) -> dict[str, Any]:
    """Reads the .npy files, and gives the workload's fields that hold them.

    A buffer with a file gets NAME_length, and by default the file's size.
    """
    arrays: dict[str, Array] = {}
    lengths, buffers = dict[str, Expression](), dict(workload.buffers)
    for name, each in workload.tensor_maps.items():
        _check_dtype(f"tensor_maps.{name}", each.dtype)
    for name, texture in workload.textures.items():
        if texture.dtype not in TEXTURE_FORMATS:
            raise unknown_value(f"textures.{name}.dtype", texture.dtype, TEXTURE_FORMATS)
    for group, fills in (("buffers", workload.buffers), ("globals", workload.global_fills)):
        for name, fill in fills.items():
            if mistake := fill.mistake():
                raise InputError(f"{group}.{name}: {mistake}.")
            _check_dtype(f"{group}.{name}", fill.dtype)
            cases = []
            for scope, path in every_path(fill.file, workload.parameters) if fill.file else ():
                if (key := array_key(path, fill.dtype)) not in arrays:
                    bytes_left = MOST_MIB * 2**20 - sum(len(array.data) for array in arrays.values())
                    arrays[key] = read_array(file.find(os.path.expanduser(path)), fill.dtype, bytes_left)  # noqa: PTH111
                cases.append((" and ".join(f"{axis} == {value!r}" for axis, value in scope.items()), arrays[key]))
            if cases and group == "buffers":
                if f"{name}_length" in workload.let:
                    raise InputError(f"let.{name}_length: this name is taken by the length of {fill.file}.")
                lengths[f"{name}_length"] = _one_of([(case, array.length) for case, array in cases])
                if buffers[name].size == _FROM_FILE:
                    size = _one_of([(case, len(array.data)) for case, array in cases])
                    buffers[name] = buffers[name].model_copy(update={"size": size})
    digests = {key: array.digest for key, array in arrays.items()}
    return {"arrays": arrays, "array_digests": digests, "let": lengths | workload.let, "buffers": buffers}


def _check_dtype(key: str, dtype: str | None) -> None:
    if dtype is not None and dtype not in DTYPES:
        raise unknown_value(f"{key}.dtype", dtype, DTYPES)


def _one_of(cases: list[tuple[str, int]]) -> Expression:
    *others, (_, last) = cases
    return "".join(f"{value} if {case} else " for case, value in others if value != last) + str(last)
