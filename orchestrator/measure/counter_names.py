"""Turns the counters of a sweep's config into full names that some GPU has. Needs no GPU."""

from collections.abc import Iterable, Mapping
from functools import cache

from orchestrator.measure.chips import Chip, check_spelling, known_chips
from orchestrator.model.counter_patterns import REGEX, selected_by
from orchestrator.model.counters import is_ncu_own
from orchestrator.model.errors import InputError
from orchestrator.model.sweep import Sweep

MOST_MATCHES = 256


def with_full_names(sweep: Sweep, expected: Iterable[str] = ()) -> Sweep:
    """Expands each `regex:` and each name without a suffix, and refuses a name that no GPU has.

    `expected` are the counters that the workloads predict, which are only checked.
    """
    given = sweep.counters | sweep.peer_counters
    names = {entry: [entry] if entry in sweep.optional_counters else _full_names(entry) for entry in given}
    named = {
        name
        for entry in given
        if entry not in sweep.optional_counters and not entry.startswith(REGEX)
        for name in names[entry]
    }
    check_spelling(sorted({*named, *expected}))
    # A regex is matched against the names of all chips, and means those that the sweep's GPU has.
    optional = dict.fromkeys(name for each in names.values() for name in each if name not in named)
    return sweep.model_copy(
        update={
            "counters": _labelled(sweep.counters, names),
            "peer_counters": _labelled(sweep.peer_counters, names),
            "optional_counters": tuple(optional),
        }
    )


def _full_names(entry: str) -> list[str]:
    """A name that matches nothing is kept, for `check_spelling` to suggest another."""
    is_regex = entry.startswith(REGEX)
    if not is_regex and is_ncu_own(entry):
        return [entry]
    if not (chips := known_chips()) and (is_regex or "." not in entry):
        raise InputError(f"counters: '{entry}' needs CUPTI's lists, which do not load here. Give full names.")
    if not is_regex:
        return _sums_first(next(filter(None, (selected_by(entry, chip.names_under(entry)) for chip in chips)), [entry]))
    found = selected_by(entry, _all_names())
    if not found:
        raise InputError(
            f"counters: no GPU has a counter that matches '{entry}'. See ncu --query-metrics. "
            "Those that ncu computes itself, such as launch__ and device__, need their full names."
        )
    if len(found) > MOST_MATCHES:
        raise InputError(
            f"counters: '{entry}' matches {len(found):,} names, and the limit is {MOST_MATCHES}. "
            r"A count has 44 suffixes, so end the expression with the one that you need, as in .*\.sum$"
        )
    return _sums_first(found)


@cache
def _all_names() -> frozenset[str]:
    return frozenset().union(*map(Chip.names_under, known_chips()))


def _sums_first(names: Iterable[str]) -> list[str]:
    """A table may have room for only the first few."""
    return sorted(names, key=lambda name: (name.count("."), not name.endswith((".sum", ".pct")), name))


def _labelled(labels: Mapping[str, str], names: Mapping[str, list[str]]) -> dict[str, str]:
    """A set's label wins over a plain name, so that a counter keeps its name in MLflow however it was asked for."""
    expanded: dict[str, str] = {}
    for entry, label in labels.items():
        for name in names[entry]:
            if expanded.get(name, name) == name:
                expanded[name] = name if entry.startswith(REGEX) else label + name.removeprefix(entry)
    return expanded
