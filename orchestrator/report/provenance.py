"""Where a sweep's numbers come from, in words."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.model.hardware import Node
from orchestrator.model.plurals import counted


def recorded_notice(nodes: Sequence[Node]) -> str:
    """The warning that goes with played-back numbers."""
    return f"RECORDED: no GPU was used. These numbers are played back from a real {nodes[0].gpus[0].model}."


def describe_hardware(nodes: Sequence[Node]) -> str:
    """As in `8 x NVIDIA H100 on 2 nodes`."""
    models = Counter(gpu.model for node in nodes for gpu in node.gpus)
    where = nodes[0].name if len(nodes) == 1 else counted(len(nodes), "node")
    gpus = ", ".join(f"{count} x {model}" for model, count in models.items())
    return f"{gpus} (recorded)" if nodes[0].source == "recorded" else f"{gpus} on {where}"
