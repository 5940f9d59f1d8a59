"""Writes a function and its axes down as a config folder, so that its sweep can be run again and resumed like any."""

import inspect
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from orchestrator.model.base import Scalar, digest
from orchestrator.model.commands import hydra_literal
from orchestrator.model.errors import InputError, suggest
from orchestrator.model.labels import LONGEST_LABEL, label_of_value, numbered
from orchestrator.model.override_keys import axis_of
from orchestrator.model.sweep import COMMON_AXES, MOST_POINTS
from orchestrator.model.work import GIVEN_NAMES
from orchestrator.operations.function.capture import captured
from orchestrator.operations.function.workload import SAVED_SUFFIX, can_be_an_axis
from orchestrator.paths import CONF, DEFAULT_EXPERIMENT, write_whole
from orchestrator.store.folder import DEFAULT_OUTPUT_DIR

_KEYS_OF_THE_CONFIG = ("counters", "cluster", "tracking", "output_dir", "name", "questions")


def write_config(
    function: Callable[..., Any], overrides: Sequence[str], axes: Mapping[str, Any], row_per_kernel: bool
) -> tuple[Path, list[str]]:
    """Saves a function as a workload under output_dir. Gives that config folder, and the overrides to sweep it."""
    if not callable(function):
        raise InputError(f"sweep takes a function first, not {function!r:.60}. For a config alone, use cachesweep.run.")
    name = _name_of(function)
    signature = inspect.signature(function).parameters
    named = {
        key: each for key, each in signature.items() if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    takes_any = any(each.kind == each.VAR_KEYWORD for each in signature.values())
    grid, labelled = {}, {}
    for axis, given in axes.items():
        if axis not in COMMON_AXES[1:] and axis not in named and (not takes_any or axis in _KEYS_OF_THE_CONFIG):
            hint = f'Write it as an override: "{axis}=...".' * (axis in _KEYS_OF_THE_CONFIG)
            raise InputError(f"{axis}: not an argument of {name}. {hint or suggest(axis, [*named, *COMMON_AXES[1:]])}")
        if axis not in COMMON_AXES and not can_be_an_axis(axis, 0):
            raise InputError(f"{axis}: the results have a column or a value of this name. Rename {name}'s argument.")
        grid[axis], labelled[axis] = _labelled(_values(axis, given))
    defaults = {key: each.default for key, each in named.items() if can_be_an_axis(key, each.default)}
    defaults |= {axis: values[0] for axis, values in grid.items() if axis not in COMMON_AXES}
    given_names = (key for key in named if key in GIVEN_NAMES)
    # An argument keeps its own default, unless a row is labelled with another value.
    labels_rows = {"aperture", "cache_control", *grid, *map(axis_of, overrides)}
    arguments = [
        *defaults,
        *(key for key in given_names if named[key].default is Parameter.empty or key in labels_rows),
    ]
    for key in sorted(named.keys() & set(COMMON_AXES).difference(GIVEN_NAMES)):
        raise InputError(f"{key}: the grid has an axis of this name. Rename {name}'s argument.")
    for key in (key for key, each in named.items() if each.default is each.empty and key not in arguments):
        raise InputError(f"{name} takes '{key}'. Give its values, as in cachesweep.sweep({name}, {key}=[1024, 4096]).")
    code = captured(function, name, {axis: values for axis, values in labelled.items() if values})
    saved = {
        "code": code.model_dump(),
        "arguments": arguments,
        "parameters": {key: {"default": value} for key, value in defaults.items()},
        "row_per_kernel": row_per_kernel,
    }
    folder = _output_dir(overrides) / "functions" / f"{name}-{digest(saved)}"
    files = {f"{name}{SAVED_SUFFIX}": json.dumps(saved), f"{name}.yaml": f"function: {name}{SAVED_SUFFIX}\n"}
    _write(folder / "workload", files)
    lists = (f"grid.{axis}=[{','.join(map(hydra_literal, values))}]" for axis, values in grid.items())
    # An argument keeps its default even where the default experiment sweeps an axis of the same name.
    shadowed = (defaults.keys() - grid.keys()) & _axes_of_default_experiment()
    unswept = [f"grid.{axis}={hydra_literal(defaults[axis])}" for axis in sorted(shadowed)]
    return folder, [f"grid.workload={hydra_literal(name)}", *unswept, *overrides, *lists]


def _axes_of_default_experiment() -> set[str]:
    """Read without Hydra, which the user's script would have to import."""
    return set(yaml.safe_load((CONF / "experiment" / f"{DEFAULT_EXPERIMENT}.yaml").read_bytes())["grid"])


def _name_of(function: object) -> str:
    name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", None)
    return re.sub(r"\W", "", name or type(function).__name__, flags=re.ASCII)[:LONGEST_LABEL] or "function"


def _values(axis: str, given: object) -> list[object]:
    """An axis's values as a list. A string, a dict or anything that cannot be iterated is one value."""
    values = [given]
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | type | dict):
        values = list(islice(given, MOST_POINTS + 1))
    if not 0 < len(values) <= MOST_POINTS:
        raise InputError(f"{axis}: give from 1 to {MOST_POINTS:,} values.")
    return [each.item() if getattr(each, "ndim", None) == 0 and hasattr(each, "item") else each for each in values]


def _labelled(values: list[Any]) -> tuple[list[Scalar], dict[object, object]]:
    """The axis as the grid has it, and what the function gets for each value that is only a label."""
    kinds = {type(each) for each in values}
    if kinds in ({int}, {bool}) or (kinds == {str} and all(values)):
        return values, {}
    if kinds <= {int, float} and all(map(math.isfinite, values)):
        return [float(each) for each in values], {each: each for each in values if isinstance(each, int)}
    labels: dict[object, object] = {}
    for value in values:
        label = label_of_value(value)
        is_taken = label in labels and labels[label] is not value
        labels[numbered(label, len(labels) + 1) if is_taken else label] = value
    return list(map(str, labels)), labels


def _output_dir(overrides: Sequence[str]) -> Path:
    given = [each.partition("=")[2].strip("'\"") for each in overrides if each.lstrip("+").startswith("output_dir=")]
    return Path(given[-1] if given else DEFAULT_OUTPUT_DIR).expanduser().resolve()


def _write(folder: Path, files: Mapping[str, str]) -> None:
    """Writes the files for only their owner to read, since they hold the values of the script's variables."""
    try:
        for name, text in files.items():
            write_whole(folder / name, text.encode())
    except OSError as error:
        raise InputError(f"output_dir: cannot write to {folder} ({error.strerror}). Choose another.") from None
