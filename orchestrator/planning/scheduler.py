"""Hands out batches so that GPUs stay busy and no two batches disturb each other."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from orchestrator.model.hardware import Site
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Point, point_id
from orchestrator.planning.planner import Span

# A curve this short stays on one GPU, so that it shows no step between two of them.
_WHOLE_CURVE_POINTS = 64
_CHUNK_POINTS = 32
MOST_BATCH_POINTS = 1024
# A worker runs as many of a batch's points as it has time for, and is next offered this many times as many.
_GROWTH = 4


@dataclass
class _Queue:
    """Chunks that the same sites may run, and that may share a batch."""

    gpu_count: int  # How many GPUs draw from it.
    offer: int = MOST_BATCH_POINTS
    chunks: deque[tuple[Span, int, int]] = field(default_factory=deque)
    points: int = 0


@dataclass(frozen=True, eq=False)
class Batch:
    """Points that one site runs as one job, and the GPUs and host that it holds meanwhile."""

    site: Site
    holds: frozenset[tuple[str, int | str]]
    queue: _Queue
    chunks: tuple[tuple[Span, int, int], ...] = ()

    def points(self) -> tuple[Point, ...]:
        return tuple(
            Point(span.curve, size) for span, start, stop in self.chunks for size in span.footprints[start:stop]
        )


class Scheduler:
    """Queues a plan's points, and gives out batches for whichever GPUs are idle. It does no I/O."""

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
                    slot.queue.gpu_count,
                )
            )

    @property
    def waiting(self) -> int:
        """How many points are queued, and in no running batch."""
        return sum(queue.points for queue in self._queues.values())

    def take(self, node: str) -> Iterator[Batch]:
        """Every batch that can start on a node now. Each holds its resources until `finish`."""
        for slot in self._slots[node]:
            if slot.queue.chunks and self._held.isdisjoint(slot.holds):
                self._held |= slot.holds
                yield Batch(slot.site, slot.holds, slot.queue, tuple(self._draw(slot.queue)))

    def finish(self, batch: Batch, done: Collection[str]) -> bool:
        """Frees a batch's GPUs, and queues its points that are not `done` again. True if idle GPUs now have work."""
        self._held -= batch.holds
        queue, was_empty = batch.queue, not batch.queue.chunks
        for span, start, stop in reversed(batch.chunks):
            if left := [size for size in span.footprints[start:stop] if point_id(span.curve.id, size) not in done]:
                queue.chunks.appendleft((replace(span, footprints=left), 0, len(left)))
                queue.points += len(left)
        if done:
            queue.offer = min(max(_GROWTH * len(done), _CHUNK_POINTS), MOST_BATCH_POINTS)
        return was_empty and bool(queue.chunks)

    def retire(self, node: str, gpu_uuid: str | None = None) -> None:
        """Gives no more work to a node, or to one of its GPUs."""
        self._slots[node] = [slot for slot in self._slots[node] if gpu_uuid and gpu_uuid not in slot.site.uuids]

    def _add(self, span: Span) -> None:
        workload = self._sweep.workloads[span.curve.workload]
        key = (id(span.sites), span.uses_host_memory, span.curve.profiler, workload.KEY)
        if key not in self._queues:
            gpu_count = len({site.gpu.uuid for site in span.sites})
            self._queues[key] = _Queue(gpu_count)
            for site in span.sites:
                self._slots[site.node].append(Batch(site, site.holds(span.uses_host_memory), self._queues[key]))
        queue, count = self._queues[key], len(span.footprints)
        size = 1 if workload.IS_PROGRAM else max(count, 1) if count <= _WHOLE_CURVE_POINTS else _CHUNK_POINTS
        queue.chunks.extend((span, start, min(start + size, count)) for start in range(0, count, size))
        queue.points += count

    def _draw(self, queue: _Queue) -> Iterator[tuple[Span, int, int]]:
        most = queue.offer
        if queue.gpu_count > 1:
            # Batches shrink towards the end, so that all GPUs finish together.
            most = min(most, queue.points // (2 * queue.gpu_count))
        points = 0
        while queue.chunks and (not points or points < most):
            _, start, stop = chunk = queue.chunks.popleft()
            queue.points -= stop - start
            points += stop - start
            yield chunk
