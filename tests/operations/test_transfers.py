"""The transfer workload on simulated links, whose true rates are known."""

from dataclasses import replace
from itertools import accumulate
from unittest.mock import Mock

import pynvml
import pytest
from cuda.bindings import driver as cu
from fake_links import HOST, FakeNode
from standin import make_node

from orchestrator.cluster.agent import Agent
from orchestrator.config.compose import compose_sweep
from orchestrator.measure import cupti_api, trace
from orchestrator.measure.backend import GpuBackend
from orchestrator.model.work import Job
from orchestrator.operations.transfer.balance import balanced
from orchestrator.planning.planner import make_plan


@pytest.fixture
def links(monkeypatch):
    yield FakeNode().install(monkeypatch.setattr)
    cupti_api._binding.cache_clear()
    trace.kernel_trace.cache_clear()


def node_of(gpus=4, **fields):
    node = make_node(indexes=range(gpus), numa_node=None, **fields)
    uuid = "GPU-00000000-0000-0000-0000-{:012x}".format
    return node.model_copy(update={"gpus": tuple(g.model_copy(update={"uuid": uuid(g.index)}) for g in node.gpus)})


def planned(*overrides, node=None):
    sweep, _ = compose_sweep(["grid.workload=transfer", "grid.footprint=64MiB", *overrides])
    return sweep, make_plan(sweep, [node or node_of()])


def measured(*overrides, span=0):
    sweep, plan = planned(*overrides)
    job = Job.of(sweep, plan.spans[span].sites[0], plan.spans[span].points(), ".")
    return GpuBackend().run(replace(job, seconds=600), lambda _: None)


def rates(*overrides, **options):
    (outcome,) = measured(*overrides, **options).outcomes
    assert (outcome.status, outcome.warnings, outcome.timing.timed) == ("ok", (), "events"), outcome.reason
    return {
        name: size / outcome.timing.time_ns for name, size in ({"sum": outcome.bytes_moved} | outcome.parts).items()
    }


def near(**expected):
    return pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("engine", ["copy", "sm"])
@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("aperture=sysmem direction=read", {"sum": 50}),
        ("aperture=sysmem direction=write footprint=1000", {"sum": 40}),
        ("aperture=device", {"sum": 1500}),
        ("topology=gpu0-gpu2", {"sum": 360}),
        ("topology=gpu0-gpu2 direction=write mirrored=true", {"sum": 720, "gpu0": 360, "gpu2": 360}),
        ("topology=all_to_one direction=write", {"sum": 360, "gpu1": 120, "gpu2": 120, "gpu3": 120}),
        ("topology=one_to_all", {"sum": 360, "gpu1": 120, "gpu2": 120, "gpu3": 120}),
    ],
)
def test_a_transfer_gets_the_rate_of_its_links(links, engine, overrides, expected):
    assert rates(f"grid.engine={engine}", *(f"grid.{each}" for each in overrides.split())) == near(**expected)
    assert +links.contexts == {0: 1}
    assert links.current == 0


def test_copy_engines_go_each_way_at_its_own_rate_and_sms_in_step(links):
    both = ["grid.aperture=sysmem", "grid.direction=both"]
    assert rates(*both) == near(sum=90, read=50, write=40)
    assert rates(*both, "grid.engine=sm") == near(sum=80, read=40, write=40)


def test_repeats_count_every_copy_of_an_element_and_need_the_kernel_of_both_directions(links):
    both = ["grid.aperture=sysmem", "grid.direction=both", "grid.repeats=16"]
    assert rates(*both, "grid.engine=sm") == near(sum=80, read=40, write=40)
    assert [skip.reason for skip in planned(*both)[1].skips] == ["repeats is for engine=sm with direction=both"]


def test_read_and_write_go_opposite_ways_through_the_hub(links):
    links.gbps["nv in", 2] = 90
    assert rates("grid.topology=all_to_one", "grid.direction=write", span=2)["sum"] == pytest.approx(90, rel=0.01)
    assert rates("grid.topology=all_to_one", "grid.direction=read", span=2)["sum"] == pytest.approx(360, rel=0.01)
    assert rates("grid.topology=one_to_all", "grid.direction=read", span=2)["sum"] == pytest.approx(90, rel=0.01)


def test_one_slow_gpu_lowers_its_own_rate_and_no_other(links):
    links.gbps["pcie in", 2] = 6
    assert rates("grid.topology=all_to_host") == near(sum=156, gpu0=50, gpu1=50, gpu2=6, gpu3=50)


def test_gpus_that_share_the_host_add_up_to_no_more_than_it_gives(links):
    links.gbps[HOST] = 120
    found = rates("grid.topology=all_to_host", "grid.direction=both")
    assert (found["sum"], found["read"], found["gpu3"], found["gpu3_write"]) == pytest.approx((120, 60, 30, 15))


def test_a_copy_that_does_not_arrive_fails_its_point(links):
    links.corrupts = True
    (outcome,) = measured("grid.topology=all_to_host").outcomes
    assert (outcome.status, outcome.timing) == ("failed", None)
    assert "failed its check" in outcome.reason


def test_vitals_are_read_only_where_asked_and_missing_is_not_zero(links):
    assert measured("grid.aperture=sysmem").vitals is None
    vitals = measured("grid.aperture=sysmem", "vitals=true").vitals
    assert (vitals.pcie_width, vitals.pcie_max_width, vitals.remapped_rows, vitals.remap_pending) == (8, 16, 3, 1)
    assert (vitals.nvlinks, vitals.nvlinks_up, vitals.nvlinks_to_switch) == (18, 12, 12)
    assert vitals.ecc_uncorrected is None
    assert "nvml_ecc_uncorrected" not in vitals.columns()
    assert measured("vitals=true").vitals.pcie_width is None


def test_flows_that_take_turns_on_one_engine_keep_equal_shares():
    def in_turn(shares):
        return [0.999 * each for each in accumulate(shares)]

    assert balanced([100] * 3, [100, 200, 300], in_turn) == [100] * 3


def test_balancing_keeps_the_total_and_the_best_try():
    def unruly(shares):
        return [100, 300] if shares != [8, 8] else [100, 110]

    assert balanced([8, 8], [100, 110], unruly) == [8, 8]
    assert balanced([8, 8], [1, 1000], lambda shares: [shares[0] / 8, 125 * shares[1]]) == [15, 1]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("workload=read topology=all_to_host", "topology=all_to_host is for the transfer workload"),
        ("topology=all_to_one aperture=sysmem", "topology=all_to_one needs aperture=peer"),
        ("cache_control=all", "no cold state"),
        ("mirrored=true aperture=sysmem", "only a pair"),
        # The hub holds a buffer for each of three GPUs.
        ("topology=all_to_one footprint=30GiB", "needs 30 GiB of peer memory, and 26 GiB is free"),
        ("topology=one_to_all footprint=30GiB", "needs 30 GiB of device memory, and 26 GiB is free"),
    ],
)
def test_what_cannot_run_is_skipped_with_its_reason(overrides, reason):
    _, plan = planned(*(f"grid.{each}" for each in overrides.split()))
    assert not plan.spans
    assert all(reason in skip.reason for skip in plan.skips), plan.skips[0].reason


def test_a_group_leaves_out_gpus_with_no_access_and_still_holds_them():
    node = node_of(3)
    closed = tuple(each.model_copy(update={"peer_access": 2 not in (each.accessor, each.owner)}) for each in node.links)
    _, plan = planned("grid.topology=all_to_one", node=node.model_copy(update={"links": closed}))
    first, _ = (span.sites[0] for span in plan.spans)
    assert [(route.accessor, route.owner) for route in first.routes] == [(1, 0)]
    assert len(first.uuids) == 3
    assert [skip.reason for skip in plan.skips] == ["the driver allows gpu2 no peer access"]


def test_a_hub_on_pcie_takes_no_more_peers_than_cuda_allows():
    for kind, peers in (("SYS", 8), ("NV6", 9)):
        _, plan = planned("grid.topology=all_to_one", node=node_of(10, links=(kind,)))
        assert {len(span.sites[0].routes) for span in plan.spans} == {peers}


def test_a_gpu_in_exclusive_mode_loses_its_idle_worker_and_is_waited_for(links, monkeypatch):
    sweep, plan = planned("grid.topology=gpu0-gpu1", node=node_of(exclusive=True))
    job, agent = Job.of(sweep, plan.spans[0].sites[0], plan.spans[0].points(), "."), Agent("standin", {}, [])
    idle = agent._supervisor(job.site.peer.uuid)._worker = Mock()
    agent._supervisor_for(job)
    idle.close.assert_called_once()
    refusals, retain = [(cu.CUresult.CUDA_ERROR_DEVICE_UNAVAILABLE, 0)], cu.cuDevicePrimaryCtxRetain
    monkeypatch.setattr(cu, "cuDevicePrimaryCtxRetain", lambda gpu: refusals.pop() if gpu and refusals else retain(gpu))
    assert [each.status for each in GpuBackend().run(job, lambda _: None).outcomes] == ["ok"]
    assert not refusals


def test_throttling_that_ends_before_the_readings_is_kept(links, monkeypatch):
    reasons = [pynvml.nvmlClocksEventReasonHwThermalSlowdown] * 2
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCurrentClocksEventReasons", lambda _: reasons.pop() if reasons else 0)
    assert measured("vitals=true").vitals.throttled_by == "temperature"


def test_a_transfer_is_only_timed_whatever_the_profiler():
    _, plan = planned("grid.workload=[read,transfer]", "profiler=cupti,ncu")
    profilers = [(span.curve.workload, span.curve.profiler) for span in plan.spans]
    assert [each for workload, each in profilers if workload == "transfer"] == ["none"]
    assert {each for workload, each in profilers if workload == "read"} == {"cupti", "ncu"}
