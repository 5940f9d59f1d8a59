"""Turns printed values into numbers, with one decimal mark for the whole file."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.explain.readers.remarks import leading_value
from orchestrator.explain.readers.units import Unit, parse_unit
from orchestrator.model.errors import InputError
from orchestrator.model.profile import MetricValue

_MISSING = {"", "-", "n/a", "na", "#n/a", "nan", "-nan", "-nan(ind)", "inf", "-inf", "null", "no data"}
_MISSING |= {"<overflow>", "<invalid>"}
_NEVER_DECIMAL = " \u202f\u2009'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
_MOST_REMEMBERED = 50_000


def _number_pattern(decimal: str) -> re.Pattern[str]:
    group = f"[{_OTHER_MARK[decimal]}{_NEVER_DECIMAL}]"
    whole = rf"[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:{group}\d\d)+{group}\d{{3}})|\d{{1,40}}"
    return re.compile(rf"[-+]?(?:{whole})(?:[{decimal}]\d{{1,40}})?(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_NUMBER = {mark: _number_pattern(mark) for mark in _OTHER_MARK}
# The commonest forms, a line each, with no backtracking.
_PLAIN_LINES = {
    mark: re.compile(rf"(?:(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{1,9}}+|\d{{1,30}}+)(?:[{mark}]\d++)?+\n)++", re.ASCII)
    for mark, other in _OTHER_MARK.items()
}
_WHOLE_LINES = re.compile(r"(?:\d{1,30}+\n)++", re.ASCII)
_TO_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(_NEVER_DECIMAL + other), mark: ".", "E": "e"})
    for mark, other in _OTHER_MARK.items()
}
_INSTANCE_LIST = re.compile(r"\((.*)\)(?:\s+\D.*)?|([^(#<]*;\s*[-+]?\d[^(#<]*)(?:[#<].*)?")
_INSTANCE_COUNT_ALONE = re.compile(r"\{\d+\}")
_LEVEL = re.compile(r"(?:Idle|Low|Mid|High|Max) \(\d+\)")  # nvprof's utilizations.
# Even where text is allowed, these stand for numbers: one with a misplaced mark, or a spreadsheet's error.
_MEANT_AS_NUMBER = re.compile(r"\d+[.,]\d{3}[\d.,]*|#[#A-Z/0]+[!?]?")
_WITH_UNIT = re.compile(r"(.{0,60}\d) ?([%a-zA-Zµ/]{1,16})")
_AFTER_UNIT = re.compile(r"(?<=[%sB]),")


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark, `.` or `,`."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def is_missing(text: str) -> bool:
    """Whether the text is one of the ways to print no value, such as `n/a` or `nan`."""
    return text.removeprefix("(!)").strip().lower() in _MISSING


class _MarkUnknownError(Exception):
    """The value reads two ways, and nothing so far says which."""


@dataclass
class Locale:
    """What a file has shown of its decimal mark."""

    mark: str | None = None
    shown_by: str = ""
    implied: str | None = None  # Weaker than `mark`: it counts only where no value settles the matter.
    undecided: int = 0
    met_unreadable: bool = False

    def learn(self, mark: str, text: str) -> None:
        """Notes the decimal mark that a number shows. Raises InputError where an earlier one showed the other."""
        if self.mark is None:
            self.mark, self.shown_by = mark, text
        elif self.mark != mark:
            raise InputError(
                f"the numbers '{self.shown_by}' and '{text}' are written for different locales. "
                "Pass each run as a file of its own, or export again under LC_ALL=C."
            )


@dataclass(frozen=True)
class Undecided:
    """Stands in for a value such as 505.649 until the file has shown its decimal mark."""

    text: str
    column: "Column"


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a value that should be a number and is none, until it is reported."""

    text: str


Printed = MetricValue | Undecided | Unreadable


class Column(dict[str, Printed]):
    """Maps printed values of one unit to base units. Most values repeat, so it remembers them."""

    def __init__(self, locale: Locale, unit: Unit, *, whole: bool, from_nvprof: bool, allows_text: bool) -> None:
        self._locale, self._unit, self._whole, self._from_nvprof = locale, unit, whole, from_nvprof
        self._is_scaled, self._allows_text = unit.is_scaled, allows_text

    def __missing__(self, text: str) -> Printed:
        value: Printed
        if text.isdecimal() and not self._is_scaled and len(text) < 40:
            value = int(text)
        else:
            try:
                value = self.read(text.strip())
            except _MarkUnknownError:
                self._locale.undecided += 1
                return Undecided(text.strip(), self)
        if len(self) < _MOST_REMEMBERED:
            self[text] = value
        return value

    def read_many(self, texts: Sequence[str]) -> Sequence[Printed]:
        """The same values as one look-up each would give, several times faster."""
        if texts.count(texts[0]) == len(texts) and not isinstance(same := self[texts[0]], Undecided):
            return [same] * len(texts)
        lines, mark = "\n".join(texts) + "\n", self._locale.mark
        if _WHOLE_LINES.fullmatch(lines):
            if not self._is_scaled:
                return list(map(int, texts))
        elif mark and not self._from_nvprof and _PLAIN_LINES[mark].fullmatch(lines):
            lines = lines.translate(_TO_PLAIN[mark])
        else:
            return list(map(self.__getitem__, texts))
        if self._unit.exponent:
            lines = lines.replace("\n", f"e{self._unit.exponent}\n")
        values = list(map(float, lines.split()))
        return values if self._unit.factor == 1 else [value * self._unit.factor for value in values]

    def read(self, text: str) -> MetricValue | Unreadable:
        """One printed value in base units: a number, a list for instances, text where allowed, or None if missing."""
        if (number := self._number(text, self._unit)) is not None:
            return number if math.isfinite(number) else None
        if is_missing(text) or _INSTANCE_COUNT_ALONE.fullmatch(text):
            return None
        if values := self._instances(text):
            return values
        if _LEVEL.fullmatch(text):
            return text
        # `224 {28}` and `36 (12; 24)` are totals over instances. `9.5 (+3%)` is a value beside its baseline.
        stated = leading_value(text)
        if stated and stated.stands_alone:
            if is_missing(stated.digits):
                return None
            if (number := self._in_unit(stated.digits, stated.unit)) is not None:
                return number
        if self._allows_text and not _MEANT_AS_NUMBER.fullmatch(text):
            return text
        self._locale.met_unreadable = True
        return Unreadable(text)

    def _instances(self, text: str) -> list[float]:
        """Values with no total. Each may follow its name or its time: `(1000 (+0): 0; 2000 (+1000): 55.5)`."""
        if listed := _INSTANCE_LIST.fullmatch(text):
            parts = [part.rpartition(":")[2] for part in (listed[1] or listed[2] or "").split(";")]
        else:
            parts = _AFTER_UNIT.split(text)
            if len(parts) == 1 and self._from_nvprof and text.count(",") > 1:
                parts = text.split(",")
            if len(parts) == 1:
                return []
        values = [value for part in parts if (value := self._in_unit(*split_unit(part.strip()))) is not None]
        return values if len(values) == len(parts) else []

    def _in_unit(self, digits: str, printed: str) -> float | None:
        unit = parse_unit(printed, 1024 if self._from_nvprof else 1000) if printed else self._unit
        if self._unit.base not in ("", unit.base):
            unit = self._unit  # A remark that starts with a word such as "block".
        number = self._number(digits, unit)
        return number if number is not None and math.isfinite(number) else None

    def _number(self, text: str, unit: Unit) -> float | None:
        mark = self._locale.mark
        if mark is None or not _NUMBER[mark].fullmatch(text):
            mark = self._mark_of(text)
        if mark is None or (self._from_nvprof and _OTHER_MARK[mark] in text):
            return None
        plain = text.translate(_TO_PLAIN[mark])
        if "e" in plain:
            return float(plain) * 10.0**unit.exponent * unit.factor
        return (float(f"{plain}e{unit.exponent}") if unit.exponent else float(plain)) * unit.factor

    def _mark_of(self, text: str) -> str | None:
        fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        printed = [mark for mark in _OTHER_MARK if mark in text]
        if not fitting or not printed:
            return fitting[0] if fitting else None
        if self._from_nvprof:  # It never groups digits.
            return printed[0] if printed[0] in fitting else None
        if len(fitting) == 1:
            self._locale.learn(fitting[0], text)
            return fitting[0]
        if self._whole:
            self._locale.implied = _OTHER_MARK[printed[0]]
        raise _MarkUnknownError


def split_unit(text: str) -> tuple[str, str]:
    """`67.8GB/s` as its digits and its unit, which is empty where there is none."""
    match = _WITH_UNIT.fullmatch(text)
    return (match[1], match[2]) if match and parse_unit(match[2]).is_known else (text, "")
