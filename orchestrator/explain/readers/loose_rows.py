"""Finds the metrics in a line that is in no table: a row that lost its alignment, a list item, or a sentence."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.explain.metric_names import decode_metric_name, nearest_metric_name
from orchestrator.explain.nvprof_names import NVPROF_NAMES
from orchestrator.explain.readers.remarks import StatedValue, leading_value
from orchestrator.explain.readers.units import parse_unit

CACHE_LABELS = ("L2 Hit Rate", "L1/TEX Hit Rate", "L1 Hit Rate", "L2 Cache Throughput", "L1/TEX Cache Throughput")
_LABEL_SPELLING = {label.lower(): label for label in CACHE_LABELS}
_CANDIDATE = re.compile(
    rf"\b(?:(?P<label>(?i:{'|'.join(CACHE_LABELS)}))\b|"
    r"(?:pmsampling:|\w+\.Triage\w*\.)?[A-Za-z][A-Za-z0-9]*+_\w++(?:\.[A-Za-z]\w*+)*+(?!\(\)))"
)
_ROLLUP = re.compile(r"\.(sum|avg|min|max|pct|ratio)\b", re.IGNORECASE)
_PUNCTUATION = re.compile(r"""(?:[\s:=,;|`*"'\])\u2013\u2014\u2192]|\((?!!\))|\[|[-=]+>|-+(?=\s)|\.{2,})*""")
_WORD = re.compile(r"[%a-zA-Zµμ/]+(?![\w.])")
_LINKING_WORDS = {
    *("is", "was", "of", "at", "as", "reads", "shows", "gives", "equals", "returns", "reports", "says", "stays"),
    *("came", "comes", "back", "out", "only", "just", "about", "around", "always", "still", "now", "value"),
}
_SENTENCE = re.compile(r"(?<![\w/.-])[A-Za-z']+,? +[`*\"']*$|[A-Za-z]+ [A-Za-z]+")
_TWO_WORDS = re.compile(r"[A-Za-z] [A-Za-z]+ [A-Za-z`*]|[a-z] [a-z]+ $")
_DESCRIPTION = re.compile(r" +\((?!n/a)[A-Za-z][^()]*\)")
_NVPROF_DESCRIPTION = re.compile(r"\s+[A-Z][^%]{0,80}?(?=\s\d\S*$)")
_UNIT_AND_ONE_WORD = re.compile(r"\s+([%a-zA-Z/]+\s+)?(\S+)")
_SENTENCE_END = re.compile(r"[.?!;]\s")
_NUMBER_WORD = re.compile(r"(?<![\w.])[-+]?\.?\d")
_INSTANCES = re.compile(r"\s+(?:([%a-zA-Z/]+)\s+)?(\(\d[^;:]*[;:]\s*[-+]?\d.*)")
_UNIT_CELL = re.compile(r"\s*[|,;(\[]\s*([%a-zA-Zµμ/]+)\s*(?:[|,;)\]]|$)")
_CELL_BORDER = re.compile(r"\||\t| {2,}")
_TITLE_WORD = r"(?:[A-Z#(\[][^\s:=|]*|per|of|to|[a-z]\w*_\w+)"
_LABEL = re.compile(rf"[-*|\s]*({_TITLE_WORD}(?: {_TITLE_WORD}){{0,9}})")


class LooseRow(NamedTuple):
    """A metric found outside a table, with its unit and values as they were written."""

    name: str
    unit: str = ""
    values: tuple[str, ...] = ()  # Empty where the metric is only named.
    in_sentence: bool = False


def named_rows(text: str) -> Iterator[LooseRow]:
    """A row for each metric's name in the line. A value that makes no sense is passed on, to be reported."""
    found = [(match, name) for match in _CANDIDATE.finditer(text) if (name := _metric_name(match))]
    # A label beside a name describes it.
    found = [(match, name) for match, name in found if not match["label"]] or found
    ends = [*(match.start() for match, _ in found[1:]), len(text)]
    in_sentence = bool(found and _SENTENCE.search(text[max(found[0][0].start() - 80, 0) : found[0][0].start()]))
    in_formula = False  # In `hits + misses = 1500`, the number is neither's.
    for (match, name), end in zip(found, ends, strict=False):
        after = text[match.end() : end]
        if described := _DESCRIPTION.match(after) or (name in NVPROF_NAMES and _NVPROF_DESCRIPTION.match(after)):
            after = after if parse_unit(described[0].strip(" ()")).is_known else after[described.end() :]
        row = None if in_formula else _row(name, after, in_sentence=in_sentence)
        if match["label"]:
            if row and (row.unit == "%" or not (row.unit or row.in_sentence)):
                yield row
            elif not in_sentence and (damaged := _damaged_label_row(name, after)):
                yield damaged
        elif row:
            yield row if name == match[0] or row.values[0][0].isdecimal() else row._replace(name=match[0])
        elif len(found) == 1 and not in_sentence and _is_damaged_row(after):
            yield LooseRow(name, "", (after.strip(),))
        else:
            yield LooseRow(name)
        in_sentence |= bool(_TWO_WORDS.search(after))
        in_formula = row is None and not _SENTENCE_END.search(after)


def labelled_row(text: str) -> LooseRow | None:
    """A row of the details page, whose labels are in title case."""
    label = _LABEL.match(text)
    if label is None:
        return None
    name, _, last = label[1].rpartition(" ")
    if not name or not parse_unit(last).is_known or last in ("SM", "Warp", "Block", "Thread", "Cluster", "Issue"):
        name = label[1]
    after = text[label.start(1) + len(name) :]
    row = _row(name, after, in_sentence=False) or _damaged_label_row(name, after)
    return row if row and not row.in_sentence and (not row.unit or parse_unit(row.unit).is_known) else None


def _damaged_label_row(label: str, after: str) -> LooseRow | None:
    row = _UNIT_AND_ONE_WORD.fullmatch(after)
    unit = (row[1] or "").strip() if row else ""
    return LooseRow(label, unit, (row[2],)) if row and parse_unit(unit).is_known else None


def _metric_name(match: re.Match[str]) -> str | None:
    name = match[0]
    if match["label"]:
        return _LABEL_SPELLING.get(name.lower())
    if "__" in name:
        starts_row = match.start() == 0 and _UNIT_AND_ONE_WORD.fullmatch(match.string, match.end())
        is_known = _ROLLUP.search(name) or decode_metric_name(name)
        return name if is_known or (starts_row and starts_row[2][0].isdecimal()) else None
    if name in NVPROF_NAMES:
        return name
    return nearest_metric_name(name) if _ROLLUP.search(name) else None


def _row(name: str, after: str, *, in_sentence: bool) -> LooseRow | None:
    if instances := _INSTANCES.match(after):
        return LooseRow(name, instances[1] or "", (instances[2],))
    in_sentence |= bool(re.match(r" \(\d", after))
    unit, rest = "", _without_punctuation(after)
    while (stated := leading_value(rest)) is None:
        word = _WORD.match(rest)
        if word is None:
            return None
        rest = _without_punctuation(rest[word.end() :])
        if word[0] == "zero":
            return LooseRow(name, unit, ("0",), in_sentence=True)
        if word[0] in _LINKING_WORDS:
            in_sentence = True
        elif not unit and (parse_unit(word[0]).is_known or (not in_sentence and _is_value_alone(rest))):
            unit = word[0]
        else:
            return None
    if several := _several_values(rest):
        return LooseRow(name, unit or several[0].unit, tuple(each.digits + each.unit for each in several), in_sentence)
    if not stated.stands_alone:
        return None
    if not (unit or stated.unit) and (cell := _UNIT_CELL.match(stated.remark)) and parse_unit(cell[1]).is_known:
        unit = cell[1]
    return LooseRow(name, unit or stated.unit, (stated.digits + (stated.unit if unit else ""),), in_sentence)


def _several_values(text: str) -> list[StatedValue]:
    """The columns of a summary, or of runs set side by side."""
    for cells in (_CELL_BORDER.split(text), text.split() if _has_no_groups(text) else []):
        values: list[StatedValue] = []
        for cell in filter(None, map(str.strip, cells)):
            stated = leading_value(cell)
            if not stated or not stated.stands_alone:
                break
            if values and parse_unit(stated.unit).base != parse_unit(values[0].unit).base:
                return values  # A share or a change beside the value.
            values.append(stated)
            if stated.remark:
                break
        if len(values) > 1:
            return values
    return []


def _has_no_groups(text: str) -> bool:
    return not re.match(r"\d{1,3} \d{3}", text)


def _without_punctuation(text: str) -> str:
    return _PUNCTUATION.sub("", text, count=1)


def _is_value_alone(text: str) -> bool:
    stated = leading_value(text)
    return stated is not None and not stated.remark.strip(" |")


def _is_damaged_row(after: str) -> bool:
    """Whether the text after a metric's name looks like a row's cells, and not like the rest of a sentence."""
    words = _without_punctuation(after).split()
    has_unit = len(words) > 1 and parse_unit(words[0]).is_known
    return has_unit or any(map(_NUMBER_WORD.match, words[:2]))
