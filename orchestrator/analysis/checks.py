"""Checks one point: against its workload's predictions, against its link's limit, and against itself."""

from collections.abc import Iterator

from orchestrator.explain.rules import apply_rules
from orchestrator.model.counters import lookup
from orchestrator.model.hardware import Site
from orchestrator.model.outcome import Counters, Outcome

_COUNT_TOLERANCE = 0.01
_LIMIT_TOLERANCE = 0.02
_NOISE_MULTIPLE = 3


def failed_checks(outcome: Outcome, counters: Counters, aperture: str | None, site: Site) -> list[str]:
    """Each as `rule: what is wrong, and by how much`."""
    problems = (finding for finding in apply_rules(counters) if finding.level == "problem") if counters else ()
    return [
        *_against_predictions(outcome),
        *_against_the_link(outcome, aperture, site),
        *(f"{finding.rule}: {finding.summary}" for finding in problems),
    ]


def link_limit_gbps(aperture: str | None, site: Site) -> float | None:
    if aperture == "peer":
        return site.link.peak_gbps if site.link else None
    return {"device": site.gpu.dram_peak_gbps, "sysmem": site.gpu.pcie_peak_gbps}.get(aperture or "")


def _against_predictions(outcome: Outcome) -> Iterator[str]:
    for name, expected in outcome.expected.items():
        measured = lookup(outcome.counters, name)
        if measured is not None and abs(measured - expected) > _COUNT_TOLERANCE * expected:
            size = f" ({(measured - expected) / expected:+.1%})" if expected else ""
            yield f"expected-count: {name} is {measured:,.0f}, and the workload predicts {expected:,.0f}{size}."


def _against_the_link(outcome: Outcome, aperture: str | None, site: Site) -> Iterator[str]:
    limit, timing = link_limit_gbps(aperture, site), outcome.timing
    if limit and timing and outcome.link_bytes:
        rate = outcome.link_bytes / timing.time_ns
        if rate > limit * (1 + _LIMIT_TOLERANCE + _NOISE_MULTIPLE * timing.noise_pct / 100):
            yield (
                f"link-limit: {rate:,.1f} GB/s would have crossed a {aperture} link whose limit is "
                f"{limit:,.1f} GB/s ({rate / limit - 1:+.1%})."
            )
