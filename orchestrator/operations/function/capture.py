"""Pickles a function of a script or a notebook, with all that it refers to, for workers that never run the script."""

import ast
import base64
import contextlib
import dis
import inspect
import io
import json
import linecache
import marshal
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from orchestrator.model.base import Scalar, digest
from orchestrator.model.errors import InputError
from orchestrator.model.labels import unwrapped
from orchestrator.operations.function import libraries
from orchestrator.operations.function.code import (
    MOST_CODE_BYTES,
    PYTHON,
    FunctionCode,
    Module,
    imported_names,
    local_folders,
    local_modules,
    parsed,
)
from orchestrator.operations.function.loading import Loaded, namespace_for
from orchestrator.operations.function.wrappers import reduction_of

_MOST_VARIABLE_BYTES = 2**20
# Each import of a local module, and its text when a sweep first saw it.
_first_seen: dict[str, tuple[object, str]] = {}


def captured(function: Callable[..., Any], name: str, labelled: Mapping[str, Mapping[object, object]]) -> FunctionCode:
    """A function as it travels to workers. Raises InputError where something that it uses cannot be pickled."""
    folders, settings = local_folders(), libraries.settings()
    pickler = _pickled(Loaded(function, settings, labelled), name)
    modules = local_modules(pickler.imports, folders)
    if variables := _variables_of(modules):
        pickler = _pickled(Loaded(function, settings, labelled, variables), name)
    for values in variables.values():
        pickler.note_values(values, values)
    return FunctionCode(
        name=name,
        modules=modules | local_modules(pickler.imports - modules.keys(), folders),
        folders=tuple(folders),
        pickled=base64.b64encode(pickler.stream.getbuffer()).decode(),
        pickled_by=PYTHON,
        cells={file: text for file in pickler.files if (text := "".join(linecache.getlines(file)))},
        pickled_fingerprint=digest(
            sorted(pickler.meaning), [str(v) for v in settings.values() if type(v) is not bytes]
        ),
    )


def _pickled(value: object, name: str, most_bytes: int = MOST_CODE_BYTES) -> "_Pickler":
    pickler = _Pickler(most_bytes)
    try:
        pickler.dump(value)
    except _TooLargeError:
        limit = "the limit of 64 MiB for what travels with a function"
        raise InputError(
            f"{name} uses {pickler.last_named()}, which is over {limit}. Make or load it inside."
        ) from None
    except Exception as error:  # Each library refuses in its own way.
        cause = f"which cannot be sent to a worker ({error})"
        raise InputError(f"{name} uses {pickler.last_named()}, {cause}. Make it inside the function.") from None
    return pickler


def _variables_of(modules: Mapping[str, Module]) -> dict[str, dict[str, object]]:
    """The local modules' global variables as they are now, since a script may have set them.

    A module whose file was edited after its import is left out, since its variables are out of date.
    """
    found: dict[str, dict[str, object]] = {}
    for name, source in modules.items():
        if not (module := sys.modules.get(name)):
            continue
        if _first_seen.get(name, (None,))[0] is not module.__spec__:
            _first_seen[name] = module.__spec__, source.text
        libraries_used = set(imported_names(parsed(source))) & sys.modules.keys() - modules.keys()
        for key, value in vars(module).items() if _first_seen[name][1] == source.text else ():
            is_definition = isinstance(value, ModuleType | type) or getattr(unwrapped(value), "__name__", None) == key
            is_a_librarys = any(vars(sys.modules[each]).get(key, ...) is value for each in libraries_used)
            if not (key.startswith("__") or is_definition or is_a_librarys):
                with contextlib.suppress(InputError):  # The worker's import then gives it its value.
                    _pickled(value, name, _MOST_VARIABLE_BYTES)
                    found.setdefault(name, {})[key] = value
    return found


class _TooLargeError(Exception):
    pass


class _LimitedStream(io.BytesIO):
    most_bytes = 0

    def write(self, data: Any, /) -> int:
        if self.tell() + memoryview(data).nbytes > self.most_bytes:
            raise _TooLargeError
        return super().write(data)


class _Namespace:
    """Stands for a script's globals, which all of its functions share in the worker too."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.variables = namespace

    def __reduce__(self) -> tuple[Any, ...]:
        about = {key: self.variables[key] for key in ("__file__", "__package__") if self.variables.get(key)}
        return namespace_for, (str(self.variables.get("__name__")), about)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, most_bytes: int) -> None:
        self.stream = _LimitedStream()
        self.stream.most_bytes = most_bytes
        super().__init__(self.stream, pickle.HIGHEST_PROTOCOL)
        self.imports: set[str] = set()
        self.files: set[str] = set()
        self.meaning: set[str] = set()  # The code without its layout, and the plain values that it uses.
        self._seen: list[object] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop its file's name, which leads to its source.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            self.imports.add(value.__name__)
            return import_module, (value.__name__,)  # cloudpickle refuses subclasses, such as torch.backends.cudnn.
        self._seen.append(value)
        if isinstance(value, FunctionType | type):
            self.imports.add(value.__module__ or "")
        elif hasattr(type(value), "nbytes") and isinstance(value.nbytes, int) and value.nbytes > self.stream.most_bytes:
            raise _TooLargeError  # Before it is copied from the GPU.
        if isinstance(value, FunctionType) and _is_sent_whole(value):
            self._note(value)
        elif importable := _importable(value):
            return getattr, importable
        return reduction_of(value, _globals_in_signature) or super().reducer_override(value)

    def last_named(self) -> str:
        """The global variable that was being pickled, where that is known."""
        spaces = (each.variables for each in self.globals_ref.values() if isinstance(each, _Namespace))
        names = {id(value): name for space in spaces for name, value in space.items() if not name.startswith("_")}
        candidates = (each for each in reversed(self._seen) if not isinstance(each, type | FunctionType))
        named = next((each for each in candidates if id(each) in names), None)
        return "data" if named is None else f"`{names[id(named)]}`"

    def note_values(self, names: Iterable[str], scope: Mapping[str, Any]) -> None:
        for name in (name for name in names if isinstance(scope.get(name), Scalar | dict | list | tuple)):
            with contextlib.suppress(ValueError, RecursionError):
                self.meaning.add(
                    json.dumps([name, scope[name]], skipkeys=True, default=lambda each: type(each).__name__)
                )

    def _note(self, function: FunctionType) -> None:
        self.globals_ref.setdefault(id(function.__globals__), _Namespace(function.__globals__))
        self.files.add(function.__code__.co_filename)
        if node := _node_of(function):
            self.meaning.add(ast.unparse(node))
            self.imports.update(imported_names(node, function.__globals__.get("__package__") or ""))
        with contextlib.suppress(ValueError):  # A cell may be empty.
            used = inspect.getclosurevars(function).nonlocals
            self.note_values(used, used)
        self.note_values(_names_in(function.__code__), function.__globals__)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _is_sent_whole(function: FunctionType) -> bool:
    """Whether it belongs to no module that a worker could import."""
    module = function.__globals__.get("__name__")
    return module == "__main__" or module not in sys.modules


def _importable(value: object) -> tuple[ModuleType, str] | None:
    """The module and name of a decorated function that a worker can import."""
    inner = unwrapped(value)
    if inner is not value and isinstance(inner, FunctionType) and not _is_sent_whole(inner):
        module = sys.modules[inner.__globals__["__name__"]]
        return (module, inner.__name__) if vars(module).get(inner.__name__) is value else None
    return None


def _globals_in_signature(function: FunctionType) -> dict[str, Any]:
    """Triton looks up the names in a kernel's defaults and annotations again when it compiles."""
    node = _node_of(function)
    names = {each.id for each in ast.walk(node.args) if isinstance(each, ast.Name)} if node else set()
    return {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}


def _node_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda | None:
    code = function.__code__
    return _functions_in("".join(linecache.getlines(code.co_filename))).get((code.co_name, code.co_firstlineno))


@cache
def _functions_in(source: str) -> dict[tuple[str, int], ast.FunctionDef | ast.Lambda]:
    """A source's functions, by name and first line, which is that of a decorator if there is one."""
    with contextlib.suppress(SyntaxError):
        nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda))
        return {
            (
                getattr(node, "name", "<lambda>"),
                min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))),
            ): node
            for node in nodes
        }
    return {}
