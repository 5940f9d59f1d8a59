"""Each rule on the recording, where it must fire, and on an altered copy, where it must say otherwise."""

import dataclasses
import math
import random
import shlex

import pytest
from recorded import recorded_record
from synthetic import MIB, altered, by_rule, only, record_of, row

from orchestrator.config.compose import compose_sweep
from orchestrator.findings.summary import findings_of
from orchestrator.model.counters import DRAM_READ_BYTES, DRAM_WRITE_BYTES, L2_HITS, L2_MISSES, L2_READS
from orchestrator.model.rows import FailedCheck, check_columns

EXPERIMENTS = ("hierarchy", "sysmem_caching", "store_hits", "load_paths", "counter_consistency", "profiler_audit")
QUESTIONS = (*EXPERIMENTS, "peer_caching")
WARM_REPLAY = "profiler == 'ncu_kernel_replay' and cache_control == 'none'"


def recorded(experiment):
    return recorded_record(f"experiment={experiment}")


def asking(record, *questions):
    return dataclasses.replace(record, sweep=record.sweep.model_copy(update={"questions": questions}))


def timing_only(record):
    counters = [name for name in record.results if "__" in name or name.endswith("_hit_pct")]
    frame = record.results.assign(**dict.fromkeys(counters, math.nan), profiler="none", **check_columns([]))
    return dataclasses.replace(record, results=frame)


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_a_shipped_experiment_settles_its_question_in_one_line(experiment):
    findings = findings_of(recorded(experiment))
    assert findings[0].level == "answer"
    assert len(findings[0].summary) <= 160
    assert findings[0].evidence
    assert [finding.summary for finding in findings if finding.level == "inconclusive"] == []


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_any_question_of_any_part_of_a_sweep_is_answered_or_inconclusive(experiment):
    record, chance = asking(recorded(experiment), *QUESTIONS), random.Random(1)
    measures = [name for name in record.results if record.results[name].dtype == float]
    for seed in range(12):
        frame = record.results.sample(frac=chance.choice((0.1, 0.5, 0.9)), random_state=seed)
        frame = frame.assign(**{name: chance.choice((math.nan, 0.0)) for name in chance.sample(measures, seed)})
        findings = findings_of(dataclasses.replace(record, results=frame))
        assert len(findings) >= len(QUESTIONS)
        for finding in findings:
            assert not {"nan", "None", "inf"} & set(finding.summary.replace("%", " ").split())
            assert finding.level != "inconclusive" or finding.fix


def test_what_an_inconclusive_finding_says_to_add_is_valid_config():
    findings = findings_of(record_of([row("write", MIB, gbps=100)], *QUESTIONS))
    assert {finding.level for finding in findings} == {"inconclusive"}
    for fix in {finding.fix for finding in findings}:
        overrides = [word.rstrip(".,") for word in shlex.split(fix) if "=" in word]
        sweep, _ = compose_sweep(overrides, None)
        assert sweep.overrides == tuple(overrides)


def test_sysmem_is_cached_in_l1_alone():
    found = by_rule(recorded("sysmem_caching"))
    assert found["sysmem-loads"].summary.startswith("Sysmem is cached in L1 but not in L2")
    assert "not served by L2" in found["sysmem-atomics"].summary
    assert "although" in found["sysmem-atomics"].summary
    assert "4 sector hits but 1 request miss" in found["sysmem-writes"].summary


def test_times_alone_settle_sysmem_loads_and_atomics():
    found = by_rule(timing_only(recorded("sysmem_caching")))
    assert "L1 but not in L2" in found["sysmem-loads"].summary
    assert "hits" not in found["sysmem-atomics"].summary
    assert found["sysmem-writes"].level == "inconclusive"


def test_sysmem_that_behaves_like_device_memory_is_cached_in_both():
    record = recorded("sysmem_caching")
    device = record.results.query("aperture == 'device'")
    rows = [*device.to_dict("records"), *device.assign(aperture="sysmem").to_dict("records")]
    found = by_rule(dataclasses.replace(record, results=type(device)(rows)))
    assert "both L1 and L2" in found["sysmem-loads"].summary
    assert "as fast as L2 hits" in found["sysmem-atomics"].summary
    assert "4 sector hits and 0 request misses" in found["sysmem-writes"].summary


def test_sysmem_that_no_load_speeds_up_is_cached_in_neither():
    columns = {"aperture": "sysmem", "loops": 16, "l1_hit_pct": 0, "l2_hit_pct": 0}
    rows = [row("read", MIB, gbps=12, load=load, **columns) for load in ("ca", "cg")]
    assert "neither L1 nor L2" in findings_of(record_of(rows, "sysmem_caching"))[0].summary


def test_counters_that_contradict_the_times_settle_nothing():
    record = altered(recorded("sysmem_caching"), "aperture == 'sysmem'", {"l2_hit_pct": 100.0})
    verdict = findings_of(record)[0]
    assert verdict.level == "inconclusive"
    assert "the signs for L2 disagree" in verdict.summary


def test_stores_hit_while_they_go_to_dram():
    record = recorded("store_hits")
    found, gpu = by_rule(record), record.nodes[0].gpus[0]
    assert "does not mean that the data stayed" in found["store-hits"].summary
    assert found["store-hits"].evidence["dram_write_bytes"] > 0.8 * found["store-hits"].evidence["footprint"]
    assert 0.2 * gpu.l2_bytes < found["write-back"].evidence["unwritten_bytes"] <= gpu.l2_bytes
    assert found["percent-of-peak"].evidence["dram_peak_gbps"] == pytest.approx(gpu.dram_peak_gbps, rel=0.02)
    assert found["percent-of-peak"].evidence["l2_peak_gbps"] > 2 * gpu.dram_peak_gbps


def test_stores_that_miss_are_not_said_to_hit():
    record = altered(recorded("store_hits"), "footprint > 0", {"l2_write_hit_pct": 12.0})
    summary = findings_of(record)[0].summary
    assert "12%" in summary
    assert "does not mean" not in summary


def test_stores_that_fit_in_l2_settle_nothing():
    found = by_rule(only(recorded("store_hits"), "footprint < 6e6"))
    assert {found[rule].level for rule in ("store-hits", "write-back", "percent-of-peak")} == {"inconclusive"}


def test_counters_are_read_under_blackwells_spelling():
    record = recorded("store_hits")
    renamed = record.results.rename(columns={DRAM_WRITE_BYTES: "dram__bytes_op_write.sum"})
    assert findings_of(dataclasses.replace(record, results=renamed)) == findings_of(record)


@pytest.mark.parametrize("prepare", [lambda record: record, timing_only])
def test_each_load_has_its_cache(prepare):
    summary = findings_of(prepare(recorded("load_paths")))[0].summary
    assert "ca and nc loads are served by L1" in summary
    assert "cg and volatile loads skip L1" in summary


def test_a_gpu_whose_l1_keeps_only_nc_loads():
    speeds = {"ca": (500, 0), "cg": (500, 0), "nc": (2000, 93)}
    rows = [
        row("read", MIB, gbps=gbps, load=load, loops=16, l1_hit_pct=hits, l2_hit_pct=100)
        for load, (gbps, hits) in speeds.items()
    ]
    summary = findings_of(record_of(rows, "load_paths"))[0].summary
    assert summary.startswith("Repeated nc loads are served by L1")
    assert "ca and cg loads skip L1" in summary


def test_one_loop_cannot_show_l1():
    rows = [row("read", MIB, gbps=500, load="ca", l1_hit_pct=0, l2_hit_pct=100)]
    assert findings_of(record_of(rows, "load_paths"))[0].level == "inconclusive"


def test_policies_show_in_their_counters_and_change_little():
    found = by_rule(recorded("load_paths"))
    assert found["eviction-counters"].summary.startswith("Each")
    assert "hardly changes" in found["eviction-effect"].summary
    assert "one way to L2" in found["way-to-l2"].summary


def test_policies_that_are_miscounted_or_matter():
    changes = {
        "lts__t_sectors_srcunit_tex_evict_last.sum": 0.0,
        "bandwidth_gbps": lambda rows: 2 * rows["bandwidth_gbps"],
        L2_READS: lambda rows: rows[L2_READS] / 2,
    }
    found = by_rule(altered(recorded("load_paths"), "eviction == 'last'", changes))
    assert found["eviction-counters"].summary.startswith("Not every")
    assert "evict_last 0%" in found["eviction-counters"].summary
    assert "The policy changes" in found["eviction-effect"].summary
    assert "differ" in found["way-to-l2"].summary


def test_our_counters_add_up_and_kernel_replay_does_not():
    found = by_rule(recorded("counter_consistency"))
    assert "kernel replay" in found["counters-add-up"].summary
    assert found["kernel-replay"].level == "problem"
    assert found["second-kernel"].evidence == pytest.approx({"none l2_hit_pct": 100, "all l2_hit_pct": 0}, abs=2)
    assert "also counts stores" in found["l1-misses"].summary


def replayed_as(hit_share, dram_share):
    """Warm replay of reads that fit, with these shares of them counted as hits and as read from DRAM."""
    changes = {
        L2_HITS: lambda rows: hit_share * rows[L2_READS],
        "l2_hit_pct": 100.0 * hit_share,
        L2_MISSES: 0.0,
        DRAM_READ_BYTES: lambda rows: dram_share * rows["footprint"].astype(float),
    }
    reads = only(recorded("counter_consistency"), "workload == 'read' and footprint < 1e7")
    return by_rule(altered(reads, WARM_REPLAY, changes))


def test_both_faces_of_the_replay_error_are_caught():
    assert "100% L2 hits together with" in replayed_as(1, 1)["kernel-replay"].summary
    assert "0 L2 hits and 0 misses" in replayed_as(0, 0)["kernel-replay"].summary


def test_replay_that_agrees_with_itself_is_not_blamed():
    found = replayed_as(1, 0)
    assert found["kernel-replay"].level == "note"
    assert "replay" not in found["counters-add-up"].summary
    assert "stores" not in found["l1-misses"].summary


def test_our_own_counters_are_blamed_when_they_do_not_add_up():
    changes = {L2_MISSES: lambda rows: 1.2 * rows[L2_MISSES], L2_READS: lambda rows: 2 * rows[L2_READS]}
    found = by_rule(altered(recorded("counter_consistency"), "profiler == 'cupti'", changes))
    assert found["counters-add-up"].level == "problem"
    assert found["counters-add-up"].evidence["worst_gap_pct"] == pytest.approx(20, abs=1)
    assert "differ" in found["l1-misses"].summary


def test_one_cache_control_shows_neither_a_second_kernel_nor_the_replay_error():
    found = by_rule(only(recorded("counter_consistency"), "cache_control == 'all'"))
    assert found["second-kernel"].level == found["kernel-replay"].level == "inconclusive"


def test_the_profilers_agree():
    findings = findings_of(recorded("profiler_audit"))
    assert findings[0].summary.startswith("CUPTI and ncu agree")
    assert not [each for each in findings if each.rule == "profiler-gap" and each.level == "problem"]


def test_profilers_that_disagree_on_a_small_count_of_the_kernels_own():
    changes = {L2_READS: lambda rows: 0.9 * rows[L2_READS]}
    verdict, gap, *_ = findings_of(
        altered(recorded("profiler_audit"), "profiler == 'ncu' and footprint < 1e5", changes)
    )
    assert verdict.level == gap.level == "problem"
    assert "10% (l2_reads)" in verdict.summary


def test_one_profiler_cannot_be_audited():
    assert findings_of(only(recorded("profiler_audit"), "profiler == 'ncu'"))[0].level == "inconclusive"


def test_with_no_question_a_latency_curve_still_gives_levels():
    assert findings_of(asking(recorded("hierarchy")))[0].rule == "cache-levels"


def test_with_no_question_and_no_levels_the_extremes_are_given():
    (finding,) = findings_of(record_of([row("mine", MIB, gbps=2500), row("mine", 64 * MIB, gbps=900)]))
    assert finding.summary == "Bandwidth runs from 900 GB/s (mine at 64 MiB) to 2,500 GB/s (mine at 1 MiB)."


def test_a_program_is_summarised_by_its_kernels():
    (finding,) = findings_of(record_of([row("app", None, kernel="gemm", time_ns=61_000.0)]))
    assert finding.summary == "Kernel time is 61 us (app [gemm])."


def test_a_users_own_workload_may_be_called_read():
    rows = [row("mine", MIB, gbps=100, stride=1, l1_hit_pct=50, l2_hit_pct=50) | {"workload": "read"}]
    assert {finding.level for finding in findings_of(record_of(rows, *QUESTIONS))} == {"inconclusive"}


def test_failed_checks_are_grouped_by_rule_with_their_worst_size():
    checks = [
        [FailedCheck("expected-count", "90% of it", 10)],
        [FailedCheck("expected-count", "1 of 2", -50), FailedCheck("link-limit", "too fast", 4)],
        [],
    ]
    rows = [row("read", MIB << power, gbps=100, **check_columns(each)) for power, each in enumerate(checks)]
    found = by_rule(record_of(rows))
    assert found["expected-count"].evidence == {"rows": 2, "worst_pct": 50}
    assert "2 MiB" in found["expected-count"].summary
    assert found["link-limit"].level == "problem"
    assert [finding.level for finding in findings_of(record_of(rows[2:]))] == ["answer"]


def test_a_sweep_with_no_measured_point_says_why():
    (finding,) = findings_of(recorded("peer_caching"))
    assert finding.level == "inconclusive"
    assert "two GPUs" in finding.summary
    assert "resume" in findings_of(record_of([], "hierarchy"))[0].fix
