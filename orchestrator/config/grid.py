"""Validates the grid: each axis's values, the pairs and the exclusions."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from orchestrator.config.files import integer_literal
from orchestrator.config.overrides import expand_range
from orchestrator.config.workloads import axes_of
from orchestrator.model.base import Aperture, CacheControl, HostNuma, ProfilerName, Scalar
from orchestrator.model.errors import InputError, suggest, unknown_value
from orchestrator.model.sizes import parse_size, parse_sizes
from orchestrator.model.sweep import COMMON_AXES, Grid
from orchestrator.model.topology import parse_topology
from orchestrator.model.workload import Parameter, Workload

AXIS_WORDS: dict[str, tuple[str, ...]] = {
    "aperture": (*get_args(Aperture), "auto"),
    "cache_control": get_args(CacheControl),
    "host_numa": get_args(HostNuma),
    "profiler": get_args(ProfilerName),
}


def as_list(key: str, values: Any) -> list[Any]:
    """A key's values, whether it has one, a list or a `range(...)`."""
    if isinstance(values, str) and values.startswith("range("):
        values = expand_range(key, values)
    listed = values if isinstance(values, list) else [values]
    if not listed:
        raise InputError(f"{key}: the list is empty. Give at least one value.")
    for value in listed:
        if not isinstance(value, Scalar) or value == "":
            raise InputError(f"{key}: expected a word, a number or a flat list of them, not {value!r}.")
    return listed


def build_grid(
    given: Mapping[str, Any], workloads: Mapping[str, Workload], replaced: Mapping[str, Workload], inherited: set[str]
) -> Grid:
    """Axes `inherited` from an experiment are dropped where they fit only its `replaced` workloads."""
    everyone = {**replaced, **workloads}
    axes = {}
    for axis, values in given.items():
        if axis in ("zip", "exclude") or values is None:
            continue
        try:
            axes[axis] = _axis(f"grid.{axis}", axis, values, workloads)
        except InputError:
            if axis not in inherited:
                raise
            _axis(f"grid.{axis}", axis, values, everyone)  # A mistake is still a mistake.
    for name, workload in workloads.items():
        if "footprint" in axes_of(workload) and "footprint" not in axes:
            raise InputError(f"grid.footprint: workload {name} needs it, as in grid.footprint=[64KiB..256MiB].")
    groups = _zip_groups(given.get("zip") or [], axes, inherited - set(axes))
    exclude = _exclusions(given.get("exclude") or [], everyone)
    for place in {each for rule in exclude for each in rule.get("topology", ())} - {*axes.get("topology", ())}:
        if (named := parse_topology(place)).gpu is not None or named.uuid:
            raise InputError(
                f"grid.exclude.topology: {place} is not a value of grid.topology, so the rule would match nothing. "
                "List the GPUs that you want in grid.topology."
            )
    return Grid(axes=axes, zip=groups, exclude=exclude)


def _axis(key: str, axis: str, values: Any, workloads: Mapping[str, Workload]) -> tuple[Scalar, ...]:
    usable = {each for workload in workloads.values() for each in axes_of(workload)}
    usable |= set(COMMON_AXES) - {"footprint", "aperture"}
    if axis not in usable:
        raise _unusable(key, axis, workloads, usable)
    try:
        return tuple(_value(key, axis, value, workloads) for value in as_list(key, values))
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None


def _unusable(key: str, axis: str, workloads: Mapping[str, Workload], usable: set[str]) -> InputError:
    if axis in COMMON_AXES or any(axis in workload.parameters for workload in workloads.values()):
        return InputError(
            f"{key}: {' and '.join(workloads)} never uses it, so equal runs would get "
            f"different labels. Drop the axis, or use it in the workload ({{{axis}}} in a command)."
        )
    return InputError(f"{key}: not an axis of {' or '.join(workloads)}. {suggest(axis, sorted(usable))}")


def _value(key: str, axis: str, value: Scalar, workloads: Mapping[str, Workload]) -> Scalar:
    if axis == "footprint":
        sizes = parse_sizes(value := integer_literal(value))
        is_plain = sizes.start == sizes.stop and not sizes.start.of_l2
        return int(sizes.start.amount) if is_plain else str(value).strip()
    if axis == "topology":
        return parse_topology(value).label
    if axis == "workload":
        return value if value in workloads else _one_of(key, value, list(workloads))
    if axis in AXIS_WORDS:
        return _one_of(key, value, AXIS_WORDS[axis])
    parameters = [workload.parameters[axis] for workload in workloads.values() if axis in workload.parameters]
    for parameter in parameters[:-1]:
        with contextlib.suppress(InputError, ValueError):
            return _parameter_value(key, value, parameter)
    return _parameter_value(key, value, parameters[-1])


def _one_of(key: str, value: Scalar, valid: Sequence[Scalar]) -> Scalar:
    for each in valid:
        if str(each).lower() == str(value).strip().lower():
            return each
    raise unknown_value(key, value, valid)


def _parameter_value(key: str, value: Scalar, parameter: Parameter) -> Scalar:
    if not isinstance(parameter.default, str):
        value = integer_literal(value)
    if parameter.values or isinstance(parameter.default, bool):
        return _one_of(key, value, parameter.values or (False, True))
    if isinstance(parameter.default, str):
        if isinstance(value, float | bool):
            raise ValueError(f"this was read as {value}, which may not be how you spelt it. Put it in quotes.")
        return str(value)
    number = value
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            size = parse_size(value)
            number = value if size.of_l2 else size.amount
    if isinstance(number, str | bool) or not math.isfinite(number):
        raise ValueError(f"expected a number, not '{value}'.")
    if isinstance(parameter.default, int) and number != int(number):
        raise ValueError(f"expected a whole number, not {value}.")
    if not parameter.admits(number):
        bounds = (("at least", parameter.min), ("at most", parameter.max))
        wanted = " and ".join(f"{word} {bound:.15g}" for word, bound in bounds if bound is not None)
        raise ValueError(f"{value} is out of range; it must be {wanted}.")
    return type(parameter.default)(number)


def _zip_groups(given: Any, axes: Mapping[str, tuple[Scalar, ...]], dropped: set[str]) -> tuple[tuple[str, ...], ...]:
    nested = isinstance(given, list) and all(isinstance(each, list) for each in given)
    groups = [
        tuple(str(axis) for axis in as_list("grid.zip", group) if axis not in dropped)
        for group in (given if nested else [given])
    ]
    paired = [axis for group in groups for axis in group]
    for axis in paired:
        if axis not in axes:
            raise unknown_value("grid.zip", axis, axes)
        if paired.count(axis) > 1:
            raise InputError(f"grid.zip: {axis} is named twice.")
    for group in groups:
        if len({len(axes[axis]) for axis in group}) > 1:
            lengths = ", ".join(f"{axis} has {len(axes[axis])}" for axis in group)
            raise InputError(f"grid.zip: paired axes need the same number of values, but {lengths}.")
    return tuple(filter(None, groups))


def _exclusions(given: Any, workloads: Mapping[str, Workload]) -> tuple[dict[str, tuple[Scalar, ...]], ...]:
    rules = given if isinstance(given, list) else [given]
    if not all(isinstance(rule, dict) and rule for rule in rules):
        raise InputError("grid.exclude: expected a list such as [{aperture:sysmem,load:ca}].")
    return tuple(
        {axis: _axis(f"grid.exclude.{axis}", axis, values, workloads) for axis, values in rule.items()}
        for rule in rules
    )
