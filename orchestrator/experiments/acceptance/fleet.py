"""Every benchmark's score on each GPU or pair, and what is usual among hardware that is alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high

from orchestrator.analysis.selection import grouped, rows_in
from orchestrator.experiments.acceptance.benchmarks import (
    BENCHMARKS,
    Benchmark,
    Target,
    allowance_at,
    benchmark_of,
    targets_of,
)
from orchestrator.model.hardware import Gpu, Link, Node
from orchestrator.model.numbers import rate
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.rows import Row, part_rates
from orchestrator.model.topology import GROUP_APERTURES


@dataclass(frozen=True)
class Score:
    """One benchmark's result on one target."""

    benchmark: Benchmark
    target: Target
    like: tuple[str, ...]  # Equal for scores that should agree.
    row: Row | None  # None where it did not run.

    @property
    def baseline_key(self) -> str:
        """The name under which a baseline stores the typical score of such hardware."""
        return "|".join(self.like)

    @cached_property
    def value(self) -> float | None:
        """The bandwidth or latency. None where the point did not run, or failed."""
        return self.row[self.benchmark.metric] if self.row and self.row["status"] == "ok" else None


class Fleet:
    """A sweep's nodes with their scores, grouped by the hardware that should score alike."""

    def __init__(self, record: Record) -> None:
        self.nodes = record.nodes
        gpus = {gpu.uuid: gpu for node in self.nodes for gpu in node.gpus}
        placed = [row for row in rows_in(record) if row["gpu_uuid"] in gpus]
        self.rows_of_gpu = grouped(placed, lambda row: row["gpu_uuid"])
        self._rows: dict[tuple[object, ...], Row] = {}
        # A row that ran wins over a skip of the same benchmark.
        for row in sorted(placed, key=lambda row: row["status"] != "skipped"):
            # A resume with other GPUs adds a sum over those.
            members = len(part_rates(row)) if row["topology"] in GROUP_APERTURES else 0
            self._rows[benchmark_of(row, gpus[row["gpu_uuid"]]), row["gpu_uuid"], row["peer_gpu"], members] = row
        self._in_slot: dict[tuple[object, ...], list[Gpu]] = defaultdict(list)
        links: dict[tuple[object, ...], Counter[Link]] = defaultdict(Counter)
        for node in self.nodes:
            for gpu in node.gpus:
                self._in_slot[_slot(node, gpu)].append(gpu)
            for link in node.links:
                links[_position(node, link)][link.model_copy(update={"peak_gbps": None})] += 1
        self._usual_links = {position: _commonest(seen) for position, seen in links.items()}
        self.scores = [list(self._scores_of(node)) for node in self.nodes]  # By node.
        measured = (each for of_node in self.scores for each in of_node if each.value)
        self.alike = grouped(measured, lambda each: each.like)
        self.typical = {like: _typical(scores) for like, scores in self.alike.items()}

    def usual_link(self, node: Node, link: Link) -> Link:
        """The commonest link between these two GPUs on like nodes, which shows up one that has lost lanes."""
        return self._usual_links[_position(node, link)]

    def most_gpus_of_like(self, node: Node) -> int:
        """The most GPUs that any node with this node's model has."""
        return max(len(each.gpus) for each in self.nodes if each.gpus[0].model == node.gpus[0].model)

    def in_same_slot(self, node: Node, gpu: Gpu) -> list[Gpu]:
        """The GPU with this index on every like node, this one included."""
        return self._in_slot[_slot(node, gpu)]

    def _scores_of(self, node: Node) -> Iterator[Score]:
        for benchmark in BENCHMARKS:
            for target in targets_of(benchmark, node):
                key = benchmark, target.gpu.uuid, target.link.owner if target.link else None
                members = len(node.peer_links(target.gpu) if benchmark.scope == "hub" else node.gpus)
                row = self._rows.get((*key, members)) or self._rows.get((*key, 0))
                yield Score(benchmark, target, tuple(self._likeness(benchmark, target)), row)

    def _likeness(self, benchmark: Benchmark, target: Target) -> Iterator[str]:
        yield from (benchmark.key, target.gpu.model)
        if target.link:
            yield self.usual_link(target.node, target.link).kind
        if benchmark.scope == "host_link":  # A slot may have fewer lanes by design.
            peak = median_high(gpu.pcie_peak_gbps or 0 for gpu in self.in_same_slot(target.node, target.gpu))
            yield f"a link of {rate(peak)}" if peak else "no PCIe"
        if benchmark.scope in ("hub", "host"):
            yield counted(len(target.node.gpus), "GPU")
        if benchmark.scope == "hub":  # Bridges may join only some of a node's GPUs.
            yield "+".join(
                sorted({self.usual_link(target.node, link).kind for link in target.node.peer_links(target.gpu)})
            )


def _commonest(seen: Counter[Link]) -> Link:
    """The commonest link, and of two that are equally common the better."""
    return max(seen, key=lambda each: (seen[each], each.peer_access, each.lanes))


def _slot(node: Node, gpu: Gpu) -> tuple[object, ...]:
    return gpu.model, len(node.gpus), gpu.index


def _position(node: Node, link: Link) -> tuple[object, ...]:
    return node.gpus[0].model, len(node.gpus), link.accessor, link.owner


def _typical(scores: Sequence[Score]) -> float:
    """The median of the scores near the best eighth, which stays right even where most GPUs are at fault."""
    first = scores[0]
    sign, tolerance = first.benchmark.sign, allowance_at(first.benchmark, first.target).tolerance
    signed = sorted(sign * (each.value or 0) for each in scores)
    good = signed[len(signed) * 7 // 8]
    return sign * median_high(value for value in signed if value >= good - tolerance * abs(good))
