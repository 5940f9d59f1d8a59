"""A number with its noun."""


def counted(number: float, noun: str, plural: str = "") -> str:
    """`1 point` or `1,024 points`. Give `plural` where adding an s is wrong."""
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"
