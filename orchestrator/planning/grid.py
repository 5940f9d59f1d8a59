"""Expands a grid into settings: one value for each axis but footprint, with the footprints that go with it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from math import prod

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError
from orchestrator.model.sizes import on_grain, parse_sizes
from orchestrator.model.sweep import MOST_POINTS, Grid, Sweep
from orchestrator.model.topology import parse_topology

GridSetting = dict[str, Scalar]
_ALWAYS = ("workload", "topology", "cache_control", "host_numa", "profiler")
_DEFAULTS: GridSetting = {"topology": "single", "cache_control": "none", "host_numa": "near"}
# Only to count doublings before any GPU is known.
_TYPICAL_L2_BYTES = 50 * 2**20


def refuse_past_limit(points: int) -> None:
    """Raises InputError where a sweep would have more points than the limit."""
    if points > MOST_POINTS:
        raise InputError(
            f"grid: {points:,} points or more is over the limit of {MOST_POINTS:,}. Narrow an axis, or split the sweep."
        )


def count_points(sweep: Sweep) -> int:
    """The grid's points on one GPU and before exclusions, counted without expanding it."""

    def weight(choice: GridSetting) -> int:
        return parse_sizes(choice["footprint"]).count(_TYPICAL_L2_BYTES) if "footprint" in choice else 1

    return sum(prod(sum(map(weight, factor)) for factor in _factors(sweep, name)) for name in sweep.workloads)


def settings_of(sweep: Sweep, name: str) -> Iterator[tuple[GridSetting, tuple[Scalar, ...]]]:
    """Each combination of one workload's axes, with defaults filled in, and the footprints as they were given."""
    workload, used = sweep.workloads[name], sweep.workload_axes[name]
    defaults = _DEFAULTS | {key: parameter.default for key, parameter in workload.parameters.items()}
    is_paired = any("footprint" in group for group in sweep.grid.zip)
    factors = [factor for factor in _factors(sweep, name) if is_paired or not (factor and "footprint" in factor[0])]
    for choices in product(*factors):
        setting = dict(defaults)
        for choice in choices:
            setting |= choice
        if "aperture" in used and setting.get("aperture", "auto") == "auto":
            setting["aperture"] = topology_of(setting["topology"]).aperture
        if not workload.IS_COUNTED:
            setting["profiler"] = "none"
        for key, parameter in workload.parameters.items():
            if parameter.default_from and key not in sweep.grid.axes:
                setting[key] = parameter.default_for(setting)
        if (auto := workload.auto_parameter(setting["cache_control"])) and auto not in sweep.grid.axes:
            del setting[auto]
        if "footprint" in setting:
            yield setting, (setting.pop("footprint"),)
        else:
            yield setting, sweep.grid.axes["footprint"] if "footprint" in used else ()


topology_of = cache(parse_topology)


@cache
def footprints_of(sizes: tuple[Scalar, ...], l2_bytes: int) -> tuple[int, ...]:
    """The footprints in bytes, sorted, that sizes and ranges stand for on a GPU with this much L2."""
    return tuple(sorted({size for each in sizes for size in parse_sizes(each).resolve(l2_bytes)}))


def exclusions_for(grid: Grid, setting: GridSetting) -> list[tuple[Scalar, ...] | None]:
    """The footprints that each matching rule of `grid.exclude` takes out; None stands for all."""
    return [
        rule.get("footprint")
        for rule in grid.exclude
        if all(axis == "footprint" or (axis in setting and setting[axis] in values) for axis, values in rule.items())
    ]


def exclusion(rules: Sequence[tuple[Scalar, ...] | None], l2_bytes: int) -> Callable[[int], bool]:
    """A test of whether these rules take a footprint out. A range takes out everything between its ends."""
    ranges = (parse_sizes(sizes) for rule in rules for sizes in rule or ())
    ends = [sorted((each.start.resolve(l2_bytes), each.stop.resolve(l2_bytes))) for each in ranges]
    single = {size for low, high in ends if low == high for size in _as_planned(low)}
    wide = [(min(_as_planned(low)), max(_as_planned(high))) for low, high in ends if low != high]
    return lambda size: size in single or any(low <= size <= high for low, high in wide)


def _as_planned(size: int) -> set[int]:
    """A size, and what a range would round it to: inside one, 10 MB becomes 9,999,872 bytes."""
    return {size, on_grain(size)} if abs(on_grain(size) - size) <= size / 1000 else {size}


def _factors(sweep: Sweep, name: str) -> list[list[GridSetting]]:
    """The independent choices for one workload. Axes that it does not use collapse."""
    grid = sweep.grid
    used = {*_ALWAYS, *sweep.workload_axes[name]}
    paired = {axis for group in grid.zip for axis in group}
    factors = []
    for group in (*grid.zip, *((axis,) for axis in grid.axes if axis not in paired)):
        if axes := [axis for axis in group if axis in used]:
            distinct = dict.fromkeys(zip(*(grid.axes[axis] for axis in axes), strict=True))
            choices = (dict(zip(axes, values, strict=True)) for values in distinct)
            factors.append([choice for choice in choices if choice.get("workload", name) == name])
    return factors
