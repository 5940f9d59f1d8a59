"""Store hits against write-back to DRAM, and what each "% of peak" is a percentage of."""

from collections.abc import Sequence

from orchestrator.analysis.counted import CountedRow, counted_rows, name_of, settled_first
from orchestrator.analysis.row_views import amended
from orchestrator.analysis.selection import dense, typical, where
from orchestrator.analysis.subject import Subject, inconclusive, known
from orchestrator.analysis.traffic import store_hit_pct
from orchestrator.model.counters import DRAM_WRITE_BYTES, L2_WRITES, SECTOR_BYTES, lookup
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.hardware import Gpu
from orchestrator.model.numbers import format_number, percent, rate
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row
from orchestrator.model.sizes import format_size

X_AXIS = "footprint"
_STORES = "grid.workload=write grid.aperture=device grid.cache_control=all grid.footprint=0.1xL2..8xL2"
_OWN_COUNTERS = "counters=[default,stores]"
_WHOSE = "#whose"  # No parameter or counter can have this name.
_NEARLY_ALL_PCT = 95
_WRITE_BACK_BEGUN_PCT = 2
# ncu rounds a percentage to two decimals, so a small one gives a poor peak.
_LEAST_PCT_OF_PEAK = 1
_UNITS = {"DRAM": ("dram__bytes", 1), "L2": ("lts__t_sectors", SECTOR_BYTES)}


def answer(subject: Subject) -> list[Finding]:
    """The store hit rate beyond L2's size, then where write-back begins, and the peaks behind "% of peak" figures."""
    writes = dense(subject.sound_rows, "write", aperture="device")
    peaks = _peaks(subject.sound_rows, subject.gpu)
    if writes:
        stores = [shares for row in writes if (shares := _with_shares(row))]
        return list(filter(None, (_hits(stores, subject.gpu, _STORES), _write_back(stores, subject.gpu), peaks)))
    own = counted_rows(subject.sound_rows)
    stores = _own_stores(subject, own)
    if own and not stores:
        summary = f"No kernel stored to device memory alone at any of {counted(len(own), 'counted row')}."
        verdict = Finding("store-hits", "answer", summary)
    else:
        verdict = _hits(stores, subject.gpu, "more stores than L2 holds" if stores else _STORES)
    further = (_write_back(stores, subject.gpu), peaks)
    return settled_first(verdict, *(each for each in further if each and each.level == "answer"))


def _own_stores(subject: Subject, own: Sequence[CountedRow]) -> list[Row]:
    """The rows of the kernel that stores most, as those of a `write` of as many bytes."""
    storing = [each for each in own if each.traffic.stores and not (each.traffic.sysmem or each.traffic.peer)]
    most = max(storing, key=lambda each: min(each.traffic.stores, each.size), default=None)
    return [
        amended(
            each.row,
            footprint=min(each.traffic.stores, each.size),
            loops=1 if each.traffic.stores <= each.size else None,
            hit_pct=store_hit_pct(each.row, each.traffic),
            written=each.traffic.dram_writes,
            written_pct=100 * each.traffic.dram_writes / each.traffic.writes,
            **{_WHOSE: f"{name_of(subject, each.row, 'cache_control')}: "},
        )
        for each in storing
        if most and all(each.row[name] == most.row[name] for name in ("workload", "kernel"))
    ]


def _with_shares(row: Row) -> Row | None:
    hit_pct = row["l2_hit_pct"] if row["l2_write_hit_pct"] is None else row["l2_write_hit_pct"]
    written, sectors = lookup(row, DRAM_WRITE_BYTES), lookup(row, L2_WRITES)
    if hit_pct is None or written is None or not sectors:
        return None
    return amended(row, hit_pct=hit_pct, written=written, written_pct=100 * written / (SECTOR_BYTES * sectors))


def _hits(stores: Sequence[Row], gpu: Gpu, larger: str) -> Finding:
    row = typical(stores, "written_pct")
    if not row:
        why = "no write to device memory has both L2 hit and DRAM write counters"
        return inconclusive("store-hits", why, f"{_STORES} counters=[default,stores] and a profiler")
    if row["hit_pct"] is None:
        return inconclusive("store-hits", "the hits of its stores and of its loads are counted together", _OWN_COUNTERS)
    size, multiple = format_size(row["footprint"]), row["footprint"] / gpu.l2_bytes
    if multiple <= 1:
        return inconclusive("store-hits", f"stores hit L2 {percent(row['hit_pct'])}, but {size} fits in it", larger)
    always_hit = row["hit_pct"] >= _NEARLY_ALL_PCT
    summary = (
        f"{row.get(_WHOSE, '')}Stores hit L2 {percent(row['hit_pct'])} at {size}, {format_number(multiple)} times its "
        f"size, {'yet' if always_hit else 'and'} {percent(row['written_pct'])} of the bytes went on to DRAM"
        f"{': a store hit does not mean that the data stayed' if always_hit else ''}."
    )
    detail = (
        "L2 is write-back and takes a store without fetching anything, so the store counts as a hit and older data "
        f"is evicted to make room. Judge stores by {DRAM_WRITE_BYTES}."
        if always_hit
        else "On this GPU a store can miss, so the store hit rate does depend on what L2 held."
    )
    evidence = known(footprint=row["footprint"], l2_write_hit_pct=row["hit_pct"], dram_write_bytes=row["written"])
    return Finding("store-hits", "answer", summary, detail, "", evidence, row_keys(row))


def _write_back(stores: Sequence[Row], gpu: Gpu) -> Finding | None:
    """Only from cold launches: a warm one also writes back what the launch before it left."""
    cold = sorted(where(stores, cache_control="all", loops=1), key=lambda row: row["footprint"])
    quiet = [row for row in cold if row["written_pct"] < _WRITE_BACK_BEGUN_PCT]
    begun = [row for row in cold if quiet and row["footprint"] > quiet[-1]["footprint"]]
    if not begun:
        why = "no two cold footprints lie on either side of the start of write-back"
        return inconclusive("write-back", why, _STORES) if stores else None
    below, above = quiet[-1]["footprint"], begun[0]["footprint"]
    held = max(row["footprint"] - row["written"] for row in cold)
    return Finding(
        "write-back",
        "answer",
        f"Write-back begins between {format_size(below)} and {format_size(above)}; at most {format_size(held)} of "
        f"stores was still unwritten in the {format_size(gpu.l2_bytes)} L2 when a kernel ended.",
        "What is left reaches DRAM later, so a kernel's DRAM writes can be fewer than its stores, and the next "
        "kernel's more.",
        evidence={"last_quiet_bytes": below, "first_written_bytes": above, "unwritten_bytes": held},
        quoted=row_keys(quiet[-1], begun[0]),
    )


def _use_and_peak(row: Row, unit: str) -> tuple[float, float] | None:
    """A unit's % of peak, and the peak in GB/s that this implies."""
    counter, bytes_each = _UNITS[unit]
    pct, per_second = (lookup(row, f"{counter}.sum.{end}") for end in ("pct_of_peak_sustained_elapsed", "per_second"))
    return (
        (pct, per_second * bytes_each / 1e9 / (pct / 100)) if per_second and pct and pct >= _LEAST_PCT_OF_PEAK else None
    )


def _peaks(rows: Sequence[Row], gpu: Gpu) -> Finding:
    for row in sorted(rows, key=lambda row: -(row["footprint"] or 0)):
        if (dram := _use_and_peak(row, "DRAM")) and (l2 := _use_and_peak(row, "L2")):
            bus = f" The memory bus's clock and width give {rate(gpu.dram_peak_gbps)}." if gpu.dram_peak_gbps else ""
            return Finding(
                "percent-of-peak",
                "answer",
                f"Each \"% of peak\" is of that unit's own rate: one launch was at {percent(dram[0])} of DRAM's "
                f"{rate(dram[1], among=[l2[1]])} and at {percent(l2[0])} of L2's {rate(l2[1], among=[dram[1]])}.",
                f"Each peak is the counter's rate divided by its percentage.{bus} L2's is the rate at which it can "
                "look sectors up, those passed between its halves included, and no kernel need reach it as bandwidth.",
                evidence={"dram_pct": dram[0], "dram_peak_gbps": dram[1], "l2_pct": l2[0], "l2_peak_gbps": l2[1]},
                quoted=row_keys(row),
            )
    why = 'no point has a usable "% of peak" for both DRAM and L2'
    return inconclusive("percent-of-peak", why, "counters=[default,stores,peaks] and grid.footprint=4xL2")
