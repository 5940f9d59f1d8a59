"""Loads a workload's YAML with its sources, and checks what can be checked without compiling."""

from pathlib import Path
from typing import Any

import yaml

from orchestrator.config.files import integer_literal, load_mapping, reading, validated
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import names_in
from orchestrator.model.rows import FIXED_COLUMNS
from orchestrator.model.work import GIVEN_NAMES, RESERVED_NAMES
from orchestrator.model.workload import Model, Workload
from orchestrator.operations import kinds
from orchestrator.paths import CONF, WORKLOADS

_MOST_FILE_BYTES = 4 * 2**20


def load_workload(path: Path) -> Workload:
    """The workload that a YAML file describes, of the kind that its keys mark."""
    with reading(path):
        typed = yaml.load(path.read_bytes(), yaml.BaseLoader)
    # With no key that marks a kind, the message is about what a kernel lacks.
    keys = typed if isinstance(typed, dict) else ()
    kind = next((kind for key, kind in sorted(kinds().items()) if key in keys), kinds()["kernel"])
    file = _WorkloadFile(path, typed, kind)
    try:
        workload = kind.load(file)
        _check_names(workload)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return workload


def axes_of(workload: Workload) -> tuple[str, ...]:
    """The axes that change what the workload does. Sweeping any other would label equal runs differently."""
    used = workload.with_their_sources(workload.names_that_act())
    return tuple(name for name in ("footprint", "aperture", *workload.parameters) if name in used)


class _WorkloadFile:
    def __init__(self, path: Path, typed: Any, kind: type[Workload]) -> None:
        self._path, self._typed, self.content = path, typed, load_mapping(path, kind.KEEPS_REFERENCES)
        self.folder = path.parent
        if isinstance(parameters := self.content.get("parameters"), dict):
            # A program gets its words as typed, unless it does arithmetic with them.
            arithmetic = str([self.content.get(key) for key in ("let", "requires", "bytes_moved", "flops")])
            plain = yaml.safe_load(path.read_bytes())["parameters"]
            as_yaml = plain if isinstance(plain, dict) else {}
            self.content["parameters"] = {
                name: _parameter(each, as_yaml.get(name) if not kind.IS_PROGRAM or str(name) in arithmetic else None)
                for name, each in parameters.items()
            }

    def as_typed(self) -> dict[str, Any]:
        return dict(self._typed)

    def find(self, name: str) -> Path:
        root = self._path.parent.parent
        folders = [WORKLOADS] if root == CONF else [self._path.parent, root, root.parent / "workloads", WORKLOADS]
        for folder in folders:
            if (folder / name).is_file():
                return folder / name
        raise InputError(f"'{name}' is not in {' or '.join(map(str, folders[:2]))}.")

    def text_of(self, file: Path, errors: str = "strict") -> str:
        if file.stat().st_size > _MOST_FILE_BYTES:
            raise InputError(f"{file} is larger than the limit of 4 MiB for a file that travels to the nodes.")
        with reading(file):
            return file.read_text(encoding="utf-8-sig", errors=errors)

    def validated(self, model: type[Model], content: object) -> Model:
        return validated(model, content)


def _parameter(given: Any, as_yaml: Any) -> dict[str, Any]:
    """`n: 4` is short for `n: {default: 4}`. Where YAML takes the default for an integer, 0x10 is a number."""
    fields = given if isinstance(given, dict) else {"default": given}
    if type(as_yaml.get("default") if isinstance(as_yaml, dict) else as_yaml) is not int:
        return fields
    numbers = {key: integer_literal(fields[key]) for key in ("default", "min", "max") if key in fields}
    if isinstance(fields.get("values"), list):
        return fields | numbers | {"values": list(map(integer_literal, fields["values"]))}
    return fields | numbers


def _check_names(workload: Workload) -> None:
    own = [*workload.parameters, *workload.let]
    for name in own:
        if name in RESERVED_NAMES or not name.isidentifier() or own.count(name) > 1:
            raise InputError(f"'{name}' is taken or is not a plain name. Choose another.")
        if name in FIXED_COLUMNS and name in workload.parameters:
            raise InputError(f"'{name}' is taken by a column of results.parquet. Give the parameter another name.")
    for position, (name, expression) in enumerate(workload.let.items()):
        for later in names_in(expression) & set(list(workload.let)[position:]):
            raise InputError(f"let.{name} uses '{later}', which must be defined above it.")
    workload.check_names({*GIVEN_NAMES, *own})
