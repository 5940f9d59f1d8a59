"""Hands out batches so that GPUs stay busy and no two batches disturb each other."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from orchestrator.model.hardware import Site
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Point
from orchestrator.model.workload import CommandWorkload
from orchestrator.planning.estimate import seconds_for, uses_ncu
from orchestrator.planning.planner import Span

# A curve this short stays on one GPU, so that it shows no step between two of them.
_WHOLE_CURVE_POINTS = 64
_CHUNK_POINTS = 32
# CUPTI's start costs as much as 60 points in each batch.
_MOST_BATCH_POINTS = 1024
# A batch is what an interruption loses. ncu's start-up wants longer ones.
_BATCH_S, _NCU_BATCH_S = 2.5, 60.0


@dataclass
class _Queue:
    """Chunks that the same sites may run, and that may share a batch."""

    lanes: int  # How many GPUs draw from it.
    batch_s: float
    chunks: deque[tuple[Span, int, int]] = field(default_factory=deque)
    points: int = 0


@dataclass(frozen=True, eq=False)
class Batch:
    site: Site
    holds: frozenset[tuple[str, int | str]]
    queue: _Queue
    chunks: tuple[tuple[Span, int, int], ...] = ()

    def points(self) -> tuple[Point, ...]:
        return tuple(
            Point(span.curve, size) for span, start, stop in self.chunks for size in span.footprints[start:stop]
        )


class Scheduler:
    def __init__(self, sweep: Sweep, spans: Iterable[Span]) -> None:
        self._sweep = sweep
        self._held: set[tuple[str, int | str]] = set()
        self._queues: dict[tuple[object, ...], _Queue] = {}
        self._slots: dict[str, list[Batch]] = defaultdict(list)  # An empty batch for each site of each queue.
        for span in spans:
            self._add(span)
        for slots in self._slots.values():
            # What is hardest to place goes first: a host that only one batch may use, pairs, then pinned work.
            slots.sort(
                key=lambda slot: (
                    (slot.site.node, "host") not in slot.holds,
                    -len(slot.holds),
                    slot.queue.lanes,
                )
            )

    @property
    def waiting(self) -> int:
        return sum(queue.points for queue in self._queues.values())

    def take(self, node: str) -> Iterator[Batch]:
        """Every batch that can start on a node now. Each holds its resources until `finish` or `give_back`."""
        for slot in self._slots[node]:
            if slot.queue.chunks and self._held.isdisjoint(slot.holds):
                self._held |= slot.holds
                yield Batch(slot.site, slot.holds, slot.queue, tuple(self._draw(slot.queue)))

    def finish(self, batch: Batch) -> None:
        self._held -= batch.holds

    def give_back(self, batch: Batch) -> None:
        self.finish(batch)
        batch.queue.chunks.extendleft(reversed(batch.chunks))
        batch.queue.points += sum(stop - start for _, start, stop in batch.chunks)

    def retire(self, node: str, gpu_uuid: str | None = None) -> None:
        """Gives no more work to a node, or to one of its GPUs."""
        self._slots[node] = [
            slot
            for slot in self._slots[node]
            if gpu_uuid and gpu_uuid not in (slot.site.gpu.uuid, slot.site.peer and slot.site.peer.uuid)
        ]

    def _add(self, span: Span) -> None:
        is_program = isinstance(self._sweep.workloads[span.curve.workload], CommandWorkload)
        key = (id(span.sites), span.uses_host_memory, span.curve.profiler, is_program)
        if key not in self._queues:
            lanes = len({site.gpu.uuid for site in span.sites})
            self._queues[key] = _Queue(lanes, _NCU_BATCH_S if uses_ncu(span.curve) and not is_program else _BATCH_S)
            for site in span.sites:
                self._slots[site.node].append(Batch(site, site.holds(span.uses_host_memory), self._queues[key]))
        queue, count = self._queues[key], len(span.footprints)
        size = 1 if is_program else max(count, 1) if count <= _WHOLE_CURVE_POINTS else _CHUNK_POINTS
        queue.chunks.extend((span, start, min(start + size, count)) for start in range(0, count, size))
        queue.points += count

    def _draw(self, queue: _Queue) -> Iterator[tuple[Span, int, int]]:
        most = _MOST_BATCH_POINTS
        if queue.lanes > 1:
            # Batches shrink towards the end, so that all GPUs finish together.
            most = min(most, queue.points // (2 * queue.lanes))
        points, seconds = 0, 0.0
        while queue.chunks and (not points or (points < most and seconds < queue.batch_s)):
            span, start, stop = chunk = queue.chunks.popleft()
            queue.points -= stop - start
            points += stop - start
            seconds += seconds_for(self._sweep, span.curve, span.footprints[start:stop])
            yield chunk
