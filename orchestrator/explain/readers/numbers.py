"""Turns printed values into numbers, with one decimal mark for the whole file."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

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
# `224 {28}` and `36 (12; 24)` are totals over instances. `9.5 (+3%)` is a value beside its baseline.
_WITH_REMARK = re.compile(r"([-+]?\d[^({]{0,60}) [({]")
_WITH_UNIT = re.compile(r"(.{0,60}\d) ?([%a-zA-Zµ/]{1,16})")
_AFTER_UNIT = re.compile(r"(?<=[%sB]),")


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def is_missing(text: str) -> bool:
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

    def learn(self, mark: str, text: str) -> None:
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


class Column(dict[str, MetricValue | Undecided]):
    """Maps printed values of one unit to base units. Most values repeat, so it remembers them."""

    def __init__(self, locale: Locale, unit: Unit, *, whole: bool, from_nvprof: bool) -> None:
        self._locale, self._unit, self._whole, self._from_nvprof = locale, unit, whole, from_nvprof
        self._is_scaled = unit.is_scaled

    def __missing__(self, text: str) -> MetricValue | Undecided:
        value: MetricValue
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

    def read_many(self, texts: Sequence[str]) -> Sequence[MetricValue | Undecided]:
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

    def read(self, text: str) -> MetricValue:
        if (number := self._number(text, self._unit)) is not None:
            return number if math.isfinite(number) else None
        if is_missing(text):
            return None
        if remark := _WITH_REMARK.match(text):
            total = self._with_own_unit(remark[1].strip())
            return text if total is None else total
        parts = text.strip("()").split(";") if ";" in text else _AFTER_UNIT.split(text)
        if len(parts) == 1 and self._from_nvprof and text.count(",") > 1:
            parts = text.split(",")
        values = [value for part in parts if (value := self._with_own_unit(part.strip())) is not None]
        if len(values) < len(parts):
            return text
        return values if len(values) > 1 else values[0]

    def _with_own_unit(self, text: str) -> float | None:
        digits, printed = split_unit(text)
        unit = parse_unit(printed, 1024 if self._from_nvprof else 1000) if printed else self._unit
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
