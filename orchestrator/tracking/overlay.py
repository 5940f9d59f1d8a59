"""Saves the view that overlays two sweeps, in a process of its own. Its request is JSON on standard input."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.model.journal import now_ms
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.tracking import views
from orchestrator.tracking.client import connect, runs_of_sweep, store_lock
from orchestrator.tracking.overlay_link import OverlayRequest
from orchestrator.tracking.run_contents import CURVE_TAG, PARENT_KEY, POINTS_TAG, sweep_mark
from orchestrator.tracking.x_axis import XAxis


def save_overlay(request: OverlayRequest) -> None:
    """Saves a view for each kind of speed. That of the largest difference has the request's own key."""
    client, start = connect(request.uri), History.of(SweepFolder(Path(request.candidate_folder))).start
    ids = dict.fromkeys((request.candidate, request.baseline))
    found = (run for each in ids for run in runs_of_sweep(client, request.experiment_id, each))
    runs = [run for run in found if run.data.tags[CURVE_TAG] != PARENT_KEY]
    runs.sort(key=lambda run: (_rank(run.info.run_name, request.differing_curves), run.info.run_name))
    has_lines = any(int(run.data.tags.get(POINTS_TAG, 1)) > 1 for run in runs)
    x_axis = XAxis.of_runs([run.data.tags for run in runs], start.sweep) if has_lines else None
    metrics = [run.data.metrics for run in runs]
    pair = f"Baseline {sweep_mark(request.baseline)}, candidate {sweep_mark(request.candidate)}"
    speeds: Sequence[str | None] = sorted(views.speeds_among(metrics), key=lambda each: each != request.speed)
    for place, speed in enumerate(speeds or [None]):
        having = [run.info.run_id for run in runs if not speed or speed in run.data.metrics]
        heading = pair + f": {views.MOST_RUNS} of {len(having):,} runs" * (len(having) > views.MOST_RUNS)
        state = views.curve_charts(start, metrics, x_axis, speed, heading)
        # MLflow's filters have no OR, and take a list only of runs' ids.
        state["searchFilter"] = f"attributes.run_id IN ({', '.join(map(repr, having[: views.MOST_RUNS] or ['']))})"
        word = views.SPEEDS.get(speed or "", "")
        view = views.SavedView(request.key, f"{pair} {word}", pair, now_ms(), state)
        view = replace(view, key=f"{view.key}-{word}") if place else view
        with store_lock(request.uri):
            client.set_experiment_tag(request.experiment_id, view.tag, view.value)


def _rank(run_name: str, curves: Sequence[str]) -> int:
    """A run's name begins with its curve's label. Those that differ come first, in case not all runs fit."""
    return next((place for place, curve in enumerate(curves) if run_name.startswith(f"{curve} ")), len(curves))


if __name__ == "__main__":
    save_overlay(OverlayRequest(**json.load(sys.stdin)))
