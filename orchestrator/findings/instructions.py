"""Shows the memory instructions of users' kernels, and explains the counters and times that follow from them."""

import math
from collections.abc import Sequence

from orchestrator.analysis.kernel_names import short_kernel_name
from orchestrator.analysis.selection import grouped
from orchestrator.analysis.wording import point_label, some_of
from orchestrator.findings.access_widths import narrow_accesses
from orchestrator.findings.instruction_counters import explained_counters
from orchestrator.findings.kernel_code import KernelCode, RowCode
from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.model.rows import Row, code_key, kernels_of

_MOST_LISTED, _MOST_KINDS_IN_SUMMARY = 6, 4
_MOST_EXAMINED_ROWS = 20_000


def instruction_findings(rows: Sequence[Row], record: Record) -> list[Finding]:
    """What the kernels' SASS explains: at most one finding for each rule, then a list of the instructions."""
    if not (examined := _examined(rows)):
        return []
    return [*explained_counters(examined, record), *narrow_accesses(examined, record), _listing(examined, record)]


def _examined(rows: Sequence[Row]) -> list[RowCode]:
    """Rows of every set of kernels whose code is known. Of a huge sweep, they are an even sample of each."""
    known = [own for own in grouped(rows, code_key).values() if any(each.instructions for each in kernels_of(own[0]))]
    examined = []
    for own in known:
        kernels = tuple(map(KernelCode, kernels_of(own[0])))
        step = math.ceil(len(own) * len(known) / _MOST_EXAMINED_ROWS)
        examined += [RowCode(row, kernels) for row in own[::-step]]
    return examined


def _listing(examined: Sequence[RowCode], record: Record) -> Finding:
    """Each different kernel at its longest row, and the longest kernels first."""
    longest: dict[tuple[object, ...], tuple[float, KernelCode, Row]] = {}
    for row, kernels in examined:
        shares = {each.name: each.time_share for each in kernels_of(row)}
        for kernel in filter(lambda each: each.instructions, kernels):
            ns = (row["time_ns"] or 0) * shares[kernel.name]
            if ns >= longest.get(kernel.identity, (0,))[0]:
                longest[kernel.identity] = ns, kernel, row
    by_name = grouped(sorted(longest.values(), key=lambda each: -each[0]), lambda each: each[1].name)
    # One variant of each kernel comes before the second of any.
    ranked = sorted(((at, each) for alike in by_name.values() for at, each in enumerate(alike)), key=lambda x: x[0])
    shown = [(kernel, row) for _, (_, kernel, row) in ranked[:_MOST_LISTED]]
    lines = [
        f"{short_kernel_name(kernel.name)} ({point_label(record.sweep, row)}): {'; '.join(_in_full(kernel))}."
        for kernel, row in shown
    ]
    lines.append("These are counts in the code: a loop runs an instruction many times, and a branch may never run it.")
    first = shown[0][0]
    summary = f"The SASS of {short_kernel_name(first.name)} has {_in_brief(first)}"
    summary += f"; it is one of {len(longest):,} kernels and variants." if len(longest) > 1 else "."
    more = len(longest) - len(shown)
    fix = f"The launched_kernels column of results.parquet has the other {more:,}." if more else ""
    return Finding("memory-instructions", "note", summary, "\n".join(lines), fix, {"kernels": len(longest)})


def _in_brief(kernel: KernelCode) -> str:
    kinds = [
        f"{access.counted(sum(opcodes.values()))} ({_named(opcodes)})" for access, opcodes in kernel.by_access.items()
    ]
    return some_of(kinds, _MOST_KINDS_IN_SUMMARY, "kind")


def _named(opcodes: dict[str, int]) -> str:
    """Without their modifiers, where there are many."""
    return " or ".join(opcodes if len(opcodes) <= 2 else dict.fromkeys(each.partition(".")[0] for each in opcodes))


def _in_full(kernel: KernelCode) -> list[str]:
    return [
        f"{access.counted(sum(opcodes.values()))} "
        f"({', '.join(f'{count:,} {opcode}' if len(opcodes) > 1 else opcode for opcode, count in opcodes.items())})"
        for access, opcodes in kernel.by_access.items()
    ]
