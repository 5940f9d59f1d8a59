import random
import re

import pytest
from made_sweeps import reviewed
from recorded import recorded_folder, recorded_record
from synthetic import KIB, MIB, MODEL, by_rule, geometric, only, record_of, row

from orchestrator.analysis.levels import cache_levels
from orchestrator.model.counters import DRAM_READ_BYTES, L1_HITS, L1_LOADS, L2_HITS, L2_READS

ONE_L2 = {128 * KIB: 30, 40 * MIB: 220, float("inf"): 500}
TWO_L2 = {128 * KIB: 30, 20 * MIB: 200, 40 * MIB: 400, float("inf"): 560}


def curve(steps, first=16 * KIB, last=256 * MIB, points=120, noise=0.0, seed=0, **columns):
    scatter = random.Random(seed)
    return [
        row("chase", size, cycles=cycles * scatter.gauss(1, noise), **columns)
        for size in geometric(first, last, points)
        for cycles in [next(cycles for end, cycles in steps.items() if size <= end)]
    ]


def levels_of(rows):
    return {level.name: level for level in cache_levels(record_of(rows)).get(MODEL, [])}


def test_the_recorded_gpu_has_four_levels_of_the_known_sizes():
    ((l1, near, far, dram),) = cache_levels(recorded_record("experiment=hierarchy")).values()
    assert [level.name for level in (l1, near, far, dram)] == ["L1", "near L2", "far L2", "DRAM"]
    assert 200 * KIB <= l1.end_bytes <= 256 * KIB
    assert 22 * MIB <= near.end_bytes <= 32 * MIB
    assert 45 * MIB <= far.end_bytes <= 64 * MIB
    assert dram.end_bytes is None
    assert [level.latency_cycles for level in (l1, near, far, dram)] == pytest.approx([32, 280, 523, 680], rel=0.08)
    assert [level.bandwidth_gbps for level in (l1, near, dram)] == pytest.approx([32_000, 7_700, 3_200], rel=0.12)


def test_the_slope_after_l1_is_no_level_even_without_refinement():
    (levels,) = cache_levels(recorded_record("experiment=hierarchy", "refine=false")).values()
    assert [level.name for level in levels] == ["L1", "near L2", "far L2", "DRAM"]


@pytest.mark.parametrize("noise", [0, 0.01, 0.03])
@pytest.mark.parametrize("points", [60, 400])
@pytest.mark.parametrize(
    ("steps", "names"), [(ONE_L2, ["L1", "L2", "DRAM"]), (TWO_L2, ["L1", "near L2", "far L2", "DRAM"])]
)
def test_steps_are_found_through_noise(steps, names, points, noise):
    for seed in range(3):
        levels = levels_of(curve(steps, points=points, noise=noise, seed=seed))
        assert list(levels) == names
        assert [level.latency_cycles for level in levels.values()] == pytest.approx(list(steps.values()), rel=0.05)
        for level, end in zip(list(levels.values())[:-1], steps, strict=False):
            assert end / 1.4 <= level.end_bytes <= end


@pytest.mark.parametrize(
    ("first", "last", "names"),
    [
        (1 * MIB, 256 * MIB, ["L2", "DRAM"]),
        (16 * KIB, 16 * MIB, ["L1", "L2"]),
        (16 * KIB, 100 * KIB, ["L1"]),
        (1 * MIB, 16 * MIB, ["L2"]),
        (64 * MIB, 256 * MIB, ["DRAM"]),
    ],
)
def test_a_partial_range_names_only_what_it_covers(first, last, names):
    levels = levels_of(curve(ONE_L2, first, last, points=30))
    assert list(levels) == names
    assert levels[names[-1]].end_bytes is None


def test_loads_that_skip_l1_show_no_l1():
    assert list(levels_of(curve({40 * MIB: 220, float("inf"): 500}, load="cg"))) == ["L2", "DRAM"]


def test_one_spike_is_no_step():
    rows = curve(ONE_L2)
    rows[60]["latency_cycles"] *= 2
    levels = levels_of(rows)
    assert list(levels) == ["L1", "L2", "DRAM"]
    assert levels["L2"].end_bytes > 35 * MIB


def test_a_later_rise_from_address_translation_is_no_cache():
    steps = {128 * KIB: 30, 40 * MIB: 220, 2048 * MIB: 500, float("inf"): 900}
    levels = levels_of(curve(steps, last=8192 * MIB))
    assert list(levels) == ["L1", "L2", "DRAM"]
    assert levels["DRAM"].latency_cycles == 500


@pytest.mark.parametrize("columns", [{"cache_control": "all"}, {"aperture": "sysmem"}, {"access": "atomic"}])
def test_other_curves_give_no_levels(columns):
    assert levels_of(curve(ONE_L2, **columns)) == {}


def served(size, gbps, l1=0.0, near=0.0, dram=0.0, **columns):
    """A read whose bytes come in these shares from L1, the near half of L2 and DRAM, and else from the far half."""
    sectors = size / 32
    counters = {L1_LOADS: 1, L1_HITS: l1, L2_READS: 1 - l1, L2_HITS: near, DRAM_READ_BYTES: 32 * dram}
    return row("read", size, gbps=gbps, **{name: share * sectors for name, share in counters.items()}, **columns)


def test_a_levels_bandwidth_comes_only_from_reads_that_it_served():
    reads = [
        served(8 * MIB, 30_000, l1=0.97, near=0.03, load="ca"),
        served(30 * MIB, 20_000, l1=0.7, near=0.3, load="ca"),
        served(16 * MIB, 7000, near=1),
        served(24 * MIB, 7800, near=0.5),
        served(60 * MIB, 3600, near=0.1, dram=0.9),
        served(200 * MIB, 3000, dram=1),
        served(12 * MIB, 9000, near=1, cache_state="edge"),
        served(13 * MIB, 9000, near=1, failed_checks="expected-count: off"),
        served(14 * MIB, 9000, near=1, timed="steady"),
        row("read", 15 * MIB, gbps=9000),
    ]
    found = {name: level.bandwidth_gbps for name, level in levels_of(curve(TWO_L2) + reads).items()}
    assert found == {"L1": 30_000, "near L2": 7000, "far L2": None, "DRAM": 3000}


def test_an_end_between_distant_footprints_is_a_range_everywhere(tmp_path):
    folder = reviewed(recorded_folder(tmp_path, "grid.footprint=64KiB..256MiB"))
    for name in ("summary.md", "report.html", "plots/speed.svg", "findings.json"):
        text = (folder.path / name).read_text()
        assert "128-256 KiB" in text
        assert not re.search(r"L1(:| \|| ends at) 128 KiB", text)


def test_bandwidth_is_missing_without_reads():
    assert {level.bandwidth_gbps for level in levels_of(curve(ONE_L2)).values()} == {None}


def test_one_odd_gpu_does_not_speak_for_its_model():
    slow = {end: 2 * cycles for end, cycles in ONE_L2.items()}
    rows = [each for gpu, steps in enumerate((slow, ONE_L2, ONE_L2)) for each in curve(steps, topology="each", gpu=gpu)]
    assert levels_of(rows)["L2"].latency_cycles == 220


def test_each_model_gets_its_own_levels_and_verdict():
    record = record_of([*curve(ONE_L2, gpu_model="old"), *curve(TWO_L2, gpu_model="new")], "hierarchy")
    assert {model: len(levels) for model, levels in cache_levels(record).items()} == {"old": 3, "new": 4}
    assert by_rule(record)["cache-levels"].summary.startswith("old: L1 ends at")
    assert by_rule(record)["l2-halves"].summary.startswith("new: ")


def test_the_verdict_quotes_the_levels():
    found = by_rule(recorded_record("experiment=hierarchy"))
    assert all(word in found["cache-levels"].summary for word in ("L1 ends at 2", "near L2", "far L2", "TB/s"))
    assert found["level-bandwidth"].level == "answer"
    assert found["l2-halves"].level == "note"
    assert "unseen-levels" not in found


def test_one_l2_level_has_no_halves():
    assert "l2-halves" not in by_rule(record_of(curve(ONE_L2), "hierarchy"))


def test_a_coarse_curve_gives_ranges_and_admits_what_it_may_have_missed():
    found = by_rule(record_of(curve(TWO_L2, first=24 * KIB, last=384 * MIB, points=15), "hierarchy"))
    assert "L1 ends at 96-192 KiB" in found["cache-levels"].summary
    assert found["l2-halves"].level == "inconclusive"


def test_a_level_outside_the_range_is_named_as_unseen():
    found = by_rule(record_of(curve(ONE_L2, first=MIB), "hierarchy"))
    assert found["unseen-levels"].summary.endswith("no plateau for L1.")
    assert found["level-bandwidth"].level == "inconclusive"


@pytest.mark.parametrize("query", ["workload == 'read'", "2e6 < footprint < 16e6"])
def test_without_a_step_in_latency_the_hierarchy_is_inconclusive(query):
    verdict = by_rule(only(recorded_record("experiment=hierarchy"), query))["cache-levels"]
    assert verdict.level == "inconclusive"
    assert "grid.workload=[chase,read]" in verdict.fix
