"""What one kernel's counters say about themselves. The same rules serve sweeps and imported files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from orchestrator.explain.rules import apertures, consistency, meaning
from orchestrator.explain.rules.names import Check, MetricNames, Rule
from orchestrator.model.finding import Finding

_RULES: tuple[Rule, ...] = (
    consistency.hits_plus_misses,
    consistency.hits_yet_dram,
    consistency.hit_rate_over_100,
    consistency.l1_misses_vs_l2,
    meaning.overall_hit_rate,
    meaning.stores_count_as_hits,
    apertures.sysmem_not_in_l2,
    apertures.peer_counters_zero,
    apertures.background_traffic,
    meaning.percent_of_peak,
    meaning.kepler_hit_rates,
)
_BARE_COUNTER = re.compile(r"\w+__(?:t_|bytes)\w*|\w+_lookup_(?:hit|miss)")


def apply_rules(metrics: Mapping[str, object]) -> list[Finding]:
    """What the rules find in one kernel's counters. Only numbers that cannot be trusted give a `problem`."""
    checks, full_names = _checks_for(tuple(metrics))
    if not full_names:
        return [finding for check in checks if (finding := check(metrics))]
    as_given = {full: name for name, full in full_names.items()}
    return [
        replace(finding, evidence={as_given.get(name, name): value for name, value in finding.evidence.items()})
        for finding in apply_rules({full_names.get(name, name): value for name, value in metrics.items()})
    ]


@lru_cache(maxsize=256)
def _checks_for(metric_names: tuple[str, ...]) -> tuple[list[Check], dict[str, str]]:
    """The checks that apply to these metrics, and the full names of counters typed without their roll-up."""
    names = MetricNames(metric_names)
    bare = filter(_BARE_COUNTER.fullmatch, metric_names)
    full_names = {name: name + (".pct" if name.endswith("hit_rate") else ".sum") for name in bare}
    checks = [check for rule in _RULES if (check := rule(names))]
    return checks, {name: full for name, full in full_names.items() if full not in names}
