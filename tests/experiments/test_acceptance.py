"""The verdict on made-up fleets, whose faults are known."""

from dataclasses import replace
from functools import cache

import pytest
from fleets import Faults, MadeNode

from orchestrator.config.compose import compose_sweep
from orchestrator.experiments.acceptance import baseline_from, judge
from orchestrator.model.journal import Entry, Start, StoredSweep
from orchestrator.model.outcome import SHARED_GPU, Outcome
from orchestrator.planning.planner import make_plan
from orchestrator.planning.scheduler import Scheduler
from orchestrator.store.footer import Footer
from orchestrator.store.results import _record
from orchestrator.store.table import ResultsTable

NAMES = [f"n{number:02}" for number in range(64)]
BRIDGED = {gpu: {"nvlinks_to_switch": 0} for gpu in range(8)}


@cache
def sweep_of(*overrides):
    return compose_sweep(["experiment=acceptance", *overrides])[0]


def record_of(made, *overrides, change=lambda site, outcome: outcome, plan=None, remaining=0, **start):
    """`change` gives another outcome, or None for a point that did not run."""
    sweep, nodes = sweep_of(*overrides), {each.node.name: each for each in made}
    described = tuple(each.node for each in made)
    plan = plan or make_plan(sweep, described)
    first = Start(id="x", at_ms=0, cwd=".", source="measured", sweep=StoredSweep.of(sweep), nodes=described, **start)
    table = ResultsTable(first)
    for span in plan.spans:
        site = span.sites[0]
        result = nodes[site.node].run(site, span.points())
        outcomes = tuple(filter(None, (change(site, each) for each in result.outcomes)))
        table.add(Entry(at_ms=0, site=site, curves=(span.curve,), outcomes=outcomes, vitals=result.vitals))
    footer = Footer(
        version="", journal_bytes=0, start=first, remaining=remaining, counts={}, damaged_at=(), most_gpus=0
    )
    return _record(footer, [table.table()])


def failures(record):
    verdict = judge(record)
    assert verdict.passed == (not verdict.failed)
    return {node.name: node.reasons for node in verdict.failed}


def parts(reasons):
    return [reason.partition(": ")[0] for reason in reasons]


def test_each_fault_in_a_fleet_is_named_once_with_its_node_and_part():
    planted = {
        "n03": Faults(slow_gpus={5: 0.9}),
        "n10": Faults(nvlinks={2: 9}),
        "n17": Faults(pcie_width={7: 8}),
        "n24": Faults(slow_pairs={frozenset({1, 6}): 0.8}),
        "n31": Faults(gpus=(0, 1, 2, 4, 5, 6, 7)),
        "n38": Faults(host_speed=0.5),
        "n45": Faults(slow_pairs={frozenset({4, other}): 0.8 for other in range(8)}),
        "n52": Faults(slow_gpus={0: 0.9}, pcie_width={3: 8}, slow_pairs={frozenset({5, 6}): 0.5}),
    }
    made = [MadeNode(name, planted.get(name)) for name in NAMES[:-1]]

    def dies_early(site, outcome):
        return None if site.node == "n59" and not site.routes else outcome

    found = failures(record_of(made, "expect.nodes=64", change=dies_early, absent={"n63": "It did not come up."}))
    assert {name: parts(reasons) for name, reasons in found.items()} == {
        "n03": ["gpu5"],
        "n10": ["gpu2's NVLinks"],
        "n17": ["gpu7's PCIe link"],
        "n24": ["the link gpu1-gpu6"],
        "n31": ["gpu3"],
        "n38": ["the host"],
        "n45": ["gpu4's links"],
        "n52": ["gpu0", "gpu3's PCIe link", "the link gpu5-gpu6"],
        "n59": ["It could not be measured"],
        "n63": ["It could not join. It did not come up."],
    }
    assert "DRAM read is 2.79 TB/s, 11% below the 3.15 TB/s of like GPUs" in found["n03"][0]
    assert found["n10"] == ["gpu2's NVLinks: 9 of 18 are down."]
    assert "x8 under load, and can do x16" in found["n17"][0]
    assert found["n31"] == ["gpu3: missing. The node gives 7 GPUs, and like nodes have 8."]


def test_twenty_healthy_fleets_pass():
    plan = make_plan(sweep_of(), [MadeNode(name).node for name in NAMES])
    for seed in range(20):
        assert failures(record_of([MadeNode(name, seed=seed) for name in NAMES], plan=plan)) == {}


def test_sixty_four_nodes_take_as_many_rounds_as_one():
    def rounds(names):
        scheduler = Scheduler(sweep_of(), make_plan(sweep_of(), [MadeNode(name).node for name in names]).spans)
        number = 0
        while batches := [batch for name in names for batch in scheduler.take(name)]:
            number += 1
            for batch in batches:
                scheduler.finish(batch, {point.id for point in batch.points()})
        return number

    assert 18 + 14 < rounds(NAMES) == rounds(NAMES[:1]) < 70


def test_a_whole_fleet_at_half_speed_fails_against_its_hardware():
    found = failures(record_of([MadeNode(name, Faults(speed=0.5)) for name in NAMES]))
    assert list(found) == NAMES
    assert all("below its peak of 3.35 TB/s" in reasons[0] for reasons in found.values())


@pytest.mark.parametrize(
    ("faults", "reason"),
    [
        (Faults(nvlinks={2: 17}), "gpu2's NVLinks: 1 of 18 is down."),
        (Faults(nvlinks={2: 9}, vitals=BRIDGED), "gpu2's NVLinks: 9 of 18 are down."),
        (Faults(nvlinks={2: 0}), "gpu2's NVLinks: 18 of 18 are down."),
        (Faults(nvlinks={6: 0, 7: 0}, vitals=BRIDGED), None),
        (Faults(vitals={1: {"ecc_uncorrected": 2}}), "gpu1: 2 uncorrected ECC errors since the driver was loaded."),
        (Faults(vitals={1: {"remap_failed": 1}}), "gpu1: a row of its memory could not be remapped."),
        (Faults(vitals={1: {"remap_pending": 1}}), "gpu1: a bad row of its memory is in use until the GPU is reset."),
        (Faults(vitals={1: {"throttled_by": "temperature"}}), "gpu1: it was throttled (temperature)."),
        (Faults(vitals={1: {"max_sm_clock_mhz": 4000}}), "gpu1: its SMs ran at no more than 1,980 of 4,000 MHz."),
        (
            Faults(vitals={1: {"pcie_max_generation": 6}}),
            "gpu1's PCIe link: it runs at generation 5 under load, and can do generation 6.",
        ),
        (Faults(vitals={1: {"power_capped": 1, "ecc_corrected": 7, "remapped_rows": 3}}), None),
        (Faults(nvlinks=dict.fromkeys(range(8), 12), vitals=BRIDGED), None),
    ],
)
def test_nvml_alone_can_fail_a_lone_node(faults, reason):
    assert failures(record_of([MadeNode("a", faults)])) == ({"a": [reason]} if reason else {})


def test_a_dead_bridge_shows_beside_like_nodes_and_no_nvlink_at_all_is_noted():
    dead = MadeNode("a", Faults(nvlinks={6: 0, 7: 0}, vitals=BRIDGED))
    found = failures(record_of([dead, MadeNode("b", Faults(vitals=BRIDGED))]))
    assert {name: parts(each) for name, each in found.items()} == {"a": ["gpu6's NVLinks", "gpu7's NVLinks"]}
    verdict = judge(record_of([MadeNode("a", Faults(nvlinks=dict.fromkeys(range(8), 0)))]))
    assert verdict.passed
    assert "8 GPUs have no NVLink up" in verdict.findings[-1].summary


def test_pcie_pairs_that_all_crawl_fail():
    crawling = {frozenset({a, b}): 0.02 for a in range(8) for b in range(8)}
    made = MadeNode("a", Faults(nvlinks=dict.fromkeys(range(8), 0), slow_pairs=crawling))
    assert parts(failures(record_of([made]))["a"]) == ["the links between its GPUs"]


def test_a_faulty_majority_does_not_set_the_standard():
    most_slow = MadeNode("a", Faults(slow_gpus=dict.fromkeys(range(5), 0.8)))
    assert parts(failures(record_of([most_slow]))["a"]) == [f"gpu{index}" for index in range(5)]
    seven = Faults(gpus=tuple(range(7)))
    assert list(failures(record_of([MadeNode("a"), MadeNode("b", seven), MadeNode("c", seven)]))) == ["b", "c"]


def with_gpu(made, index, **fields):
    gpus = tuple(gpu.model_copy(update=fields) if gpu.index == index else gpu for gpu in made.node.gpus)
    made.node = made.node.model_copy(update={"gpus": gpus})
    return made


def test_a_narrow_slot_passes_only_where_like_nodes_have_it_too():
    def narrow(name):
        faults = Faults(pcie_width={3: 8}, vitals={3: {"pcie_max_width": 8}})
        return with_gpu(MadeNode(name, faults), 3, pcie_peak_gbps=31.5)

    assert failures(record_of([narrow("a"), narrow("b")])) == {}
    assert parts(failures(record_of([narrow("a"), MadeNode("b")]))["a"]) == ["gpu3's PCIe link"]


def test_a_slice_is_no_gpu_and_readings_that_nvml_withholds_are_noted():
    assert "under MIG" in failures(record_of([with_gpu(MadeNode("a", Faults(gpus=(0,))), 0, mig=True)]))["a"][0]
    verdict = judge(record_of([MadeNode("a", Faults(vitals={2: {"ecc_uncorrected": None}}))]))
    assert verdict.findings[-1].summary == "Not judged, since NVML gave no reading on some GPUs: ECC errors."


def test_of_two_gpus_the_slower_is_at_fault():
    assert parts(failures(record_of([MadeNode("a", Faults(gpus=(0, 1), slow_gpus={0: 0.88}))]))["a"]) == ["gpu0"]


def test_a_fabric_that_is_slow_throughout_is_one_fault():
    slow = Faults(slow_pairs={frozenset({a, b}): 0.5 for a in range(8) for b in range(8)})
    assert parts(failures(record_of([MadeNode("a", slow)]))["a"]) == ["the links between its GPUs"]


def test_a_baseline_shows_what_the_fleet_and_the_peak_cannot():
    before = baseline_from(record_of([MadeNode("old")]))
    slower = [MadeNode("a", Faults(speed=0.9))]
    assert failures(record_of(slower)) == {}
    assert "below the baseline's 3.1" in failures(record_of(slower, baseline=before))["a"][0]
    assert failures(record_of([MadeNode("a", seed=1)], baseline=before)) == {}


def test_a_gpu_that_cannot_be_measured_is_named_and_not_its_pairs():
    def involves(site):
        return 4 in [gpu.index for gpu in site.gpus.values()]

    def fails(site, outcome):
        failed = Outcome(curve=outcome.curve, footprint=outcome.footprint, status="failed", reason="It hung.")
        return failed if involves(site) else outcome

    assert parts(failures(record_of([MadeNode("a")], change=fails))["a"]) == ["gpu4"]
    (reason,) = failures(record_of([MadeNode("a")], change=lambda site, each: None if involves(site) else each))["a"]
    assert reason == "gpu4: it could not be measured, so 55 of the node's 202 measurements did not run."


def test_a_slow_figure_says_when_another_process_was_there():
    def shared(site, outcome):
        return outcome.model_copy(update={"warnings": (SHARED_GPU,)})

    (reason,) = failures(record_of([MadeNode("a", Faults(slow_gpus={1: 0.5}))], change=shared))["a"]
    assert "with another process on the GPU" in reason


@pytest.mark.parametrize(
    ("expect", "failing"),
    [
        ("expect.nodes=2", []),
        ("expect.nodes=4", ["2 missing nodes"]),
        ("expect.nodes=[a,b.example,c]", ["c"]),
        ("expect.gpus_per_node=3", ["a", "b"]),
    ],
)
def test_what_is_expected_must_be_there(expect, failing):
    made = [MadeNode(name, Faults(gpus=(0, 1))) for name in "ab"]
    assert list(failures(record_of(made, expect))) == failing


def test_a_lost_gpu_an_unfinished_sweep_and_a_recording_do_not_pass():
    made = MadeNode("a", Faults(gpus=(0,)))
    record = record_of([made])
    assert failures(record) == {}
    assert list(failures(replace(record, remaining=5))) == ["the rest"]
    assert "recording" in failures(replace(record, source="recorded"))["a"][0]
    lost = made.node.model_copy(update={"unusable_gpus": {"gpu1": "NVML cannot reach it."}})
    assert failures(replace(record, nodes=(lost,))) == {"a": ["gpu1: NVML cannot reach it."]}
