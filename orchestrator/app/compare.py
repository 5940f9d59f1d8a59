"""`compare`: from two sweep folders, or two atlases, to what differs between them."""

import dataclasses
import json
from pathlib import Path

from orchestrator.compare.comparison import COLUMNS_COMPARED, Comparison, compare
from orchestrator.model.atlas import ATLAS_FILE, Atlas
from orchestrator.model.errors import InputError
from orchestrator.model.verdict import VERDICT_FILE
from orchestrator.store.atlas_file import read_atlases, reference_atlases
from orchestrator.store.folder import SweepFolder
from orchestrator.store.results import read_record
from orchestrator.tracking.overlay_link import Overlay, overlay_of

_MOST_CURVES_PREFERRED = 50


def compare_sweeps(baseline: str, candidate: str, threshold_pct: float, allows_subset: bool) -> Comparison:
    """Compares two stored sweeps, each named as on the command line."""
    before, after = (read_record(SweepFolder.find(each), only=COLUMNS_COMPARED) for each in (baseline, candidate))
    return compare(before, after, threshold_pct, allows_subset)


def overlay_in_mlflow(baseline: str, candidate: str, comparison: Comparison) -> Overlay:
    """The link to both sweeps' curves, which opens on the metric of the first difference."""
    folders = SweepFolder.find(baseline), SweepFolder.find(candidate)
    if any((each.path / VERDICT_FILE).exists() for each in folders):  # Acceptance has no curves in MLflow.
        return Overlay()
    metric = next((each.metric for each in comparison.differences if each.metric), None)
    curves = list(dict.fromkeys(each.curve for each in comparison.differences))[:_MOST_CURVES_PREFERRED]
    speed = "latency_cycles" if metric == "latency_ns" else metric
    return overlay_of(folders, (comparison.baseline, comparison.candidate), speed, curves)


def atlases_named(first: str, second: str) -> list[Atlas]:
    """The atlases that the two names stand for. Empty where neither is an atlas."""
    files = {name: _atlas_file(name) for name in (first, second)}
    if not any(files.values()):
        return []
    for name in (name for name, file in files.items() if not file):
        raise InputError(f"{name} has no {ATLAS_FILE}, and an atlas compares only with another. Run experiment=atlas.")
    return [atlas for name in (first, second) if (file := files[name]) for atlas in read_atlases(file)]


def _atlas_file(given: str) -> Path | None:
    """A sweep's, one that was copied out of a sweep, or a reference by its name."""
    path = Path(given).expanduser()
    folder = SweepFolder(path.parent)
    # Any file in a sweep's folder stands for that sweep, but for an atlas that was put there.
    stands_for_sweep = folder.journal.exists() and (path.suffix.lower() != ".json" or path in folder.artifacts())
    if path.is_file() and not stands_for_sweep:
        return path
    references = reference_atlases()
    try:
        file = SweepFolder.find(given).path / ATLAS_FILE
    except InputError as error:
        if given.lower() in references:
            return references[given.lower()]
        raise InputError(f"{error} Nor is it an atlas's file, or a reference: {', '.join(references)}.") from None
    return file if file.exists() else None


def as_json(comparison: Comparison, mlflow_link: str | None = None) -> str:
    """What `compare --json` prints."""
    content = {"regressed": not comparison.passes} | dataclasses.asdict(comparison) | {"mlflow_link": mlflow_link}
    return json.dumps(content, indent=2)
