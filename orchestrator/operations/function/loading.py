"""Turns code that has travelled into a function again, in the worker."""

import base64
import contextlib
import gc
import linecache
import pickle
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from orchestrator.operations.function import libraries
from orchestrator.operations.function.code import FunctionCode, Module, is_package

_NAMESPACE_PREFIX = "cachesweep_copy_of_"
_MOST_LEFT_BYTES = 2**27


@dataclass(frozen=True)
class Loaded:
    """A function, and the state that it expects."""

    function: Callable[..., Any]
    settings: Mapping[str, object]  # The libraries' own, as `libraries.settings` gives them.
    labelled: Mapping[str, Mapping[object, object]] = field(
        default_factory=dict
    )  # By axis, what each label stands for.
    variables: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # Of local modules, by module.


class _Importer(MetaPathFinder, Loader):
    """Imports the modules that travelled, in place of whatever this node's disk has."""

    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in libraries.WITH_SETTINGS:
            return _noting_defaults(PathFinder.find_spec(name, path))
        if module := self.modules.get(name):
            spec = ModuleSpec(name, self, origin=module.path)
            spec.has_location = True
            spec.submodule_search_locations = [str(Path(module.path).parent)] if is_package(module) else None
            return spec
        # A folder with no __init__.py.
        return ModuleSpec(name, None, is_package=True) if any(m.startswith(f"{name}.") for m in self.modules) else None

    def exec_module(self, module: types.ModuleType) -> None:
        source = self.modules[module.__name__]
        exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))


def _noting_defaults(spec: ModuleSpec | None) -> ModuleSpec | None:
    if spec and spec.loader:
        execute = spec.loader.exec_module

        def execute_and_note(module: types.ModuleType) -> None:
            execute(module)
            libraries.note_defaults()

        spec.loader.exec_module = execute_and_note  # type: ignore[method-assign]
    return spec


class Functions:
    """The users' functions in this worker. Each is loaded once, so its compiled kernels last from point to point."""

    def __init__(self) -> None:
        self._importer = _Importer()
        self._loaded: dict[str, Loaded] = {}
        self._folders: list[str] = []
        del sys.argv[1:]  # A file may parse them when it is imported.
        sys.meta_path.insert(0, self._importer)
        libraries.note_defaults()

    def load(self, key: str, code: FunctionCode) -> Loaded:
        """The function in `code`, imported or unpickled the first time that `key` is asked for."""
        if key not in self._loaded:
            if any(self._importer.modules.get(name, new) != new for name, new in code.modules.items()):
                self.forget()
            self._importer.modules |= code.modules
            self._folders += (new := [folder for folder in code.folders if folder not in sys.path])
            sys.path += new
            for path, text in (*code.cells.items(), *((each.path, each.text) for each in code.modules.values())):
                # Triton reads a kernel's source, and so do tracebacks. With no time, the entry is never dropped.
                linecache.cache[path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], path)
            self._loaded[key] = _function_in(code)
        return self._loaded[key]

    def forget(self) -> None:
        """Unloads every function and local module, so that the next load starts from what was sent."""
        packages = {name.partition(".")[0] for name in self._importer.modules}
        for name in list(sys.modules):
            if name.partition(".")[0] in packages or name.startswith(_NAMESPACE_PREFIX):
                del sys.modules[name]
        sys.path[:] = [folder for folder in sys.path if folder not in self._folders]
        self._importer.modules, self._loaded, self._folders = {}, {}, []
        if libraries.allocated_bytes() > _MOST_LEFT_BYTES:  # Their globals may hold it, and a full collection is slow.
            gc.unfreeze()


def _function_in(code: FunctionCode) -> Loaded:
    libraries.restore_defaults()
    if not code.module:
        loaded: Loaded = pickle.loads(base64.b64decode(code.pickled))
        for module, values in loaded.variables.items():
            own = vars(import_module(module))
            # Only those that were changed, since other objects may refer to the module's own.
            own.update({name: value for name, value in values.items() if not _are_alike(value, own.get(name, ...))})
        return loaded
    if (present := sys.modules.get(code.module)) and not isinstance(present.__loader__, _Importer):
        raise ImportError(f"{code.module}.py has the name of a module that is already in use. Rename it.")
    return Loaded(getattr(import_module(code.module), code.name), libraries.settings())


def _are_alike(sent: object, own: object) -> bool:
    with contextlib.suppress(Exception):  # Whatever an object raises that cannot be pickled.
        return bool(type(sent) is type(own) and cloudpickle.dumps(sent) == cloudpickle.dumps(own))
    return False


def namespace_for(name: str, about: Mapping[str, str]) -> dict[str, Any]:
    """The globals of functions from a script or notebook. torch.compile wants them to be an importable module's."""
    module = types.ModuleType(_NAMESPACE_PREFIX + name.replace(".", "_"))
    namespace = vars(sys.modules.setdefault(module.__name__, module))
    namespace.update(about)
    return namespace
