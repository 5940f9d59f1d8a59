"""Checks one row: against what its workload declares, against each bus and link, and against itself."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from orchestrator.analysis.passes import adds_up, variation
from orchestrator.explain.rules import apply_rules
from orchestrator.model.counters import (
    DRAM_READ_BYTES,
    DRAM_WRITE_BYTES,
    L1_LOADS,
    L2_HITS,
    L2_PEER,
    L2_READS,
    L2_SECTORS,
    L2_SYSMEM,
    L2_WRITES,
    SECTOR_BYTES,
    as_one_l2,
    lookup,
    may_bypass_l2,
)
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import Site
from orchestrator.model.numbers import percent_change
from orchestrator.model.outcome import Counters, KernelResult, Outcome, Timing, is_transfer
from orchestrator.model.rows import FailedCheck

_COUNT_TOLERANCE = 0.01
_LIMIT_TOLERANCE = 0.02
_NOISE_MULTIPLE = 3
# A workload that predicts such counts says that its bytes are no global loads or stores.
_ON_CHIP = re.compile(r"mem_d?shared|pipe_tex|^idc__")
_LINKS = {"device": "DRAM's bus", "sysmem": "the link to the host", "peer": "the link to the peer"}


class _Crossing(NamedTuple):
    aperture: str
    size: float
    by: str  # Where the size comes from: the workload, or the counters.


def failed_checks(outcome: Outcome, site: Site, kernel: KernelResult | None = None) -> list[FailedCheck]:
    """The checks that a point fails. With `kernel`, also those that this one launch of it fails."""
    failed = [
        *_against_predictions(outcome, site),
        *_against_links(_declared_crossings(outcome, site), outcome.timing, site),
        *_of_counters(outcome, outcome.collections, site),
        *(_of_counters(kernel, outcome.collections, site) if kernel else ()),
    ]
    return list(dict.fromkeys(failed))


def is_worth_recounting(timing: Timing | None, counters: Counters, site: Site) -> bool:
    """Whether a warm point's counters disagree with each other, or with its time."""
    return not adds_up(counters) or any(
        rate > limit for _, rate, limit in _rates(_counted_crossings(counters), timing, site)
    )


def hit_more_when_timed(timing: Timing | None, counters: Counters, site: Site) -> bool:
    """Whether the counted traffic is more than a link can carry in the time, by no more than that time scatters.

    The timed launches then differ among themselves, and found more in the caches than the counted ones did.
    """
    return timing is not None and any(
        limit < rate <= limit * (1 + _allowed_excess(timing))
        for _, rate, limit in _rates(_counted_crossings(counters), timing, site)
    )


def link_limit_gbps(aperture: str | None, site: Site) -> float | None:
    """The rated peak of the bus or link behind an aperture, where that is known."""
    if aperture == "peer":
        return site.link.peak_gbps if site.link else None
    return {"device": site.gpu.dram_peak_gbps, "sysmem": site.gpu.pcie_peak_gbps}.get(aperture or "")


def _of_counters(run: Outcome | KernelResult, collections: Sequence[Counters], site: Site) -> Iterator[FailedCheck]:
    if not run.counters:
        return
    has_copies = isinstance(run, Outcome) and any(is_transfer(each.name) for each in run.launched)
    is_on_chip = isinstance(run, Outcome) and any(map(_ON_CHIP.search, run.expected))
    if not (has_copies or is_on_chip or may_bypass_l2(run.counters, site.link.kind if site.link else None)):
        yield from _against_counted_bytes(run.bytes_moved, run.counters)
    # The time is of other runs than the counters, so where runs differ, only the least traffic is certain.
    least = min(
        (
            list(_counted_crossings(each))
            for each in (collections if isinstance(run, Outcome) else ()) or [run.counters]
        ),
        key=lambda crossings: sum(each.size for each in crossings),
    )
    yield from _against_links(least, run.timing, site)
    for finding in apply_rules(as_one_l2(run.counters)):
        if finding.level == "problem" and not _is_within_variation(finding, collections):
            yield FailedCheck(finding.rule, finding.summary, _off_pct(finding))


def _off_pct(finding: Finding) -> float | None:
    """The size of the contradiction that a rule on counters found, for those that have one."""
    if finding.rule == "hits-plus-misses":
        hits, misses, total = finding.evidence.values()
        return 100 * (hits + misses - total) / total if total else None
    return max(finding.evidence.values()) - 100 if finding.rule == "hit-rate-over-100" else None


def _failed(rule: str, what: str, value: float, reference: float) -> FailedCheck:
    """Its message ends with how far `value` is from `reference`."""
    if not reference:
        return FailedCheck(rule, f"{what}.")
    off_pct = 100 * (value - reference) / reference
    return FailedCheck(rule, f"{what} ({percent_change(off_pct)}).", off_pct)


def _is_within_variation(finding: Finding, collections: Sequence[Counters]) -> bool:
    """Whether a sum is off by no more than its terms were measured to differ between passes."""
    if finding.rule != "hits-plus-misses":
        return False
    hits, misses, total = finding.evidence.values()
    return abs(hits + misses - total) <= variation(collections, finding.evidence)


def _against_predictions(outcome: Outcome, site: Site) -> Iterator[FailedCheck]:
    l2_may_see_less = may_bypass_l2(outcome.counters, site.link.kind if site.link else None)
    for name, expected in outcome.expected.items():
        measured = lookup(outcome.counters, name)
        if measured is None or (l2_may_see_less and "lts__" in name and measured < expected):
            continue
        if abs(measured - expected) > _COUNT_TOLERANCE * expected:
            what = f"{name} is {measured:,.0f}, and the workload predicts {expected:,.0f}"
            yield _failed("expected-count", what, measured, expected)


def _against_counted_bytes(claimed: float | None, counters: Counters) -> Iterator[FailedCheck]:
    """Sectors may hold bytes that nobody asked for, so only claiming more than was counted is wrong."""
    loads, reads, total = (lookup(counters, name) for name in (L1_LOADS, L2_READS, L2_SECTORS))
    if claimed and loads is not None and reads is not None and total is not None:
        counted = SECTOR_BYTES * (max(loads, reads) + max(0, total - reads))
        if claimed > (1 + _COUNT_TOLERANCE) * counted:
            what = (
                f"bytes_moved is {claimed:,.0f}, but global loads, stores and atomics touched only {counted:,.0f} bytes"
            )
            yield _failed("claimed-bytes", what, counted, claimed)


def _declared_crossings(outcome: Outcome, site: Site) -> Iterator[_Crossing]:
    """The bytes that the workload says cross each link, less the sysmem that this GPU's L2 may have kept."""
    for aperture, size in outcome.link_bytes.items():
        kept = _read_hits(outcome.counters) if aperture == "sysmem" else 0
        if kept is not None or (outcome.footprint or size) > site.gpu.l2_bytes:
            yield _Crossing(aperture, size - SECTOR_BYTES * (kept or 0), "the workload")


def _read_hits(counters: Counters) -> float | None:
    """The most sectors that L2 served. Stores count as hits wherever they go."""
    hits = lookup(counters, L2_HITS)
    return None if hits is None else max(0, hits - (lookup(counters, L2_WRITES) or 0))


def _counted_crossings(counters: Counters) -> Iterator[_Crossing]:
    """The least that crossed each link in one direction. DRAM's reads and writes share its bus."""
    if dram := sum(lookup(counters, name) or 0 for name in (DRAM_READ_BYTES, DRAM_WRITE_BYTES)):
        yield _Crossing("device", dram, "the counters")
    for aperture, name in (("sysmem", L2_SYSMEM), ("peer", L2_PEER)):
        if not (sectors := lookup(counters, name)):
            continue
        reads, writes, hits = lookup(counters, L2_READS), lookup(counters, L2_WRITES), _read_hits(counters)
        if reads is not None and writes is not None and hits is not None:
            one_way = (sectors - hits) / (2 if reads and writes else 1)
            yield _Crossing(aperture, SECTOR_BYTES * one_way, "the counters")


def _rates(
    crossings: Iterable[_Crossing], timing: Timing | None, site: Site
) -> Iterator[tuple[_Crossing, float, float]]:
    """Each crossing of a link whose limit is known, with its rate and that limit."""
    for crossing in crossings:
        if timing and (limit := link_limit_gbps(crossing.aperture, site)):
            yield crossing, crossing.size / timing.time_ns, limit


def _allowed_excess(timing: Timing) -> float:
    return _LIMIT_TOLERANCE + _NOISE_MULTIPLE * (timing.noise_pct or 0) / 100


def _against_links(crossings: Iterable[_Crossing], timing: Timing | None, site: Site) -> Iterator[FailedCheck]:
    for (aperture, _, by), rate, limit in _rates(crossings, timing, site):
        if timing and rate > limit * (1 + _allowed_excess(timing)):
            what = f"by {by}, {rate:,.1f} GB/s crossed {_LINKS[aperture]}, whose limit is {limit:,.1f} GB/s"
            yield _failed("link-limit", what, rate, limit)
