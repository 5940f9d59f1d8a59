"""`resume`: decides what a stored sweep still needs, and refuses what would not match it."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.app.consent import what_would_run
from orchestrator.app.measuring import Observer
from orchestrator.app.planning import load_sweep
from orchestrator.app.running import Ending, run_sweep, upload_from
from orchestrator.model.commands import command_for_sweep
from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.model.journal import StoredSweep
from orchestrator.model.outcome import FORMAT_1_METHODS
from orchestrator.model.override_keys import key_of
from orchestrator.model.sweep import Sweep, TrackingSettings
from orchestrator.model.text import printable
from orchestrator.model.topology import covers_every_node
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History
from orchestrator.store.ownership import is_own
from orchestrator.store.secrets import redacted
from orchestrator.tracking.client import carried_along, experiment_name, resolve_uri, sqlite_path, with_credentials
from orchestrator.tracking.uploader import Upload, Uploader


def resume_sweep(
    folder: SweepFolder,
    overrides: Sequence[str],
    config_dir: Path | None,
    observer: Observer,
    agrees: Callable[[], bool],
    retries_failed: bool = False,
) -> Ending:
    """Measures and delivers what the sweep lacks. `agrees` asks the user before someone else's sweep is run."""
    with folder.exclusively():
        history = History.of(folder)
        stored, is_foreign = history.start.sweep, not is_own(folder, history)
        uri = carried_along(stored.tracking["uri"], Path(stored.output_dir), folder.path.parent)
        is_beside = uri and (path := sqlite_path(uri)) and path.resolve().is_relative_to(folder.path.parent)
        if is_foreign and uri and not is_beside:
            # It would get this user's MLflow token.
            observer.tell(f"This sweep was started elsewhere, so its store, {printable(uri)}, is not used.")
            uri = None
        tracking = _tracking(TrackingSettings.model_validate(stored.tracking | {"uri": uri}), overrides)
        has_old_times = not history.methods.isdisjoint(FORMAT_1_METHODS)
        is_complete = history.remaining == 0 or (has_old_times and overrides)
        if retries_failed:
            history.retry_failed()
        asks_nothing_new = (
            is_complete and not (config_dir or history.to_retry) and all(map(_is_about_tracking, overrides))
        )
        if asks_nothing_new:
            upload = Upload.of(folder)
            needs_upload = tracking.enabled and not (upload and upload.link)
            # Finding out whether there is more to measure needs the cluster, and delivering does not.
            if overrides or needs_upload or has_old_times or not _may_grow(history):
                return _deliver_only(folder, history, tracking, observer)
        if has_old_times:
            raise InputError(
                f"{folder.path.name} was timed by cachesweep 0.1, whose times are not comparable with today's, "
                f"so it cannot take more points. It still opens. To measure it anew: {command_for_sweep(stored)}"
            )
        size = history.size
        try:
            sweep, config_yaml = _composed_again(folder, stored, overrides, config_dir, tracking)
            if is_foreign:
                steps = "".join(f"\n  {printable(step)}" for step in what_would_run(sweep, history.start.cwd))
                observer.tell(f"{folder.path} was not started by you on this machine. Resuming it would:{steps}")
                if not agrees():
                    raise InputError("Nothing was run. If you trust this sweep, add --yes.")
            return run_sweep(sweep, config_yaml, observer, (folder, history))
        except CachesweepError as error:
            if not asks_nothing_new or history.size != size:
                raise
            observer.tell(f"This sweep is complete, and was not extended. {redacted(str(error))}")
            return _deliver_only(folder, history, tracking, observer)


def _may_grow(history: History) -> bool:
    """Skipped points may have become possible, and nodes may have joined."""
    topologies = history.start.sweep.grid.axes.get("topology", ())
    return bool(history.counts()["skipped"]) or any(covers_every_node(str(each)) for each in topologies)


def _composed_again(
    folder: SweepFolder,
    stored: StoredSweep,
    overrides: Sequence[str],
    config_dir: Path | None,
    tracking: TrackingSettings,
) -> tuple[Sweep, str]:
    if not config_dir and stored.config_dir:
        config_dir = Path(stored.config_dir)
        if not config_dir.exists() and config_dir.is_relative_to(stored.output_dir):  # It has moved with the sweep.
            config_dir = folder.path.parent / config_dir.relative_to(stored.output_dir)
    earlier = [each for each in stored.overrides if not each.lstrip("+").startswith("tracking.uri=")]
    sweep, config_yaml = load_sweep([*earlier, *overrides], config_dir)
    _refuse_changes(stored, sweep)
    # A wider grid is still the same experiment.
    given = set(map(key_of, overrides))
    kept = {key: getattr(stored, key) for key in ("name", "questions", "refine") if key not in given}
    sweep = sweep.model_copy(update=kept | {"tracking": tracking, "output_dir": str(folder.path.parent)})
    return sweep, config_yaml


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
    if tracking.enabled and tracking.uri:
        if not (uri := with_credentials(tracking.uri)):
            raise InputError(
                f"tracking.uri: the password or token of {tracking.uri} is not stored. Add tracking.uri=... with it."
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
