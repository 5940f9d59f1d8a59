"""Plans a sweep on GPUs that no other sweep is using, and keeps them until it ends."""

import random
import time
from collections.abc import Callable
from dataclasses import replace

from orchestrator.analysis.wording import some_of
from orchestrator.app.planning import plan_on
from orchestrator.cluster.nodes import Cluster
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Node, site_label
from orchestrator.model.sweep import Sweep
from orchestrator.planning.coverage import on_one_driver
from orchestrator.planning.placement import GpuStates
from orchestrator.planning.planner import Plan
from orchestrator.store.history import History

_POLL_S = (0.1, 0.3)  # Random, so that two sweeps which collide do not collide again.
_MOST_NAMED = 4


class Claims:
    """Plans a sweep around the GPUs of other sweeps, and locks those that the plan uses."""

    def __init__(self, sweep: Sweep, cluster: Cluster, history: History, tell: Callable[[str], None]) -> None:
        self._sweep, self._cluster, self._history, self._tell = sweep, cluster, history, tell
        self._earlier = history.nodes_ever()
        here = cluster.uuids
        self._gone = frozenset(gpu.uuid for node in self._earlier for gpu in node.gpus if gpu.uuid not in here)

    @property
    def nodes(self) -> list[Node]:
        """The present nodes and those of earlier runs, so that an absent GPU's own work stays to be done."""
        present = self._cluster.nodes
        here, names = self._cluster.uuids, {node.name for node in present}
        absent = (node for node in self._earlier if any(gpu.uuid not in here for gpu in node.gpus))
        return [*present, *(n.model_copy(update={"name": n.name + " (absent)" * (n.name in names)}) for n in absent)]

    def first_plan(self) -> Plan:
        """Plans the sweep and locks its GPUs. Waits while it needs one that another sweep has."""
        taken, has_told = self._cluster.taken_by_other_sweeps(), False
        while True:
            plan = self._plan(taken)
            self._refuse_other_drivers(plan)
            # A point may have been skipped for memory that the other sweep will give back.
            awaited = (self._gpus_in(plan) | {uuid for s in plan.skips if s.site for uuid in s.site.uuids}) & taken
            if not awaited and self._cluster.claim(self._gpus_in(plan)):
                for note in plan.notes:
                    self._tell(note)
                return plan
            if awaited and not has_told:
                self._tell(f"Another sweep is measuring on {self._named(awaited)}. Waiting for it to end.")
                has_told = True
            before = taken
            while True:
                time.sleep(random.uniform(*_POLL_S))
                if (taken := self._cluster.taken_by_other_sweeps()) != before or not awaited:
                    break
            self._cluster.describe_again()

    def plan_without(self, lost: frozenset[str]) -> Plan | None:
        """Plans again after GPUs were lost, moving work that named no GPU to another of the same model.

        None where nothing new is lost, or another sweep has the replacement.
        """
        if lost <= self._gone:
            return None
        self._gone |= lost
        plan = self._plan(self._cluster.taken_by_other_sweeps(without=self._gone))
        stand_ins = self._gpus_in(plan) - self._cluster.claimed
        if not self._cluster.claim(stand_ins):
            return None
        if stand_ins:
            self._tell(f"Going on with {self._named(stand_ins)}, so this sweep's rows come from more than one GPU.")
        return plan

    def _plan(self, taken: frozenset[str]) -> Plan:
        states = GpuStates(kept=frozenset(self._history.kept_gpus), taken=taken, gone=self._gone)
        plan = plan_on(self._sweep, self.nodes, states)
        return replace(plan, spans=on_one_driver(plan.spans, self.nodes, self._history.shared_drivers))

    def _refuse_other_drivers(self, plan: Plan) -> None:
        """Refuses a resume under another driver, whose effect would look like a step in the GPU's curves."""
        earlier = {gpu.uuid: node.driver for node in self._earlier for gpu in node.gpus}
        now = {gpu.uuid: node.driver for node in self._cluster.nodes for gpu in node.gpus}
        is_due = self._history.is_due
        left = [span for span in plan.spans if any(is_due(point.id) for point in span.points())] if earlier else []
        changed = {uuid for uuid in self._gpus_in(Plan(left)) if earlier.get(uuid, now[uuid]) != now[uuid]}
        if changed or any(not span.sites for span in left):
            before = {earlier[uuid] for uuid in changed} or set(self._history.shared_drivers.values())
            today = {now[uuid] for uuid in changed} or set(now.values())
            raise InputError(
                f"This sweep was measured with driver {' and '.join(sorted(before))}, and its GPUs now have "
                f"{' and '.join(sorted(today))}. Their results cannot mix. Start a new sweep with `cachesweep run`."
            )

    def _gpus_in(self, plan: Plan) -> set[str]:
        distinct = {id(span.sites): span.sites for span in plan.spans}.values()
        return {uuid for sites in distinct for site in sites for uuid in site.uuids} - self._gone

    def _named(self, uuids: set[str]) -> str:
        nodes = self._cluster.nodes
        names = [site_label(node.name, gpu.index) for node in nodes for gpu in node.gpus if gpu.uuid in uuids]
        return some_of(names, _MOST_NAMED)
