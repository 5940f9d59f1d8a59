"""A kernel's source and the headers that travel with it."""

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from orchestrator.model.errors import InputError
from orchestrator.model.workload import WorkloadFile

_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)
# A header's name in any directive, so also in __has_include and in a macro that an #include expands.
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:include|define|if|elif).*", re.MULTILINE)
_HEADER_NAME = re.compile(r'"([^"\n]{1,200})"|<([\w./+-]{1,200})>')
_LITERAL_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//(?:\\\n|[^\n])*|/\*.*?\*/""", re.DOTALL
)
_TESTED_MACRO = re.compile(r"(?:# ?(?:el)?ifn?def |\bdefined[ (]+)(\w+)")
_HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".hxx", ".cuh", ".inl", ".inc")
_MOST_MIB = 32


def with_its_headers(source: Path, file: WorkloadFile, include_paths: Collection[str] = ()) -> dict[str, str]:
    """The text of a source and of each header that it reaches, by path.

    Those paths, like the include paths, are relative to the source's folder, or absolute.
    """
    files: dict[str, str] = {}
    pending, size = {source.name: source}, 0
    while pending:
        name, path = pending.popitem()
        # Real code has comments in other encodings, which change nothing.
        files[name] = file.text_of(path, errors="replace")
        if (size := size + len(files[name])) > _MOST_MIB * 2**20:
            raise InputError(f"The headers of {source.name} exceed the limit of {_MOST_MIB} MiB that can travel.")
        for included, is_quoted in _headers_named_in(files[name]):
            folders = [(posixpath.dirname(name), path.parent)] * is_quoted
            for prefix, folder in (*folders, *((each, source.parent / each) for each in include_paths)):
                key = path_from(source.parent, posixpath.join(prefix, included))
                # A header that is not found may be a toolkit's, or behind an #if: the compiler will say.
                if key not in files and (folder / included).is_file():
                    pending.setdefault(key, (folder / included).resolve())
    return files


def _headers_named_in(text: str) -> set[tuple[str, bool]]:
    return {
        (quoted or angled, bool(quoted))
        for line in _DIRECTIVE.findall(text)
        for quoted, angled in _HEADER_NAME.findall(line.partition("//")[0] if "<" in line else line)
        if "include" in line or (quoted or angled).endswith(_HEADER_SUFFIXES)
    }


def path_from(folder: Path, path: str) -> str:
    """A path's shortest spelling from `folder`. An absolute path stays absolute."""
    return posixpath.normpath(path) if path.startswith("/") else os.path.relpath(folder / path, folder)


def code_by_included_name(source: str, files: Mapping[str, str]) -> dict[str, str]:
    """The code that a fingerprint covers. Each header goes by its name in the #include, as in stored sweeps."""
    paths, pending = {source: source}, [source]
    while pending:
        including = pending.pop()
        for included in _LOCAL_INCLUDE.findall(files[including]):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(including), included))
            if path in files and included not in paths:
                paths[included] = path
                pending.append(path)
    unnamed = {f"./{path}": path for path in files.keys() - paths.values()}
    return {name: code_of(files[path]) for name, path in (paths | unnamed).items()}


def code_of(text: str) -> str:
    """C++ text without its comments, blank lines and indentation."""
    bare = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or " ", text)
    return "\n".join(" ".join(words) for line in bare.splitlines() if (words := line.split()))


def macros_tested_in(code: str) -> set[str]:
    """The macros that #ifdef, #ifndef or `defined` ask about, in text that has been through `code_of`."""
    return set(_TESTED_MACRO.findall(code))


def needs_a_value(macro: str, texts: Collection[str]) -> bool:
    """Whether false must be 0 for this macro, since leaving it undefined would not compile or would give a default."""
    name = rf"\b{re.escape(macro)}\b"
    code = "\n".join(code_of(text) for text in texts if macro in text).replace("\\\n", " ")
    if re.search(rf"^# ?(?:ifndef |if ?! ?defined ?\(? ?){name}.*\n# ?define {name} \S", code, re.MULTILINE):
        return True
    if macro in macros_tested_in(code):
        return False
    return bool(re.search(rf"^(?!# ?(?:el)?if\b).*{name}", code, re.MULTILINE))
