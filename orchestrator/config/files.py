"""Finds config files by group and name, and validates what they hold."""

import contextlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError
from yaml import YAMLError

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError, suggest, unknown_value
from orchestrator.paths import CONF

Model = TypeVar("Model", bound=BaseModel)
_IS_PLAIN = {"tag:yaml.org,2002:int": re.compile(r"0|-?[1-9]\d*"), "tag:yaml.org,2002:float": re.compile(r"[^:]*")}
_SECRET_VARIABLE = re.compile(
    r"\$\{\s*oc\.env\s*:\s*['\"]?((?:\w*_)?(?:\w*(?:TOKEN|SECRET|PASSWORD|APIKEY)|KEY|PASS|PASSWD|CREDENTIALS?)(?:_\w*)?)\b",
    re.IGNORECASE,
)


class ConfigFiles:
    """The shipped config files together with those of `--config-dir`."""

    def __init__(self, config_dir: Path | None) -> None:
        if config_dir and not config_dir.is_dir():
            raise InputError(f"--config-dir: {config_dir} is not a folder.")
        self.config_dir = config_dir

    def options(self, group: str) -> dict[str, Path]:
        """A group's files by name. A user's file wins over a shipped one of the same name."""
        folders = [folder / group for folder in (CONF, self.config_dir) if folder]
        return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}

    def find(self, key: str, group: str, name: str) -> Path:
        """The file of that name, in any letter case. `key` is the config key to name in an error."""
        options = self.options(group)
        if name in options:
            return options[name]
        if by_lower_case := [path for option, path in options.items() if option.lower() == name.lower()]:
            return by_lower_case[0]
        if self.config_dir and (misplaced := sorted(self.config_dir.glob(f"**/{Path(name).name or '-'}.y*ml"))):
            raise InputError(f"{key}: {misplaced[0]} must be named {self.config_dir / group / name}.yaml.")
        if not self.config_dir and Path(name, group, f"{name}.yaml").is_file():  # As `new` writes it.
            raise InputError(f"{key}: {name} is not a shipped {group}. For yours, add --config-dir {name}.")
        raise unknown_value(key, name, options)


@contextlib.contextmanager
def reading(what: object) -> Iterator[None]:
    """Turns the errors of YAML, OmegaConf and Hydra into one message."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{what}: this is not UTF-8 text. Save it as UTF-8.") from None
    except YAMLError as error:
        raise InputError(f"{what}: {' '.join(str(error).split())}") from None
    except (HydraException, OmegaConfBaseException, OSError, ValueError, RecursionError) as error:
        cause = error.__cause__ if not str(error) and error.__cause__ else error
        raise InputError(f"{what}: {str(cause).strip().splitlines()[0]}") from None


@contextlib.contextmanager
def numbers_as_typed() -> Iterator[None]:
    """YAML would read 010 as 8, 0x10 as 16 and 1:30 as 90. These stay text, for whatever takes them to decide."""
    usual = yaml.constructor.SafeConstructor.yaml_constructors
    before = {tag: usual[tag] for tag in _IS_PLAIN}

    def construct(loader: Any, node: yaml.ScalarNode) -> Any:
        return before[node.tag](loader, node) if _IS_PLAIN[node.tag].fullmatch(node.value) else node.value

    usual.update(dict.fromkeys(before, construct))
    try:
        yield
    finally:
        usual.update(before)


def integer_literal(value: Scalar) -> Scalar:
    """The number that text such as 0x10 or 1_000 spells, for where a number is wanted. Anything else stays."""
    with contextlib.suppress(ValueError):
        return int(value, 0) if isinstance(value, str) else value
    return value


def load_mapping(path: Path, keeps_references: Collection[str] = (), resolves: Collection[str] = ()) -> dict[str, Any]:
    """Under the keys of `keeps_references`, `${oc.env:NAME}` is left as it is. `resolves` may take a secret."""
    with reading(path), numbers_as_typed():
        loaded = OmegaConf.load(path)
        refuse_secret_variables(raw := OmegaConf.to_container(loaded), [*keeps_references, *resolves])
        if keeps_references and isinstance(raw, dict):
            loaded = OmegaConf.create({key: _escaped(v) if key in keeps_references else v for key, v in raw.items()})
        content = OmegaConf.to_container(loaded, resolve=True)
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path}: expected lines of the form `key: value`.")
    return {str(key): value for key, value in content.items()}


def refuse_secret_variables(unresolved: Any, allowed: Collection[str], key: str = "") -> None:
    """Outside the `allowed` keys, a variable's value is stored with the sweep, often as a row's label."""
    if key in allowed:
        return
    if isinstance(unresolved, dict):
        for name, value in unresolved.items():
            refuse_secret_variables(value, allowed, f"{key}.{name}".lstrip("."))
    elif match := _SECRET_VARIABLE.search(str(unresolved)):
        raise InputError(
            f"{key}: the value of {match[1]} would be stored with the results. "
            f"Write ${{oc.env:{match[1]}}} in a program's env or command, where only the name is kept."
        )


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return re.sub(r"(?<!\\)\$\{\s*oc\.env\s*:", r"\\${oc.env:", value) if isinstance(value, str) else value


def validated(model: type[Model], content: object) -> Model:
    """The content as that model, or an InputError that names the first wrong key."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling says more.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key, siblings = _locate(model, first["loc"])
    if first["type"] == "extra_forbidden":
        raise InputError(f"{key}: unknown key. {suggest(first['loc'][-1], siblings)}".rstrip())
    if first["type"] == "missing":
        raise InputError(f"{key}: this key is required.")
    if first["loc"][-1] == "bool":  # The first of the kinds that a single value may be.
        raise InputError(f"{key}: expected one word or number, not {first['input']!r}.")
    raise InputError(f"{key}: {first['msg']}, not {first['input']!r}.")


def _locate(model: type[BaseModel], location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """The dotted key of an error, without pydantic's union labels, and the keys valid beside it."""
    parts: list[str] = []
    siblings = list(model.model_fields)
    inside: type[BaseModel] | None = model
    for part in location:
        if not parts or isinstance(part, int) or inside:
            parts.append(str(part))
        if inside and isinstance(part, str):
            siblings = list(inside.model_fields)
            if part in inside.model_fields:
                inside = _model_in(inside.model_fields[part].annotation)
    return ".".join(parts), siblings


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
