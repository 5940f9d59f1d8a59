"""An axis of a line chart: its range, whether it is logarithmic, and its ticks in units such as MiB."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.report.specs.frame import Spec, encoded, formula, only, signal

# Beyond this ratio of highest to lowest, a linear axis flattens the lower lines.
_LOG_RATIO = 50
# A hit rate can be counted a little above 100%, and is then drawn just over the top.
_MOST_SHARE = 102
# A scale's type cannot follow a signal, but its exponent can, and a power this small is a logarithm to the eye.
_LOG_EXPONENT = 1e-6


@dataclass(frozen=True)
class AxisParts:
    """What one axis adds to each list of a spec."""

    signals: dict[str, str]
    ticks: Spec
    scales: list[Spec]
    axis: Spec


def axis_parts(name: Literal["x", "y"], most_ticks: str, log_margin: float) -> AxisParts:
    """For the chart's Axis of this name, over values whose ends are in the signal `<name>_extent`.

    `log_margin` is the factor by which a logarithmic axis reaches past those.
    """
    given, log, low, high = f"chart.{name}", f"{name}_is_log", f"{name}_domain[0]", f"{name}_domain[1]"
    least, most, ends = f"{name}_values[0]", f"{name}_values[1]", f"{name}_ends"
    base, powers, thirds = f"{name}_base", f"{name}_powers", f"{name}_has_thirds"
    signals = {
        f"{name}_values": f"[isValid({given}.low) ? {given}.low : {name}_extent[0] || 0,"
        f" isValid({given}.high) ? {given}.high : {name}_extent[1] || 0]",
        f"{name}_can_log": f"{least} > 0",
        log: f"{name}_can_log && (isValid({given}.log_base) ? {given}.log_base > 0"
        f" : !{given}.is_share && {most} > {_LOG_RATIO} * {least})",
        ends: f"{log} ? (isValid({given}.low) ? {name}_values : [{least} / {log_margin}, {most} * {log_margin}])"
        f" : [{given}.has_zero ? min(0, {least}) : {least},"
        f" {given}.is_share && {most} <= {_MOST_SHARE} ? 100 : {most}]",
        f"{name}_domain": f"{ends}[0] < {ends}[1] ? {ends} : {log} ? [{least} / 2, {most} * 2]"
        f" : [{given}.has_zero && !{least} ? 0 : {least} - 1, {most} + 1]",
        base: f"{given}.log_base || 10",
        powers: f"{log} ? [log({low}) / log({base}), log({high}) / log({base})] : [0, 0]",
        thirds: f"{base} == 10 && 3 * span({powers}) <= {most_ticks}",
        f"{name}_step": f"pow(2, ceil(log(({high} - {low}) / 5) / LN2))",
    }
    # Whole powers, or 1, 2 and 5 times each where there is room. Vega leaves out those beyond the ends.
    ticks = {
        "name": f"{name}_ticks",
        "transform": [
            {
                "type": "sequence",
                "start": signal(f"3 * floor({powers}[0])"),
                "stop": signal(f"3 * ceil({powers}[1]) + 1"),
            },
            formula("power", "floor(datum.data / 3)"),
            only(f"{thirds} || datum.data % (3 * max(1, ceil(span({powers}) / {most_ticks}))) == 0"),
            formula("tick", f"[1, 2, 5][datum.data - 3 * datum.power] * pow({base}, datum.power)"),
        ],
    }
    scale = {
        "name": name,
        "type": "pow",
        "exponent": signal(f"{log} ? {_LOG_EXPONENT} : 1"),
        "domain": signal(f"{name}_domain"),
        "range": "width" if name == "x" else "height",
        "zero": False,
        "nice": signal(f"!{log} && !isValid({given}.high) && !{given}.is_whole && 6"),
    }
    # Gives the place in `units` of the largest that a value fills, or -1.
    unit_scale = {
        "name": f"{name}_unit",
        "type": "threshold",
        "domain": signal(f"pluck({given}.units, '1')"),
        "range": signal(f"sequence(-1, length({given}.units))"),
    }
    unit = f"({given}.units[scale('{name}_unit', abs(datum.value))] || ['', 1])"
    evenly = f"{base} == 2 ? sequence(ceil({low} / {name}_step) * {name}_step, {high} * 1.000001, {name}_step) : null"
    linear_count = f"min(6, {most_ticks}, {given}.is_whole ? {high} - {low} : 6)"
    axis = {
        "scale": name,
        "orient": "bottom" if name == "x" else "left",
        "grid": True,
        "values": signal(f"!{log} ? null : {high} < 4 * {low} ? ({evenly}) : pluck(data('{name}_ticks'), 'tick')"),
        "tickCount": signal(f"{log} && ({base} == 2 || {high} >= 4 * {low}) ? 99 : {linear_count}"),
        "labelOverlap": name == "x",
        "encode": {"labels": encoded(text=f"format(datum.value / {unit}[1], ',.6~r') + ' ' + {unit}[0]")},
    }
    return AxisParts(signals, ticks, [scale, unit_scale], axis)
