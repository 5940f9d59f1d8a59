"""Sorts a command line's Hydra overrides into group choices, values and deletions."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString, Transformer
from hydra.errors import HydraException

from orchestrator.model.counter_patterns import REGEX, entries_in
from orchestrator.model.errors import InputError
from orchestrator.model.sweep import MOST_POINTS

GROUPS = ("experiment", "profiler", "cluster", "tracking")
# Hydra's grammar refuses accents, brackets and `=` unless quoted, and paths and addresses have them.
_TEXT_KEYS = (
    "name",
    "output_dir",
    "expect.baseline",
    "tracking.uri",
    "tracking.experiment",
    "cluster.address",
    "cluster.topology",
    "profiler.ncu_path",
)
# Hydra's grammar refuses most of what a regular expression is made of.
_UNQUOTED_REGEX = re.compile(rf"(^|[\[,]) *{REGEX}")
_NUMBERS = re.compile(r"\[[-\d.,e ]+\]")
# Hydra would give a parameter that takes text 1000 for 1_000, and 5 for +5.
_RESPELT_NUMBER = re.compile(r"(?<=[=,\[]) *(\+\d+|-?\d+(?:_\d+)+) *(?=[,\]]|$)")


@dataclass
class Overrides:
    """What a command line sets: the file chosen in each group, and values by dotted key."""

    choices: dict[str, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)  # Apart, since a tag's name may have dots.


def parse_overrides(texts: Sequence[str]) -> Overrides:
    """A later override of a key wins over an earlier one."""
    parsed = Overrides()
    for text in texts:
        key, value = _parse(text)
        if key == "profiler" and isinstance(value, list):
            key = "grid.profiler"
        if key in GROUPS:
            if not isinstance(value, str):
                raise InputError(f"{key}: choose one by name, as in {key}=NAME. Only grid keys and profiler sweep.")
            parsed.choices[key] = value.lower() if key != "experiment" else value
        elif key.startswith("tags."):
            parsed.tags[key.removeprefix("tags.")] = value
        elif key == "grid" and isinstance(value, dict):
            parsed.values |= {f"grid.{axis}": values for axis, values in value.items()}
        else:
            parsed.values["grid.workload" if key == "workload" else key] = value
    return parsed


def expand_range(key: str, text: str) -> list[Any]:
    """`range(1,9)` in a YAML file, where Hydra itself would leave it as text."""
    return list(_parse(f"{key}={text}")[1])


def _parse(text: str) -> tuple[str, Any]:
    key, equals, raw = text.partition("=")
    is_text = key.lstrip("+") in _TEXT_KEYS or key.lstrip("+").startswith("tags.")
    if is_text and equals and raw != "null" and not raw.startswith(("'", '"')):
        return key.lstrip("+"), raw
    if key.lstrip("+") in ("counters", "peer_counters") and _UNQUOTED_REGEX.search(raw):
        return key.lstrip("+"), entries_in(raw)
    is_plain_axis = key.lstrip("+").startswith("grid.") and not re.search(r"""['"(]""", raw)
    if is_plain_axis and _NUMBERS.fullmatch(raw):  # Hydra's parser takes seconds for ten thousand.
        with contextlib.suppress(ValueError):
            return key.lstrip("+"), json.loads(raw)
    try:
        (override,) = OverridesParser.create().parse_overrides(
            [_RESPELT_NUMBER.sub(r"'\1'", text) if is_plain_axis else text]
        )
    except (HydraException, RecursionError) as error:
        cause = str(error).splitlines()[0]
        example = "Write key=value or key=[a,b], and quote a value with unusual characters: \"key='a (b)'\""
        raise InputError(f"Cannot read the override '{text}': {cause}. {example}.") from None
    if override.is_delete():
        return override.key_or_group, None
    return override.key_or_group, _swept_values(override) if override.is_sweep_override() else override.value()


def _swept_values(override: Override) -> list[Any]:
    """`a=1,2` and `a=range(1,3)` mean the same as `a=[1,2]`: one plan, never one process a value."""
    key = override.key_or_group
    if not (key.startswith("grid.") or key in (*GROUPS, "workload", "counters")):
        raise InputError(f"{key}: only grid keys and profiler can be swept.")
    if not (override.is_choice_sweep() or override.is_range_sweep()):
        raise InputError(f"{key}: list the values, or give range(start,stop,step).")
    if override.is_range_sweep():
        bounds: Any = override.value()
        if not bounds.step or (bounds.stop - bounds.start) / bounds.step > MOST_POINTS:
            raise InputError(f"{key}: this range has more than the limit of {MOST_POINTS:,} points.")
    values = islice(override.sweep_iterator(Transformer.identity), MOST_POINTS + 1)
    return [each.text if isinstance(each, QuotedString) else Transformer.encode(each) for each in values]
