"""Asks a Ray cluster's autoscaler for the nodes that a sweep expects."""

import json
import time
from collections.abc import Callable

import ray
from ray.util.placement_group import PlacementGroup, placement_group, placement_group_table, remove_placement_group

from orchestrator.cluster.ray_cluster import gpu_hosts
from orchestrator.model.plurals import counted
from orchestrator.model.sweep import Sweep

_POLL_S, _TELL_EVERY_S = 0.5, 60
_IDLE_WAIT_S = 15  # Three of an autoscaler's rounds.


def await_expected_nodes(sweep: Sweep, tell: Callable[[str], None]) -> None:
    """Waits until `expect.nodes` GPU nodes are there, the time is up, or nothing is starting a node.

    The request is a placement group for each node. Unlike `request_resources`, those replace nobody else's request, can
    be granted in part, and end with this process however it ends.
    """
    wanted, timeout_s = sweep.expect.node_count or 0, sweep.cluster.start_timeout_s
    if (present := len(gpu_hosts())) >= wanted:
        return
    tell(f"The cluster has {present} of {counted(wanted, 'expected GPU node')}. Asking its autoscaler for the rest.")
    groups: list[PlacementGroup] = []
    began = active_at = told_at = time.monotonic()
    try:
        while True:
            states = placement_group_table()
            pending = sum(states[group.id.hex()]["state"] == "PENDING" for group in groups)
            sizes = [host["Resources"]["GPU"] for host in gpu_hosts().values()]
            if len(sizes) >= wanted:
                return
            # A group that a present node takes brings no new one, so another is added.
            whole_node = {"GPU": sweep.expect.gpus_per_node or max(sizes, default=1)}
            added = [placement_group([whole_node]) for _ in range(wanted - len(sizes) - pending)]
            groups += added
            now, so_far = time.monotonic(), f"{len(sizes)} of {counted(wanted, 'node')}"
            if added or _is_starting_nodes():
                active_at = now
            if now - began > timeout_s:
                tell(f"Going on with {so_far} after {timeout_s:g} s (cluster.start_timeout_s).")
                return
            if now - active_at > _IDLE_WAIT_S:
                tell(f"Going on with {so_far}: no autoscaler is starting another.")
                return
            if now - told_at > _TELL_EVERY_S:
                tell(f"{so_far} so far. Waiting up to {timeout_s - (now - began):.0f} s more.")
                told_at = now
            time.sleep(_POLL_S)
    finally:
        for group in groups:
            remove_placement_group(group)


def _is_starting_nodes() -> bool:
    """Whether the autoscaler is launching a node, read as `ray status` reads it for each version."""
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental.internal_kv import _internal_kv_get

    if is_autoscaler_v2():
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        return bool(status.pending_launches or status.pending_nodes)
    report = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}").get("autoscaler_report", {})
    return bool(report.get("pending_launches") or report.get("pending_nodes"))
