"""The spec of a LineChart."""

import json

from orchestrator.report.specs.axes import axis_parts
from orchestrator.report.specs.frame import (
    LETTER,
    Spec,
    dataset,
    derived,
    formula,
    framed,
    mark,
    only,
    wrapped,
)

COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#65a30d", "#64748b", "#b91c1c")
DASHES = ((), (7, 4), (2, 3))
_LEFT, _RIGHT, _HEIGHT, _LEGEND_TOP = 62, 30, 250, 46
_MOST_DOTS = 400
_CROSS = "M-1 -1L1 1M1 -1L-1 1"
_FLAGS = (
    f"[{{label: 'failed a check', shape: '{_CROSS}', count: length(chart.crosses)}},"
    " {label: 'failed to run', shape: 'triangle', count: length(chart.failures)}]"
)
_X, _Y = axis_parts("x", "max(2, floor(width / 54))", 1), axis_parts("y", "9", 1.3)
_AT = {"x": "scale('x', datum.x)", "y": "scale('y', datum.y)"}
_OPACITY = "!isValid(highlighted) || datum.label === highlighted ? 1 : 0.15"


def _apart(y: str) -> list[Spec]:
    """Of flags that would cover each other, one is drawn."""
    return [
        formula("cell", f"round(60 * scale('x', datum.x) / width) + ' ' + round(35 * {y} / height)"),
        {"type": "window", "groupby": ["cell"], "ops": ["row_number"], "as": ["number"]},
        only("datum.number == 1"),
    ]


def _has_value(at: str) -> str:
    return f"(datum.points[{at}] && isValid(datum.points[{at}][1]))"


_DATA = [
    dataset(
        "series",
        "chart.series",
        {"type": "window", "ops": ["row_number"], "as": ["number"]},
        formula("colour", f"isValid(datum.order) ? {json.dumps(COLOURS)}[datum.order % {len(COLOURS)}] : theme.quiet"),
        formula(
            "dash",
            f"datum.style == 'roof' ? [5, 3]"
            f" : {json.dumps(DASHES)}[floor(datum.order / {len(COLOURS)}) % {len(DASHES)}]",
        ),
    ),
    derived(
        "points",
        "series",
        {"type": "flatten", "fields": ["points"], "as": ["point"], "index": "at"},
        formula("x", "datum.point[0]"),
        formula("y", "datum.point[1]"),
        {"type": "extent", "field": "x", "signal": "x_extent"},
        {"type": "extent", "field": "y", "signal": "y_extent"},
    ),
    derived("joined", "points", only("datum.style != 'dots'")),
    # Among very many points, only one that no line reaches gets a dot.
    derived(
        "dots",
        "points",
        only(
            f"isValid(datum.y) && datum.style != 'roof'"
            f" && (datum.style == 'dots' || length(data('points')) <= {_MOST_DOTS}"
            f" || !({_has_value('datum.at - 1')} || {_has_value('datum.at + 1')}))"
        ),
    ),
    derived(
        "roof_ends", "points", only("datum.style == 'roof' && datum.label && datum.at == length(datum.points) - 1")
    ),
    dataset("crosses", "chart.crosses", formula("x", "datum[0]"), formula("y", "datum[1]"), *_apart(_AT["y"])),
    dataset("failures", "[{xs: chart.failures}]", {"type": "flatten", "fields": ["xs"], "as": ["x"]}, *_apart("0")),
    dataset(
        "levels",
        "chart.marks",
        only("inrange(datum[1], domain('x'))"),
        {"type": "window", "ops": ["row_number"], "as": ["number"]},
    ),
    dataset("flags", _FLAGS, only("datum.count")),
    derived(
        "entries",
        ["series", "flags"],
        only("chart.has_legend && datum.style != 'roof'"),
        formula("lines", wrapped("datum.label", "width", 11.5)),
        formula("height", "13 * max(1, length(datum.lines)) + 4"),
        {"type": "stack", "field": "height", "as": ["top", "bottom"]},
    ),
    _X.ticks,
    _Y.ticks,
]

_LINE = mark(
    "line",
    "line",
    "curve",
    **_AT,
    defined="isValid(datum.y)",
    stroke="datum.colour",
    strokeDash="datum.dash",
    strokeWidth="datum.style == 'roof' ? 1 : 1.7",
    strokeJoin="'round'",
    opacity=_OPACITY,
)
_LEVEL_X = "scale('x', datum[1])"
_ENTRY_Y = f"height + {_LEGEND_TOP + 7} + datum.top"
_MARKS = [
    mark(
        "rect",
        "levels",
        "level_range",
        x=_LEVEL_X,
        x2="min(width, scale('x', datum[2]))",
        y=0,
        y2="height",
        fill="theme.quiet",
        opacity=0.12,
    ),
    mark("rule", "levels", "level_end", x=_LEVEL_X, y=-4, y2="height", stroke="theme.quiet", strokeDash="[3, 4]"),
    # Names take turns on two rows, since the halves of L2 end close together.
    mark(
        "text",
        "levels",
        "level_name",
        x=_LEVEL_X,
        y="datum.number > 1 && (length(data('levels')) - datum.number) % 2 == 0 ? -22 : -8",
        text="datum[0]",
        align=f"{_LEVEL_X} + {_LEFT - 12} > {11 * LETTER:g} * length(datum[0]) ? 'right' : 'left'",
        fill="theme.quiet",
    ),
    {"type": "group", "from": {"facet": {"name": "line", "data": "joined", "groupby": "number"}}, "marks": [_LINE]},
    mark(
        "symbol", "dots", "dot", **_AT, size="length(datum.points) > 1 ? 20 : 64", fill="datum.colour", opacity=_OPACITY
    ),
    mark(
        "text",
        "roof_ends",
        "roof_name",
        **_AT,
        dx=-2,
        dy="datum.is_label_below ? 11 : -4",
        text="datum.label",
        align="'right'",
        fontSize=10.5,
        fill="theme.quiet",
    ),
    mark("symbol", "crosses", "cross", **_AT, shape=f"'{_CROSS}'", size=81, stroke="theme.bad", strokeWidth=1.5),
    mark("symbol", "failures", "failure", x=_AT["x"], y="height", shape="'triangle'", size=81, fill="theme.bad"),
    mark(
        "text",
        None,
        "x_title",
        x="width / 2",
        y="height + 36",
        text="chart.x.title",
        align="'center'",
        fill="theme.quiet",
    ),
    mark(
        "symbol",
        "entries",
        "entry_key",
        x=10,
        y=_ENTRY_Y,
        shape="datum.shape || (datum.style == 'dots' ? 'circle' : 'stroke')",
        size="datum.style == 'line' ? 400 : 45",
        fill="datum.colour || theme.bad",
        stroke="datum.colour || theme.bad",
        strokeDash="datum.style == 'line' ? datum.dash : []",
        strokeWidth="datum.style == 'line' ? 2.5 : 1.5",
    ),
    mark(
        "text",
        "entries",
        "entry_name",
        x=26,
        y=_ENTRY_Y,
        dy=4,
        text="datum.lines",
        fontSize=11.5,
        lineHeight=13,
        fill="theme.ink",
    ),
]

LINES = framed(
    left=_LEFT,
    right=str(_RIGHT),
    above="(length(data('levels')) > 1 ? 36 : 22)",
    below=f"{_LEGEND_TOP} + (chart.has_legend ? 4 + (peek(data('entries')) || {{bottom: 0}}).bottom : 0)",
    signals={
        "width": f"room - {_LEFT + _RIGHT}",
        "height": str(_HEIGHT),
        "highlighted": "",  # The page sets it to a series' label.
        **_X.signals,
        **_Y.signals,
    },
    data=_DATA,
    scales=[*_X.scales, *_Y.scales],
    axes=[_X.axis, _Y.axis],
    marks=_MARKS,
)
