"""Enlists the GPU nodes of a Ray cluster that others may be using too."""

import time
from collections import Counter
from typing import Any

import ray

from orchestrator.cluster.enlisting import Enlistment, Roster
from orchestrator.cluster.head_calls import living_nodes
from orchestrator.model.errors import InputError
from orchestrator.model.sweep import Sweep

_RELEASE_WAIT_S = 3


def gpu_hosts() -> dict[str, Any]:
    """Ray's entry for each live node with a GPU, by its id."""
    return {key: each for key, each in living_nodes().items() if each["Resources"].get("GPU")}


def enlist_ray_cluster(sweep: Sweep) -> Roster:
    """Starts an agent on every node that has free GPUs, and takes those GPUs."""
    if not (hosts := gpu_hosts()):
        raise InputError("This Ray cluster has no node with a GPU. Check `ray status`, and --num-gpus on the workers.")
    totals = {key: int(host["Resources"]["GPU"]) for key, host in hosts.items()}
    names = {key: host["NodeManagerHostname"] for key, host in hosts.items()}
    uses = Counter(names.values())
    enlistment = Enlistment(sweep, {key: name + f" ({key[:8]})" * (uses[name] > 1) for key, name in names.items()})
    answering = enlistment.check_builds()
    # Ray lists a restarted node twice until it notices that the earlier one is dead.
    addresses = {hosts[key]["NodeManagerAddress"] for key in answering}
    for key in [key for key in enlistment.failures if hosts[key]["NodeManagerAddress"] in addresses]:
        del totals[key], enlistment.failures[key]

    free = _free_gpus({key: totals[key] for key in answering})
    enlistment.failures |= {key: "Other Ray jobs hold all of its GPUs." for key, count in free.items() if not count}
    members = enlistment.start_agents({key: count for key, count in free.items() if count})
    uses = Counter(member.node.name for member in members)
    for member in members:
        # Containers often share a host name. A GPU's UUID tells them apart from one run to the next.
        if uses[member.node.name] > 1:
            member.rename(f"{member.node.name}-{member.node.gpus[0].uuid[4:12]}")
    why_missing = "The Ray cluster has no node of this name with a GPU."
    return Roster.of(sweep.expect, members, enlistment.absent(), list(totals.values()), why_missing)


def _free_gpus(totals: dict[str, int]) -> dict[str, int]:
    """Each node's free GPUs, after a short wait for Ray to free those of a sweep that has just ended."""
    deadline = time.monotonic() + _RELEASE_WAIT_S
    while True:
        available = ray._private.state.available_resources_per_node()
        free = {key: int(available.get(key, {}).get("GPU", 0)) for key in totals}
        if all(free[key] == totals[key] for key in free) or time.monotonic() > deadline:
            return free
        time.sleep(0.1)
