"""What a candidate leaves unmeasured, and so cannot vouch for."""

from collections.abc import Callable, Iterator
from functools import cache

import pandas as pd

from orchestrator.analysis.selection import gpus_by_model
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row
from orchestrator.model.sizes import parse_sizes
from orchestrator.model.topology import FLOATING_WORDS


def is_asked_for(record: Record) -> Callable[[Row], bool]:
    """A test of whether the grid named a row's footprint. Refinement may add other ones in another run."""
    gpus = gpus_by_model(record)

    @cache
    def declared(model: str) -> set[int | None]:
        sizes = record.sweep.grid.axes.get("footprint", ())
        return {None, *(size for each in sizes for size in parse_sizes(each).resolve(gpus[model].l2_bytes))}

    return lambda row: not record.sweep.refine or row["footprint"] in declared(row["gpu_model"])


def gaps_in(candidate: Record, baseline: Record, allows_subset: bool) -> Iterator[str]:
    """Why the candidate as a whole cannot pass: it is unfinished, or has fewer GPUs or pairs than the baseline."""
    if candidate.remaining != 0:
        left = f", with {counted(candidate.remaining, 'point')} still to run" if candidate.remaining else ""
        yield f"The candidate is unfinished{left}. `cachesweep resume` finishes it."
    if allows_subset:
        return
    old, new = _places(baseline), _places(candidate)
    named = old[~old["topology"].isin(FLOATING_WORDS)]
    counts = [("GPU", _gpus_in(named), _gpus_in(new)), ("GPU pair", _pairs_in(named), _pairs_in(new))]
    if (old["topology"] == "any").any():
        # Which GPUs share the work is chance, so count those that could have.
        counts.append(("GPU", baseline.most_gpus, candidate.most_gpus))
    for noun, before, after in counts:
        if after < before:
            yield f"The candidate has {counted(after, noun)}, and the baseline has {before:,}."
            return


def _places(record: Record) -> pd.DataFrame:
    rows = record.results.loc[record.results["status"] != "skipped", ["topology", "node", "gpu", "peer_gpu"]]
    return rows.drop_duplicates()


def _pairs_in(places: pd.DataFrame) -> int:
    return len(places[["node", "gpu", "peer_gpu"]].dropna().drop_duplicates())


def _gpus_in(places: pd.DataFrame) -> int:
    return len({tuple(each) for end in ("gpu", "peer_gpu") for each in places[["node", end]].dropna().to_numpy()})
