"""Cuts a compiler's log down to its first errors, each starting at the user's file and line."""

import re
from typing import NamedTuple

from orchestrator.gpu.ptx import source_lines
from orchestrator.gpu.source import NAMES_FILE, BuildError, KernelSource

_MOST_ERRORS, _MOST_WIDTH = 3, 240
# As CUDA's front end, the host's preprocessor and ptxas write them.
_FRONT_END = re.compile(r"(?P<file>\S.*?)\((?P<line>\d+)\): (?:catastrophic )?error(?: #[\w-]+)?: (?P<text>.*)")
_PREPROCESSOR = re.compile(r"(?P<file>\S.*?):(?P<line>\d+):(?:\d+:)? (?:fatal )?error: (?P<text>.*)")
_ASSEMBLER = re.compile(r"ptxas .*?, line (?P<line>\d+); (?:error|fatal) *: (?P<text>.*)")
_UNPLACED = re.compile(r".*?\b(?:error|fatal)\b *: *(?P<text>.*)", re.IGNORECASE)
# The places that led to an error inside a library's header.
_INSTANTIATED_AT = re.compile(r"at line (?P<line>\d+) of (?P<file>\S.*?)\s*$", re.MULTILINE)
_INCLUDED_FROM = re.compile(r"(?:In file included| +) from (?P<file>\S.*?):(?P<line>\d+)[,:]")
_MISSING_HEADER = re.compile(r'open source file "(.+?)"|(\S+): No such file or directory')


class _Error(NamedTuple):
    file: str
    line: int
    text: str


def explained(source: KernelSource, compiler: str, failure: BuildError) -> str:
    """The message for a failed build: its first errors with the user's lines, the options, and any known fix."""
    errors = list(dict.fromkeys(_errors_in(source, failure))) or [_Error("", 0, failure.log.strip() or "no message")]
    own = [error for error in errors if error.file not in (NAMES_FILE, "__nv_name_map")]
    if not own and errors[0].file == NAMES_FILE and errors[0].line <= len(source.names):
        return _about_name(source, errors[0])
    if not own and "non-__global__" in errors[0].text:  # NVRTC numbers these lines in its own way.
        name = errors[0].text.rpartition("&")[2].strip(' "')
        return f"'{name}' of {source.name} is not a __global__ function."
    shown = (own or errors)[:_MOST_ERRORS]
    lines = [line for error in shown for line in _worded(source, error)]
    settings = " ".join((source.architecture, *(f"-D{define}" for define in source.defines), *source.options))
    more = f", with {len(own) - len(shown):,} more errors" * (len(own) > len(shown))
    lines.append(f"{source.name} does not compile ({compiler} {settings}){more}.")
    if compiler == "nvcc" and (missing := _MISSING_HEADER.search(shown[0].text)):
        lines.append(f"Add the folder that holds {missing[1] or missing[2]} to include_paths.")
    for macro in source.undefined:
        if f'"{macro}" is undefined' in failure.log:
            lines.append(f"{macro} is false, so it is left undefined. For 0, write {macro}: int(...) under defines.")
    return "\n".join(lines)


def _errors_in(source: KernelSource, failure: BuildError) -> list[_Error]:
    errors, callers, in_ptx = [], [], source_lines(failure.ptx)
    # A message runs from a line that starts at the margin to the next such line.
    for message in re.split(r"\n(?=\S)", failure.log):
        if message.startswith("In file included"):
            callers = [(each["file"], int(each["line"])) for each in _INCLUDED_FROM.finditer(message)]
        elif found := _ASSEMBLER.match(message):
            errors.append(_at_users_line(source, in_ptx.get(int(found["line"]), []), found["text"]))
        elif found := _FRONT_END.match(message) or _PREPROCESSOR.match(message):
            callers += [(each["file"], int(each["line"])) for each in _INSTANTIATED_AT.finditer(message)]
            errors.append(_at_users_line(source, [(found["file"], int(found["line"])), *callers], found["text"]))
            callers = []
        elif (found := _UNPLACED.match(message)) and not errors:
            errors.append(_Error("", 0, found["text"]))
    return errors


def _at_users_line(source: KernelSource, places: list[tuple[str, int]], text: str) -> _Error:
    """The error at the first of `places` that is in the user's files. They go from the error outwards."""
    for at, (file, line) in enumerate(places):
        # Line tables hold the user's names with a folder before them.
        if own := max((path for path in source.files if f"/{file}".endswith(f"/{path.lstrip('/')}")), default=""):
            inside = f" (in {places[0][0].rpartition('/')[2]}, line {places[0][1]})" * bool(at)
            return _Error(file if file in source.files else own, line, text + inside)
    return _Error(*places[0], text) if places else _Error("", 0, text)


def _worded(source: KernelSource, error: _Error) -> list[str]:
    place = f"{error.file}({error.line})" if error.file else source.name
    code = source.files.get(error.file, "").split("\n")[error.line - 1 : error.line]
    lines = [f"{place}: error: {error.text}", *(f"    {line.strip()}" for line in code if line.strip())]
    return [line if len(line) <= _MOST_WIDTH else f"{line[:_MOST_WIDTH]}..." for line in lines]


def _about_name(source: KernelSource, error: _Error) -> str:
    name = source.names[error.line - 1]
    kind = "kernel" if name in source.kernels else "variable"
    if re.search("is undefined|has no member|must be a class or namespace", error.text):
        return f"{source.name} has no {kind} named '{name}': {error.text}. Give a namespace as in ns::name."
    if re.search("overloaded|function template", error.text):
        ways = f"Give a template's arguments, as in {name.partition('<')[0]}<float, 4>, or an overload's parameters"
        return f"'{name}' names no single kernel of {source.name}. {ways}, as in {name}(float*, int)."
    return f"{source.name}: cannot take '{name}' as a {kind}: {error.text[:_MOST_WIDTH]}"
