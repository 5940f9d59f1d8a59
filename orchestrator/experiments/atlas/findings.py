"""An atlas in a few sentences."""

import re
from collections.abc import Iterator

from orchestrator.analysis.figure_wording import figure_title, written
from orchestrator.analysis.wording import listed, some_of
from orchestrator.model.atlas import PARTS, Atlas, Figure
from orchestrator.model.finding import Finding, Severity
from orchestrator.model.plurals import counted

_MOST_NAMED = 4
_FIGURE = re.compile(r"\{(\w+)\.(\w+)\}")
# A clause is left out where one of its figures is unknown.
_SENTENCES = {
    "atlas": (
        "L1 holds {l1.size_bytes} at {l1.latency_cycles}",
        "L2 holds {l2.size_bytes} at {l2.latency_cycles}",
        "DRAM takes {dram.latency_cycles} and reads at {dram.read_gbps}",
    ),
    "l2-partitions": (
        "L2's partition next to an SM holds {l2.partition_bytes}, and a hit in a far one takes {l2.far_latency_cycles}",
        "a hot set that is marked evict_last is read up to {l2.evict_last_speedup} as fast after a stream",
    ),
    "one-store": (
        "L1 shares its storage with {l1.one_store_with}",
        "each lane in a bank conflict costs {shared.bank_conflict_cycles}",
    ),
    "tlb": (
        "The TLB reaches {dram.tlb_reach_bytes} of device memory, and a miss costs {dram.tlb_miss_cycles}",
        "on sysmem the TLB reaches {sysmem.tlb_reach_bytes}, and a miss costs {sysmem.tlb_miss_cycles}",
    ),
    "in-flight": (
        "DRAM is filled by {dram.in_flight_bytes} in flight, and a load then takes {dram.loaded_latency_cycles}",
        "L2 is filled by {l2.in_flight_bytes} ({l2.loaded_latency_cycles})",
        "sysmem is filled by {sysmem.in_flight_bytes} ({sysmem.loaded_latency_cycles})",
    ),
    "copies": (
        "From L2, cp.async takes {l2.cp_async_latency_cycles} and reads at {l2.cp_async_read_gbps}",
        "TMA takes {l2.tma_latency_cycles} and reads at {l2.tma_read_gbps}",
        "another block's shared memory takes {shared.cluster_latency_cycles} and reads at {shared.cluster_read_gbps}",
    ),
}
_DETAILS = {
    "atlas": "Latency is one thread's, from one load to the next that depends on it. Bandwidth is all SMs' together.",
    "l2-partitions": "An SM's partition keeps a copy of all that the SM reads, so data that every SM reads has only "
    "that much room.",
    "one-store": "Data through any of these paths takes room from the others.",
    "tlb": "Past its reach, scattered loads take that much longer, whether or not a cache has their data.",
    "in-flight": "With fewer bytes in flight, latency bounds a kernel. More add latency and little bandwidth.",
    "copies": "Each latency is that of a 16-byte copy and a load of what it brought, but for the last, a plain load.",
}


def findings_of(atlas: Atlas) -> list[Finding]:
    """An atlas's main figures in sentences, those that counters contradict, and how many are known."""
    figures = {
        f"{PARTS[part]} {figure_title(name)}": each for part, own in atlas.parts.items() for name, each in own.items()
    }
    answers = [
        Finding(rule, "answer", text, _DETAILS[rule])
        for rule, clauses in _SENTENCES.items()
        if (text := _sentence(atlas, clauses))
    ]
    return [*answers[:1], *_contradicted(figures), *answers[1:], _coverage(figures)]


def _sentence(atlas: Atlas, clauses: tuple[str, ...]) -> str:
    known = [
        _FIGURE.sub(lambda match: written(match[2], atlas.parts[match[1]][match[2]]), clause)
        for clause in clauses
        if all(atlas.parts[part][name].value for part, name in _FIGURE.findall(clause))
    ]
    text = "; ".join(known)
    return text and f"{text[0].upper()}{text[1:]}."


def _contradicted(figures: dict[str, Figure]) -> Iterator[Finding]:
    if doubted := {name: each.counted.words for name, each in figures.items() if each.counted and each.is_contradicted}:
        summary = f"The counters do not confirm {some_of(list(doubted), _MOST_NAMED)}."
        detail = "\n".join(f"{name}: {words}" for name, words in doubted.items())
        yield Finding(
            "atlas-counters", "problem", summary, detail, "Run it again on an idle GPU.", {"figures": len(doubted)}
        )


def _coverage(figures: dict[str, Figure]) -> Finding:
    known = [each for each in figures.values() if each.value is not None]
    confirmed = sum(bool(each.counted and each.counted.agrees) for each in known)
    unknown = {name: each.reason for name, each in figures.items() if each.value is None and each.applies}
    how = f"{confirmed} of them confirmed by counters" if any(each.counted for each in known) else "from timing alone"
    by_reason: dict[str, list[str]] = {}
    for name, reason in unknown.items():
        by_reason.setdefault(reason, []).append(name)
    rest = f" Unknown: {some_of(list(unknown), _MOST_NAMED)}." if unknown else ""
    if len(unknown) >= len(known):
        rest += f" {max(by_reason, key=lambda reason: len(by_reason[reason]))}"
    detail = "\n".join(f"{listed(names)}: {reason}" for reason, names in by_reason.items())
    evidence = {"figures": float(len(known)), "confirmed": confirmed, "unknown": len(unknown)}
    level: Severity = "note" if len(known) > len(unknown) else "inconclusive"
    return Finding("atlas-coverage", level, f"{counted(len(known), 'figure')}, {how}.{rest}", detail, "", evidence)
