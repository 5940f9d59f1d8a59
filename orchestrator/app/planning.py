"""Plans a sweep on real, recorded or declared nodes, and refuses what could never run."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from orchestrator.analysis.wording import some_of
from orchestrator.cluster.nodes import open_cluster, resolve_kind
from orchestrator.config.compose import compose_sweep, shipped_counters
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Gpu, Link, Node, site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.sizes import parse_size
from orchestrator.model.sweep import ClusterSettings, Grid, Sweep
from orchestrator.planning.grid import count_points, refuse_past_limit
from orchestrator.planning.placement import GpuStates
from orchestrator.planning.planner import Plan, make_plan, refuse_too_many
from orchestrator.store.secrets import public_address
from orchestrator.tracking.client import resolve_uri
from orchestrator.worker.recording import Recording

_MOST_NAMED = 4


def load_sweep(overrides: Sequence[str], config_dir: Path | None) -> tuple[Sweep, str]:
    """The sweep and its resolved YAML, after every check that needs no node."""
    sweep, config_yaml = compose_sweep(overrides, config_dir)
    if sweep.tracking.uri:
        config_yaml = _with_uri(config_yaml, public_address(sweep.tracking.uri))
    refuse_past_limit(count_points(sweep))
    expected = {name for each in sweep.workloads.values() for name in each.counters_named()}
    if {*sweep.counters, *sweep.peer_counters, *expected} - (shipped := shipped_counters()):
        from orchestrator.measure.counter_names import with_full_names

        sweep = with_full_names(sweep, expected - shipped)
    cluster = sweep.cluster
    for key, kind in (("address", "ray"), ("topology", "declared")):
        if getattr(cluster, key) and cluster.kind != kind:
            raise InputError(f"cluster.{key}: this needs cluster={kind} as well.")
    if sweep.tracking.enabled and (sweep.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")):
        # Fixed now, so that a resume from another folder or shell finds the same store.
        uri = resolve_uri(sweep.tracking.uri, Path(sweep.output_dir))
        tracking = sweep.tracking.model_copy(update={"uri": uri})
        sweep = sweep.model_copy(update={"tracking": tracking})
    return sweep, config_yaml


def _with_uri(config_yaml: str, uri: str) -> str:
    config = yaml.safe_load(config_yaml)
    config["tracking"]["uri"] = uri
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)


def plan_on(sweep: Sweep, nodes: Sequence[Node], states: GpuStates | None = None) -> Plan:
    """The plan on these nodes, with notes on their GPUs. Users' kernels are compiled, to check their launches."""
    is_recorded, notes = nodes[0].source == "recorded", []
    if sweep.config_dir:
        from orchestrator.app.workload_checks import check_workloads

        plan = make_plan(sweep, nodes, states=states)
        notes = check_workloads(sweep, plan, says_if_sound=is_recorded)
    if is_recorded or not sweep.config_dir:
        plan = make_plan(sweep, nodes, Recording(sweep.workloads).why_unavailable if is_recorded else None, states)
    return replace(plan, notes=[*_notes_on_gpus(nodes), *notes])


def _notes_on_gpus(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        yield from (f"Left out {node.name}:{label}. {why}" for label, why in node.unusable_gpus.items())
    if under_mps := [site_label(node.name, gpu.index) for node in nodes for gpu in node.gpus if gpu.mps]:
        yield (
            f"MPS is on for {some_of(under_mps, _MOST_NAMED)}. No counters can be collected there, "
            "and the times are under any limit that MPS sets on SMs."
        )


def refuse_if_empty(plan: Plan) -> None:
    """Raises InputError, with the commonest reasons, where no point can run."""
    if not plan.spans:
        reasons = Counter(skip.reason for skip in plan.skips).most_common(5)
        lines = [f"{count:,} skipped: {reason}" for reason, count in reasons] or ["grid.exclude leaves none"]
        raise InputError(f"No point of this sweep can run. {'; '.join(lines)}.")


def refuse_if_narrower(plan: Plan, sweep: Sweep, stored: StoredSweep, nodes: Sequence[Node]) -> None:
    """Raises InputError where a resume's grid drops points, which the sweep would otherwise forget."""
    grid = Grid.model_validate(stored.grid.model_dump())
    if sweep.grid != grid:
        workloads = {name: each for name, each in sweep.workloads.items() if name in stored.workloads}
        earlier = sweep.model_copy(update={"grid": grid, "workloads": workloads})
        if gone := [str(name) for name in grid.axes["workload"] if name not in workloads]:
            raise InputError(
                f"resume takes a wider grid, but this one drops {', '.join(gone)}. Keep it in grid.workload."
            )
        kept = {point.id for span in plan.spans for point in span.points()} | {skip.point.id for skip in plan.skips}
        before = (point for span in make_plan(earlier, nodes).spans for point in span.points())
        if dropped := sum(point.id not in kept for point in before):
            axes = [axis for axis, old in earlier.grid.axes.items() if set(old) - set(sweep.grid.axes.get(axis, ()))]
            old = " ".join(f"grid.{axis}=[{','.join(map(str, earlier.grid.axes[axis]))}]" for axis in axes)
            raise InputError(
                f"resume takes a wider grid, but this one drops {dropped:,} of the sweep's points. "
                f"Keep its values in the list{f' ({old})' if old else ', defaults included'}, or start a new sweep."
            )


def preview(sweep: Sweep) -> tuple[list[Node], Plan]:
    """The nodes and the plan that `run` would have. Nothing is measured."""
    kind = resolve_kind(sweep.cluster)
    if kind == "declared":
        like = declared_node(sweep.cluster)
        refuse_too_many(sweep, [len(like.gpus)] * sweep.cluster.nodes, like.gpus[0].l2_bytes)
        nodes = [_numbered(like, number) for number in range(sweep.cluster.nodes)]
    else:
        with open_cluster(sweep, kind, will_run=False) as cluster:
            nodes = cluster.require_nodes()
            cluster.tell_of_absent()
    return nodes, plan_on(sweep, nodes)


def declared_node(cluster: ClusterSettings) -> Node:
    """A node as `cluster.topology` and `cluster.gpu` describe it."""
    from orchestrator.cluster.topology_matrix import read_topology

    if not cluster.topology or not cluster.gpu:
        raise InputError("cluster.topology: give a file saved with `nvidia-smi topo -m > topo.txt`.")
    matrix = read_topology(Path(cluster.topology).expanduser())
    try:
        l2_bytes, memory = (int(parse_size(size).amount) for size in (cluster.gpu.l2, cluster.gpu.memory))
    except ValueError as error:
        raise InputError(f"cluster.gpu: {error}") from None
    like = Gpu(
        index=0,
        uuid="",
        model="declared GPU",
        compute_capability=cluster.gpu.compute_capability,
        sms=cluster.gpu.sms,
        l2_bytes=l2_bytes,
        memory_bytes=memory,
        free_bytes=memory,
    )
    links = tuple(
        Link(
            accessor=a,
            owner=b,
            kind=kind,
            peer_access=(a, b) not in matrix.no_peer_access,
            native_atomics=matrix.native_atomics.get((a, b)),
        )
        for (a, b), kind in matrix.links.items()
    )
    numa_nodes = tuple(sorted({node for node in matrix.numa.values() if node is not None}))
    gpus = tuple(like.model_copy(update={"index": index, "numa_node": numa}) for index, numa in matrix.numa.items())
    return Node(name="node", gpus=gpus, links=links, numa_nodes=numa_nodes, source="declared")


def _numbered(like: Node, number: int) -> Node:
    gpus = tuple(gpu.model_copy(update={"uuid": f"declared-{number}-{gpu.index}"}) for gpu in like.gpus)
    return like.model_copy(update={"name": f"node{number}", "gpus": gpus})
