"""`compare`: from two sweep folders, or two atlases, to what differs between them."""

import dataclasses
import json
from pathlib import Path

from orchestrator.compare.comparison import COLUMNS_COMPARED, Comparison, compare
from orchestrator.model.atlas import ATLAS_FILE, Atlas
from orchestrator.model.errors import InputError
from orchestrator.store.atlas_file import REFERENCES, read_atlases
from orchestrator.store.folder import SweepFolder
from orchestrator.store.results import read_record


def compare_sweeps(baseline: str, candidate: str, threshold_pct: float, allows_subset: bool) -> Comparison:
    before, after = (read_record(SweepFolder.find(each), only=COLUMNS_COMPARED) for each in (baseline, candidate))
    return compare(before, after, threshold_pct, allows_subset)


def atlases_named(first: str, second: str) -> list[Atlas]:
    """Empty where neither is an atlas."""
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
    references = {file.stem: file for file in sorted(REFERENCES.glob("*.json"))}
    try:
        file = SweepFolder.find(given).path / ATLAS_FILE
    except InputError as error:
        if given.lower() in references:
            return references[given.lower()]
        raise InputError(f"{error} Nor is it an atlas's file, or a reference: {', '.join(references)}.") from None
    return file if file.exists() else None


def as_json(comparison: Comparison) -> str:
    return json.dumps({"regressed": not comparison.passes} | dataclasses.asdict(comparison), indent=2)
