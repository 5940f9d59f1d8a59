"""Tells a value from what a person wrote after it."""

import re
from typing import NamedTuple

from orchestrator.explain.readers.units import parse_unit

_VALUE = re.compile(
    r"(?:\(!\) ?)?[*`~\u2248]*(?P<digits>"
    r"[-+]?\d(?:[.,'\u2019\u202f\u2009]*\d| (?=\d{3}(?!\d))){0,80}+(?:[eE][-+]?\d+)?|(?i:n/a|-?nan|<overflow>)"
    r")[*`]*"
)
_UNIT = re.compile(r" *([%a-zA-Zµμ/]{1,24})(?!\w)")
_REMARK_START = re.compile(r"""$|[\s?!#<\u2190()\]{}*`"'|\\]|//|[.,;:](?!\d)""")
# The number goes on, or there are several: `4.2 million`, `900 -> 500`, `32 * 8`.
_MORE_NUMBER = re.compile(
    r"\s*(?:(?:[kKMGx]|(?i:thousand|[mb]illion|mio|times|(?:kilo|mega|giga|milli|micro|nano)\w*))\b|"
    r"(?:[-+*/x\u00d7,;|\u2013\u2192]|[-=]+>|vs\.?|to|or|and)?\s*\d)"
)


class StatedValue(NamedTuple):
    """A value at the start of some text: its digits, its unit if it has one, and the text that follows."""

    digits: str  # Not yet known to be a number in any locale.
    unit: str
    remark: str

    @property
    def stands_alone(self) -> bool:
        """Whether the value is complete, unlike the first number of `4.2 million` or `900 -> 500`."""
        return bool(_REMARK_START.match(self.remark)) and not _MORE_NUMBER.match(self.remark)


def leading_value(text: str) -> StatedValue | None:
    """The value that a text starts with, or None."""
    value = _VALUE.match(text)
    if value is None:
        return None
    unit = _UNIT.match(text, value.end())
    if unit and parse_unit(unit[1]).is_known:
        return StatedValue(value["digits"], unit[1], text[unit.end() :])
    return StatedValue(value["digits"], "", text[value.end() :])
