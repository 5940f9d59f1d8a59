"""Compiles and inspects a kernel workload's points without a GPU, and finds axes that change nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from orchestrator.analysis.wording import some_of
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.model.plurals import counted
from orchestrator.model.sizes import format_size
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Point
from orchestrator.model.workload import Workload
from orchestrator.operations.kernel.building import source_of
from orchestrator.operations.kernel.inspection import Inspection, check_shapes, inspect
from orchestrator.operations.kernel.workload import KernelWorkload
from orchestrator.planning.atomics import lack_of_atomics
from orchestrator.planning.planner import Span

_MOST_KERNEL_CURVES, _MOST_BUILDS = 2000, 32
_MOST_FOOTPRINTS_COMPARED, _MOST_VALUES_NAMED = 16, 6


class KernelPreflight:
    """The Preflight of a kernel workload. It looks at the first and last footprint of each curve."""

    def __init__(self, sweep: Sweep, workload: KernelWorkload, spans: Sequence[Span]) -> None:
        self._sweep, self._workload = sweep, workload
        self._lack_of_atomics = lack_of_atomics(site for span in spans for site in span.sites)
        # The same curve on like GPUs is the same work.
        distinct = list({(*s.curve.axes().items(), s.sites[0].gpu.model, *_ends(s)): s for s in spans}.values())
        self._spans = distinct[:_MOST_KERNEL_CURVES]
        self._seen: dict[tuple[int, int | None], Inspection | None] = {}
        ends = ((span, footprint) for span in self._spans for footprint in _ends(span))
        sources = dict.fromkeys(source_of(workload, _evaluator(workload, *end)) for end in ends)
        self.builds = list(islice(sources, _MOST_BUILDS))
        self._left_out = len(sources) > _MOST_BUILDS or len(distinct) > _MOST_KERNEL_CURVES

    def notes(self) -> list[str]:
        """What is odd about the points, each said once. Raises InputError for one that cannot run."""
        found = [each for span in self._spans for footprint in _ends(span) if (each := self._at(span, footprint))]
        notes = [note for each in found for note in each.notes]
        if len({each.compiler for each in found}) > 1:
            notes.append("NVRTC compiles some points and nvcc the others. For one compiler, add `compiler: nvcc`.")
        # The code does not say which buffer an atomic is on. A workload with a pattern has said what it measures.
        if self._lack_of_atomics and not self._workload.pattern and any(each.has_atomics for each in found):
            fix = "If they are on peer memory, `pattern: atomic` skips those points."
            notes.append(f"Its kernel has atomics, and {self._lack_of_atomics}. {fix}")
        notes += [*self._same_values(), *self._same_footprints()]
        if self._left_out:
            limits = f"{_MOST_BUILDS} builds and {_MOST_KERNEL_CURVES:,} curves"
            notes.append(f"Only its first {limits} were checked. A mistake in another will fail its own points.")
        return list(dict.fromkeys(notes))

    def _at(self, span: Span, footprint: int | None) -> Inspection | None:
        """The inspection of one point. None where its code is past the limit of builds."""
        if (key := (id(span), footprint)) not in self._seen:
            evaluator = _evaluator(self._workload, span, footprint)
            try:
                if source_of(self._workload, evaluator) in self.builds:
                    self._seen[key] = inspect(self._workload, evaluator)
                else:
                    check_shapes(self._workload, evaluator)
                    self._seen[key] = None
            except InputError as error:
                where = span.curve.label(self._sweep) + (f" at {format_size(footprint)}" if footprint else "")
                raise InputError(f"{error}\nThis is for {where} on {span.sites[0].gpu.model}.") from None
        return self._seen[key]

    def _same_values(self) -> Iterator[str]:
        for axis in self._workload.parameters:
            rivals = defaultdict(list)  # Curves that differ only in this axis.
            for span in (span for span in self._spans if axis in span.curve.params):
                rivals[(*(span.curve.axes() | {axis: None}).items(), span.sites[0].gpu.model)].append(span)
            compared = [spans for spans in rivals.values() if len(spans) > 1]
            alike = defaultdict(list)
            for spans in compared:
                for group, differ_in_size in self._alike(spans):
                    if len(values := tuple(dict.fromkeys(span.curve.params[axis] for span in group))) > 1:
                        alike[values, differ_in_size].append(group[0])
            for (values, differ_in_size), firsts in alike.items():
                where = "" if len(firsts) == len(compared) else self._example(firsts, axis)
                yield _same_work(axis, [_as_typed(value) for value in values], where, differ_in_size)

    def _alike(self, spans: Sequence[Span]) -> Iterator[tuple[list[Span], bool]]:
        """Groups that do the same work at their common footprints, and whether their buffers' sizes differ."""
        common = sorted(set.intersection(*(set(span.footprints) for span in spans)), key=lambda size: size or 0)
        footprints, groups = _spread(common), [list(spans)] * bool(common)
        for footprint in footprints:
            split = defaultdict(list)
            for number, group in enumerate(groups):
                for span in group:
                    if found := self._at(span, footprint):
                        split[number, found.work].append(span)
            groups = [group for group in split.values() if len(group) > 1]
        for group in groups:
            sizes = ({found.sizes for span in group if (found := self._at(span, each))} for each in footprints)
            yield group, any(len(each) > 1 for each in sizes)

    def _same_footprints(self) -> Iterator[str]:
        for span in self._spans:
            first, *others = (self._at(span, footprint) for footprint in _ends(span))
            if first and others and others[0] and first.work == others[0].work:
                found = (self._at(span, footprint) for footprint in _spread(span.footprints))
                if all(each and each.work == first.work for each in found):
                    ends = [format_size(size or 0) for size in _ends(span)]
                    yield _same_work("footprint", ends, "", first.sizes != others[0].sizes)

    def _example(self, spans: Sequence[Span], axis: str) -> str:
        varying: Mapping[str, object] = spans[0].curve.axes()
        others = (name for name, values in self._sweep.grid.axes.items() if len(values) > 1 and name != axis)
        words = " ".join(
            f"{name}={_as_typed(varying[name])}" for name in others if name in varying.keys() - {"workload"}
        )
        more = f" and in {counted(len(spans) - 1, 'more setting')}" * (len(spans) > 1)
        return f" with {words or spans[0].sites[0].gpu.model}{more}"


def _same_work(axis: str, values: Sequence[str], where: str, differ_in_size: bool) -> str:
    named = some_of([f"{axis}={value}" for value in values], _MOST_VALUES_NAMED)
    rest = "Only the sizes of their buffers differ." if differ_in_size else "Their rows measure the same thing."
    return f"{named} give the same code and arguments{where}. {rest}"


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value) or "''"


def _ends(span: Span) -> list[int | None]:
    return list(dict.fromkeys((span.footprints[0], span.footprints[-1])))


def _spread(footprints: Sequence[int | None]) -> list[int | None]:
    """Some footprints to compare. The ends go first, since they are already known and usually differ."""
    step = max(1, len(footprints) // _MOST_FOOTPRINTS_COMPARED)
    return list(dict.fromkeys((*footprints[-1:], *footprints[::step])))


def _evaluator(workload: Workload, span: Span, footprint: int | None) -> Evaluator:
    return Point(span.curve, footprint).evaluator(workload, span.sites[0].gpu)
