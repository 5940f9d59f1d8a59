"""Says at which sizes a kernel's serving level, and what limits it, change."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from orchestrator.analysis.limits import ARITHMETIC
from orchestrator.analysis.wording import size_label
from orchestrator.model.numbers import percent
from orchestrator.model.rows import CEILING_COLUMNS

# On a cache's edge the level goes back and forth, in stretches shorter than this share of the sizes.
_LEAST_STRETCH = 0.02


class _Stretch(NamedTuple):
    first: int  # Places among the sizes, both inclusive.
    last: int
    label: str


class SizeChanges(NamedTuple):
    """A sentence on how a kernel changes with its size. It is empty where all sizes are alike."""

    sentence: str = ""
    evidence: Mapping[str, float] = {}
    quoted: Sequence[object] = ()  # The rows whose sizes it names, by their index in the results.


def size_changes(results: pd.DataFrame, index: pd.Index, axis: str) -> SizeChanges:
    """`index` picks one row of the results for each value of the size `axis`, from the smallest."""
    rows = results[[axis, "serving_level", "limited_by", *CEILING_COLUMNS.values()]].loc[index]
    sizes, end = rows[axis].tolist(), len(rows) - 1
    clauses, evidence, quoted = [], {}, []

    def size(place: int) -> str:
        quoted.append(index[place])
        return size_label(axis, sizes[place])

    if len(levels := _stretches(rows["serving_level"])) > 1:
        *nearer, last = levels
        for number, (first, final, level) in enumerate(nearer):
            best = rows[CEILING_COLUMNS[level]].iloc[first : final + 1].max()
            near = "" if pd.isna(best) else f" (at best {percent(best)} of its ceiling)"
            clauses.append(f"{level} {'' if number else 'serves it '}up to {size(final)}{near}")
            evidence[f"{level} up to {axis}"] = sizes[final]
        clauses = [f"{', '.join(clauses)}, and {last.label} from {size(last.first)}"]
        evidence[f"{last.label} from {axis}"] = sizes[last.first]
    limits = rows["limited_by"].replace(dict.fromkeys(ARITHMETIC, "arithmetic"))
    for first, final, limit in _stretches(limits):
        if limit == "launch" and final < end:
            clauses.append(f"up to {size(final)} it is too short to reach a ceiling")
            evidence[f"too short up to {axis}"] = sizes[final]
        elif limit == "arithmetic" and (first, final) != (0, end):
            clauses.append(f"arithmetic limits it from {size(first)}" + (f" to {size(final)}" if final < end else ""))
            evidence[f"arithmetic from {axis}"] = sizes[first]
    sentence = "; ".join(clauses)
    is_name = sentence.startswith(("sysmem", "peer"))
    sentence = sentence and f"{sentence[0] if is_name else sentence[0].upper()}{sentence[1:]}."
    return SizeChanges(sentence, evidence, quoted)


def _stretches(labels: "pd.Series[str]") -> list[_Stretch]:
    """The longest run of each label, in order of size."""
    longest: dict[str, _Stretch] = {}
    first = 0
    for label, alike in groupby(labels.fillna("").tolist()):
        length = sum(1 for _ in alike)
        known = longest.get(label)
        is_enough = length >= _LEAST_STRETCH * len(labels) or first + length == len(labels)
        if label and is_enough and (not known or length > known.last - known.first):
            longest[label] = _Stretch(first, first + length - 1, label)
        first += length
    return sorted(longest.values())
