"""Sweeps played from the bundled recording, with no Ray and no worker."""

import dataclasses
import tempfile
from functools import cache
from pathlib import Path

from orchestrator.config.compose import compose_sweep
from orchestrator.model.journal import End, Entry, Start, StoredSweep
from orchestrator.model.outcome import Outcome
from orchestrator.model.work import Point
from orchestrator.planning.planner import make_plan
from orchestrator.planning.refine import footprints_around_steps
from orchestrator.store.folder import SweepFolder
from orchestrator.store.journal import JournalWriter
from orchestrator.store.results import read_record
from orchestrator.worker.recording import Recording

_AT_MS = 1_800_000_000_001  # After those of made_sweeps.py, so that their order does not depend on the clock.


def recorded_record(*overrides):
    """The Record of `cachesweep run cluster=recorded OVERRIDES`. Its table is the caller's own to change."""
    record = _shared_record(overrides)
    return dataclasses.replace(record, results=record.results.copy())


def recorded_folder(output_dir, *overrides, change=None, source="recorded"):
    """The same sweep as a new folder under `output_dir`. `change(curve, outcome)` gives the outcome to store."""
    sweep, config_yaml = compose_sweep(["cluster=recorded", *overrides], None)
    recording = Recording(sweep.workloads)
    plan = make_plan(sweep, [recording.node], recording.why_unavailable)
    folder = SweepFolder.create(Path(output_dir), sweep.name)
    folder.write(folder.config, config_yaml)

    start = Start(
        id=folder.path.name,
        at_ms=_AT_MS,
        cwd=".",
        source=source,
        sweep=StoredSweep.of(sweep),
        nodes=(recording.node,),
    )
    batches = [(skip.site, skip.point.curve, [Outcome.of(skip.point, "skipped", skip.reason)]) for skip in plan.skips]
    batches += [(span.sites[0], span.curve, _played(sweep, recording, span)) for span in plan.spans]
    journal = JournalWriter(folder.journal, 0)
    journal.append(start)
    for site, curve, outcomes in batches:
        stored = tuple(change(curve, outcome) if change else outcome for outcome in outcomes)
        journal.append(Entry(at_ms=_AT_MS, site=site, curves=(curve,), outcomes=stored))
    journal.append(End(at_ms=_AT_MS, remaining=0))
    journal.close()
    read_record(folder, refresh=True)
    return folder


@cache
def _shared_record(overrides):
    with tempfile.TemporaryDirectory() as output_dir:
        return read_record(recorded_folder(output_dir, *overrides))


def _played(sweep, recording, span):
    outcomes, points = [], span.points()
    while points:
        outcomes += [recording.play(point, tuple(sweep.counters)) for point in points]
        if not sweep.refine:
            break
        costs = {each.footprint: _cost(each) for each in outcomes}
        added = (Point(span.curve, size) for size in footprints_around_steps(costs))
        points = [point for point in added if not recording.why_unavailable(point)]
    return outcomes


def _cost(outcome):
    return outcome.timing.latency_cycles or outcome.timing.time_ns / outcome.bytes_moved
