"""The spec of a BarChart. Each bar has its name above it on the left, and its value on the right."""

from orchestrator.report.specs.frame import EDGE, Spec, dataset, formula, framed, mark, signal, wrapped

_FOOT = "scale('y', datum.at) + pitch"
_BAR: Spec = {"x": 0, "y": f"{_FOOT} - 10", "height": 6}
_FONT = {"y": f"{_FOOT} - 14", "fontWeight": "datum.is_quoted ? 'bold' : 'normal'"}

BARS = framed(
    left=EDGE,
    right=str(EDGE),
    above="4",
    below="2",
    signals={
        "width": f"room - {2 * EDGE}",
        "pitch": "15 + 13 * max(1, line_counts[1] || 1)",
        "height": "pitch * length(chart.bars)",
    },
    data=[
        dataset(
            "bars",
            "chart.bars",
            {"type": "window", "ops": ["row_number"], "as": ["number"]},
            formula("at", "datum.number - 1"),
            formula("words", "(datum.is_suspect ? '✕ failed a check  ' : '') + datum.text"),
            formula("lines", wrapped("datum.label", "width - 7 * length(datum.words) - 14", 11)),
            formula("line_count", "length(datum.lines)"),
            {"type": "extent", "field": "line_count", "signal": "line_counts"},
            {"type": "extent", "field": "value", "signal": "values"},
        )
    ],
    scales=[
        {"name": "x", "domain": signal("[0, max(chart.is_share ? 100 : 0, values[1] || 0) || 1]"), "range": "width"},
        {"name": "y", "type": "band", "domain": signal("sequence(length(chart.bars))"), "range": signal("[0, height]")},
    ],
    marks=[
        mark("rect", "bars", "track", **_BAR, x2="width", fill="theme.rule"),
        mark(
            "rect",
            "bars",
            "bar",
            **_BAR,
            x2="scale('x', max(0, datum.value))",
            fill="datum.is_suspect ? theme.bad : theme.accent",
        ),
        mark(
            "text",
            "bars",
            "bar_name",
            **_FONT,
            text="datum.lines",
            dy="13 - 13 * datum.line_count",
            lineHeight=13,
            fill="theme.ink",
        ),
        mark(
            "text",
            "bars",
            "bar_value",
            **_FONT,
            text="datum.words",
            x="width",
            align="'right'",
            fill="datum.is_suspect ? theme.bad : theme.ink",
        ),
    ],
)
