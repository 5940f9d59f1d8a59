"""The entries of `counters=[...]` that stand for several counters, as in ncu's `--metrics`."""

import re
from collections.abc import Iterable

from orchestrator.model.errors import InputError

REGEX = "regex:"
# Only ncu knows what these expand to.
_NCU_PREFIXES = {
    "group:": "Its groups are defined in ncu's section files. Use a regex: or a set of your own instead",
    "breakdown:": "To list the inputs, run ncu --metrics {} once on any kernel. Then name those that you need",
    "pmsampling:": "Counters are totals over a launch here, and not a timeline. Give the name without this prefix",
}
_ENTRY = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""")


def entries_in(value: str) -> list[str]:
    """The entries of an override's value: `a`, `a,b` or `[a,'b']`. As for ncu, an unquoted regex has no comma."""
    value = value.strip()
    inner = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return [entry for groups in _ENTRY.findall(inner) if (entry := "".join(groups).strip())]


def checked_entry(key: str, entry: str) -> str:
    """A counter's name in lower case, or a `regex:` as it is. Refuses a bad expression and ncu's other prefixes."""
    for prefix, advice in _NCU_PREFIXES.items():
        if entry.lower().startswith(prefix):
            raise InputError(f"{key}: ncu's {prefix} is not supported. {advice.format(entry)}.")
    if not entry.startswith(REGEX):
        return entry.lower()
    try:
        re.compile(entry.removeprefix(REGEX))
    except re.error as error:
        raise InputError(f"{key}: '{entry}' is not a regular expression: {error}.") from None
    return entry


def selected_by(entry: str, names: Iterable[str]) -> list[str]:
    """Of these full names, those that an entry stands for.

    A `regex:` may match anywhere in a name. A name without its suffix stands for its first level of suffixes: `.sum`,
    `.avg`, `.min` and `.max` for a count, but not `.sum.per_second`.
    """
    if entry.startswith(REGEX):
        return list(filter(re.compile(entry.removeprefix(REGEX)).search, names))
    stem = f"{entry}."
    below = [name for name in names if name == entry or name.startswith(stem)]
    depth = min((name.count(".") for name in below), default=0)
    return [name for name in below if name.count(".") == depth]
