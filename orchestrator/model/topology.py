"""The values of the topology axis."""

import re
from dataclasses import dataclass

from orchestrator.model.errors import suggest

PAIR_WORDS = ("nvlink", "pcie", "all_pairs")
# Every GPU of a node works at once, with the aperture that each stands for.
GROUP_APERTURES = {"all_to_host": "sysmem", "all_to_one": "peer", "one_to_all": "peer"}
# These keep to one GPU or pair of each kind, so that nothing but the axes differs between points.
ONE_OF_EACH_KIND = ("single", "nvlink", "pcie")
# These name no GPU, so another of the same model may take over.
FLOATING_WORDS = (*ONE_OF_EACH_KIND, "any")
TOPOLOGY_WORDS = ("single", "any", "each", *PAIR_WORDS, *GROUP_APERTURES)
_NAMED = re.compile(r"(?:(?P<node>[^\s]+):)?(?:gpu)?(?P<gpu>\d{1,4})(?:-(?:gpu)?(?P<peer>\d{1,4}))?", re.IGNORECASE)
_UUID = re.compile(r"(GPU|MIG)-([0-9a-f]{8}[0-9a-f-]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Topology:
    """A parsed value of `grid.topology`: a word such as `each`, or the GPU or pair that it names."""

    label: str
    node: str | None = None
    gpu: int | None = None
    peer: int | None = None
    uuid: str | None = None

    @property
    def is_pair(self) -> bool:
        """Whether it stands for an accessor with a peer, and not for GPUs on their own."""
        return self.label in PAIR_WORDS or self.peer is not None

    @property
    def aperture(self) -> str:
        """The memory that its points use where the grid names no aperture."""
        return GROUP_APERTURES.get(self.label) or ("peer" if self.is_pair else "device")


def covers_every_node(label: str) -> bool:
    """Whether a topology runs on each node, so that a larger cluster has more of its points."""
    topology = parse_topology(label)
    return label in ("each", "all_pairs", *GROUP_APERTURES) or (topology.gpu is not None and not topology.node)


def places_on(label: str, gpus: int, as_pairs: bool) -> int:
    """How many GPUs, pairs or groups a topology has on a node. 0 if it does not grow with the cluster."""
    topology = parse_topology(label)
    if label == "all_to_host":
        return min(gpus, 1)
    if label in ("each", *GROUP_APERTURES) or (label == "all_pairs" and not as_pairs):
        return gpus if label == "each" or gpus > 1 else 0
    if label == "all_pairs":
        return gpus * (gpus - 1)
    return int(covers_every_node(label) and max(topology.gpu or 0, topology.peer or 0) < gpus)


def parse_topology(value: object) -> Topology:
    """Reads a word, `[NODE:]gpu0[-gpu1]` or a UUID. Raises ValueError for anything else."""
    text = str(value).strip()
    if text.lower() in TOPOLOGY_WORDS:
        return Topology(text.lower())
    if match := _UUID.fullmatch(text):
        uuid = f"{match[1].upper()}-{match[2].lower()}"
        return Topology(uuid, uuid=uuid)
    if match := _NAMED.fullmatch(text):
        node, gpu, peer = match["node"], int(match["gpu"]), match["peer"] and int(match["peer"])
        label = f"{node + ':' if node else ''}gpu{gpu}{'' if peer is None else f'-gpu{peer}'}"
        return Topology(label, node, gpu, None if peer is None else int(peer))
    named = "Or name GPUs: gpu0, gpu0-gpu1, NODE:gpu0, or a UUID."
    raise ValueError(f"unknown value '{text}'. {suggest(text, TOPOLOGY_WORDS)} {named}")
