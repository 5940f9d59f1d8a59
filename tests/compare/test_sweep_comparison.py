import dataclasses
import json
from functools import cache, partial
from pathlib import Path

import pandas as pd
import pytest
from recorded import recorded_folder
from synthetic import KIB, MIB, altered, geometric, only, record_of, row

from orchestrator.cli.main import dispatch
from orchestrator.compare.comparison import compare
from orchestrator.model.errors import InputError
from orchestrator.model.journal import StoredGrid
from orchestrator.model.outcome import Outcome
from orchestrator.model.rows import FailedCheck, check_columns

# Two real runs each of two sweeps on one H100: `hierarchy`, and 200 cold reads.
TWO_RUNS = Path(__file__).parents[1] / "data" / "h100_two_runs.csv"
LOSS = {
    "bandwidth_gbps": lambda rows: rows["bandwidth_gbps"] * 0.95,
    "latency_ns": lambda rows: rows["latency_ns"] / 0.95,
    "time_ns": lambda rows: rows["time_ns"] / 0.95,
}


@cache
def real_run(sweep, run):
    frame = pd.read_csv(TWO_RUNS).query("sweep == @sweep").rename(columns=lambda name: name.removesuffix(f"_{run}"))
    return record_of([row(**columns) for columns in frame.to_dict("records")])


def failing(**rules):
    return check_columns([FailedCheck(rule, f"{pct}% too many", pct) for rule, pct in rules.items()])


def reads(gbps=3000, sizes=(256 * MIB, 512 * MIB), **columns):
    return [row("read", size, gbps=gbps, **columns) for size in sizes]


def kinds(before, after):
    return [(each.kind, each.site) for each in compare(record_of(before), record_of(after)).differences]


@pytest.mark.parametrize("sweep", ["hierarchy", "cold"])
@pytest.mark.parametrize("runs", [(1, 2), (2, 1)])
def test_two_real_runs_do_not_differ(sweep, runs):
    comparison = compare(*(real_run(sweep, run) for run in runs))
    assert comparison.compared >= 200
    assert comparison.differences == []


@pytest.mark.parametrize(
    ("sweep", "curve"),
    [("cold", "load == 'cg'")]
    + [
        ("hierarchy", f"workload == '{name}' and load == '{load}'")
        for name in ("read", "chase")
        for load in ("ca", "cg")
    ],
)
def test_a_planted_loss_on_a_whole_curve_is_one_regression(sweep, curve):
    (found,) = compare(real_run(sweep, 1), altered(real_run(sweep, 2), curve, LOSS)).differences
    assert (found.kind, found.whole_curve) == ("slower", True)
    assert abs(found.change_pct) == pytest.approx(5, abs=1)


@pytest.mark.parametrize(
    ("sweep", "curve", "size"),
    [
        ("hierarchy", "workload == 'chase' and load == 'ca'", 64 * KIB),
        ("hierarchy", "workload == 'chase' and load == 'cg'", 32 * MIB),
        ("hierarchy", "workload == 'read' and load == 'cg'", 16 * MIB),
        ("hierarchy", "workload == 'read' and load == 'ca'", 64 * MIB),
        ("cold", "load == 'cg'", 256 * MIB),
    ],
)
def test_a_planted_loss_at_one_plateau_point_is_caught_in_both_directions(sweep, curve, size):
    good, bad = real_run(sweep, 1), altered(real_run(sweep, 2), f"{curve} and footprint == {size}", LOSS)
    assert [(each.kind, each.footprints) for each in compare(good, bad).differences] == [("slower", (size,))]
    assert [each.kind for each in compare(bad, good).differences] == ["faster"]
    assert compare(good, bad, threshold_pct=8).differences == []


def test_a_loss_in_dram_alone_is_one_stretch():
    slower = altered(real_run("hierarchy", 2), "workload == 'read' and load == 'cg' and footprint > 6e7", LOSS)
    (found,) = compare(real_run("hierarchy", 1), slower).differences
    assert not found.whole_curve
    assert (found.footprints[0], found.footprints[-1]) == (64 * MIB, 256 * MIB)


def test_a_cache_that_shrank_is_not_excused_as_an_edge():
    def chase(end):
        return [row("chase", size, cycles=200 if size < end else 500) for size in geometric(8 * MIB, 128 * MIB, 60)]

    assert kinds(chase(40 * MIB), chase(39 * MIB)) == []
    assert [kind for kind, _ in kinds(chase(40 * MIB), chase(30 * MIB))] == ["slower"]


def test_a_loss_is_not_hidden_by_a_curve_that_gained():
    sizes = geometric(64 * MIB, 1024 * MIB, 9)
    after = reads(3600, sizes[:-1]) + reads(2400, sizes[-1:])
    assert [kind for kind, _ in kinds(reads(3000, sizes), after)] == ["slower", "faster"]


def test_a_very_short_launch_may_jitter():
    before, after = ([row("write", MIB, gbps=MIB / ns, timed="launch")] for ns in (700, 1000))
    assert kinds(before, after) == []


def test_points_that_the_candidate_lacks_fail_unless_it_is_meant_as_a_subset():
    whole, part = real_run("hierarchy", 1), only(real_run("hierarchy", 2), "footprint >= 1048576 and load == 'cg'")
    strict, lenient = compare(whole, part), compare(whole, part, allows_subset=True)
    assert (strict.passes, lenient.passes, lenient.differences) == (False, True, [])
    assert {each.kind for each in strict.differences} == {"missing"}
    assert sum(len(each.footprints) for each in strict.differences) == strict.only_in_baseline
    assert lenient.only_in_baseline == len(whole.results) - lenient.compared > 0
    assert lenient.only_in_candidate == 0
    assert compare(part, whole).passes


def test_footprints_that_refinement_added_are_exempt():
    def refined(*sizes):
        record = record_of(reads(sizes=[size * MIB for size in sizes]))
        grid = StoredGrid(axes={"footprint": ("1MiB..4MiB", "2xL2")})
        return dataclasses.replace(record, sweep=record.sweep.model_copy(update={"grid": grid, "refine": True}))

    assert compare(refined(1, 2, 3, 4, 80), refined(1, 2, 4, 60, 80)).passes
    assert [each.footprints for each in compare(refined(1, 2, 3, 4, 80), refined(1, 4)).regressions] == [
        (2 * MIB, 80 * MIB)
    ]


@pytest.mark.parametrize("remaining", [3, None])
def test_an_unfinished_candidate_fails_even_as_a_subset(remaining):
    whole, cut_off = record_of(reads()), record_of(reads(), remaining=remaining)
    assert "unfinished" in compare(whole, cut_off, allows_subset=True).gaps[0]
    assert compare(cut_off, whole).passes


def test_fewer_gpus_fail_even_on_another_node():
    def on(node, gpus):
        return record_of([each for gpu in range(gpus) for each in reads(topology="each", node=node, gpu=gpu)])

    assert compare(on("a", 4), on("b", 3)).gaps == ["The candidate has 3 GPUs, and the baseline has 4."]
    assert [each.site for each in compare(on("a", 4), on("a", 3)).regressions] == ["a:gpu3"]
    assert compare(on("a", 4), on("b", 3), allows_subset=True).passes
    assert compare(on("a", 4), on("b", 5)).passes


def test_fewer_pairs_or_sharing_gpus_fail():
    def pairs(node, *ends):
        place = {"topology": "all_pairs", "aperture": "peer", "link": "NV18", "node": node}
        return record_of([each for a, b in ends for each in reads(gpu=a, peer_gpu=b, **place)])

    assert "1 GPU pair," in compare(pairs("a", (0, 1), (1, 0)), pairs("b", (0, 1))).gaps[0]
    two, one = (record_of(reads(topology="any"), most_gpus=gpus) for gpus in (2, 1))
    assert (compare(two, one).passes, compare(one, two).passes) == (False, True)


def test_a_point_that_lost_its_metric_cannot_pass():
    untimed = [row("read", size, load="ca", time_ns=1e9) for size in (256 * MIB, 512 * MIB)]
    assert kinds(reads() + reads(load="ca"), reads() + untimed) == [("incomparable", "synthetic GPU")]


def test_a_check_fails_the_gate_only_where_the_baseline_passed_it():
    clean, odd = record_of(reads()), record_of(reads(**failing(sectors=12)))
    (found,) = compare(clean, odd).regressions
    assert (found.kind, found.reason, len(found.footprints)) == ("check", "sectors: 12% too many", 2)
    assert compare(odd, record_of(reads(**failing(sectors=14)))).passes
    assert not compare(odd, record_of(reads(**failing(sectors=12, link=4)))).passes
    assert compare(odd, clean).passes


def test_a_failed_point_fails_even_where_the_baseline_has_no_like():
    failed = row("write", MIB, status="failed", reason="why")
    assert kinds(reads(), [*reads(), failed]) == [("failed", "synthetic GPU")]


def test_node_profiler_and_topology_do_not_keep_points_apart():
    after = reads(2700, node="other", gpu=5, profiler="none", topology="each")
    assert kinds(reads(), after) == [("slower", "other:gpu5")]


def test_each_gpu_is_held_to_its_own_past():
    before = reads(3000, topology="each", gpu=0) + reads(2000, topology="each", gpu=1)
    assert kinds(before, before) == []
    assert kinds(before, reads(2000, topology="each", gpu=0) + before[2:]) == [("slower", "n0:gpu0")]


def test_gpus_of_another_node_are_held_to_the_baselines_typical_one():
    before = [each for gpu, gbps in enumerate((3000, 3000, 2000)) for each in reads(gbps, topology="each", gpu=gpu)]
    after = [each for gpu, gbps in enumerate((3000, 2500)) for each in reads(gbps, topology="each", gpu=gpu, node="b")]
    assert kinds(before, after) == [("slower", "b:gpu1")]


def test_a_link_that_lost_lanes_is_compared_and_another_family_is_not():
    pair = {"topology": "nvlink", "aperture": "peer", "peer_gpu": 1}
    before = reads(360, link="NV18", **pair)
    after = reads(240, link="NV12", **pair) + reads(20, link="SYS", **pair | {"topology": "pcie"})
    assert kinds(before, after) == [("slower", "synthetic GPU NV12")]


def test_models_are_crossed_only_when_the_sweeps_share_none():
    crossed = compare(record_of(reads(3000, gpu_model="new")), record_of(reads(1500, gpu_model="old")))
    assert len(crossed.regressions) == 1
    assert "GPU: new before, old now." in crossed.notes
    assert kinds(reads(), reads() + reads(1500, gpu_model="old")) == []


def program(*launches):
    columns = {"point": "run", "timed": "ncu", "noise_pct": None}
    return [row("app", None, kernel=kernel, time_ns=1e3 * us, **columns) for kernel, us in launches]


def test_a_programs_kernels_match_by_name_and_not_by_position():
    before = program(("gemm", 500), ("relu", 50))
    assert kinds(before, program(("fill", 2), ("gemm", 502), ("relu", 50))) == []
    (found,) = compare(record_of(before), record_of(program(("relu", 56), ("gemm", 500)))).differences
    assert (found.kind, found.curve, found.metric) == ("slower", "app [relu]", "time_ns")


def test_a_kernel_replaced_by_a_slower_one_shows_in_the_programs_total():
    (found,) = compare(record_of(program(("gemm_a", 500))), record_of(program(("gemm_b", 600)))).regressions
    assert found.curve == "app"
    assert found.change_pct == pytest.approx(20)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("ok", "failed", ["failed"]),
        ("failed", "ok", ["fixed"]),
        ("failed", "failed", ["failed"]),
        ("skipped", "skipped", []),
        ("ok", "skipped", ["skipped"]),
    ],
)
def test_a_change_of_status(before, after, expected):
    def sweep(status):
        return record_of(
            [*reads(), row("read", MIB, gbps=6000 if status == "ok" else None, status=status, reason="why")]
        )

    comparison = compare(sweep(before), sweep(after))
    assert [each.kind for each in comparison.differences] == expected
    assert comparison.passes == (expected in ([], ["fixed"]))


def test_a_recording_can_be_the_baseline_but_cannot_pass_for_a_measurement():
    measured = record_of(reads())
    played = dataclasses.replace(measured, source="recorded")
    assert "recording" in compare(played, measured).notes[0]
    for baseline in (measured, played):
        with pytest.raises(InputError, match="played from the recording"):
            compare(baseline, played)


def test_notes_name_what_else_changed():
    before = record_of(reads(sm_clock_mhz=1980))
    node = before.nodes[0].model_copy(update={"software": before.nodes[0].software | {"driver": "999"}})
    after = record_of(reads(sm_clock_mhz=1400, warnings="throttled"), nodes=(node,))
    notes = " ".join(compare(before, after).notes)
    assert all(word in notes for word in ("999 now", "1,400 MHz now", "warnings on 2 rows"))
    assert compare(before, before).notes == []


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    def worse(curve, outcome):
        if curve.params["load"] == "nc":
            return Outcome(curve=outcome.curve, footprint=outcome.footprint, status="failed", reason="[bold]fault")
        slower = outcome.timing.model_copy(update={"time_ns": 1.2 * outcome.timing.time_ns})
        return outcome.model_copy(update={"timing": slower}) if curve.params["load"] == "volatile" else outcome

    output_dir = tmp_path_factory.mktemp("sweeps")
    made_up = partial(recorded_folder, output_dir, source="measured")
    made = {
        "good": made_up("experiment=load_paths"),
        "bad": made_up("experiment=load_paths", change=worse),
        "part": made_up("experiment=load_paths", "grid.load=cg"),
        "other": made_up("experiment=store_hits"),
        "played": recorded_folder(output_dir, "experiment=load_paths"),
    }
    return {name: str(folder.path) for name, folder in made.items()}


def test_the_command_exits_1_only_on_a_regression(folders, capsys):
    assert dispatch(["compare", folders["good"], folders["good"]]) == 0
    assert capsys.readouterr().out.startswith("No difference")
    assert dispatch(["compare", folders["bad"], folders["good"]]) == 0
    assert capsys.readouterr().out.startswith("No regression")
    assert dispatch(["compare", folders["good"], folders["bad"]]) == 1
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("2 regressions", "load=volatile", "-16.7%", "[bold]fault"))


def test_a_subset_needs_its_option(folders, capsys):
    assert dispatch(["compare", folders["good"], folders["part"]]) == 1
    assert "add --subset" in capsys.readouterr().out
    assert dispatch(["compare", "--subset", folders["good"], folders["part"]]) == 0


def test_json_is_all_of_stdout_and_the_threshold_applies(folders, capsys):
    assert dispatch(["compare", "--json", "--threshold", "30", folders["good"], folders["bad"]]) == 1
    result = json.loads(capsys.readouterr().out)
    assert result["regressed"] is True
    assert [(each["kind"], each["change_pct"]) for each in result["differences"]] == [("failed", None)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["good", "other"], "no measured point in common"),
        (["played", "played"], "played from the recording"),
        (["good", "nowhere"], "is not a sweep"),
        (["good", "good", "--threshold=nan"], "--threshold"),
        (["good", "good", "--threshold=-1"], "--threshold"),
    ],
)
def test_bad_input_exits_2(folders, capsys, arguments, words):
    assert dispatch(["compare", *(folders.get(each, each) for each in arguments)]) == 2
    captured = capsys.readouterr()
    assert words in captured.err
    assert captured.out == ""
