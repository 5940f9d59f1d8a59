"""What one kernel's counters say about themselves. The same rules serve sweeps and imported files."""

from collections.abc import Mapping
from functools import lru_cache

from orchestrator.explain.rules import apertures, consistency, meaning
from orchestrator.explain.rules.names import Check, Names, Rule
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


def apply_rules(metrics: Mapping[str, object]) -> list[Finding]:
    """Only numbers that cannot be trusted give a `problem`."""
    return [finding for check in _checks_for(tuple(metrics)) if (finding := check(metrics))]


@lru_cache(maxsize=256)
def _checks_for(metric_names: tuple[str, ...]) -> list[Check]:
    names = Names(metric_names)
    return [check for rule in _RULES if (check := rule(names))]
