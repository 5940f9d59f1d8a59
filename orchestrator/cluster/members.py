"""A node that works for a sweep, and its agent."""

from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.cluster.agent import Agent
from orchestrator.cluster.head_calls import kill_agent, living_nodes
from orchestrator.model.hardware import Gpu, Node
from orchestrator.worker.process import START_TIMEOUT_S, Worker

_THREADS_AN_AGENT = 80  # One a GPU, and room for pings.
_AGENT: Any = ray.remote(Agent)


@dataclass
class Member:
    """A node that has joined the sweep, with its agent and what it takes to start another."""

    node: Node
    ray_node: str
    granted_gpus: int
    worker_module: str
    env: dict[str, str] | None
    agent: Any

    def replace_agent(self) -> None:
        """Kills the agent, and starts another on the same node."""
        kill_agent(self.agent)
        self.agent = start_agent(self.ray_node, self.granted_gpus, self.worker_module, self.env, self.node)

    def rename(self, name: str) -> None:
        """Changes the node's name in this sweep's results."""
        self.node = self.node.model_copy(update={"name": name})

    def is_alive(self) -> bool:
        """Whether Ray still counts the node as alive."""
        return self.ray_node in living_nodes()


def on_node(ray_node: str) -> dict[str, Any]:
    """Ray's options that pin a task or an actor to one node, and take none of its CPUs."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(ray_node, soft=False)}


def start_agent(ray_node: str, gpus: int, worker_module: str, env: dict[str, str] | None, node: Node | None) -> Any:
    """Gives the handle of a new Agent on a node, which asks Ray for `gpus` GPUs."""
    uuids = [gpu.uuid for gpu in node.gpus] if node else []
    return _AGENT.options(num_gpus=gpus, max_concurrency=_THREADS_AN_AGENT, **on_node(ray_node)).remote(
        worker_module, env, uuids
    )


def enlist_this_machine(node: Node, first_worker: Worker, gpu: Gpu, worker_module: str, env: dict[str, str]) -> Member:
    """Starts the agent of a private Ray. It takes over `first_worker`, which is getting `gpu` ready."""
    ray_node = ray.get_runtime_context().get_node_id()
    agent = start_agent(ray_node, 0, worker_module, env, node)
    ray.get(agent.adopt.remote(gpu.uuid, first_worker.handover()), timeout=START_TIMEOUT_S)
    first_worker.let_go()
    return Member(node, ray_node, 0, worker_module, env, agent)
