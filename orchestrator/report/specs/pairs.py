"""The spec of a PairMap."""

from orchestrator.report.specs.frame import EDGE, LIGHT, Spec, dataset, encoded, framed, mark, signal

_LEFT, _CELL_HEIGHT = 52, 38
# A map of many GPUs is wider than its room, so that its cells can still be read.
_NARROWEST, _WIDEST = 41, 72
_X, _Y = "scale('x', datum.column)", "scale('y', datum.row)"
_TEXT = {
    "x": f"{_X} + cell_width / 2",
    "align": "'center'",
    "fill": f"datum.share > 0.55 && !datum.is_troubled ? '#fff' : '{LIGHT['ink']}'",
}


def _scale(name: str, size: str) -> Spec:
    return {
        "name": name,
        "type": "band",
        "domain": signal("sequence(length(chart.gpus))"),
        "range": signal(f"[0, {size}]"),
    }


def _axis(scale: str, side: str) -> Spec:
    return {"scale": scale, "orient": side, "encode": {"labels": encoded(text="'gpu' + chart.gpus[datum.value]")}}


PAIRS = framed(
    left=_LEFT,
    right=f"max({EDGE}, room - {_LEFT} - width)",
    above="26",
    below="6",
    signals={
        "cell_width": f"clamp(floor((room - {_LEFT + EDGE}) / length(chart.gpus)), {_NARROWEST}, {_WIDEST})",
        "width": "cell_width * length(chart.gpus)",
        "height": f"{_CELL_HEIGHT} * length(chart.gpus)",
    },
    data=[dataset("cells", "chart.cells")],
    scales=[
        _scale("x", "width"),
        _scale("y", "height"),
        {"name": "heat", "domain": [0, 1], "range": ["#eff6ff", "#1e40af"]},
    ],
    axes=[_axis("x", "top"), _axis("y", "left")],
    marks=[
        mark(
            "rect",
            "cells",
            "cell",
            x=f"{_X} + 1",
            y=f"{_Y} + 1",
            width="cell_width - 2",
            height=_CELL_HEIGHT - 2,
            fill="datum.is_troubled ? '#fecaca' : isValid(datum.share) ? scale('heat', datum.share) : '#e5e7eb'",
        ),
        mark("text", "cells", "cell_text", **_TEXT, y=f"{_Y} + 16", text="[datum.text, datum.link]", lineHeight=14),
    ],
)
