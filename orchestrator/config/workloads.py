"""Loads a workload's YAML with its sources, and checks what can be checked without compiling."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import yaml

from orchestrator.config.files import load_mapping, reading, validated
from orchestrator.model.base import Aperture
from orchestrator.model.errors import InputError, suggest, unknown_value
from orchestrator.model.expressions import Expression, names_in
from orchestrator.model.rows import FIXED_COLUMNS
from orchestrator.model.work import GPU_NAMES
from orchestrator.model.workload import (
    CHECKING,
    ERRORS_ARGUMENT,
    PLACEHOLDER,
    STEADY,
    CommandWorkload,
    KernelWorkload,
    Workload,
)
from orchestrator.paths import CONF, WORKLOADS

_GIVEN_NAMES = ("footprint", "aperture", "cache_control", CHECKING, STEADY, *GPU_NAMES)
_RESERVED = {*FIXED_COLUMNS, *_GIVEN_NAMES, ERRORS_ARGUMENT, "zip", "exclude", "files", "id", "params"}
_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)
_FORMULA = re.compile(r"\{\s*(\w+)[^{}]*\}")
_MOST_FILE_BYTES = 4 * 2**20


def load_workload(path: Path) -> Workload:
    content = load_mapping(path)
    if isinstance(content.get("parameters"), dict):
        # `n: 4` is short for `n: {default: 4}`.
        content["parameters"] = {
            name: each if isinstance(each, dict) else {"default": each} for name, each in content["parameters"].items()
        }
    try:
        workload = _command(path, content) if "command" in content else _kernel(path, content)
        _check_names(workload)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return workload


def axes_of(workload: Workload) -> tuple[str, ...]:
    """The axes that change what the workload does. Sweeping any other would label equal runs differently."""
    used = workload.with_their_sources(_names_that_act(workload))
    return tuple(name for name in ("footprint", "aperture", *workload.parameters) if name in used)


def _kernel(path: Path, content: dict[str, Any]) -> KernelWorkload:
    workload = validated(KernelWorkload, content)
    source = _find(workload.source, path)
    files: dict[str, str] = {}
    pending = [(source.name, source)]
    origins: dict[str, Path] = {}
    while pending:
        name, file = pending.pop()
        files[name] = _text_of(file)
        for included in _LOCAL_INCLUDE.findall(files[name]):
            # A header that is not found may be a toolkit's, or behind an #if: NVRTC will say.
            if (header := (file.parent / included).resolve()).is_file():
                if origins.setdefault(included, header) != header:
                    raise InputError(f'"{included}" means both {origins[included]} and {header}. Rename one.')
                if included not in files:
                    pending.append((included, header))
    return workload.model_copy(update={"source": source.name, "files": files})


def _command(path: Path, content: dict[str, Any]) -> CommandWorkload:
    if isinstance(content["command"], str):
        raise InputError("command: write a list, as in [./app, --size, '{footprint}']. No shell splits it.")
    # YAML would turn 1.10 into 1.1, off into False and 010 into 8, so these are read again as text.
    typed = yaml.load(path.read_bytes(), yaml.BaseLoader)
    if isinstance(content["command"], list):
        content["command"] = list(map(_as_typed, content["command"], typed["command"]))
    if isinstance(content.get("env"), dict):
        content["env"] = dict(
            zip(typed["env"], map(_as_typed, content["env"].values(), typed["env"].values()), strict=False)
        )
    names = content.pop("files", [])
    files = {}
    for name in map(str, names if isinstance(names, list) else [names]):
        inside = posixpath.normpath(name)
        file = _find(name, path)
        files[file.name if inside.startswith(("/", "..")) else inside] = _text_of(file)
    return validated(CommandWorkload, content | {"files": files})


def _as_typed(value: Any, typed: Any) -> Any:
    if isinstance(value, dict) and list(value.values()) == [None]:  # {footprint} with no quotes around it.
        return "{" + str(*value) + "}"
    return value if isinstance(value, str) else typed


def _find(name: str, yaml_path: Path) -> Path:
    root = yaml_path.parent.parent
    folders = [WORKLOADS] if root == CONF else [yaml_path.parent, root, root.parent / "workloads", WORKLOADS]
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"'{name}' is not in {' or '.join(map(str, folders[:2]))}.")


def _text_of(file: Path) -> str:
    if file.stat().st_size > _MOST_FILE_BYTES:
        raise InputError(f"{file} is larger than the limit of 4 MiB for a file that travels to the nodes.")
    with reading(file):
        return file.read_text(encoding="utf-8-sig")


def _names_in_all(expressions: Iterable[Expression | tuple[Expression, ...] | None]) -> set[str]:
    flat = (one for each in expressions for one in (each if isinstance(each, tuple) else (each,)))
    return {name for expression in flat if expression is not None for name in names_in(expression)}


def _names_that_act(workload: Workload) -> set[str]:
    if isinstance(workload, CommandWorkload):
        texts = (*workload.command, *workload.env.values(), workload.kernel_name, workload.nvtx_include)
        return {match[1] for text in texts for match in PLACEHOLDER.finditer(str(text)) if match[1]} - {"files"}
    names = _names_in_all(workload.defines.values())
    for step in workload.steps().values():
        values = tuple(arg for arg in step.args or () if arg not in (*workload.buffers, ERRORS_ARGUMENT))
        names |= _names_in_all((values, step.blocks, step.threads, step.shared_bytes))
    for buffer in workload.buffers.values():
        names |= names_in(buffer.size) | {buffer.aperture} - set(get_args(Aperture))
    return names


def _check_names(workload: Workload) -> None:
    own = [*workload.parameters, *workload.let]
    for name in own:
        if name in _RESERVED or not name.isidentifier() or own.count(name) > 1:
            raise InputError(f"'{name}' is taken or is not a plain name. Choose another.")
    known = {*_GIVEN_NAMES, *own}
    for position, (name, expression) in enumerate(workload.let.items()):
        for later in names_in(expression) & set(list(workload.let)[position:]):
            raise InputError(f"let.{name} uses '{later}', which must be defined above it.")
    describing = [*workload.let.values(), *(each.that for each in workload.requires), workload.bytes_moved]
    offered = set(known)
    if isinstance(workload, KernelWorkload):
        describing += [workload.link_bytes, workload.repeat_when, *workload.expect.values()]
        offered |= {*workload.buffers, ERRORS_ARGUMENT}
        for name, buffer in workload.buffers.items():
            if buffer.aperture not in (places := (*get_args(Aperture), "aperture", *workload.parameters)):
                raise unknown_value(f"buffers.{name}.aperture", buffer.aperture, places)
        if workload.repeat and workload.repeat not in workload.parameters:
            raise unknown_value("repeat", workload.repeat, workload.parameters)
        if workload.self_timed:
            describing.append(workload.self_timed.accesses)
            if workload.self_timed.buffer not in workload.buffers:
                raise unknown_value("self_timed.buffer", workload.self_timed.buffer, workload.buffers)
    else:
        for text in map(str, (*workload.command, *workload.env.values())):
            if (match := _FORMULA.search(PLACEHOLDER.sub("", text))) and match[1] in known:
                raise InputError(f"{match[0]} is never filled in: braces hold one name. Work it out under let.")
    for name in sorted((_names_that_act(workload) | _names_in_all(describing)) - known):
        hint = suggest(name, sorted(offered))
        ways = f"""Declare it under parameters or let, or write "'{name}'" for the word itself."""
        raise InputError(f"'{name}' is not defined. {ways} {hint}".rstrip())
