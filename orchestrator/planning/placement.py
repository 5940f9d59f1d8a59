"""Finds the GPUs, or pairs of them, that a topology value stands for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from orchestrator.model.errors import InputError, suggest
from orchestrator.model.hardware import SELF_LINK, Gpu, Link, Node, Route, Site, site_label
from orchestrator.model.topology import FLOATING_WORDS, GROUP_APERTURES, ONE_OF_EACH_KIND, Topology
from orchestrator.model.wheels import why_unsuited_gpu
from orchestrator.model.workload import Workload

_PCIE_NEAREST_FIRST = ("PIX", "PXB", "PHB", "NODE", "SYS")
_ONE_GPU = "peer memory needs two GPUs on one node"


@dataclass(frozen=True, eq=False)
class Placement:
    """Sites that are alike for a curve, so that any of them may run it. `impossible` says why none can."""

    key: str  # The same from one run to the next, for as long as like hardware is there.
    sites: tuple[Site, ...]
    impossible: str | None = None


@dataclass(frozen=True)
class GpuStates:
    """What decides between GPUs of one model, by UUID: which this sweep has used, and which it cannot have."""

    kept: frozenset[tuple[str, ...]] = frozenset()  # The GPUs and pairs that this sweep has kept to so far.
    taken: frozenset[str] = frozenset()  # Another sweep has them.
    gone: frozenset[str] = frozenset()

    def drawbacks(self, site: Site, topology: str) -> tuple[int, ...]:
        """A sort key for sites, lowest best. Waiting for the GPU of the earlier points ranks above changing GPU."""
        of_each = [(gpu.uuid in self.taken, gpu.busy) for gpu in site.gpus.values()]
        is_gone, of_any = not self.gone.isdisjoint(site.uuids), map(any, zip(*of_each, strict=True))
        if topology not in ONE_OF_EACH_KIND:
            return is_gone, *of_any
        is_new_accessor = all(site.gpu.uuid != first for first, *_ in self.kept)
        if topology == "single":  # The accessor alone decides, so that it is the same whatever the aperture.
            return is_gone, (site.gpu.uuid,) not in self.kept, is_new_accessor, *of_each[0]
        return is_gone, site.uuids not in self.kept, is_new_accessor, *of_any


def placements(
    topology: Topology, needs_peer: bool, host_numa: str | None, nodes: Sequence[Node], states: GpuStates
) -> list[Placement]:
    """One placement for each curve that a topology value gives: one a GPU for `each`, one a model for `any`."""
    if topology.label in GROUP_APERTURES:
        whole = [each for node in nodes for each in _whole_node(topology.label, host_numa, node)]
        return whole or [Placement("nowhere", (), _ONE_GPU)]
    is_floating = topology.label in FLOATING_WORDS
    groups: dict[str, list[tuple[Site, str | None]]] = defaultdict(list)
    for node in nodes:
        for gpu, link in _candidates(topology, node, needs_peer):
            peer = next(each for each in node.gpus if each.index == link.owner) if link and needs_peer else None
            numa_node = node.numa_node_for(gpu, host_numa) if host_numa else None
            gpus = {"accessor": gpu} | ({"owner": peer} if peer else {})
            site = Site(node=node.name, gpus=gpus, link=link if peer else None, host_numa_node=numa_node)
            names = [each.model if is_floating else each.uuid for each in gpus.values()]
            if topology.label in ("nvlink", "pcie") and site.link:
                names.append(site.link.kind)
            groups["|".join(names)].append((site, _obstacle(site, node, needs_peer, host_numa)))
    if not groups:
        return [Placement("nowhere", (), _why_nowhere(topology, nodes))]
    return [_best_of(key, candidates, states, topology.label) for key, candidates in groups.items()]


def why_unfit_for_group(topology: Topology, workload: Workload, apertures: set[str]) -> str | None:
    """Why a workload cannot run under a topology of all GPUs at once, such as all_to_host, or None."""
    if topology.label not in GROUP_APERTURES:
        return None
    if not workload.SPANS_GPUS:
        return f"topology={topology.label} is for the transfer workload"
    return None if topology.aperture in apertures else f"topology={topology.label} needs aperture={topology.aperture}"


def _whole_node(label: str, host_numa: str | None, node: Node) -> Iterator[Placement]:
    """A node's placements for a group: one for all_to_host, else one for each GPU as the hub of its peers."""
    numa = {gpu.index: node.numa_node_for(gpu, host_numa) if host_numa else None for gpu in node.gpus}
    alone = (Site(node=node.name, gpus={"accessor": gpu}, host_numa_node=numa[gpu.index]) for gpu in node.gpus)
    obstacle = next(filter(None, (_obstacle(site, node, False, host_numa) for site in alone)), None)
    for hub in node.gpus[:1] if label == "all_to_host" else node.gpus if node.links else ():
        if label == "all_to_host":
            routes = [Route(accessor=gpu.index, host_numa_node=numa[gpu.index]) for gpu in node.gpus]
        else:
            outward = (Route(accessor=hub.index, owner=link.owner) for link in node.peer_links(hub))
            routes = [route.reversed() if label == "all_to_one" else route for route in outward]
        gpus = {"hub": hub} | {f"gpu{gpu.index}": gpu for gpu in node.gpus if gpu is not hub}
        site = Site(node=node.name, gpus=gpus, host_numa_node=numa[hub.index], routes=tuple(routes))
        no_access = None if routes else f"the driver allows gpu{hub.index} no peer access"
        yield Placement("|".join(site.uuids), (site,), obstacle or no_access)


def _candidates(topology: Topology, node: Node, needs_peer: bool) -> Iterator[tuple[Gpu, Link | None]]:
    if topology.node not in (None, node.name):
        return
    for gpu in node.gpus:
        if topology.gpu not in (None, gpu.index) or not gpu.uuid.startswith(topology.uuid or ""):
            continue
        links = [link for link in node.links if link.accessor == gpu.index]
        if topology.peer == gpu.index:
            yield gpu, Link(accessor=gpu.index, owner=gpu.index, kind=SELF_LINK)
        elif topology.is_pair:
            wanted = {"nvlink": True, "pcie": False}.get(topology.label)
            matching = [
                each for each in links if topology.peer in (None, each.owner) and wanted in (None, each.is_nvlink)
            ]
            yield from ((gpu, link) for link in (matching if needs_peer else matching[:1]))
        else:
            yield gpu, min(links, key=_distance, default=None)


def _distance(link: Link) -> tuple[bool, int, int]:
    """A sort key for links, nearest first. Among equals 0 takes 1 and 2 takes 3, so pairs can run side by side."""
    rank = -link.lanes if link.is_nvlink else (*_PCIE_NEAREST_FIRST, link.kind).index(link.kind)
    return not link.peer_access, rank, link.accessor ^ link.owner


def _obstacle(site: Site, node: Node, needs_peer: bool, host_numa: str | None) -> str | None:
    for gpu in site.gpus.values():
        if unsuited := why_unsuited_gpu(gpu.compute_capability, node.software.get("nvrtc")):
            return unsuited
    if needs_peer and not site.link:
        return "a MIG instance has no peer access" if site.gpu.mig else _ONE_GPU
    if site.link and not site.link.peer_access:
        return f"the driver allows no peer access from gpu{site.link.accessor} to gpu{site.link.owner}"
    if host_numa == "near" and node.numa_nodes and site.gpu.numa_node not in (None, *node.numa_nodes):
        return "this job has no CPU on the GPU's NUMA node, so its sysmem can only be host_numa=far"
    if host_numa == "far" and site.host_numa_node is None:
        return "host_numa=far needs a second NUMA node, and the GPU's own to be known"
    return None


def _best_of(key: str, candidates: list[tuple[Site, str | None]], states: GpuStates, topology: str) -> Placement:
    ranked = [((bool(obstacle), *states.drawbacks(site, topology)), site, obstacle) for site, obstacle in candidates]
    best, first, obstacle = min(ranked, key=itemgetter(0))
    if obstacle or topology in ONE_OF_EACH_KIND:
        return Placement(key, (first,), obstacle)
    idle = [site for rank, site, _ in ranked if rank == best]
    # Pairs stand in for each other only over the same kind of link.
    nearest = min((site.link for site in idle if site.link), key=_distance, default=None)
    return Placement(key, tuple(site for site in idle if not (site.link and nearest) or site.link.kind == nearest.kind))


def _why_nowhere(topology: Topology, nodes: Sequence[Node]) -> str:
    has_pairs = any(node.links for node in nodes)
    if topology.gpu is None and topology.uuid is None:
        return (
            f"no two GPUs are joined by {'NVLink' if topology.label == 'nvlink' else 'PCIe alone'}"
            if has_pairs
            else _ONE_GPU
        )
    if topology.is_pair and not has_pairs and topology.node in (None, *(node.name for node in nodes)):
        return _ONE_GPU
    names = [gpu.uuid if topology.uuid else site_label(node.name, gpu.index) for node in nodes for gpu in node.gpus]
    raise InputError(f"grid.topology: there is no {topology.label}. {suggest(topology.label, names)}".rstrip())
