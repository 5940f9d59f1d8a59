"""Whether CUPTI and ncu count the same at the same points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.analysis.selection import grouped, place_of, setting_axes, setting_of, where
from orchestrator.analysis.subject import Subject, inconclusive
from orchestrator.analysis.wording import listed, point_label
from orchestrator.explain.rules.consistency import ORDINARY_VARIATION
from orchestrator.model.counters import SECTOR_BYTES, lookup
from orchestrator.model.finding import Finding, Severity, row_keys
from orchestrator.model.numbers import percent
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row

X_AXIS = "footprint"
_CLOSE_PCT = 1
# Counters that are not tied to the SMs' own requests pick up this much from the profiler and the driver.
_BACKGROUND_BYTES = 64 * 1024
_KERNELS_OWN = ("l1tex__", "srcunit_tex")


class _Gap(NamedTuple):
    pct: float  # Of the point's traffic, so that a stray sector beside none is not a gap of 100%.
    counter: str
    cupti: float
    ncu: float
    rows: tuple[Row, Row]  # CUPTI's and ncu's.

    @property
    def is_disagreement(self) -> bool:
        unit = _unit_bytes(self.counter)
        sees_other_traffic = unit and not any(part in self.counter for part in _KERNELS_OWN)
        # ncu's process gets other pages, and a small buffer's few may lie in either half of L2, on every loop.
        allowed = _BACKGROUND_BYTES * ((self.rows[0].get("loops") or 1) if "ltcfabric" in self.counter else 1)
        is_background = sees_other_traffic and unit and abs(self.cupti - self.ncu) * unit <= allowed
        return self.pct > 100 * ORDINARY_VARIATION and not is_background


def answer(subject: Subject) -> list[Finding]:
    """Whether the two profilers agree, then each counter on which they differ by over 1%."""
    pairs = _pairs(subject)
    gaps: dict[str, list[_Gap]] = {}
    for counter in subject.record.sweep.counters:
        if found := list(_gaps(pairs, counter)):
            gaps[counter] = found
    if not gaps:
        why = "no point was counted by both CUPTI and ncu"
        return [inconclusive("profilers-agree", why, "grid.profiler=[cupti,ncu], where `cachesweep doctor` finds both")]
    worst = sorted(
        (max(found, key=lambda gap: (gap.is_disagreement, gap.pct)) for found in gaps.values()),
        key=lambda gap: (gap.is_disagreement, gap.pct),
        reverse=True,
    )
    return [_verdict(subject, worst, len(pairs)), *(_described(subject, gap) for gap in worst if gap.pct > _CLOSE_PCT)]


def _pairs(subject: Subject) -> list[tuple[Row, Row]]:
    axes = (*setting_axes(subject.record), "footprint", "link")
    points = grouped(where(subject.rows, profiler=("cupti", "ncu")), lambda row: (setting_of(row, axes), place_of(row)))
    by_profiler = ({row["profiler"]: row for row in rows} for rows in points.values())
    return [(rows["cupti"], rows["ncu"]) for rows in by_profiler if len(rows) == 2]


def _unit_bytes(counter: str) -> int | None:
    if not counter.endswith(".sum"):
        return None
    return 1 if "bytes" in counter else SECTOR_BYTES if "sectors" in counter else None


def _gaps(pairs: Sequence[tuple[Row, Row]], counter: str) -> Iterator[_Gap]:
    """Two zeros show nothing about agreement, and are left out."""
    unit = _unit_bytes(counter)
    for row, other in pairs:
        cupti, ncu = lookup(row, counter), lookup(other, counter)
        if cupti is not None and ncu is not None and (cupti or ncu):
            traffic = (row["bytes_moved"] or row["footprint"] or 0) / unit if unit else 0
            pct = 100 * abs(cupti - ncu) / max(abs(cupti), abs(ncu), traffic)
            yield _Gap(pct, counter, cupti, ncu, (row, other))


def _verdict(subject: Subject, worst: Sequence[_Gap], points: int) -> Finding:
    labels = subject.record.sweep.counters
    close = [gap for gap in worst if gap.pct <= _CLOSE_PCT]
    exact = [labels[gap.counter] for gap in worst if gap.pct == 0]
    differing = [gap for gap in worst if gap.is_disagreement]
    over = f"of {counted(len(worst), 'counter')} over {counted(points, 'point')}"
    if differing:
        top = differing[0]
        summary = (
            f"CUPTI and ncu disagree on {len(differing)} {over}, by up to {percent(top.pct)} ({labels[top.counter]})."
        )
    else:
        summary = f"CUPTI and ncu agree within {_CLOSE_PCT}% on {len(close)} {over}, {len(exact)} of them exactly"
        summary += "; the rest differ by background traffic or ordinary variation." if close != worst else "."
    detail = "A gap is a share of the point's traffic. Counters that were zero or missing throughout are left out."
    if exact:
        detail += f" Equal at every point: {listed(exact)}."
    evidence = {"points": points, "counters": len(worst), "close": len(close), "worst_gap_pct": worst[0].pct}
    quoted = row_keys(*differing[0].rows) if differing else ()
    return Finding("profilers-agree", "problem" if differing else "answer", summary, detail, "", evidence, quoted)


def _described(subject: Subject, gap: _Gap) -> Finding:
    sweep = subject.record.sweep
    summary = (
        f"{sweep.counters[gap.counter]} differs most for {point_label(sweep, gap.rows[0], without=('profiler',))}: "
        f"{gap.cupti:,.0f} from CUPTI and {gap.ncu:,.0f} from ncu, {percent(gap.pct)} of the traffic."
    )
    if gap.is_disagreement:
        detail = f"That is more than passes or background explain, so do not mix the profilers' {gap.counter}."
    else:
        detail = f"{gap.counter} varies this much with the pass, the pages, or traffic that is not the kernel's."
    evidence = {"cupti": gap.cupti, "ncu": gap.ncu, "gap_pct": gap.pct}
    level: Severity = "problem" if gap.is_disagreement else "note"
    return Finding("profiler-gap", level, summary, detail, "", evidence, row_keys(*gap.rows))
