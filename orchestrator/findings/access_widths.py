"""Narrow loads and stores, where the measurements say that they cost time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.analysis.kernel_names import short_kernel_name
from orchestrator.analysis.selection import gpus_by_model, grouped
from orchestrator.analysis.wording import point_label
from orchestrator.findings.kernel_code import RowCode
from orchestrator.gpu.opcodes import Access, bits_of
from orchestrator.model.counters import DRAM_READ_BYTES, DRAM_WRITE_BYTES, L2_SECTORS, SECTOR_BYTES, lookup
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.numbers import duration, percent, rate
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

_PLAIN = (Access.LOAD, Access.STORE, Access.GENERIC_LOAD, Access.GENERIC_STORE)
_BULK = (Access.ASYNC_COPY, Access.TMA_LOAD, Access.TMA_STORE, Access.TEXTURE)
_SAME_WORK = ("workload", "footprint", "aperture", "cache_control", "host_numa", "gpu_model", "link", "bytes_moved")
_LEAST_NS = 10_000  # A shorter launch is mostly its own start and end.
_SLOWER = 1.2
_NARROW_BITS, _LOW_SHARE_OF_DRAM = 16, 0.5
_WHY = "A narrow access takes as much issuing as a wide one, and keeps fewer bytes in flight."
_FIX = "Give each thread 16 contiguous, aligned bytes: float4 or int4, or in Triton more elements for each thread."


class _Streaming(NamedTuple):
    """A row of one kernel that moves its data with plain loads and stores."""

    row: Row
    name: str
    widest: str  # An opcode.
    bits: int
    ns: float


def narrow_accesses(examined: Sequence[RowCode], record: Record) -> Iterator[Finding]:
    """At most one finding: from a wider variant that is faster, or else from a low share of DRAM's peak."""
    rows = []
    for row, (kernel, *others) in examined:
        opcodes = kernel.opcodes(*_PLAIN)
        if opcodes and not others and not kernel.opcodes(*_BULK) and row["time_ns"] and not row["failed_checks"]:
            widest = max(opcodes, key=bits_of)
            rows.append(_Streaming(row, kernel.name, widest, bits_of(widest), row["time_ns"]))
    if finding := _against_wider(rows, record) or _against_dram(rows, record):
        yield finding


def _work_of(each: _Streaming) -> tuple[object, ...] | None:
    sectors = lookup(each.row, L2_SECTORS)
    if not (sectors or each.row["bytes_moved"]):
        return None
    return each.name, sectors and f"{sectors:.3g}", *(each.row[column] for column in _SAME_WORK)


def _against_wider(rows: Sequence[_Streaming], record: Record) -> Finding | None:
    """The fastest variant of each width stands for it, so that a poor launch shape is not blamed on the width."""
    pairs = []
    for work, alike in grouped(rows, _work_of).items():
        best = [min(same, key=lambda each: each.ns) for same in grouped(alike, lambda each: each.bits).values()]
        fastest = min(best, key=lambda each: each.ns)
        least_ns = max(_LEAST_NS, _SLOWER * fastest.ns)
        pairs += [(each, fastest) for each in best if work and each.bits < fastest.bits and each.ns >= least_ns]
    if not pairs:
        return None
    narrow, wide = max(pairs, key=lambda pair: pair[0].ns / pair[1].ns)
    narrow_label, wide_label = (point_label(record.sweep, each.row) for each in (narrow, wide))
    summary = (
        f"{short_kernel_name(narrow.name)} takes {narrow.ns / wide.ns:.1f} times as long with {narrow.bits}-bit "
        f"accesses as with {wide.bits}-bit ones, for the same bytes: {duration(narrow.ns, among=[wide.ns])} "
        f"({narrow_label}) against {duration(wide.ns)} ({wide_label})."
    )
    detail = f"Their widest are {narrow.widest} and {wide.widest}. {_WHY} The variants may differ in more than that."
    evidence = {"narrow_ns": narrow.ns, "wide_ns": wide.ns}
    return Finding("narrow-accesses", "note", summary, detail, _FIX, evidence, row_keys(narrow.row, wide.row))


def _against_dram(rows: Sequence[_Streaming], record: Record) -> Finding | None:
    """Only where it streams from DRAM and uses its sectors, since scattered accesses would gain nothing by width."""
    gpus, cases = gpus_by_model(record), []
    for each in rows:
        if each.bits > _NARROW_BITS or each.ns < _LEAST_NS or not (claimed := each.row["bytes_moved"]):
            continue
        sectors, read, written = (lookup(each.row, name) for name in (L2_SECTORS, DRAM_READ_BYTES, DRAM_WRITE_BYTES))
        peak = gpus[each.row["gpu_model"]].dram_peak_gbps
        if not (peak and sectors) or read is None or written is None:
            continue
        streams = SECTOR_BYTES * sectors <= 1.25 * claimed and read + written >= 0.75 * claimed
        if streams and (gbps := (read + written) / each.ns) < _LOW_SHARE_OF_DRAM * peak:
            cases.append((each, gbps, peak))
    if not cases:
        return None
    each, gbps, peak = max(cases, key=lambda case: case[0].ns)
    summary = (
        f"{short_kernel_name(each.name)} moves at most {each.bits} bits with each access ({each.widest}), and reaches "
        f"{rate(gbps)}, {percent(100 * gbps / peak)} of DRAM's peak ({point_label(record.sweep, each.row)})."
    )
    detail = f"{_WHY} That is the likely limit here, unless its arithmetic or a small grid is."
    evidence = {"dram_gbps": gbps, "dram_peak_gbps": peak}
    return Finding("narrow-accesses", "note", summary, detail, _FIX, evidence, row_keys(each.row))
