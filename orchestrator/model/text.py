"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Control characters would drive a terminal, and make an SVG file unreadable."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
