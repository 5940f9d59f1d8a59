"""What differs between two sweeps, beyond noise, and whether the later one passes."""

from dataclasses import dataclass
from typing import get_args

from orchestrator.compare.differences import Difference, DifferenceKind, Differences
from orchestrator.compare.gaps import gaps_in, is_asked_for
from orchestrator.compare.matching import match_settings
from orchestrator.compare.notes import notes_on
from orchestrator.compare.shifts import DEFAULT_THRESHOLD_PCT
from orchestrator.model.errors import InputError
from orchestrator.model.outcome import FORMAT_1_METHODS
from orchestrator.model.record import Record
from orchestrator.model.rows import AXIS_COLUMNS, SITE_COLUMNS

# Besides the workloads' parameters, a comparison reads only these.
COLUMNS_COMPARED = (
    *AXIS_COLUMNS,
    *(name for name in SITE_COLUMNS if name != "gpu_uuid"),
    *("point", "status", "reason", "auto_parameter", "kernel", "timed", "failed_checks_json", "warnings"),
    *("time_ns", "noise_pct", "bandwidth_gbps", "latency_ns", "sm_clock_mhz"),
)


@dataclass(frozen=True)
class Comparison:
    """What differs between a baseline sweep and a candidate, which are named by their ids."""

    baseline: str
    candidate: str
    threshold_pct: float
    compared: int  # The candidate's points that have a match in the baseline.
    only_in_baseline: int
    only_in_candidate: int
    differences: list[Difference]  # Regressions first, the largest first.
    gaps: list[str]  # Why the candidate as a whole cannot pass.
    notes: list[str]  # What else changed between the sweeps.

    @property
    def regressions(self) -> list[Difference]:
        """The differences that fail the candidate."""
        return [difference for difference in self.differences if difference.is_regression]

    @property
    def passes(self) -> bool:
        """Whether the candidate has no regression, and measured all that it had to."""
        return not (self.regressions or self.gaps)


def compare(
    baseline: Record, candidate: Record, threshold_pct: float = DEFAULT_THRESHOLD_PCT, allows_subset: bool = False
) -> Comparison:
    """Compares two sweeps. With `allows_subset`, the candidate may lack some of the baseline's points and GPUs.

    Raises InputError where the two are not comparable.
    """
    _refuse_mixed_methods(baseline, candidate)
    if candidate.source != "measured":
        # A job that has no GPU plays the recording, and must not pass a gate with it.
        raise InputError(
            f"{candidate.id} was played from the recording, so it says nothing about any GPU of yours. "
            "Run it again on a GPU. A recorded sweep can only be the baseline, which is given first."
        )
    is_required = (lambda row: False) if allows_subset else is_asked_for(baseline)
    differences = Differences(baseline.sweep, candidate.sweep, threshold_pct, is_required)
    for setting in match_settings(baseline, candidate):
        differences.add(setting)
    if not differences.new_points:
        raise InputError(
            f"{baseline.id} and {candidate.id} have no measured point in common. Points match by workload, aperture, "
            "cache control, parameters and footprint in bytes, on like GPUs. Run both with the same overrides."
        )
    return Comparison(
        baseline.id,
        candidate.id,
        threshold_pct,
        differences.new_points,
        _run_points(baseline) - differences.old_points,
        _run_points(candidate) - differences.new_points,
        sorted(
            differences.found, key=lambda each: (get_args(DifferenceKind).index(each.kind), -abs(each.change_pct or 0))
        ),
        list(gaps_in(candidate, baseline, allows_subset)),
        list(notes_on(baseline, candidate)),
    )


def _refuse_mixed_methods(*records: Record) -> None:
    """The change of method would pass for a change in the GPU, or hide one."""
    methods = [set(each.results["timed"].dropna().unique()) - {"ncu"} for each in records]
    old = [each.id for each, used in zip(records, methods, strict=True) if used & set(FORMAT_1_METHODS)]
    if len(old) == 1 and all(methods):
        raise InputError(
            f"{old[0]} was timed by cachesweep 0.1, which took one launch's time from another's. Today's times are "
            "the GPU's timestamps, and the two are not comparable. Run that sweep again, and compare with the new one."
        )
    if not old and all(methods) and methods[0].isdisjoint(methods[1]):
        raise InputError("One sweep was timed by timestamps and the other by CUDA events, which are not comparable.")


def _run_points(record: Record) -> int:
    return int(record.results["point"][record.results["status"] != "skipped"].nunique())
