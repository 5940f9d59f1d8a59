import json
import random
from collections import Counter
from functools import cache, lru_cache
from itertools import combinations

import pytest
from harness import ONE_CURVE, cachesweep
from hypothesis import given, settings
from hypothesis import strategies as st
from standin import make_node

from orchestrator.config.compose import compose_sweep
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Link
from orchestrator.planning.placement import GpuStates
from orchestrator.planning.planner import make_plan, refuse_too_many
from orchestrator.planning.refine import footprints_around_steps
from orchestrator.planning.scheduler import Scheduler


@cache
def sweep_of(*overrides):
    return compose_sweep([*ONE_CURVE, "grid.footprint=1MiB", *overrides])[0]


def sites(nodes, *overrides):
    return [[site.label for site in span.sites] for span in make_plan(sweep_of(*overrides), nodes).spans]


def reasons(nodes, *overrides):
    return [skip.reason for skip in make_plan(sweep_of(*overrides), nodes).skips]


MIXED = [make_node("a", range(3), ("NV4", "PHB")), make_node("b", (2, 5), ("SYS",), model="Other", l2_bytes=6 << 20)]


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ("single", [["a:gpu0"], ["b:gpu2"]]),
        ("any", [["a:gpu0", "a:gpu1", "a:gpu2"], ["b:gpu2", "b:gpu5"]]),
        ("each", [["a:gpu0"], ["a:gpu1"], ["a:gpu2"], ["b:gpu2"], ["b:gpu5"]]),
        ("nvlink", [["a:gpu0-gpu1 NV4"]]),
        ("pcie", [["a:gpu0-gpu2 PHB"], ["b:gpu2-gpu5 SYS"]]),
        ("gpu2", [["a:gpu2"], ["b:gpu2"]]),
        ("b:GPU5-2", [["b:gpu5-gpu2 SYS"]]),
        ("a:gpu0-gpu0", [["a:gpu0-gpu0 X"]]),
        (MIXED[1].gpus[1].uuid[:12], [["b:gpu5"]]),
    ],
)
def test_each_topology_names_its_sites(topology, expected):
    assert sites(MIXED, f"grid.topology={topology}") == expected


def test_all_pairs_are_ordered():
    assert len(sites(MIXED, "grid.topology=all_pairs")) == 6 + 2


def test_peer_memory_on_one_gpu_takes_its_nearest_neighbour():
    assert sites(MIXED[:1], "grid.topology=gpu2", "grid.aperture=peer") == [["a:gpu2-gpu1 NV4"]]


def test_l2_multiples_follow_each_model():
    plan = make_plan(sweep_of("grid.footprint=2xL2"), MIXED)
    assert [list(span.footprints) for span in plan.spans] == [[100 << 20], [12 << 20]]


def test_sysmem_goes_on_the_near_or_the_far_node():
    sweep = sweep_of("grid.aperture=[device,sysmem]", "grid.host_numa=[near,far]", "grid.topology=gpu5")
    placed = [(span.curve.host_numa, span.sites[0].host_numa_node) for span in make_plan(sweep, MIXED).spans]
    assert placed == [(None, None), ("near", 1), ("far", 0)]


def test_floating_work_avoids_gpus_that_are_busy_or_full():
    node = make_node("a", range(3))
    changes = ({"busy": True}, {"free_bytes": 2 << 30}, {})
    gpus = tuple(gpu.model_copy(update=change) for gpu, change in zip(node.gpus, changes, strict=True))
    found = sites([node.model_copy(update={"gpus": gpus})], "grid.footprint=[1MiB,4GiB]", "grid.topology=any")
    assert found == [["a:gpu1", "a:gpu2"], ["a:gpu2"]]


@pytest.mark.parametrize(
    ("states", "chosen"),
    [
        ({}, 0),
        ({"taken": [0]}, 1),
        ({"taken": [1]}, 0),
        ({"kept": [2]}, 2),
        ({"kept": [2], "taken": [2]}, 2),
        ({"kept": [2], "gone": [2], "taken": [0]}, 1),
    ],
)
def test_every_variant_of_single_gets_the_same_gpu(states, chosen):
    node = make_node("a", range(3))
    uuids = {name: frozenset(node.gpus[index].uuid for index in indexes) for name, indexes in states.items()}
    uuids["kept"] = frozenset((each,) for each in uuids.get("kept", ()))
    sweep = sweep_of("grid.load=[ca,cg]", "grid.aperture=[device,sysmem,peer]", "grid.cache_control=[all,none]")
    spans = make_plan(sweep, [node], states=GpuStates(**uuids)).spans
    assert [[site.gpu.index for site in span.sites] for span in spans] == [[chosen]] * 12


def test_a_resume_waits_for_its_pair_and_a_new_sweep_takes_another():
    node, sweep = make_node("a", range(4)), sweep_of("grid.topology=nvlink")
    first, second = (gpu.uuid for gpu in node.gpus[:2])
    for kept, label in ((frozenset(), "a:gpu0-gpu2 NV18"), (frozenset([(first, second)]), "a:gpu0-gpu1 NV18")):
        (span,) = make_plan(sweep, [node], states=GpuStates(kept, taken=frozenset([second]))).spans
        assert [site.label for site in span.sites] == [label]


GEFORCE = make_node("g", (0, 1)).model_copy(
    update={"links": tuple(Link(accessor=a, owner=1 - a, kind="PHB", peer_access=False) for a in (0, 1))}
)


@pytest.mark.parametrize(
    ("node", "overrides", "reason"),
    [
        (make_node(), ["grid.aperture=peer"], "needs two GPUs"),
        (make_node(), ["grid.topology=all_pairs"], "needs two GPUs"),
        (make_node(compute_capability=61), [], "Volta"),
        (make_node(compute_capability=70).model_copy(update={"software": {"nvrtc": "13.0"}}), [], "'.[cu12]'"),
        (make_node(compute_capability=120).model_copy(update={"software": {"nvrtc": "12.6"}}), [], "CUDA 12.8 or"),
        (make_node().model_copy(update={"numa_nodes": (1,)}), ["grid.aperture=sysmem"], "no CPU on the GPU's NUMA"),
        (make_node(mig=True), ["grid.aperture=peer"], "MIG"),
        (GEFORCE, ["grid.topology=pcie"], "no peer access from gpu0 to gpu1"),
        (GEFORCE, ["grid.topology=nvlink"], "no two GPUs are joined by NVLink"),
        (make_node(), ["grid.footprint=100GiB"], "needs 100 GiB of device memory"),
        (make_node(), ["grid.footprint=8"], "at least 16 bytes"),
        (make_node(), ["grid.aperture=sysmem", "grid.host_numa=far"], "second NUMA node"),
        (make_node(compute_capability=75), ["grid.eviction=last"], "compute capability 8.0"),
        (
            make_node().model_copy(update={"host_free_bytes": 1 << 30}),
            ["grid.aperture=sysmem", "grid.footprint=1GiB"],
            "of sysmem memory",
        ),
    ],
)
def test_an_impossible_point_is_skipped_with_the_reason(node, overrides, reason):
    assert not sites([node], *overrides)
    (found,) = reasons([node], *overrides)
    assert reason in found


@st.composite
def clusters(draw):
    nodes = []
    for number in range(draw(st.integers(1, 3))):
        indexes = sorted(draw(st.sets(st.integers(0, 7), min_size=1, max_size=5)))
        node = make_node(f"n{number}", indexes, model=draw(st.sampled_from("AB")), free_bytes=draw(FREE))
        links = []
        for a, b in combinations(indexes, 2):
            kind, allowed = draw(st.sampled_from(["NV1", "NV18", "PIX", "PXB", "PHB", "SYS"])), draw(st.booleans())
            links += [Link(accessor=x, owner=y, kind=kind, peer_access=allowed) for x, y in ((a, b), (b, a))]
        nodes.append(node.model_copy(update={"links": tuple(links)}))
    return nodes


FREE = st.sampled_from([2 << 30, 80 << 30])
EVERYTHING = (
    "grid.topology=[single,any,each,nvlink,pcie,all_pairs]",
    "grid.aperture=[device,sysmem,peer]",
    "grid.host_numa=[near,far]",
    "grid.footprint=[1MiB,4GiB]",
)


@lru_cache(maxsize=256)
def touched(batch):
    """Worked out apart from the scheduler's own idea of what a batch holds."""
    site = batch.site
    used = {gpu.uuid for gpu in (site.gpu, site.peer) if gpu}
    if any(point.curve.topology in ("all_to_host", "all_to_one", "one_to_all") for point in batch.points()):
        return {site.node, *(gpu.uuid for gpu in make_node(site.node, range(8)).gpus)}
    crosses_a_bridge = site.link and site.link.kind in ("PXB", "PHB", "SYS")
    if crosses_a_bridge or any(point.curve.aperture == "sysmem" for point in batch.points()):
        used.add(site.node)
    return used


@settings(max_examples=60, deadline=None, derandomize=True)
@given(clusters(), st.randoms(use_true_random=False))
def test_every_point_runs_once_or_is_skipped_and_nothing_is_shared(nodes, dice):
    sweep = sweep_of(*EVERYTHING)
    plan, luck = make_plan(sweep, nodes), random.Random(dice.random())
    scheduler, running, ran = Scheduler(sweep, plan.spans), [], Counter()
    while running := running + [batch for node in nodes for batch in scheduler.take(node.name)]:
        assert not any(a & b for a, b in combinations(map(touched, running), 2))
        batch = running.pop(dice.randrange(len(running)))
        done = [point.id for point in batch.points() if luck.random() < 0.8]
        scheduler.finish(batch, done)
        ran.update(done)
        assert not batch.site.link or batch.site.link.peer_access
    assert ran == Counter(point.id for span in plan.spans for point in span.points())
    assert set(ran.values()) == {1}
    assert all(skip.reason and skip.point.id not in ran for skip in plan.skips)

    points = [*(point for span in plan.spans for point in span.points()), *(skip.point for skip in plan.skips)]
    counts = Counter((point.curve.topology, point.curve.aperture) for point in points)
    assert counts["each", "device"] == 2 * sum(len(node.gpus) for node in nodes)
    assert counts["all_pairs", "peer"] == 2 * max(1, sum(len(node.links) for node in nodes))
    assert len(counts) == 6 * 3


@settings(max_examples=30, deadline=None, derandomize=True)
@given(clusters(), st.randoms(use_true_random=False))
def test_gpus_that_work_at_once_have_their_node_to_themselves(nodes, dice):
    topologies = "grid.topology=[each,all_pairs,all_to_host,all_to_one,one_to_all]"
    sweep, _ = compose_sweep(["grid.workload=transfer", topologies, "grid.footprint=1MiB"])
    scheduler, running = Scheduler(sweep, make_plan(sweep, nodes).spans), []
    while running := running + [batch for node in nodes for batch in scheduler.take(node.name)]:
        assert not any(a & b for a, b in combinations(map(touched, running), 2))
        batch = running.pop(dice.randrange(len(running)))
        scheduler.finish(batch, [point.id for point in batch.points()])
    assert not scheduler.waiting


def test_like_gpus_share_the_work_but_not_a_short_curve():
    sweep = sweep_of("grid.topology=any", "grid.stride=range(1,9)", "grid.footprint=1MiB..64MiB:25")
    batches = list(Scheduler(sweep, make_plan(sweep, [make_node("a", range(4))]).spans).take("a"))
    assert [len(batch.points()) for batch in batches] == [25] * 4


def test_refinement_closes_in_on_a_step_and_ends():
    costs = {size: 1.0 + (size > 25 << 20) for size in (1 << power for power in range(20, 29))}
    while added := footprints_around_steps(costs):
        costs |= {size: 1.0 + (size > 25 << 20) for size in added}
    below, above = max(s for s in costs if s <= 25 << 20), min(s for s in costs if s > 25 << 20)
    assert above / below <= 1.04
    assert len(costs) < 20
    assert not footprints_around_steps({1 << 20: 1.0, 1 << 24: 1.05, 1 << 28: 0.5})


def test_a_declared_cluster_is_planned_from_a_pasted_matrix(tmp_path):
    rows = ["\tGPU0\tGPU1\tGPU2\tCPU Affinity\tNUMA Affinity"]
    rows += ["GPU0\t X \tNV12\tSYS\t0-7\t0", "GPU1\tNV12\t X \tSYS\t0-7\t0", "GPU2\tSYS\tSYS\t X \t8-15\t1"]
    (tmp_path / "topo é.txt").write_text("\r\n".join(rows), encoding="utf-8-sig")
    cluster = ["cluster=declared", "cluster.topology=topo é.txt", "cluster.nodes=2", "grid.topology=[all_pairs]"]
    done = cachesweep("plan", "--json", *cluster, *ONE_CURVE, "grid.footprint=[1MiB,1TiB]", cwd=tmp_path)
    plan = json.loads(done.stdout)
    assert Counter(row["link"] for row in plan["points"]) == {"NV12": 4, "SYS": 8}
    assert {(row["aperture"], row["footprint"]) for row in plan["points"]} == {("peer", 1 << 20)}
    assert all("peer memory" in row["reason"] for row in plan["skipped"])
    assert "12 points to run" in cachesweep("plan", *cluster, *ONE_CURVE, "grid.footprint=1MiB", cwd=tmp_path).stdout
    assert "cachesweep plan" in cachesweep("run", *cluster, cwd=tmp_path, status=2).stderr


def test_too_many_points_for_a_cluster_are_counted_without_laying_it_out():
    grid = ["grid.workload=read", "grid.load=cg", "grid.topology=all_pairs", "grid.footprint=[1MiB,2MiB]"]
    with pytest.raises(InputError, match="1,120,000 points or more"):
        refuse_too_many(compose_sweep(grid, None)[0], [8] * 10_000, 50 << 20)
    refuse_too_many(compose_sweep([*grid, "grid.exclude=[{footprint:2MiB}]"], None)[0], [8] * 10_000, 50 << 20)
