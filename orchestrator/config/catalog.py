"""What there is to choose from: experiments, workloads, counter sets, and the config's keys and values."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from orchestrator.config.files import ConfigFiles, load_mapping, reading
from orchestrator.config.grid import AXIS_WORDS, as_list
from orchestrator.config.overrides import GROUPS
from orchestrator.config.workloads import load_workload
from orchestrator.model.commands import hydra_literal
from orchestrator.model.errors import InputError
from orchestrator.model.sweep import COMMON_AXES
from orchestrator.model.topology import TOPOLOGY_WORDS
from orchestrator.model.workload import Parameter
from orchestrator.paths import CONF

_FLAG = ("true", "false")


@dataclass(frozen=True)
class Choice:
    """An experiment, a workload, a counter set, or one of ncu's metrics, which has no file."""

    name: str
    description: str
    file: str | None
    members: dict[str, str] = field(default_factory=dict)  # A workload's parameters, or a set's counters by label.


def experiments(files: ConfigFiles) -> list[Choice]:
    """The shipped ones, then the user's."""
    return [Choice(name, _first_comment(path), str(path)) for name, path in files.options("experiment").items()]


def workloads(files: ConfigFiles) -> list[Choice]:
    """One that does not load is listed with the reason."""
    found = []
    for name, path in files.options("workload").items():
        try:
            workload = load_workload(path)
        except InputError as error:
            found.append(Choice(name, f"Does not load: {error}", str(path)))
        else:
            parameters = {axis: _described(each) for axis, each in workload.parameters.items()}
            found.append(Choice(name, workload.description or workload.summary(), str(path), parameters))
    return found


def counter_sets(files: ConfigFiles) -> list[Choice]:
    """Each with the ncu name of every label."""
    return [
        Choice(name, _first_comment(path), str(path), {label: str(each) for label, each in load_mapping(path).items()})
        for name, path in files.options("counters").items()
    ]


def _described(parameter: Parameter) -> str:
    """Its default, then its other values or its bounds."""
    default = parameter.default_from or hydra_literal(parameter.default)
    default = default.lower() if isinstance(parameter.default, bool) else default
    bounds = (("at least", parameter.min), ("at most", parameter.max))
    limits = ", ".join(f"{words} {bound:,.15g}" for words, bound in bounds if bound is not None)
    return " | ".join(dict.fromkeys((default, *_values_of(parameter)))) + f" ({limits})" * bool(limits)


def _first_comment(path: Path) -> str:
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    comments = (line.lstrip("# ") for line in takewhile(lambda line: line.startswith("#"), lines))
    return " ".join(each.strip() for each in comments if not each.startswith("@package"))


def _values_of(parameter: Parameter) -> Sequence[str]:
    """As an override spells them. Empty where it takes any number or text."""
    return _FLAG if isinstance(parameter.default, bool) else [str(each) for each in parameter.values or ()]


def setting_keys(files: ConfigFiles) -> dict[str, Sequence[str]]:
    """Every key that an override can set but the workloads' parameters, with its values where they can be listed."""
    root = {key: value for key, value in load_mapping(CONF / "config.yaml").items() if key != "defaults"}
    keys = dict(_flattened("", root))
    for group in GROUPS:
        keys[group] = list(files.options(group))
        for path in ConfigFiles(None).options(group).values() if group != "experiment" else ():
            keys |= _flattened(f"{group}.", load_mapping(path))
    for chosen_by_group in ("cluster.kind", "profiler.name", "tracking.enabled"):
        del keys[chosen_by_group]
    keys |= {f"grid.{axis}": AXIS_WORDS.get(axis, ()) for axis in (*COMMON_AXES, "zip", "exclude")}
    sets = list(files.options("counters"))
    return keys | {
        "tags": (),
        "grid.workload": list(files.options("workload")),
        "grid.topology": TOPOLOGY_WORDS,
        "counters": sets,
        "peer_counters": sets,
        "questions": list(ConfigFiles(None).options("experiment")),
        "profiler.clock_control": ("none", "base"),
    }


def parameter_keys(files: ConfigFiles, names: Sequence[str]) -> dict[str, Sequence[str]]:
    """The axes that these workloads bring, with their values. A workload that does not load brings none."""
    keys: dict[str, Sequence[str]] = {}
    for name in names:
        with contextlib.suppress(InputError):
            for axis, parameter in load_workload(files.find("workload", "workload", name)).parameters.items():
                keys[f"grid.{axis}"] = list(dict.fromkeys((*keys.get(f"grid.{axis}", ()), *_values_of(parameter))))
    return keys


def workloads_of(files: ConfigFiles, experiments: Sequence[str]) -> list[str]:
    """Those in the grid of the first experiment. Empty where it does not load."""
    with contextlib.suppress(InputError, LookupError, TypeError):
        named = load_mapping(files.find("experiment", "experiment", experiments[0]))["grid"]["workload"]
        return list(map(str, as_list("grid.workload", named)))
    return []


def _flattened(prefix: str, mapping: dict[str, Any]) -> Iterator[tuple[str, Sequence[str]]]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}{key}.", value)
        else:
            yield prefix + key, _FLAG if isinstance(value, bool) else ()
