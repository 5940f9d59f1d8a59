"""The atlas finds what was planted in a simulated GPU, or says that it cannot."""

from dataclasses import replace
from functools import cache

import pytest
from atlases import searched
from simulated_gpu import KIB, MIB, Cache, Model

from orchestrator.experiments.atlas.edges import find_edge
from orchestrator.experiments.atlas.knees import knees_of
from orchestrator.experiments.atlas.probe_rows import UnknownError

OTHER_LINES = Model(
    l1=Cache(88 * KIB, 64, 64, 40, ways=8),
    texture=Cache(24 * KIB, 256, 32, 70),
    constant_l1=Cache(4 * KIB, 32, 32, 20),
    constant_l15=Cache(32 * KIB, 128, 128, 80, ways=8),
    partition=Cache(2 * MIB, 256, 32, 190, ways=16),
    carve_outs_kib=(8, 32, 64),
    tlb=(48 * MIB, 40),
    conflict_cycles=3,
)
ONE_PARTITION = Model(
    partitions=1, partition=Cache(5 * MIB, 64, 32, 200, ways=16), compute_capability=75, carve_outs_kib=(0, 8, 32, 64)
)
AT_RANDOM = Model(
    l1=Cache(120 * KIB, 128, 32, 30, is_lru=False),
    partitions=1,
    partition=Cache(4 * MIB, 128, 64, 210, ways=16, is_lru=False),
)
SOUND = {
    "plain": Model(),
    "other lines": OTHER_LINES,
    "one partition": ONE_PARTITION,
    "random eviction": AT_RANDOM,
    "a little noise": Model(noise=0.003),
}
atlas_of = cache(searched)


def planted(model):
    """Each with the share by which it may be off, unless its stated range holds the value."""
    caches = {
        "l1": model.l1,
        "readonly": model.l1,
        "texture": model.texture or model.l1,
        "constant_l1": model.constant_l1,
        "constant_l15": model.constant_l15,
        "l2": replace(model.partition, size=model.partitions * model.partition.size),
    }
    values = {}
    for part, each in caches.items():
        values |= {(part, "fetch_bytes"): (each.fetch, 0), (part, "latency_cycles"): (each.cycles, 0.05)}
        if part != "constant_l15" or each.size < 64 * KIB:
            size_off = 0.05 if each.is_lru else 0.12
            values |= {(part, "size_bytes"): (each.size, size_off), (part, "line_bytes"): (each.line, 0)}
    return values | {
        ("l1", "miss_penalty_cycles"): (model.partition.cycles - model.l1.cycles, 0.05),
        ("constant_l1", "miss_penalty_cycles"): (model.constant_l15.cycles - model.constant_l1.cycles, 0.1),
        ("l2", "miss_penalty_cycles"): (model.dram_cycles - model.partition.cycles, 0.1),
        ("l2", "partitions"): (model.partitions, 0),
        ("l2", "read_gbps"): (dict(model.gbps)["l2"], 0.1),
        ("dram", "latency_cycles"): (model.dram_cycles, 0.05),
        ("dram", "fetch_bytes"): (model.partition.fetch, 0),
        ("dram", "tlb_reach_bytes"): (model.tlb[0], 0.1),
        ("dram", "tlb_miss_cycles"): (model.tlb[1], 0.25),
        ("dram", "in_flight_bytes"): (0.9 * dict(model.gbps)["device"] * model.dram_cycles / 2, 0.2),
        ("shared", "bank_conflict_cycles"): (model.conflict_cycles, 0.1),
        ("shared", "bank_row_bytes"): (128, 0),
    }


def wrong_and_unknown(model):
    figures = atlas_of(model)[0]
    found = {key: (figures[key[0]][key[1]], value, off) for key, (value, off) in planted(model).items()}
    wrong = {
        key: (each.value, value)
        for key, (each, value, off) in found.items()
        if each.value is not None and abs(each.value / value - 1) > off and not each.low <= value <= each.high
    }
    return wrong, {key: each.reason for key, (each, _, _) in found.items() if each.value is None}


@pytest.mark.parametrize("name", SOUND)
def test_every_planted_value_is_found(name):
    figures = atlas_of(SOUND[name])[0]
    found = {(part, figure): figures[part][figure].value for part, figure in planted(SOUND[name])}
    assert found == {key: pytest.approx(value, rel=off) for key, (value, off) in planted(SOUND[name]).items()}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("noise", "disturbed_share"), [(0.01, 0), (0.03, 0), (0.1, 0), (0.002, 0.05)])
def test_under_noise_a_figure_is_right_or_says_why_it_is_unknown(noise, disturbed_share, seed):
    wrong, unknown = wrong_and_unknown(Model(noise=noise, disturbed_share=disturbed_share, seed=seed))
    assert wrong == {}
    assert all(unknown.values())


def test_a_cache_that_no_chain_fills_has_only_a_lower_bound():
    constant = atlas_of(Model())[0]["constant_l15"]
    assert (constant["size_bytes"].value, constant["size_bytes"].low) == (None, 64 * KIB)
    assert (constant["line_bytes"].value, constant["line_bytes"].low) == (None, None)
    assert "all the constant memory" in constant["line_bytes"].reason


def test_a_texture_cache_of_its_own_is_told_from_one_that_is_part_of_l1():
    joined, apart = (atlas_of(model)[0] for model in (Model(), OTHER_LINES))
    assert joined["l1"]["one_store_with"].value == ["readonly", "texture", "shared"]
    assert apart["l1"]["one_store_with"].value == ["readonly", "shared"]
    assert apart["texture"]["one_store_with"].value == joined["constant_l1"]["one_store_with"].value == []


@pytest.mark.parametrize("name", ["plain", "other lines", "one partition", "a little noise"])
def test_each_carve_out_is_found_with_the_l1_that_it_leaves(name):
    model = SOUND[name]
    table = atlas_of(model)[0]["l1"]["size_by_carve_out"].value
    reserved, least = model.compute_capability >= 80, model.carve_outs_kib[0]
    assert [row["most_shared_bytes"] // KIB + reserved for row in table] == list(model.carve_outs_kib)
    sizes = [model.l1.size - (each - least) * KIB for each in model.carve_outs_kib]
    assert [row["size_bytes"] for row in table] == pytest.approx(sizes, rel=0.04)


def test_the_map_puts_each_sm_into_its_partition():
    model = Model(noise=0.003)
    l2 = atlas_of(model)[0]["l2"]
    assert [row["partition"] for row in l2["sm_map"].value] == [model.is_far(sm) for sm in range(model.sms)]
    assert l2["far_latency_cycles"].value == pytest.approx(model.far_cycles, rel=0.02)
    alone = atlas_of(ONE_PARTITION)[0]["l2"]
    assert {row["partition"] for row in alone["sm_map"].value} == {0}
    assert (alone["far_latency_cycles"].value, alone["far_latency_cycles"].applies) == (None, False)


def test_what_an_older_gpu_lacks_is_null_with_the_reason():
    figures = atlas_of(ONE_PARTITION)[0]
    assert "need compute capability 9.0" in figures["l2"]["tma_read_gbps"].reason
    assert "need compute capability 9.0" in figures["shared"]["cluster_latency_cycles"].reason
    assert "needs compute capability 8.0" in figures["dram"]["cp_async_read_gbps"].reason
    assert "need compute capability 8.0" in figures["l2"]["evict_last_speedup"].reason


def test_without_counters_every_figure_has_its_method_plot_and_uncertainty():
    figures, _, rounds = atlas_of(Model())
    known = {
        (part, name): each for part, own in figures.items() for name, each in own.items() if each.value is not None
    }
    assert all(each.method and not each.counted for each in known.values())
    assert [key for key, each in known.items() if not each.plot] == [("dram", "size_bytes")]
    numbers = [each for each in known.values() if each.number is not None]
    assert all(each.low <= each.number <= each.high for each in numbers)
    assert rounds <= 16


def test_an_edge_is_searched_for_and_one_outlier_does_not_move_it():
    asked = []

    def measure(values):
        asked.extend(values)
        return [100 * (each > 700_000 or each == min(asked)) for each in values]

    edge = find_edge(measure, {1000: 0, 10**9: 100}, 50, 0.01, round)
    assert edge.inside <= 700_000 < edge.past <= 1.01 * edge.inside
    assert len(asked) <= 25


def test_a_search_for_a_rate_goes_past_a_point_that_was_disturbed():
    def measure(amounts):
        return [min(50, each / 1400) for each in amounts]

    seen = {14_000: 10, 56_000: 40, 112_000: 39, 224_000: 50}
    edge = find_edge(measure, seen, 45, 0.15, round, is_rate=True)
    assert edge.inside <= 63_000 < edge.past < 70_000


@pytest.mark.parametrize(("fetch", "reason"), [(8, "takes as long"), (96, "no power of two"), (4096, "still rises")])
def test_a_fetch_that_the_spacings_cannot_show_is_unknown(fetch, reason):
    with pytest.raises(UnknownError, match=reason):
        knees_of({2**power: 30 + 200 * min(1, 2**power / fetch) for power in range(3, 11)}, 1)
