"""The nodes and GPUs that should be there and are not."""

from collections.abc import Iterator

from orchestrator.model.hardware import Node
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.sweep import Expectation
from orchestrator.model.verdict import NodeVerdict


def missing_nodes(record: Record) -> Iterator[NodeVerdict]:
    """A failing verdict for each node that could not join or that `expect.nodes` asks for in vain."""
    expect = Expectation.model_validate(record.sweep.expect)
    absent = {name: f"It could not join. {why}" for name, why in record.absent.items()}
    known = [*dict.fromkeys(node.name for node in record.nodes), *absent]
    absent |= dict.fromkeys(expect.not_among(known), "It is in expect.nodes, but not in the cluster.")
    yield from (NodeVerdict(name, [why]) for name, why in absent.items())
    if isinstance(expect.nodes, int) and (short := expect.nodes - len(known)) > 0:
        why = f"expect.nodes is {expect.nodes:,}, and the cluster has {len(known):,}. List the names to learn which."
        yield NodeVerdict(counted(short, "missing node"), [why])


def missing_gpus(record: Record, node: Node, usual: int) -> Iterator[str]:
    """Reasons for a node's lost, sliced or absent GPUs. `usual` is how many like nodes have."""
    yield from (f"{name}: {why.rstrip('.')}." for name, why in node.unusable_gpus.items())
    yield from (f"gpu{gpu.index}: it is under MIG, so only a slice can be measured." for gpu in node.gpus if gpu.mig)
    expected = record.sweep.expect.get("gpus_per_node")
    if (wanted := expected or usual) > len(node.gpus) + len(node.unusable_gpus):
        # NVML numbers the GPUs that it finds, so only a gap tells which one is missing.
        gaps = sorted(set(range(node.gpus[-1].index)) - {gpu.index for gpu in node.gpus})
        short = wanted - len(node.gpus)
        part = ", ".join(f"gpu{index}" for index in gaps) if len(gaps) == short else counted(short, "GPU")
        who = "expect.gpus_per_node is" if expected else "like nodes have"
        yield f"{part}: missing. The node gives {counted(len(node.gpus), 'GPU')}, and {who} {wanted}."
