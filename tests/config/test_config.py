import subprocess
import sys

import pytest
from harness import ONE_CURVE, cachesweep
from standin import make_node

from orchestrator.app.planning import load_sweep, plan_on
from orchestrator.model.errors import InputError
from orchestrator.model.sizes import parse_sizes


def planned(*overrides, config_dir=None):
    plan = plan_on(load_sweep(overrides, config_dir)[0], [make_node()])
    return [point for span in plan.spans for point in span.points()]


def footprints(text):
    return [point.footprint for point in planned(*ONE_CURVE, f"grid.footprint={text}")]


def test_one_size_has_many_spellings():
    assert footprints("[8MiB,8 mib,8388608,'8192 KIB',0.16xL2,8.388608e6]") == [8 << 20]
    assert footprints("[1.5 MB,2xl2]") == [1_500_000, 100 << 20]


def test_ranges_are_geometric_and_hold_both_ends():
    assert footprints("64KiB..512KiB") == [65536, 131072, 262144, 524288]
    assert footprints("1MiB..3MiB") == [1 << 20, 2 << 20, 3 << 20]
    assert footprints("1MiB..16MiB:3") == [1 << 20, 4 << 20, 16 << 20]
    assert len(parse_sizes("64KiB..256MiB:10000").resolve(1)) == 10_000


def test_multirun_and_lists_give_the_same_plan():
    lists = planned("grid.aperture=[device,sysmem]", "grid.profiler=[cupti,ncu]", "grid.loops=[1,2]")
    assert planned("grid.aperture=device,sysmem", "profiler=cupti,ncu", "+grid.loops=range(1,3)") == lists
    assert len({(point.curve.aperture, point.curve.profiler) for point in lists}) == 4


def test_letter_case_does_not_matter():
    assert planned("grid.workload=READ", "grid.load=CG", "grid.cache_control=None") == planned(*ONE_CURVE)


def test_axes_pair_and_combinations_are_excluded():
    points = planned(
        "grid.workload=read",
        "grid.load=[ca,cg]",
        "grid.footprint=[1MiB,2MiB]",
        "grid.aperture=[device,sysmem]",
        "grid.zip=[load,footprint]",
        "grid.exclude=[{aperture:sysmem,footprint:2 mib}]",
    )
    found = {(point.curve.params["load"], point.curve.aperture, point.footprint >> 20) for point in points}
    assert found == {("ca", "device", 1), ("ca", "sysmem", 1), ("cg", "device", 2)}


def test_an_axis_that_a_workload_lacks_does_not_repeat_it():
    points = planned("grid.workload=[read,write]", "grid.load=[ca,cg,nc]", "grid.footprint=1MiB")
    assert [point.curve.workload for point in points] == ["read"] * 3 + ["write"]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("grid.apreture=device", ["grid.apreture", "aperture"]),
        ("grid.aperture=host", ["grid.aperture", "device, sysmem, peer"]),
        ("grid.load=[cg,cx]", ["grid.load", "'cx'", "volatile"]),
        ("grid.workload=raed", ["grid.workload", "Did you mean read"]),
        ("grid.topology=pairs", ["grid.topology", "all_pairs"]),
        ("grid.topology=gpu3", ["grid.topology", "node:gpu0"]),
        ("grid.footprint=8M", ["grid.footprint", "8MiB"]),
        ("grid.footprint=-4", ["grid.footprint", "not a size"]),
        ("grid.footprint=0", ["grid.footprint", "whole number"]),
        ("grid.footprint=1.5", ["grid.footprint", "whole number"]),
        ("grid.footprint=[]", ["grid.footprint", "empty"]),
        ("grid.footprint=[[1,2]]", ["grid.footprint", "flat list"]),
        ("grid.footprint=[1MiB", ["grid.footprint", "Cannot read"]),
        ("grid.host_numa=far", ["grid.host_numa", "sysmem"]),
        ("grid.loops=0", ["grid.loops", "at least 1"]),
        ("grid.loops=many", ["grid.loops", "number"]),
        ("grid.zip=[load,cache_control]", ["grid.zip", "load has 2"]),
        ("grid.exclude=[{laod:ca}]", ["grid.exclude", "load"]),
        ("grid.footprint=1KiB..1GiB:2000000", ["limit of 1,000,000"]),
        ("grid.loops=range(1,10000000000)", ["grid.loops", "limit"]),
        ("experiment=hierachy", ["experiment", "Did you mean hierarchy"]),
        ("profiler=nvprof", ["profiler", "cupti"]),
        ("counters=[dram__bytes_red.sum]", ["counters", "Did you mean dram__bytes_read.sum"]),
        ("counters=[store]", ["counters", "Did you mean stores"]),
        ("timing.budget=3", ["timing.budget", "budget_ms"]),
        ("timing.budget_ms=-1", ["timing.budget_ms", "greater than 0"]),
        ("timing.budget_ms=1,2", ["timing.budget_ms", "only grid keys"]),
        ("ouput_dir=x", ["ouput_dir", "output_dir"]),
        ("cluster.address=head:6379", ["cluster.address", "cluster=ray"]),
        ("tracking.uri=./mlruns", ["tracking.uri", "sqlite:///"]),
        ("name=${nope}", ["nope"]),
    ],
)
def test_bad_input_names_the_key_and_what_would_do(override, words):
    with pytest.raises(InputError) as refusal:
        planned(override)
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_bad_input_is_exit_2_and_one_message_with_nothing_left_behind(tmp_path):
    done = cachesweep("run", "grid.aperture=host", cwd=tmp_path, status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert not list(tmp_path.iterdir())


def test_a_grid_past_the_limit_is_refused_without_being_expanded():
    with pytest.raises(InputError, match="limit"):
        load_sweep(["grid.workload=read", "grid.stride=range(1,2000)", "grid.loops=range(1,2000)"], None)


def test_counters_of_other_chips_are_not_misspellings():
    names = ["syslts__t_sectors.sum", "dram__bytes_op_read.sum", "pcie__read_bytes.sum", "launch__grid_size"]
    assert list(load_sweep([f"counters=[{','.join(names)}]"], None)[0].counters) == names


EXPERIMENT = "# Größe\ngrid:\n  workload: [write]\n  footprint: [1 MiB, 2MiB]\n"


@pytest.mark.parametrize(
    "saved",
    [
        EXPERIMENT.encode(),
        b"# @package _global_\n" + EXPERIMENT.encode(),
        EXPERIMENT.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_an_experiment_is_read_as_people_save_it(tmp_path, saved):
    folder = tmp_path / "my résumé (1)" / "experiment"
    folder.mkdir(parents=True)
    (folder / "mine.yaml").write_bytes(saved)
    assert [point.footprint for point in planned("experiment=mine", config_dir=folder.parent)] == [1 << 20, 2 << 20]


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("mine.yaml", EXPERIMENT.encode("utf-16"), "UTF-8"),
        ("mine.yaml", b"grid:\n\tworkload: [read]\n", "line 2"),
        ("mine.yaml", b"grid:\n  workload: [write]\n", "grid.footprint"),
        ("mine.yaml", EXPERIMENT.encode() + b"  laod: [ca]\n", "grid.laod"),
        ("mine.yaml", EXPERIMENT.encode() + b"  footprint: [4MiB]\n", "duplicate key"),
        ("mine.yml", EXPERIMENT.encode(), "must be named"),
    ],
)
def test_an_unreadable_experiment_names_the_cause(tmp_path, name, saved, cause):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / name).write_bytes(saved)
    with pytest.raises(InputError, match=cause):
        planned("experiment=mine", config_dir=tmp_path)


def test_an_experiment_may_choose_groups_and_ranges_as_the_command_line_does(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        EXPERIMENT + "  stride: range(1,4)\nprofiler: ncu\ntracking: none\n"
    )
    assert [point.curve.profiler for point in planned("experiment=mine", config_dir=tmp_path)] == ["ncu"] * 6
    assert planned("experiment=mine", "profiler=none", config_dir=tmp_path)[0].curve.profiler == "none"


@pytest.mark.parametrize("mistake", ["aperature: [sysmem]", "cache_control: [all, nnone]", "stride: [0]"])
def test_overriding_the_workload_hides_no_mistake_in_the_experiment(tmp_path, mistake):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(f"{EXPERIMENT}  {mistake}\n")
    with pytest.raises(InputError, match=mistake.partition(":")[0]):
        planned("experiment=mine", "grid.workload=chase", config_dir=tmp_path)


def test_overriding_the_workload_keeps_the_exclusions_that_still_apply():
    assert {point.footprint for point in planned("experiment=sysmem_caching", "grid.workload=read")} == {65536, 4 << 20}


def test_cfg_job_prints_the_config_without_its_password(tmp_path):
    done = cachesweep("run", "--cfg", "job", "tracking.uri=postgresql://me:hunter2@db/runs", cwd=tmp_path)
    assert "postgresql://***@db/runs" in done.stdout
    assert "cache_control" in done.stdout


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("orchestrator.cli.main", "ray mlflow pandas hydra pydantic rich"),
        ("orchestrator.measure.batch", "ray mlflow pandas pyarrow hydra"),
    ],
)
def test_imports_stay_light(module, unwanted):
    code = f"import sys, {module}; print(*set({unwanted.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
