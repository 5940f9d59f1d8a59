"""A user's own command line."""

import os
import posixpath
import re
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Scope, refuse_undefined
from orchestrator.model.operation import Command, Declaration, Program
from orchestrator.model.topology import parse_topology
from orchestrator.model.work import Job, Point
from orchestrator.model.workload import Workload, WorkloadFile

if TYPE_CHECKING:
    from orchestrator.gpu.workspace import Workspace

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([A-Za-z_]\w*)\}")
_REFERENCE = re.compile(r"\$\{oc\.env:\s*['\"]?(?P<variable>\w+)['\"]?\s*(?:,\s*(?P<default>[^{}]*?)\s*)?\}")
_FILLED_IN = re.compile(f"{_PLACEHOLDER.pattern}|{_REFERENCE.pattern}")
_SHORTEST_SECRET = 6
_FORMULA = re.compile(r"\{\s*(\w+)[^{}]*\}")


class ProgramWorkload(Workload):
    """A command that ncu starts and profiles at each point. docs/workloads.md has the keys."""

    KEY: ClassVar[str] = "command"
    IS_PROGRAM: ClassVar[bool] = True
    KEEPS_REFERENCES: ClassVar[tuple[str, ...]] = ("command", "env")

    command: Annotated[tuple[Scalar, ...], Field(min_length=1)]
    env: dict[str, Scalar] = {}
    cwd: str | None = None
    files: dict[str, str] = {}  # Text files that travel with the command, by relative path.
    kernel_name: str | None = None
    nvtx_include: str | None = None
    launch_skip: Annotated[int, Field(ge=0)] = 0
    launch_count: Annotated[int, Field(ge=1)] | None = None
    time_limit_s: Annotated[float, Field(gt=0)] = 600

    @classmethod
    def load(cls, file: WorkloadFile) -> Self:
        content = dict(file.content)
        if isinstance(content["command"], str):
            raise InputError("command: write a list, as in [./app, --size, '{footprint}']. No shell splits it.")
        # YAML would turn 1.10 into 1.1, off into False and 010 into 8, so these are read again as text.
        typed = file.as_typed()
        if isinstance(content["command"], list):
            content["command"] = list(map(_as_typed, content["command"], typed["command"]))
        if isinstance(content.get("env"), dict):
            values = map(_as_typed, content["env"].values(), typed["env"].values())
            content["env"] = dict(zip(typed["env"], values, strict=False))
        names = content.pop("files", [])
        files = {}
        for name in map(str, names if isinstance(names, list) else [names]):
            inside, path = posixpath.normpath(name), file.find(name)
            files[path.name if inside.startswith(("/", "..")) else inside] = file.text_of(path)
        return file.validated(cls, content | {"files": files})

    def summary(self) -> str:
        words = shlex.join([*(f"{key}={value}" for key, value in self.env.items()), *map(str, self.command)])
        return (
            words + (f", with {', '.join(self.files)}" if self.files else "") + (f", in {self.cwd}" if self.cwd else "")
        )

    def variables_named(self) -> set[str]:
        texts = map(str, (*self.command, *self.env.values()))
        return {match["variable"] for text in texts for match in _REFERENCE.finditer(text)}

    def names_that_act(self) -> set[str]:
        texts = (*self.command, *self.env.values(), self.kernel_name, self.nvtx_include)
        return {match[1] for text in texts for match in _PLACEHOLDER.finditer(str(text)) if match[1]} - {"files"}

    def check_names(self, known: set[str]) -> None:
        for text in map(str, (*self.command, *self.env.values())):
            if "${oc.env:" in _REFERENCE.sub("", text):
                raise InputError(f"{text}: write ${{oc.env:NAME}} or ${{oc.env:NAME,default}}, with nothing nested.")
            if (match := _FORMULA.search(_PLACEHOLDER.sub("", text))) and match[1] in known:
                raise InputError(f"{match[0]} is never filled in: braces hold one name. Work it out under let.")
        refuse_undefined(self.names_that_act() | self.names_that_describe(), known)

    def apertures(self, axes: Scope) -> set[str]:
        return {str(axes.get("aperture", "peer" if parse_topology(axes["topology"]).is_pair else "device"))}

    def prepare(self, point: Point, job: Job, workspace: "Workspace") -> Program:
        return _CommandLine(self, point, job)


def _as_typed(value: Any, typed: Any) -> Any:
    if isinstance(value, dict) and list(value.values()) == [None]:  # {footprint} with no quotes around it.
        return "{" + str(*value) + "}"
    return value if isinstance(value, str) else typed


class _CommandLine(Program):
    def __init__(self, workload: ProgramWorkload, point: Point, job: Job) -> None:
        self.point, self._workload, self._job = point, workload, job
        self._secrets: dict[str, str] = {}
        self._evaluator = point.evaluator(workload, job.site.gpu)
        declared = (workload.bytes_moved, workload.flops)
        bytes_moved, flops = (None if each is None else self._evaluator.number(each) for each in declared)
        self.declaration = Declaration(bytes_moved, flops)

    def staged(self, folder: Path) -> Command:
        workload, site = self._workload, self._job.site
        for name, text in workload.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
            (folder / name).chmod(0o700)
        self._evaluator.scope["files"] = str(folder)
        if workload.cwd and not Path(workload.cwd).is_dir():
            raise InputError(f"The working directory {workload.cwd} does not exist on {site.node}.")
        name, *arguments = map(self._filled_in, workload.command)
        # Nodes need not have the folder that the sweep was started in.
        cwd = workload.cwd or (self._job.cwd if Path(self._job.cwd).is_dir() else str(folder))
        if not (found := shutil.which(str(Path(cwd, name)) if "/" in name else name)):
            raise InputError(
                f"'{workload.command[0] if self._secrets else name}' is not a program that {site.node} can run."
            )
        env = {key: self._filled_in(value) for key, value in workload.env.items()}
        env["CUDA_VISIBLE_DEVICES"] = ",".join(site.uuids)
        return Command([found, *arguments], self._filters(), env, cwd, workload.time_limit_s, self._secrets)

    def _filled_in(self, text: Scalar) -> str:
        def replacement(match: re.Match[str]) -> str:
            if match["variable"]:
                return self._variable(match)
            return str(self._evaluator.value(match[1])) if match[1] else match[0][0]

        return _FILLED_IN.sub(replacement, str(text))

    def _variable(self, reference: re.Match[str]) -> str:
        name = reference["variable"]
        value = self._job.variables.get(name, os.environ.get(name))
        if value is None and reference["default"] is None:
            raise InputError(f"{name} is not set, where the sweep runs or on {self._job.site.node}.")
        if value and len(value) >= _SHORTEST_SECRET and not os.path.exists(value):  # noqa: PTH110
            self._secrets[value] = f"${name}"
        return reference["default"].strip("'\"") if value is None else value

    def _filters(self) -> list[str]:
        workload = self._workload
        options = {
            "kernel-name": workload.kernel_name,
            "nvtx-include": workload.nvtx_include,
            "launch-skip": workload.launch_skip,
            "launch-count": workload.launch_count,
        }
        filters = [f"--{name}={self._filled_in(value)}" for name, value in options.items() if value]
        return ["--nvtx", *filters] if workload.nvtx_include else filters
