"""A finding for each kernel of a sweep: what serves and limits it, and at which size that changes."""

from collections.abc import Iterator, Sequence

from orchestrator.analysis.kernel_curves import KernelCurves, kernel_curves
from orchestrator.analysis.kernel_names import short_kernel_name
from orchestrator.analysis.limit_wording import LimitWording
from orchestrator.analysis.size_changes import SizeChanges, size_changes
from orchestrator.analysis.subject import Subject
from orchestrator.analysis.traffic import traffic_of
from orchestrator.analysis.wording import label_of, link_suffix, place_suffix, size_label
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.numbers import duration, flop_rate, format_number, rate
from orchestrator.model.plurals import counted
from orchestrator.model.rows import Row, kernels_of

_MOST_KERNELS = 5
_MOST_VARIANTS_READ = 8
_LEAST_LEAD, _NOISE_MULTIPLE = 0.02, 3
_MORE_TRAFFIC = _CLEAR_LEAD = 1.25


def kernel_findings(subject: Subject) -> list[Finding]:
    """What limits each kernel, and which variant is fastest. Empty without counters, ceilings or variants."""
    all_curves, count = kernel_curves(subject, _MOST_KERNELS)
    findings: list[Finding] = []
    room = _MOST_KERNELS - len(all_curves)
    for curves in all_curves:
        fastest, *others = _telling_variants(curves)
        shown, room = [fastest, *others[:room]], max(0, room - len(others))
        findings += filter(None, (_limit(subject, curves, index) for index in shown))
    left_out = []
    if findings and count > len(all_curves):
        summary = f"{counted(count - len(all_curves), 'more kernel or setting has', 'more kernels or settings have')} "
        summary += "a serving_level and a limited_by in results.parquet."
        left_out = [Finding("more-kernels", "note", summary, evidence={"kernels": count - len(all_curves)})]
    return [*findings, *_fastest(subject, all_curves), *left_out]


def _telling_variants(curves: KernelCurves) -> Iterator[object]:
    """The fastest, then those that launch other kernels, or meet another limit, than any faster one."""
    seen = set()
    for index in (*curves.ranked[:_MOST_VARIANTS_READ], curves.ranked[-1]):
        row = curves.row(index)
        names = frozenset(short_kernel_name(each.name).partition("<")[0] for each in kernels_of(row))
        kind = names, row["serving_level"], row["limited_by"], (row["asked_bytes_pct"] or 100) < 100 / _MORE_TRAFFIC
        if kind not in seen:
            seen.add(kind)
            yield index


def _name(subject: Subject, curves: KernelCurves, row: Row, without: Sequence[str] = ()) -> str:
    axis = curves.size or "footprint"
    label = label_of(subject.record.sweep, row, without=(axis, "profiler", *without))
    return label if row[axis] is None else f"{label} at {size_label(axis, row[axis])}"


def _limit(subject: Subject, curves: KernelCurves, index: object) -> Finding | None:
    row, record = curves.row(index), subject.record
    wording = LimitWording(row, subject.gpu, record.ceilings.get(subject.gpu.model, {}))
    if not (verdict := wording.verdict()):
        return None
    changes = size_changes(record.results, curves.along_size(index), curves.size) if curves.size else SizeChanges()
    summary = f"{_name(subject, curves, row)}{place_suffix(row)} {verdict} {changes.sentence}".strip()
    fix = "Declare its flops to see how near it is to that ceiling." * (
        row["limited_by"] == "arithmetic" and not row["declared_flops"]
    )
    quoted = row_keys(row, *map(curves.row, changes.quoted))
    return Finding(
        "kernel-limit", "answer", summary, wording.detail(), fix, {**wording.evidence(), **changes.evidence}, quoted
    )


def _fastest(subject: Subject, all_curves: Sequence[KernelCurves]) -> list[Finding]:
    """One finding for all settings that have variants. The first is in its summary, and the others in its detail."""
    contests = [curves for curves in all_curves if len(curves.ranked) > 1]
    if not contests:
        return []
    first, *others = (_contest(subject, curves) for curves in contests)
    winners = {
        _variant(curves, best)
        for curves in contests
        if curves.variant_axes == contests[0].variant_axes
        and not _ties(curves, best := curves.row(curves.ranked[0]), curves.row(curves.ranked[1]))
    }
    elsewhere = " In other settings another is fastest." if len(winners) > 1 else ""
    best, worst = (contests[0].row(contests[0].ranked[place]) for place in (0, -1))
    evidence = {
        "variants": len(contests[0].ranked),
        "fastest time_ns": best["time_ns"],
        "slowest time_ns": worst["time_ns"],
    }
    return [
        Finding("fastest-variant", "answer", first + elsewhere, " ".join(others), "", evidence, row_keys(best, worst))
    ]


def _variant(curves: KernelCurves, row: Row) -> str:
    return " ".join(f"{axis}={row[axis]}" for axis in curves.variant_axes)


def _ties(curves: KernelCurves, best: Row, other: Row) -> bool:
    noise = max(each["noise_pct"] or 0 for each in (best, other)) / 100
    return bool(curves.cost(other) <= curves.cost(best) * (1 + max(_LEAST_LEAD, _NOISE_MULTIPLE * noise)))


def _contest(subject: Subject, curves: KernelCurves) -> str:
    best, second, worst = (curves.row(curves.ranked[place]) for place in (0, 1, -1))
    kernel, count = _name(subject, curves, best, curves.variant_axes) + link_suffix(best), len(curves.ranked)

    def speed(row: Row) -> str:
        """In the unit that suits both rows of the sentence."""
        if not curves.work:
            return duration(row["time_ns"], among=(best["time_ns"], worst["time_ns"]))
        written = rate if curves.work == "bytes_moved" else flop_rate
        return written(1 / curves.cost(row), among=[1 / curves.cost(worst)])

    if _ties(curves, best, worst):
        words = f"The {count:,} variants of {kernel} are equally fast, at {speed(best)}."
        best, worst = curves.widest_gap() or (best, worst)
        if curves.size and curves.cost(worst) > _CLEAR_LEAD * curves.cost(best):
            words += (
                f" They differ most at {size_label(curves.size, best[curves.size])}: {speed(best)} for "
                f"{_variant(curves, best)}, against {speed(worst)} for {_variant(curves, worst)}."
            )
        return words
    tied = f", level with {_variant(curves, second)}" if _ties(curves, best, second) else ""
    least, most = (traffic.moved if (traffic := traffic_of(row)) else 0 for row in (best, worst))
    is_wasteful = not curves.work and most > _MORE_TRAFFIC * least > 0
    more = f", which moves {format_number(most / least)} times the bytes" if is_wasteful else ""
    return (
        f"{_variant(curves, best)} is the fastest of {count:,} variants of {kernel}{tied}: {speed(best)}, against "
        f"{speed(worst)} for {'the slowest, ' * (count > 2)}{_variant(curves, worst)}{more}."
    )
