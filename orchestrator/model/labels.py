"""Names for values of an axis that are neither words nor numbers, such as a dtype, a shape or a function."""

from functools import partial

LONGEST_LABEL = 60


def unwrapped(value: object) -> object:
    """The function inside its decorators. Triton's keep it as `fn`."""
    is_tritons = type(value).__module__.partition(".")[0] == "triton"
    attributes = getattr(value, "__dict__", {}) if is_tritons or callable(value) else {}
    inner = attributes.get("fn" if is_tritons else "__wrapped__")
    return value if inner is None or inner is value else unwrapped(inner)


def label_of_value(value: object) -> str:
    """A short name for a value: a function's name, a dtype without `torch.`, or at worst its type's name."""
    if isinstance(value, str):
        return value or "''"
    if isinstance(value, partial):
        given = [*map(label_of_value, value.args), *(f"{k}={label_of_value(v)}" for k, v in value.keywords.items())]
        text = f"{label_of_value(value.func)}({', '.join(given)})"
    else:
        text = getattr(unwrapped(value), "__name__", None) or str(value).removeprefix("torch.")
    is_telling = 0 < len(text) <= LONGEST_LABEL and text.isprintable() and " at 0x" not in text
    return text if is_telling else type(value).__name__


def numbered(label: str, place: int) -> str:
    """Tells a label from an earlier one that reads the same, as in `relu #2`."""
    return f"{label} #{place}"
