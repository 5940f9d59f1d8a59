"""Turns journal entries into the rows of results.parquet."""

from collections.abc import Iterator

from orchestrator.analysis.checks import failed_checks
from orchestrator.analysis.rates import derived_rates
from orchestrator.model.commands import command_for_point
from orchestrator.model.hardware import Site
from orchestrator.model.journal import Entry, Start
from orchestrator.model.outcome import Counters, Outcome
from orchestrator.model.rows import SITE_COLUMNS, Row
from orchestrator.model.work import Curve, Point

_DURATION = "gpu__time_duration.sum"


def site_columns(site: Site | None) -> Row:
    if not site:
        return dict.fromkeys(SITE_COLUMNS)
    return {
        "node": site.node,
        "gpu": site.gpu.index,
        "peer_gpu": site.peer.index if site.peer else None,
        "link": site.link.kind if site.link else None,
        "gpu_model": site.gpu.model,
        "gpu_uuid": site.gpu.uuid,
    }


def rows_of(start: Start, entry: Entry) -> Iterator[Row]:
    """One a point, or for a user's program one a kernel launch."""
    common = site_columns(entry.site) | {"source": start.source}
    curves = {curve.id: (curve, curve.axes() | common) for curve in entry.curves}
    for outcome in entry.outcomes:
        curve, shared = curves[outcome.curve]
        row = shared | _outcome_columns(curve, outcome)
        if outcome.status == "failed":
            row["rerun"] = command_for_point(start.sweep, Point(curve, outcome.footprint), entry.site)
        if not outcome.launches:
            yield row | _counter_columns(outcome, outcome.counters, curve, entry.site)
        for index, launch in enumerate(outcome.launches):
            time_ns = launch.counters.get(_DURATION)
            own: Row = {"kernel": launch.kernel, "launch": index, "time_ns": time_ns, "timed": "ncu"}
            if time_ns and outcome.bytes_moved:
                own["bandwidth_gbps"] = outcome.bytes_moved / time_ns
            yield row | own | _counter_columns(outcome, launch.counters, curve, entry.site)


def _outcome_columns(curve: Curve, outcome: Outcome) -> Row:
    row: Row = {
        "point": outcome.point,
        "curve": outcome.curve,
        "footprint": outcome.footprint,
        "profiler": outcome.profiler or curve.profiler,
        "status": outcome.status,
        "reason": outcome.reason,
        "bytes_moved": outcome.bytes_moved,
        "passes": outcome.passes,
        "warnings": "\n".join(outcome.warnings) or None,
        "artifact": outcome.artifact,
    }
    if outcome.timing:
        row |= vars(outcome.timing)
        if outcome.bytes_moved:
            row["bandwidth_gbps"] = outcome.bytes_moved / outcome.timing.time_ns
    return row


def _counter_columns(outcome: Outcome, counters: Counters, curve: Curve, site: Site | None) -> Row:
    failed = failed_checks(outcome, counters, curve.aperture, site) if site else []
    return {**derived_rates(counters), "failed_checks": "\n".join(failed) or None, **counters}
