"""What every spec shares: the title, note and caption around its plot, and short ways to write Vega."""

from collections.abc import Mapping, Sequence
from typing import Any

Spec = dict[str, Any]

LIGHT = {
    "card": "#fff",
    "ink": "#0f172a",
    "quiet": "#5b6b80",
    "rule": "#e2e8f0",
    "accent": "#2563eb",
    "bad": "#dc2626",
}
EDGE = 12
# The reader's font is unknown, so room is made for a wide one. In ems a character.
LETTER, _BOLD_LETTER, _CJK_LETTER = 0.56, 0.62, 1.1


def signal(expression: str) -> Spec:
    """A property whose value is this Vega expression's."""
    return {"signal": expression}


def encoded(**channels: str | float) -> Spec:
    """A mark's channels. Each is a number, or a Vega expression."""
    return {
        "update": {name: signal(each) if isinstance(each, str) else {"value": each} for name, each in channels.items()}
    }


def mark(kind: str, data: str | None, name: str, **channels: str | float) -> Spec:
    """One item for each row of `data`, or a single one. `name` becomes its class in the SVG."""
    return {"type": kind, "name": name, "encode": encoded(**channels)} | ({"from": {"data": data}} if data else {})


def dataset(name: str, values: str, *transforms: Spec) -> Spec:
    """Rows from an expression that gives a list."""
    return {"name": name, "values": signal(values), "transform": transforms}


def derived(name: str, source: str | list[str], *transforms: Spec) -> Spec:
    """Rows from those of other datasets."""
    return {"name": name, "source": source, "transform": transforms}


def formula(name: str, expression: str) -> Spec:
    """A transform that adds a field."""
    return {"type": "formula", "as": name, "expr": expression}


def only(condition: str) -> Spec:
    """A transform that keeps some rows."""
    return {"type": "filter", "expr": condition}


def wrapped(text: str, width: str, size: float, letter: float = LETTER) -> str:
    """An expression for the lines of `text`, broken at spaces where it has them. Vega itself can only cut text."""
    ems = rf"(test(regexp('[\\u2e00-\\uffff]'), {text}) ? {_CJK_LETTER} : {letter})"
    pattern = (
        f"replace('(.{{1,N}})(?: +|$)|(.{{N}})', regexp('N', 'g'), max(8, floor(({width}) / {size} / {ems})) + '')"
    )
    return rf"({text} ? split(trim(replace({text}, regexp({pattern}, 'gu'), '$1$2\n')), '\n') : [])"


def framed(
    *, left: int, right: str, above: str, below: str, signals: Mapping[str, str], marks: Sequence[Spec], **parts: object
) -> Spec:
    """A whole spec. `signals` must give the plot's `width` and `height`, and the margins are around those.
    A signal with no expression is for the page to set.

    Parts are stacked from the top, so that long text moves what follows and is never cut.
    """
    across = f"width + {left} + {right} - {2 * EDGE}"
    own = {
        "title_lines": wrapped("chart.title", across, 14, _BOLD_LETTER),
        "note_lines": wrapped("chart.note", across, 11),
        "caption_lines": wrapped("caption", across, 10.5),
        "note_top": f"chart.title ? {EDGE + 2} + 17 * length(title_lines) : 0",
        "top": f"note_top + 14 * length(note_lines) + {above}",
        "padding": f"{{left: {left}, right: {right}, top: top, bottom: {below} + 14 * length(caption_lines) + 6}}",
    }

    def text(name: str, y: str, size: float, fill: str, **more: str | float) -> Spec:
        style = {"x": EDGE - left, "lineHeight": 14, "fontSize": size, "fill": fill, **more}
        return mark("text", None, name, text=f"length({name}_lines) ? {name}_lines : ''", y=f"{y} + {size}", **style)

    return {
        "$schema": "https://vega.github.io/schema/vega/v6.json",
        "autosize": "none",
        "config": {
            "aria": False,
            "mark": {"aria": False},
            "text": {"font": "Helvetica, Arial, sans-serif", "fontSize": 11},
            "axis": {
                "aria": False,
                "domain": False,
                "ticks": False,
                "labelFont": "Helvetica, Arial, sans-serif",
                "labelFontSize": 11,
                "labelPadding": 7,
                "labelColor": signal("theme.quiet"),
                "gridColor": signal("theme.rule"),
            },
        },
        "signals": [{"name": name} | ({"update": each} if each else {}) for name, each in {**signals, **own}.items()],
        "marks": [
            text("title", f"{EDGE} - top", 14, "theme.ink", fontWeight="'bold'", lineHeight=17),
            text("note", "note_top - top", 11, "theme.quiet"),
            *marks,
            text("caption", f"height + {below}", 10.5, "theme.quiet"),
        ],
        **parts,
    }
