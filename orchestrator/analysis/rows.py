"""Turns journal entries into the rows of results.parquet."""

import json
from collections.abc import Iterator
from typing import Any

from orchestrator.analysis.checks import failed_checks
from orchestrator.analysis.limits import limit_columns
from orchestrator.analysis.rates import derived_rates
from orchestrator.model.commands import command_for_point
from orchestrator.model.hardware import Site
from orchestrator.model.journal import Entry, Start
from orchestrator.model.outcome import KernelResult, Outcome
from orchestrator.model.rows import FIXED_COLUMNS, SITE_COLUMNS, Row, check_columns, named_kernel
from orchestrator.model.work import Curve, Point


def site_columns(site: Site | None) -> dict[str, Any]:
    """The columns that say where a point ran. All are None for one that was given no GPU."""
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


def rows_of(start: Start, entry: Entry, with_limits: bool = False) -> Iterator[Row]:
    """An entry's rows: one for each point, or for each kernel launch of a point that records those."""
    common = site_columns(entry.site) | {"source": start.source} | (entry.vitals.columns() if entry.vitals else {})
    curves = {curve.id: (curve, curve.axes() | common) for curve in entry.curves}
    for outcome in entry.outcomes:
        curve, shared = curves[outcome.curve]
        row = shared | _point_columns(curve, outcome)
        if outcome.status == "failed":
            row["rerun"] = command_for_point(start.sweep, Point(curve, outcome.footprint), entry.site)
        if not outcome.kernels:
            yield _measured(row, outcome, None, entry, with_limits)
        for index, kernel in enumerate(outcome.kernels):
            yield _measured(row | {"kernel": kernel.kernel, "launch": index}, outcome, kernel, entry, with_limits)


def _point_columns(curve: Curve, outcome: Outcome) -> dict[str, Any]:
    return {
        "point": outcome.point,
        "curve": outcome.curve,
        "footprint": outcome.footprint,
        **outcome.auto_parameters,
        "auto_parameter": next(iter(outcome.auto_parameters), None),
        "cache_state": outcome.cache_state,
        "allocated_bytes": outcome.allocated_bytes,
        "profiler": outcome.profiler or curve.profiler,
        "status": outcome.status,
        "reason": outcome.reason,
        "passes": outcome.passes,
        "warnings": "\n".join(outcome.warnings) or None,
        "artifact": outcome.artifact,
    }


def _launched_kernels(outcome: Outcome, kernel: KernelResult | None) -> str | None:
    described = [each.model_dump() for each in outcome.launched if not kernel or each.name == kernel.launched_as]
    alone = {"launches": 1, "time_share": 1.0} if kernel else {}
    return json.dumps([each | alone for each in described]) if described else None


def _measured(
    row: dict[str, Any], outcome: Outcome, kernel: KernelResult | None, entry: Entry, with_limits: bool
) -> Row:
    """Adds the times, counters and checks to `row`, which it changes."""
    run, site = kernel or outcome, entry.site
    row |= {"bytes_moved": run.bytes_moved, "launched_kernels": _launched_kernels(outcome, kernel)}
    row["declared_flops"] = run.flops
    if run.timing:
        row |= {name: value for name, value in vars(run.timing).items() if name in FIXED_COLUMNS}
        if run.bytes_moved:
            row["bandwidth_gbps"] = run.bytes_moved / run.timing.time_ns
            row |= {f"{name}_gbps": size / run.timing.time_ns for name, size in outcome.parts.items()}
    failed = failed_checks(outcome, site, kernel) if site else []
    row |= {**derived_rates(run.counters), **check_columns(failed), **run.counters}
    if site and with_limits:
        row |= limit_columns(row, named_kernel(kernel.kernel) if kernel else outcome.launched, site, entry.ceilings)
    return row
