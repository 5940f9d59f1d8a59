"""The bytes that cross each edge of the page's traffic diagram."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.model import counters
from orchestrator.model.counters import SECTOR_BYTES, sources


@dataclass(frozen=True)
class Flow:
    """One kind of traffic along an edge."""

    word: str
    source: str  # The counters that it comes from.
    sizes: "pd.Series[float]"  # In bytes, by row. Missing where it was not counted.
    view: str = ""  # The flows of one view add up. Another view counts the same traffic again.


def flows_of(rows: pd.DataFrame) -> dict[str, list[Flow]]:
    """By the level that an edge leads to."""

    def flow(word: str, counter: str, size: int = SECTOR_BYTES, view: str = "") -> Flow:
        return Flow(word, counter, size * _counts(rows, counter), view)

    total, reads = flow("in all", counters.L2_SECTORS), flow("read", counters.L2_READS)
    stores = flow("stored", counters.L2_WRITES)
    rest = (total.sizes - reads.sizes - stores.sizes).clip(lower=0)
    atomics = Flow("atomics", f"{total.source}, less reads and writes", rest)
    # Where the kinds were not all counted, only their total is shown.
    is_split = rest.notna() | total.sizes.isna()
    into_l2 = [*(_where(each, is_split) for each in (reads, stores, atomics)), _where(total, ~is_split)]
    peer = flow("by aperture", counters.L2_PEER, view="aperture")
    nvlink = [flow(f"NVLink {way}", name, 1) for way, name in zip(("in", "out"), counters.NVLINK_BYTES, strict=True)]
    flows = {
        # L1 keeps no store and does no atomic, so what L2 got of them passed through it.
        "l1": [flow("loaded", counters.L1_LOADS), stores, atomics],
        "l2": into_l2,
        "dram": [flow("read", counters.DRAM_READ_BYTES, 1), flow("written", counters.DRAM_WRITE_BYTES, 1)],
        "sysmem": [flow("by aperture", counters.L2_SYSMEM)],
        "peer": [peer, *nvlink],
    }
    return {edge: [each for each in some if each.sizes.notna().any()] for edge, some in flows.items()}


def _where(flow: Flow, is_shown: "pd.Series[bool]") -> Flow:
    return Flow(flow.word, flow.source, flow.sizes.where(is_shown))


def _counts(rows: pd.DataFrame, counter: str) -> "pd.Series[float]":
    """`counters.lookup`, for every row at once."""
    counts = np.full(len(rows), np.nan)
    for terms, needs in reversed(sources(counter)):
        if all(name in rows for name in needs):
            columns = {name: rows[name].to_numpy(float) for name in needs}
            counts = np.where(np.isnan(sum(columns.values())), counts, sum(columns[name] for name in terms))
    return pd.Series(counts, rows.index)
