"""Runs a scheduler's batches on the agents, and moves work off whatever dies."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from orchestrator.cluster.head_calls import kill_agent
from orchestrator.cluster.members import Member
from orchestrator.model.hardware import Site
from orchestrator.model.outcome import BatchResult
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Job, Point
from orchestrator.planning.scheduler import Batch, Scheduler

_PING_EVERY_S = 1.0
_MOST_NEW_AGENTS = 3

Deliver = Callable[[Site, Sequence[Point], BatchResult], None]


@dataclass
class _Call:
    member: Member
    batches: tuple[Batch, ...]
    answered: Callable[[Any], None]
    deadline: float | None = None  # Only pings have one, since a batch may take long.


class Dispatcher:
    """The driver's loop: sends each idle GPU its next batch, pings the nodes, and replaces agents that die."""

    def __init__(self, sweep: Sweep, members: Sequence[Member], cwd: str, tell: Callable[[str], None]) -> None:
        self._sweep, self._cwd, self._tell = sweep, cwd, tell
        self._members = {member.node.name: member for member in members}
        self._new_agents: Counter[str] = Counter()
        self._prepared: set[str] = set()
        self._returning: set[str] = set()
        self._broken_gpus: list[tuple[str, str]] = []
        self.lost_gpus: frozenset[str] = frozenset()
        self._calls: dict[Any, _Call] = {}

    def run(self, scheduler: Scheduler, deliver: Deliver, check_time: Callable[[], None]) -> None:
        """Runs batches and delivers their results until no more can run. What is left stays in the scheduler."""
        self._scheduler, self._deliver = scheduler, deliver
        for node, uuid in self._broken_gpus:
            scheduler.retire(node, uuid)
        self._feed_all()
        next_ping = time.monotonic() + _PING_EVERY_S
        while any(call.batches for call in self._calls.values()) or (scheduler.waiting and self._returning):
            ready, _ = ray.wait(list(self._calls), timeout=_PING_EVERY_S)
            if time.monotonic() >= next_ping:
                # All that has arrived is read first, so that a pause of ours is not taken for a node's.
                ready, _ = ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)
            for ref in ready:
                self._settle(ref)
            if time.monotonic() >= next_ping:
                check_time()
                self._watch_nodes()
                next_ping = time.monotonic() + _PING_EVERY_S

    def _settle(self, ref: Any) -> None:
        if call := self._calls.get(ref):
            try:
                answer = ray.get(ref, timeout=self._sweep.cluster.node_timeout_s)
            except RayError as error:
                self._lose(call.member, str(error).strip().splitlines()[0], may_return=True)
            else:
                del self._calls[ref]
                call.answered(answer)

    def _feed_all(self) -> None:
        for member in list(self._members.values()):
            self._feed(member)

    def _feed(self, member: Member) -> None:
        name = member.node.name
        batches = () if name in self._returning else tuple(self._scheduler.take(name))
        if batches and name not in self._prepared:
            self._prepared.add(name)
            ref = member.agent.prepare.remote([self._job(batch) for batch in batches])
            self._calls[ref] = _Call(member, batches, lambda _: self._submit(member, batches))
        else:
            self._submit(member, batches)

    def _job(self, batch: Batch) -> Job:
        return Job.of(self._sweep, batch.site, batch.points(), self._cwd)

    def _submit(self, member: Member, batches: Sequence[Batch]) -> None:
        for batch in batches:
            job = self._job(batch)
            self._calls[member.agent.run.remote(job)] = _Call(member, (batch,), self._on_result(member, batch, job))

    def _on_result(self, member: Member, batch: Batch, job: Job) -> Callable[[Any], None]:
        def answered(result: BatchResult | Exception) -> None:
            if isinstance(result, Exception):
                self._tell(f"Gave up on gpu{batch.site.gpu.index} of {member.node.name}. {result}")
                self._broken_gpus.append((member.node.name, batch.site.gpu.uuid))
                self.lost_gpus |= {batch.site.gpu.uuid}
                self._scheduler.retire(*self._broken_gpus[-1])
                self._scheduler.finish(batch, done=())
                self._feed_all()
                return
            done = {outcome.point for outcome in result.outcomes}
            # The GPU gets its next batch before this one is written down.
            has_work_for_others = self._scheduler.finish(batch, done)
            self._feed(member)
            if has_work_for_others:
                self._feed_all()
            self._deliver(batch.site, [point for point in job.points if point.id in done], result)

        return answered

    def _watch_nodes(self) -> None:
        """Ray takes 15 s to notice a dead node and a minute for a frozen one, so we keep our own deadline."""
        pings = {call.member.node.name: (ref, call.deadline) for ref, call in self._calls.items() if call.deadline}
        for name, member in list(self._members.items()):
            if name not in pings:
                self._ping(member)
            elif time.monotonic() > pings[name][1] and not ray.wait([pings[name][0]], timeout=0.1)[0]:
                self._lose(member, f"No answer for {self._sweep.cluster.node_timeout_s:g} s.", may_return=False)

    def _ping(self, member: Member) -> None:
        def answered(_: None) -> None:
            if member.node.name in self._returning:
                self._returning.remove(member.node.name)
                self._feed(member)

        deadline = time.monotonic() + self._sweep.cluster.node_timeout_s
        self._calls[member.agent.ping.remote()] = _Call(member, (), answered, deadline)

    def _lose(self, member: Member, why: str, may_return: bool) -> None:
        name = member.node.name
        for ref in [ref for ref, call in self._calls.items() if call.member is member]:
            for batch in self._calls.pop(ref).batches:
                self._scheduler.finish(batch, done=())
        self._new_agents[name] += 1
        if may_return and self._new_agents[name] <= _MOST_NEW_AGENTS and member.is_alive():
            self._tell(f"The agent on {name} stopped; starting another.")
            member.replace_agent()
            self._returning.add(name)
            self._ping(member)
        else:
            self._tell(f"Lost {name}. {why}")
            kill_agent(member.agent)
            self._returning.discard(name)
            self.lost_gpus |= {gpu.uuid for gpu in member.node.gpus}
            del self._members[name]
        self._feed_all()
