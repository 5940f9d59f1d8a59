"""Users' text, made safe and short enough to show."""

import re

_LONGEST_TEXT = 600
# Markup, and what GitHub's flavour turns into a link, a mention or an emoji.
_ACTIVE = re.compile(r"[&<>*`\[\]\\|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]", re.IGNORECASE)


def printable(text: str) -> str:
    """Replaces control characters with spaces. They would drive a terminal, and make an SVG file unreadable."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def shortened(text: str, width: int) -> str:
    """Cuts a text to `width` in its middle, since names that begin alike differ at the end."""
    head = (width - 2) // 2
    return text if len(text) <= width else f"{text[:head]}..{text[len(text) - (width - 2 - head) :]}"


def without_parameters(signature: str) -> str:
    """A C++ function's name without the parameter list at its end."""
    depth = 0
    for at in range(len(signature) - 1, 0, -1) if signature.endswith(")") else ():
        if not (depth := depth + {")": 1, "(": -1}.get(signature[at], 0)):
            return signature[:at]
    return signature


def as_markdown(text: str) -> str:
    """One line of text that Markdown shows as it is. Dialects disagree on backslashes, so it escapes with `&#N;`."""
    line = printable(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...").strip()
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", line)
