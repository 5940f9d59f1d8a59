"""The YAML of a function workload, and what planning asks of it."""

import ast
import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError, suggest
from orchestrator.model.expressions import Evaluator, Scope, refuse_undefined
from orchestrator.model.operation import Operation
from orchestrator.model.rows import FIXED_COLUMNS
from orchestrator.model.work import GIVEN_NAMES, GPU_NAMES, RESERVED_NAMES, Job, Point
from orchestrator.model.workload import Workload, WorkloadFile, fingerprint_of
from orchestrator.operations.function.code import (
    PYTHON,
    FunctionCode,
    Module,
    imported_names,
    local_modules,
    parsed,
    read_module,
)

if TYPE_CHECKING:
    from orchestrator.gpu.workspace import Workspace

SAVED_SUFFIX = ".function"  # Of the file in which `cachesweep.sweep` leaves a function.
_WORKED_OUT = ("code", "arguments")


class FunctionWorkload(Workload):
    """A Python function that sets a point up and returns the call to measure. docs/functions.md has the keys."""

    KEY: ClassVar[str] = "function"
    RUNS_PYTHON: ClassVar[bool] = True

    function: str
    row_per_kernel: bool = False
    code: FunctionCode = Field(
        exclude=True
    )  # Scripts and their modules may hold secrets, so the journal does not get it.
    arguments: tuple[str, ...]  # The names that the function is called with.

    @classmethod
    def load(cls, file: WorkloadFile) -> Self:
        content, named = dict(file.content), str(file.content["function"])
        for key in content.keys() & set(_WORKED_OUT):
            raise InputError(f"{key}: unknown key. The function's arguments go under parameters.")
        if named.endswith(SAVED_SUFFIX):
            return cls._saved(file, file.find(named))
        path, _, name = named.rpartition(":")
        if not path.endswith(".py") or not name.isidentifier():
            raise InputError(f"function: write FILE.py:NAME, as in kernels.py:add, not '{named}'.")
        found = file.find(path).resolve()
        root, module = found.parent, read_module(found)
        while (root / "__init__.py").is_file():
            root = root.parent
        dotted = ".".join(found.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        folders = tuple(dict.fromkeys(map(str, (root, found.parent))))
        # Also by itself, since a file's name need not be one that `import` takes.
        modules = local_modules([dotted, *imported_names(parsed(module))], folders) | {dotted: module}
        code = FunctionCode(name=name, module=dotted, modules=modules, folders=folders)
        workload = file.validated(cls, content | {"code": code, "arguments": ()})
        arguments, defaults = _arguments(module, name, workload)
        parameters = {key: {"default": value} for key, value in defaults.items()} | content.get("parameters", {})
        return file.validated(cls, content | {"code": code, "arguments": arguments, "parameters": parameters})

    @classmethod
    def _saved(cls, file: WorkloadFile, path: Path) -> Self:
        try:
            workload = file.validated(cls, file.content | json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{path} cannot be read ({error}). Sweep the function again.") from None
        if (python := workload.code.pickled_by) != PYTHON:
            raise InputError(f"This function was saved by {python}, and this is {PYTHON}. Use that, or sweep it again.")
        return workload

    def summary(self) -> str:
        return f"Python function {self.code.name} of {self.function.partition(':')[0]}"

    def names_that_act(self) -> set[str]:
        # Only running it shows whether it asks for memory in the aperture.
        return {*self.arguments, "aperture"}

    def check_names(self, known: set[str]) -> None:
        refuse_undefined(self.names_that_act() | self.names_that_describe(), known)

    def apertures(self, axes: Scope) -> set[str]:
        return {str(axes["aperture"])}

    def prepare(self, point: Point, job: Job, workspace: "Workspace") -> Operation:
        from orchestrator.operations.function.operation import FunctionCall

        return FunctionCall(self, point, job, workspace)

    def fingerprint(self) -> str:
        return fingerprint_of(self.model_dump(mode="json") | {"function": "", "code": self.code.fingerprint()})


def can_be_an_axis(name: str, default: object) -> bool:
    """Whether a function's argument can be a parameter: its default is plain, and no column has its name."""
    return isinstance(default, Scalar) and default != "" and name not in FIXED_COLUMNS and name not in RESERVED_NAMES


def _arguments(module: Module, name: str, workload: Workload) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The names to call a function with, and the defaults that can be axes.

    They are read from the source, since planning runs none of the user's code.
    """
    tree = parsed(module)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if name not in functions:
        if not any(getattr(node, key, None) == name for node in ast.walk(tree) for key in ("id", "name", "asname")):
            raise InputError(f"{Path(module.path).name} has no function '{name}'. {suggest(name, functions)}")
        return tuple(workload.parameters), {}
    signature = functions[name].args
    with_defaults = [*zip(signature.args[::-1], signature.defaults[::-1], strict=False)]
    with_defaults += [(each, d) for each, d in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if d]
    optional, defaults = {each.arg for each, _ in with_defaults}, {}
    declared = {*workload.parameters, *workload.let, *GIVEN_NAMES} - optional.intersection(GPU_NAMES)
    for each, default in with_defaults:
        with contextlib.suppress(InputError):  # Such as a dtype, which only the worker can work out.
            if each.arg not in declared and can_be_an_axis(
                each.arg, value := Evaluator({}).value(ast.unparse(default))
            ):
                defaults[each.arg] = value
    names = [each.arg for each in (*signature.args, *signature.kwonlyargs)]
    for missing in (each for each in names if each not in declared | optional):
        raise InputError(f"{name} takes '{missing}', which has no default. Add `parameters: {{{missing}: DEFAULT}}`.")
    passed = [each for each in names if each in declared | defaults.keys()]
    return tuple(dict.fromkeys([*passed, *(workload.parameters if signature.kwarg else ())])), defaults
