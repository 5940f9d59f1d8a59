"""Which of a placement's sites have the memory for a point."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.model.expressions import Evaluator
from orchestrator.model.hardware import FLUSH_L2_MULTIPLE, Node, Site
from orchestrator.model.sizes import format_size
from orchestrator.model.workload import Demand, Workload
from orchestrator.planning.placement import Placement

# For a context and the profiler's buffers, besides the workload's own.
_CONTEXT_BYTES = 2**30
# Pinned memory cannot be swapped out, so taking all of it would starve the host.
_PINNABLE_SHARE = 0.8


def demand_of(workload: Workload, evaluator: Evaluator) -> Demand | str:
    """The bytes that a point needs in each aperture, or the reason of the first requirement that it fails."""
    for requirement in workload.requires:
        if not evaluator.value(requirement.that):
            return requirement.reason
    return workload.demand(evaluator)


class FreeMemory:
    """Holds points' demands against the GPU and host memory that was free when the nodes were described."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._host_free = {node.name: node.host_free_bytes for node in nodes}
        self._least: dict[tuple[Placement, str], float] = {}
        self._subsets: dict[tuple[int, ...], tuple[Site, ...]] = {}

    def sites_for(self, placement: Placement, demand: Demand) -> tuple[Site, ...] | str:
        """The sites with enough memory, or else a reason to skip. Equal sets of sites are the same tuple object."""
        if all(needed <= self._least_free(placement, aperture) for aperture, needed in demand.items()):
            return placement.sites
        short = [[a for a, needed in demand.items() if needed > self._free(site, a)] for site in placement.sites]
        if sites := tuple(site for site, lacks in zip(placement.sites, short, strict=True) if not lacks):
            return self._subsets.setdefault(tuple(map(id, sites)), sites)
        aperture = short[0][0]
        free = max(0, *(self._free(site, aperture) for site in placement.sites))
        return f"needs {format_size(demand[aperture])} of {aperture} memory, and {format_size(free)} is free"

    def _least_free(self, placement: Placement, aperture: str) -> float:
        if (placement, aperture) not in self._least:
            self._least[placement, aperture] = min(self._free(site, aperture) for site in placement.sites)
        return self._least[placement, aperture]

    def _free(self, site: Site, aperture: str) -> float:
        """The bytes of an aperture that each of the site's routes can have. They all need the same."""
        routes = site.routes or (site.route,)
        if aperture == "sysmem":
            host_free = self._host_free[site.node]
            return float("inf") if host_free is None else _PINNABLE_SHARE * host_free / len(routes)
        holders = Counter(
            route.owner if aperture == "peer" and route.owner is not None else route.accessor for route in routes
        )
        return min(
            (gpu.free_bytes - _CONTEXT_BYTES - FLUSH_L2_MULTIPLE * gpu.l2_bytes) / holders[gpu.index]
            for gpu in site.gpus.values()
            if gpu.index in holders
        )
