"""Starts a private Ray on the nodes of a Slurm job. Its head is this machine, which may be a login node."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable, Sequence

from orchestrator.cluster.connection import own_address_towards, private_ray
from orchestrator.cluster.enlisting import Enlistment, Roster
from orchestrator.cluster.head_calls import living_nodes
from orchestrator.cluster.slurm_job import SlurmJob, SlurmNode
from orchestrator.cluster.slurm_steps import Steps
from orchestrator.model.plurals import counted
from orchestrator.model.sweep import Sweep

_POLL_S, _QUIET_WAIT_S = 0.1, 10
_NODE_PROGRAM = (sys.executable, "-P", "-m", "orchestrator.cluster.slurm_node")


def enlist_slurm_job(sweep: Sweep, job: SlurmJob, stack: contextlib.ExitStack, tell: Callable[[str], None]) -> Roster:
    """Starts Ray's head here, and a step with an agent on each of the job's nodes. `stack` ends them."""
    nodes = job.nodes()
    absent = {node.name: node.obstacle for node in nodes if node.obstacle}
    usable = [node for node in nodes if not node.obstacle]
    # Slurm has chosen the GPUs and nothing else uses this Ray, so Ray is told of none and must hide none.
    os.environ["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"] = "1"
    # The nodes end after the head, which would otherwise print that it has lost them.
    steps = stack.enter_context(contextlib.closing(Steps()))
    head = stack.enter_context(private_ray(_head_address(usable)))
    for node in usable:
        steps.start(node.name, [*job.step_options(node), *_NODE_PROGRAM, head, node.name])
    names = _await_nodes({node.name for node in usable}, steps, job, sweep.cluster.start_timeout_s, tell)
    for name in (node.name for node in usable if node.name not in names.values()):
        late = f"It did not come up in {sweep.cluster.start_timeout_s:g} s (cluster.start_timeout_s)."
        absent[name] = f"{'Ray did not start on it.' if steps.has_ended(name) else late} {steps.last_output(name)}"
        steps.cancel(name)

    enlistment = Enlistment(sweep, names)
    members = enlistment.start_agents(dict.fromkeys(enlistment.check_builds(), 0))
    for member in members:
        member.rename(names[member.ray_node])
    found = {member.node.name: len(member.node.gpus) for member in members}
    counts = {node.name: found.get(node.name) if node.gpus is None else node.gpus for node in nodes}
    absent |= enlistment.absent()
    return Roster.of(sweep.expect, members, absent, list(counts.values()), f"It is not in Slurm job {job.id}.")


def _await_nodes(
    wanted: set[str], steps: Steps, job: SlurmJob, timeout_s: float, tell: Callable[[str], None]
) -> dict[str, str]:
    """Waits for the steps' nodes to join Ray, and gives the names of those that did, by Ray's id."""
    began, has_told = time.monotonic(), False
    while True:
        joined = {key: each["NodeName"] for key, each in living_nodes().items()}
        coming = sorted(name for name in wanted - set(joined.values()) if not steps.has_ended(name))
        if not coming or time.monotonic() - began > timeout_s:
            return {key: name for key, name in joined.items() if name in wanted}
        if time.monotonic() - began > _QUIET_WAIT_S and not has_told:
            tell(f"Waiting up to {timeout_s:g} s for {counted(len(coming), 'node')}: {' '.join(coming)}")
            has_told = True
        job.check_time()
        time.sleep(_POLL_S)


def _head_address(nodes: Sequence[SlurmNode]) -> str | None:
    """This machine's address on the network that Slurm reaches the nodes by. None where it is the only node."""
    for node in nodes:
        with contextlib.suppress(OSError):
            theirs = socket.gethostbyname(node.address)
            if (ours := own_address_towards(theirs)) != theirs and not ours.startswith("127."):
                return ours
    return None
