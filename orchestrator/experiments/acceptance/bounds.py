"""Compares a score with the hardware's peak, with like hardware, and with a saved sweep."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrator.experiments.acceptance.benchmarks import allowance_at
from orchestrator.experiments.acceptance.fleet import Fleet, Score
from orchestrator.model.numbers import percent, quantity
from orchestrator.model.rows import checks_of, had_shared_gpu, short_reason

_LIKE = {"gpu": "GPUs", "host_link": "GPUs", "pair": "pairs", "hub": "GPUs", "host": "nodes"}


class Bound(NamedTuple):
    """The score that is needed to pass, and the reference that it was worked out from."""

    needed: float
    reference: float
    words: str  # The reference's name, with {} for its number.


def bounds_of(score: Score, fleet: Fleet, baseline: Mapping[str, float]) -> Iterator[Bound]:
    """The bounds that apply to a score: from like hardware, from the baseline and from the rated peak."""
    benchmark, (tolerance, least_of_peak, peak) = score.benchmark, allowance_at(score.benchmark, score.target)
    allowed = 1 - benchmark.sign * tolerance
    if len(fleet.alike.get(score.like, ())) > 1:
        typical = fleet.typical[score.like]
        yield Bound(allowed * typical, typical, f"the {{}} of like {_LIKE[benchmark.scope]}")
    if before := baseline.get(score.baseline_key):
        yield Bound(allowed * before, before, "the baseline's {}")
    if least_of_peak and peak:
        yield Bound(least_of_peak * peak, peak, "its peak of {}")


def symptom_of(score: Score, fleet: Fleet, baseline: Mapping[str, float]) -> str | None:
    """What is wrong with a score that has a row, or None where it passes."""
    benchmark, row, value = score.benchmark, score.row or {}, score.value
    if not value:
        return f"not everything could be measured ({short_reason(row) if row['reason'] else 'it gave no number'})"
    if failed := checks_of(row):
        return f"{benchmark.title} cannot be trusted ({failed[0].message.rstrip('.')})"
    for bound in bounds_of(score, fleet, baseline):
        if benchmark.sign * value < benchmark.sign * bound.needed:
            gap = f"{percent(100 * abs(value / bound.reference - 1))} {'below' if benchmark.sign > 0 else 'above'}"
            reference = bound.words.format(quantity(benchmark.metric, bound.reference, among=[value]))
            shared = ", with another process on the GPU" * had_shared_gpu(row)
            by = f" by gpu{score.target.gpu.index}" * (benchmark.scope == "pair")
            own = quantity(benchmark.metric, value, among=[bound.reference])
            return f"{benchmark.title}{by} is {own}, {gap} {reference}{shared}"
    return None
