"""What a journal says so far, kept current as lines are added."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Node
from orchestrator.model.journal import Damage, Entry, Line, Start
from orchestrator.model.outcome import Status
from orchestrator.model.topology import FLOATING_WORDS, ONE_OF_EACH_KIND
from orchestrator.store.folder import SweepFolder
from orchestrator.store.journal import read_journal


@dataclass
class History:
    """Each point's latest status, and the sweep's starts, without the measurements."""

    starts: list[Start] = field(default_factory=list)
    statuses: dict[str, Status] = field(default_factory=dict)  # By point id.
    remaining: int | None = None
    size: int = 0
    kept_gpus: set[tuple[str, ...]] = field(default_factory=set)  # Those of the topologies that keep to one.
    methods: set[str] = field(default_factory=set)  # How its points were timed.
    shared_drivers: dict[str, str] = field(default_factory=dict)  # By GPU model, of the work that named no GPU.
    start_bytes: tuple[int, int] = (0, 0)  # Where the latest start is.
    damaged_at: list[int] = field(default_factory=list)
    failures: dict[str, tuple[str, int | None]] = field(default_factory=dict)  # Curve and footprint, by point id.
    to_retry: set[str] = field(default_factory=set)  # Those that this process is to run again.

    @classmethod
    def of(cls, folder: SweepFolder) -> "History":
        """Reads a whole journal. One with no readable start raises InputError."""
        history = cls()
        for line, size in read_journal(folder.journal):
            history.add(line, size)
        if history.damaged_at and not history.starts:
            raise InputError(f"{folder.journal} is damaged at byte 0, in the line that says what the sweep is.")
        if not history.starts:
            raise InputError(f"{folder.path} was cut off before it began. Run the sweep again.")
        return history

    def add(self, line: Line | Damage, size: int) -> None:
        """Takes in the next line. `size` is the journal's, up to the end of that line."""
        before, self.size = self.size, size
        if isinstance(line, Damage):
            self.damaged_at.append(line.offset)
            self.remaining = None
        elif isinstance(line, Start):
            self.start_bytes = before, size
            self.starts.append(line)
            self.remaining = None
            self.statuses = {point: status for point, status in self.statuses.items() if status != "skipped"}
        elif isinstance(line, Entry):
            self.statuses.update((outcome.point, outcome.status) for outcome in line.outcomes)
            self._note_failures(line)
            self.methods.update(outcome.timing.timed for outcome in line.outcomes if outcome.timing)
            has_run = any(outcome.status != "skipped" for outcome in line.outcomes)
            if line.site and has_run and any(curve.topology in ONE_OF_EACH_KIND for curve in line.curves):
                self.kept_gpus.add(line.site.uuids)
            if line.site and has_run and self.starts and any(each.topology in FLOATING_WORDS for each in line.curves):
                for node in (node for node in self.starts[-1].nodes if node.name == line.site.node):
                    self.shared_drivers.setdefault(line.site.gpu.model, node.driver)
        elif line.damaged_lines == len(self.damaged_at):  # Otherwise its count leaves out what was lost.
            self.remaining = line.remaining

    def _note_failures(self, entry: Entry) -> None:
        for outcome in entry.outcomes:
            if outcome.status == "failed":
                self.failures[outcome.point] = outcome.curve, outcome.footprint
            elif self.failures:
                self.failures.pop(outcome.point, None)
            if self.to_retry:
                self.to_retry.discard(outcome.point)

    @property
    def start(self) -> Start:
        """The latest start, with every workload, node and software version that any part of the sweep had."""
        latest = self.starts[-1]
        by_size = sorted((node for start in self.starts for node in start.nodes), key=lambda node: len(node.gpus))
        versions: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for node in (node for start in self.starts for node in start.nodes):
            for name, version in node.software.items():
                versions[node.name, name][version] = None
        last_seen = {node.name: node for start in self.starts for node in start.nodes}
        nodes = {
            (node.name, node.gpus[0].model): node.model_copy(
                update={
                    "software": {name: " and ".join(versions[node.name, name]) for name in node.software},
                    "unusable_gpus": _lost_since(node, last_seen[node.name]),
                }
            )
            for node in by_size
        }
        workloads = {name: each for start in self.starts for name, each in start.sweep.workloads.items()}
        sweep = latest.sweep.model_copy(update={"workloads": workloads})
        joined = {name for name, _ in nodes}
        absent = {name: why for start in self.starts for name, why in start.absent.items() if name not in joined}
        whole = {"sweep": sweep, "nodes": tuple(nodes.values()), "absent": absent, "at_ms": self.starts[0].at_ms}
        return latest.model_copy(update=whole)

    def nodes_ever(self) -> list[Node]:
        """Each set of GPUs that a node has had, since a later start may have been granted fewer."""
        nodes = (node for start in self.starts for node in start.nodes)
        return list({tuple(gpu.uuid for gpu in node.gpus): node for node in nodes}.values())

    def has_run(self, point_id: str) -> bool:
        """Whether the point is ok or failed. A skipped one may still run."""
        return self.statuses.get(point_id, "skipped") != "skipped"

    def retry_failed(self) -> None:
        """Makes the failed points due again. Each failure stands until it is replaced, so a cut retry hides none."""
        self.to_retry = set(self.failures)

    def is_due(self, point_id: str) -> bool:
        """Whether a planned point still has to run."""
        return not self.has_run(point_id) or point_id in self.to_retry

    def gpu_counts(self) -> tuple[int, ...]:
        """Each node's number of GPUs, in the largest cluster that the sweep has seen."""
        return max((start.gpu_counts for start in self.starts), key=sum, default=())

    def most_gpus(self) -> int:
        """The most GPUs that the sweep had at one time."""
        return max(sum(len(node.gpus) for node in start.nodes) for start in self.starts)

    def counts(self) -> Counter[Status]:
        """How many points have each status."""
        return Counter(self.statuses.values())


def _lost_since(node: Node, later: Node) -> dict[str, str]:
    left = {gpu.uuid for gpu in later.gpus}
    gone = {f"gpu{gpu.index}": "It was gone when the sweep was resumed." for gpu in node.gpus if gpu.uuid not in left}
    return gone | later.unusable_gpus
