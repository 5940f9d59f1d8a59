"""What a candidate leaves unmeasured, and so cannot vouch for."""

from collections.abc import Callable, Iterator
from functools import cache

from orchestrator.analysis.selection import gpus_by_model
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row
from orchestrator.model.sizes import parse_sizes
from orchestrator.model.topology import FLOATING_WORDS


def is_asked_for(record: Record) -> Callable[[Row], bool]:
    """False for a footprint that refinement added, since another run may add others."""
    gpus = gpus_by_model(record)

    @cache
    def declared(model: str) -> set[int | None]:
        sizes = record.sweep.grid.axes.get("footprint", ())
        return {None, *(size for each in sizes for size in parse_sizes(each).resolve(gpus[model].l2_bytes))}

    return lambda row: not record.sweep.refine or row["footprint"] in declared(row["gpu_model"])


def gaps_in(candidate: Record, baseline: Record, allows_subset: bool) -> Iterator[str]:
    if candidate.remaining != 0:
        left = f", with {counted(candidate.remaining, 'point')} still to run" if candidate.remaining else ""
        yield f"The candidate is unfinished{left}. `cachesweep resume` finishes it."
    topologies = set(baseline.results["topology"].unique())
    if allows_subset:
        return
    if topologies - set(FLOATING_WORDS):
        before, after = _gpus_used(baseline, named_only=True), _gpus_used(candidate, named_only=False)
    elif "any" in topologies:
        # Which GPUs share the work is chance, so count those that could have.
        before, after = (sum(len(node.gpus) for node in record.nodes) for record in (baseline, candidate))
    else:
        return
    if after < before:
        yield f"The candidate has {counted(after, 'GPU')}, and the baseline has {before:,}."


def _gpus_used(record: Record, named_only: bool) -> int:
    rows = record.results.loc[record.results["status"] != "skipped", ["topology", "node", "gpu", "peer_gpu"]]
    rows = rows.drop_duplicates()
    if named_only:
        rows = rows[~rows["topology"].isin(FLOATING_WORDS)]
    return len({tuple(each) for end in ("gpu", "peer_gpu") for each in rows[["node", end]].dropna().to_numpy()})
