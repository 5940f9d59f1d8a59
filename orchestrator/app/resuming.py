"""`resume`: decides what a stored sweep still needs, and refuses what would not match it."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from orchestrator.app.measuring import Observer
from orchestrator.app.planning import load_sweep
from orchestrator.app.running import Ending, run_sweep, upload_from
from orchestrator.model.commands import command_for_sweep
from orchestrator.model.errors import InputError
from orchestrator.model.journal import StoredSweep
from orchestrator.model.outcome import FORMAT_1_METHODS
from orchestrator.model.sweep import Sweep, TrackingSettings
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.secrets import HIDDEN, redacted
from orchestrator.tracking.client import carried_along, experiment_name, resolve_uri
from orchestrator.tracking.uploader import Upload, Uploader


def resume_sweep(folder: SweepFolder, overrides: Sequence[str], config_dir: Path | None, observer: Observer) -> Ending:
    with folder.exclusively():
        history = History.of(folder)
        stored = history.start.sweep
        uri = carried_along(stored.tracking["uri"], Path(stored.output_dir), folder.path.parent)
        tracking = _tracking(TrackingSettings.model_validate(stored.tracking | {"uri": uri}), overrides)
        has_old_times = not history.methods.isdisjoint(FORMAT_1_METHODS)
        is_complete = history.remaining == 0 or (has_old_times and overrides)
        if is_complete and not config_dir and all(map(_is_about_tracking, overrides)):
            upload = Upload.of(folder)
            needs_upload = tracking.enabled and not (upload and upload.link)
            # Skipped points may have become possible, but finding out needs the cluster, and delivering does not.
            if overrides or needs_upload or has_old_times or not history.counts()["skipped"]:
                return _deliver_only(folder, history, tracking, observer)
        if has_old_times:
            raise InputError(
                f"{folder.path.name} was timed by cachesweep 0.1, whose times are not comparable with today's, "
                f"so it cannot take more points. It still opens. To measure it anew: {command_for_sweep(stored)}"
            )
        config_dir = config_dir or (Path(stored.config_dir) if stored.config_dir else None)
        sweep, config_yaml = load_sweep([*stored.overrides, *overrides], config_dir)
        _refuse_changes(stored, sweep)
        # A wider grid is still the same experiment.
        given = {each.lstrip("+").partition("=")[0] for each in overrides}
        kept = {key: getattr(stored, key) for key in ("name", "questions", "refine") if key not in given}
        sweep = sweep.model_copy(update=kept | {"tracking": tracking, "output_dir": str(folder.path.parent)})
        return run_sweep(sweep, config_yaml, observer, (folder, history))


def _deliver_only(folder: SweepFolder, history: History, tracking: TrackingSettings, observer: Observer) -> Ending:
    """Nothing is left to measure, so neither the cluster nor the config files are needed."""
    with contextlib.closing(Uploader()) if tracking.enabled else contextlib.nullcontext() as uploader:
        if uploader:
            uri = resolve_uri(tracking.uri, folder.path.parent)
            uploader.follow(folder, uri, experiment_name(tracking, history.start.source))
        from orchestrator.app.report import write_report
        from orchestrator.store.results import read_record

        record = read_record(folder, refresh=True)
        review = write_report(folder, record)
        return Ending(folder, record, review, upload_from(uploader, observer))


def _is_about_tracking(override: str) -> bool:
    return override.lstrip("+").startswith(("tracking.", "tracking="))


def _tracking(stored: TrackingSettings, overrides: Sequence[str]) -> TrackingSettings:
    """The store that the sweep began in, unless another is named. Its password was never written down."""
    tracking = stored
    if given := list(filter(_is_about_tracking, overrides)):
        asked = load_sweep(given, None)[0].tracking
        named = {key: value for key, value in asked if any(f"tracking.{key}=" in each for each in given)}
        tracking = stored.model_copy(update=named | {"enabled": asked.enabled})
    if tracking.enabled and tracking.uri and HIDDEN in tracking.uri:
        uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        if redacted(uri) != tracking.uri:
            raise InputError(
                f"tracking.uri: the password of {tracking.uri} is not stored. Add tracking.uri=... with it."
            )
        return tracking.model_copy(update={"uri": uri})
    return tracking


def _refuse_changes(stored: StoredSweep, sweep: Sweep) -> None:
    changed = [
        f"workload {name}"
        for name, workload in sweep.workloads.items()
        if name in stored.workloads and workload.fingerprint() != stored.workloads[name].fingerprint
    ]
    changed += [
        key for key in ("counters", "peer_counters") if getattr(stored, key).keys() != getattr(sweep, key).keys()
    ]
    # A longer time limit changes no number, and ncu times a program without these settings.
    if not all(workload.IS_PROGRAM for workload in sweep.workloads.values()):
        changed += [
            f"timing.{key}" for key, value in sweep.timing if key != "timeout_s" and value != stored.timing.get(key)
        ]
    if stored.profiler["clock_control"] != sweep.profiler.clock_control:
        changed.append("profiler.clock_control")
    if changed:
        raise InputError(
            f"Changed since this sweep began: {', '.join(changed)}. New results would not match the stored ones. "
            "Undo the change, or start a new sweep with `cachesweep run`."
        )
