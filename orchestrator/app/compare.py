"""`compare`: from two sweep folders to what differs between them."""

import dataclasses
import json

from orchestrator.compare.comparison import Comparison, compare
from orchestrator.store.folder import SweepFolder
from orchestrator.store.results import read_record


def compare_sweeps(baseline: str, candidate: str, threshold_pct: float) -> Comparison:
    return compare(read_record(SweepFolder.find(baseline)), read_record(SweepFolder.find(candidate)), threshold_pct)


def as_json(comparison: Comparison) -> str:
    return json.dumps({"regressed": bool(comparison.regressions)} | dataclasses.asdict(comparison), indent=2)
