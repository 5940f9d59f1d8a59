"""Checks and limits where NVLink bypasses L2, L2 keeps sysmem, or a chip counts otherwise. No number was measured."""

import pytest
from counted_rows import moving, own_record, own_row
from standin import make_node
from synthetic import MIB, by_rule

from orchestrator.analysis.checks import failed_checks
from orchestrator.analysis.serving import levels_serving
from orchestrator.model.counters import (
    DRAM_READ_BYTES,
    L1_LOADS,
    L1_MISSES,
    L2_DEVICE,
    L2_HITS,
    L2_MISSES,
    L2_READS,
    L2_SECTORS,
    L2_WRITES,
    NVLINK_BYTES,
    lookup,
)
from orchestrator.model.hardware import Link, Site
from orchestrator.model.outcome import Outcome, Timing

GPU = make_node(pcie_peak_gbps=63).gpus[0]
SECTORS = MIB // 32
NVLINK_READ = moving() | {L1_LOADS: 8 * SECTORS, L1_MISSES: 8 * SECTORS}
NVLINK = {"aperture": "peer", "link": "NV18", "peer_gpu": 1}


def failed(counters, link=None, footprint=8 * MIB, us=10, **declared):
    site = Site(node="n", gpus={"accessor": GPU}, link=link and Link(accessor=0, owner=1, kind=link))
    outcome = Outcome(curve="c", footprint=footprint, counters=counters, timing=Timing(time_ns=1000 * us), **declared)
    return {check.rule for check in failed_checks(outcome, site)}


def test_l2_need_not_see_what_crosses_nvlink():
    write = {"bytes_moved": 8 * MIB, "expected": {L2_WRITES: 8 * SECTORS}}
    assert failed(moving(), "NV18", **write) == set()
    assert failed(moving(), "PIX", **write) == {"expected-count", "claimed-bytes"}
    assert failed(moving(0, 4, peer=4), "NV18", **write) == {"expected-count", "claimed-bytes"}
    assert failed(NVLINK_READ, "NV18", expected={L1_LOADS: 9 * SECTORS}) == {"expected-count"}


@pytest.mark.parametrize(
    ("counters", "footprint", "rules"),
    [
        (moving(8, sysmem=8, misses=0), 8, set()),
        (moving(8, sysmem=8, misses=8), 8, {"link-limit"}),
        (moving(0, 8, sysmem=8), 8, {"link-limit"}),  # Stores count as hits wherever they go.
        ({}, 8, set()),
        ({}, 200, {"link-limit"}),
    ],
)
def test_sysmem_may_outrun_pcie_only_if_l2_may_have_served_it(counters, footprint, rules):
    assert failed(counters, footprint=footprint * MIB, link_bytes={"sysmem": footprint * MIB}) == rules


def test_sysmem_that_hits_l2_is_served_by_l2():
    row = own_row(120, moving(800, sysmem=800, misses=1))
    assert (row["serving_level"], row["limited_by"], round(row["sysmem_ceiling_pct"])) == ("L2", "L2", 17)


def test_sysmem_loads_are_not_put_down_to_a_peer():
    verdict = by_rule(own_record([own_row(200, moving(8, sysmem=8, misses=8))], "load_paths"))["load-paths"]
    assert verdict.summary.endswith("are served 100% by sysmem.")


@pytest.mark.parametrize("link_counters", [{}, dict.fromkeys(NVLINK_BYTES, 0), dict.fromkeys(NVLINK_BYTES, -64)])
def test_peer_reads_that_no_counter_saw_are_not_said_to_hit_l2(link_counters):
    copy = moving(0, 8) | {L1_LOADS: 8 * SECTORS, L1_MISSES: 8 * SECTORS} | link_counters
    row = own_row(100, copy, allocated_bytes=8 * MIB, **NVLINK)
    assert not any("is cached in L2" in each.summary for each in by_rule(own_record([row], "peer_caching")).values())


def test_stores_that_only_nvlink_saw_are_the_kernels_bytes():
    row = own_row(100, moving() | {NVLINK_BYTES[1]: 8 * MIB}, bytes_moved=8 * MIB, **NVLINK)
    assert (row["serving_level"], row["asked_bytes_pct"]) == ("peer", 100)


def test_a_few_odd_sectors_in_one_of_blackwells_caches_weigh_as_they_would_in_one_l2():
    odd = {f"sys{L2_SECTORS}": 32, f"sys{L2_HITS}": 0, f"sys{L2_MISSES}": 0}
    assert failed(moving(8) | odd) == set()
    assert failed(moving() | odd) == {"hits-plus-misses"}


def test_only_beside_a_second_l2_is_the_total_that_of_device_memory():
    assert lookup({L2_SECTORS: 5, f"sys{L2_SECTORS}": 2}, L2_DEVICE) == 5
    in_a_fleet_with_blackwell = {L2_SECTORS: 5, f"sys{L2_SECTORS}": None}
    assert [lookup(in_a_fleet_with_blackwell, name) for name in (L2_SECTORS, L2_DEVICE, L2_READS)] == [5, None, None]


@pytest.mark.parametrize(
    ("size", "misses", "levels"), [(8, 0, {"L2", "near L2"}), (400, 400, {"DRAM"}), (40, 40, set()), (400, 200, set())]
)
def test_without_dram_counters_a_reads_level_is_known_only_at_the_extremes(size, misses, levels):
    counts = moving(size, sysmem=size, misses=misses) | {DRAM_READ_BYTES: None}
    assert levels_serving(own_row(100, counts, footprint=size * MIB, bytes_moved=size * MIB), GPU) == levels
