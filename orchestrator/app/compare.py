"""`compare`: from two sweep folders to what differs between them."""

import dataclasses
import json

from orchestrator.compare.comparison import COLUMNS_COMPARED, Comparison, compare
from orchestrator.store.folder import SweepFolder
from orchestrator.store.results import read_record


def compare_sweeps(baseline: str, candidate: str, threshold_pct: float, allows_subset: bool) -> Comparison:
    before, after = (read_record(SweepFolder.find(each), only=COLUMNS_COMPARED) for each in (baseline, candidate))
    return compare(before, after, threshold_pct, allows_subset)


def as_json(comparison: Comparison) -> str:
    return json.dumps({"regressed": not comparison.passes} | dataclasses.asdict(comparison), indent=2)
