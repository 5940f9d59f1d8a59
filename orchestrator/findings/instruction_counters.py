"""Counters that are easy to misread without knowing a kernel's instructions."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from orchestrator.analysis.kernel_names import short_kernel_name
from orchestrator.analysis.wording import listed, point_label
from orchestrator.findings.kernel_code import RowCode
from orchestrator.gpu.opcodes import Access, bits_of
from orchestrator.model.counters import L1_LOADS, L2_READS, L2_SECTORS, L2_WRITES, SECTOR_BYTES, lookup
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row

_L2_ATOMS, _L2_REDS = (f"lts__t_sectors_srcunit_tex_op_{op}.sum" for op in ("atom", "red"))
_LOCAL = tuple(f"l1tex__t_sectors_pipe_lsu_mem_local_op_{op}.sum" for op in ("ld", "st"))
_ATOMS = (Access.ATOMIC, Access.GENERIC_ATOMIC)
_REDS = (Access.REDUCTION, Access.TMA_REDUCTION)
_OTHER_LOADS = {
    Access.TMA_LOAD: ("TMA", "TMA copies from L2 straight to shared memory, so L1 has no hit rate for those bytes."),
    Access.TEXTURE: ("texture fetches", "L1 counts those under l1tex__t_sectors_pipe_tex_mem_texture."),
    Access.SURFACE_LOAD: ("surface loads", "L1 counts those under l1tex__t_sectors_pipe_tex_mem_surface."),
}
_OTHER_TRAFFIC = (Access.PREFETCH, Access.TMA_STORE, Access.SURFACE_STORE, Access.MULTICAST_LOAD)
_NOTABLE_SHARE = 0.1
_FEW_ACCESSES = 4


class _Cause(NamedTuple):
    """Why one operation's counters stay at 0."""

    op: str
    counted_there: tuple[Access, ...]
    instead: tuple[Access, ...]
    other_counter: str | None
    detail: str


_ZERO_CAUSES = {
    "atomics-are-reductions": _Cause(
        "atom",
        (*_ATOMS, Access.SURFACE_ATOMIC),
        _REDS,
        _L2_REDS,
        "An atomic whose result is not used becomes a reduction, which counts under op_red.",
    ),
    "reductions-are-atomics": _Cause(
        "red",
        (*_REDS, Access.SURFACE_ATOMIC),
        _ATOMS,
        _L2_ATOMS,
        "An atomic stays an ATOM where its result is used, where it has no reduction (CAS, EXCH), or where its "
        "address may be shared memory. It counts under op_atom.",
    ),
    "atomics-are-shared": _Cause(
        "atom",
        (*_ATOMS, *_REDS, Access.SURFACE_ATOMIC),
        (Access.SHARED_ATOMIC,),
        None,
        "Atomics on shared memory never reach L2, nor L1's counters of global memory.",
    ),
}

# How clearly a row shows something, and the finding for that row's label.
_Case = tuple[float, Callable[[str], Finding]]


def explained_counters(examined: Sequence[RowCode], record: Record) -> Iterator[Finding]:
    """A finding for each way in which the instructions explain a counter, from the row that shows it best."""
    zeros: list[Callable[[RowCode], _Case | None]] = [
        partial(_zero_counters, rule, cause, names)
        for rule, cause in _ZERO_CAUSES.items()
        if (names := [name for name in record.results.columns if _counts_operation(name, cause.op)])
    ]
    for rule in (*zeros, _merged_atomics, _local_memory, _uncounted_loads):
        if cases := [(case, each.row) for each in examined if (case := rule(each))]:
            (_, finding), row = max(cases, key=lambda each: each[0][0])
            yield replace(finding(point_label(record.sweep, row)), quoted=row_keys(row))


def _counts_operation(name: str, op: str) -> bool:
    return bool(re.search(rf"__.*op_(global_)?{op}[_.]", name)) and "shared" not in name


def _present(row: Row, *names: str) -> dict[str, float]:
    return {name: value for name in names if (value := lookup(row, name)) is not None}


def _zero_counters(rule: str, cause: _Cause, names: Sequence[str], each: RowCode) -> _Case | None:
    if not (kernel := each.having(*cause.instead)) or each.having(*cause.counted_there):
        return None
    if not (zeros := _present(each.row, *names)) or any(zeros.values()):
        return None
    other = _present(each.row, *filter(None, [cause.other_counter]))
    if other and not any(other.values()):  # That instruction never ran either.
        return None

    def finding(label: str) -> Finding:
        subject = f"The op_{cause.op} counter reads" if len(zeros) == 1 else f"{len(zeros)} op_{cause.op} counters read"
        summary = (
            f"{subject} 0 for {label} because the atomics of {short_kernel_name(kernel.name)} compiled to "
            f"{listed(kernel.mnemonics(*cause.instead))}."
        )
        there = "".join(f" Here {name} is {value:,.0f}." for name, value in other.items())
        fix = f"Collect {cause.other_counter}; counters=[default,atomics] has it." if cause.other_counter else ""
        return Finding(rule, "note", summary, cause.detail + there, "" if other else fix, zeros | other)

    return sum(other.values()), finding


def _merged_atomics(each: RowCode) -> _Case | None:
    if not (kernel := each.having(Access.MERGING_VOTE)):
        return None
    counts = _present(each.row, _L2_ATOMS, _L2_REDS)
    # Unless atomics were asked about, the one that ends a library's reduction is not worth a finding.
    others = sum(kernel.instructions[opcode] for opcode in kernel.opcodes(Access.LOAD, Access.STORE))
    if (len(counts) == 2 and not any(counts.values())) or (not counts and others > _FEW_ACCESSES):
        return None

    def finding(label: str) -> Finding:
        atomics = " or ".join(kernel.mnemonics(*_ATOMS, Access.REDUCTION))
        seen = f": L2 counted {counted(sum(counts.values()), 'sector')} of atomics" if any(counts.values()) else ""
        return Finding(
            "merged-atomics",
            "note",
            f"{short_kernel_name(kernel.name)} merges a warp's atomics on one address into one {atomics} "
            f"({label}){seen}.",
            f"The lanes vote ({listed(kernel.opcodes(Access.MERGING_VOTE))}), and one of them acts for all. So "
            "counters and times show one atomic for each warp, and not one for each thread.",
            "To measure an atomic from every thread, use an address that the compiler cannot prove equal for all.",
            counts,
        )

    return sum(counts.values()), finding


def _local_memory(each: RowCode) -> _Case | None:
    """LDL and STL often stand on a path that never runs, such as sin's for huge arguments. So it takes a counter."""
    if not (kernel := each.having(Access.LOCAL_LOAD, Access.LOCAL_STORE)) or not (traffic := _local_traffic(each)):
        return None
    sectors, words, evidence = traffic

    def finding(label: str) -> Finding:
        loads, stores = (
            f"{sum(kernel.by_access.get(access, {}).values()):,}" for access in (Access.LOCAL_LOAD, Access.LOCAL_STORE)
        )
        collect = "" if _LOCAL[0] in evidence else f" {listed(_LOCAL)} count it exactly."
        return Finding(
            "local-memory",
            "note",
            f"{short_kernel_name(kernel.name)} uses local memory ({loads} LDL, {stores} STL), and for {label} {words}.",
            "Local memory holds spilled registers, and arrays that are indexed at run time. It goes through L1 and "
            f"L2 like global memory, but L1's global-load counters leave it out.{collect}",
            "Index arrays with constants, or give each thread less data or more registers.",
            evidence,
        )

    return sectors, finding


def _local_traffic(each: RowCode) -> tuple[float, str, dict[str, float]] | None:
    """Sectors of local memory, with the words and counters that say so."""
    row = each.row
    if local := _present(row, *_LOCAL):
        sectors = sum(local.values())
        is_notable = sectors > _NOTABLE_SHARE * (lookup(row, L1_LOADS) or 0)
        return (sectors, f"L1 counted {counted(sectors, 'local sector')}", local) if is_notable else None
    if each.having(*_OTHER_LOADS, *_OTHER_TRAFFIC) or not all(kernel.instructions for kernel in each.kernels):
        return None
    counts, claimed = _present(row, L1_LOADS, L2_READS, L2_WRITES, L2_SECTORS), row["bytes_moved"]
    written = counts.get(L2_WRITES, 0)
    stores = [opcode for kernel in each.kernels for opcode in kernel.opcodes(Access.STORE, Access.GENERIC_STORE)]
    # More than its narrowest stores could write, even with a sector for each.
    is_too_much = claimed and written > claimed / (min(map(bits_of, stores), default=128) / 8)
    if (extra := _reads_beyond_loads(row)) or is_too_much:
        words = [f"read {counted(extra, 'sector')} more than global loads asked for"] if extra else []
        if is_too_much:
            words.append(f"was written {SECTOR_BYTES * written / claimed:,.0f} times bytes_moved")
        return extra + written, f"L2 {listed(words)}", counts
    return None


def _reads_beyond_loads(row: Row) -> float:
    """Sectors that L2 served and that no global load can account for, or 0 where they are few or unknown."""
    loads, reads = lookup(row, L1_LOADS), lookup(row, L2_READS)
    return reads - loads if loads is not None and reads and reads - loads > _NOTABLE_SHARE * reads else 0


def _uncounted_loads(each: RowCode) -> _Case | None:
    if not (kernel := each.having(*_OTHER_LOADS)) or not (extra := _reads_beyond_loads(each.row)):
        return None

    def finding(label: str) -> Finding:
        ways, details = zip(*(words for access, words in _OTHER_LOADS.items() if kernel.opcodes(access)), strict=True)
        counts = _present(each.row, L1_LOADS, L2_READS)
        summary = (
            f"L1's global-load counters show {counts[L1_LOADS]:,.0f} sectors for {label} while L2 served "
            f"{counts[L2_READS]:,.0f}, because {short_kernel_name(kernel.name)} reads through {listed(ways)} "
            f"({', '.join(kernel.mnemonics(*_OTHER_LOADS))})."
        )
        return Finding("uncounted-loads", "note", summary, " ".join(details), "Go by L2's counters.", counts)

    return extra, finding
