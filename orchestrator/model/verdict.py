"""Whether each node of a cluster passed."""

from dataclasses import dataclass, field

from orchestrator.model.finding import Finding

VERDICT_FILE = "acceptance.json"


@dataclass(frozen=True)
class NodeVerdict:
    """Whether one node passed acceptance, and why not."""

    name: str
    reasons: list[str]  # One for each part at fault.
    worst: dict[str, float] = field(default_factory=dict)  # Of each figure, by its key.

    @property
    def passed(self) -> bool:
        """Whether nothing is wrong with it."""
        return not self.reasons

    @property
    def word(self) -> str:
        """`PASS` or `FAIL`."""
        return "PASS" if self.passed else "FAIL"


@dataclass(frozen=True)
class FigureRange:
    """One figure over all the GPUs, pairs or nodes that are alike."""

    title: str
    metric: str  # The column: bandwidth_gbps or latency_ns.
    count: int
    worst: float
    typical: float
    needed: float | None  # The strictest of the bounds that it was held to.


@dataclass(frozen=True)
class Verdict:
    """The result of acceptance for a whole cluster."""

    nodes: list[NodeVerdict]  # Those that failed come first.
    figures: list[FigureRange]
    findings: list[Finding]  # The first sums it up.

    @property
    def passed(self) -> bool:
        """Whether every node passed."""
        return all(node.passed for node in self.nodes)

    @property
    def failed(self) -> list[NodeVerdict]:
        """The nodes that did not pass."""
        return [node for node in self.nodes if not node.passed]
