"""Which of a stored sweep's counters its user asked for, beyond those that come with the experiment."""

import contextlib
import re
from functools import cache

import yaml

from orchestrator.model.counter_patterns import REGEX, entries_in, selected_by
from orchestrator.model.journal import StoredSweep
from orchestrator.model.override_keys import key_of
from orchestrator.paths import CONF

# These feed the hit rates and findings that every sweep prints.
_USUAL_SETS = {"counters": "default", "peer_counters": "peer"}


def asked_counters(sweep: StoredSweep) -> list[str]:
    """Their full names: those that the command named, then the user's own from files, then shipped sets'.

    A shipped set counts only where the command chose it.
    """
    labels, sets = sweep.counters | sweep.peer_counters, _shipped_sets()
    shipped = {(name, label) for members in sets.values() for label, name in members.items()}
    named, of_sets = [], list[str]()
    last_values = {key_of(each): each.partition("=")[2] for each in sweep.overrides}
    for key, usual in _USUAL_SETS.items():
        for entry in entries_in(last_values.get(key, "")):
            if entry.lower() in sets.keys() - {usual}:
                of_sets += sets[entry.lower()].values()
            with contextlib.suppress(re.error):  # Hydra may have unescaped a quoted expression.
                named += selected_by(entry if entry.startswith(REGEX) else entry.lower(), labels)
    own = [name for name, label in labels.items() if (name, label) not in shipped]
    return [name for name in dict.fromkeys((*named, *own, *of_sets)) if name in labels]


@cache
def _shipped_sets() -> dict[str, dict[str, str]]:
    """Read without Hydra, which a report does not otherwise load."""
    return {path.stem: yaml.safe_load(path.read_text()) for path in sorted((CONF / "counters").glob("*.yaml"))}
