import contextlib
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from itertools import combinations

import harness
import pytest
from harness import (
    ONE_CURVE,
    ROOT,
    cachesweep,
    finish,
    results_of,
    start,
    start_of,
    sweeps_in,
    wait_for,
    wait_for_entries,
)
from raycluster import loopback_cluster
from standin import make_node

from orchestrator.cluster.locks import GpuLocks

# A point of this footprint never ends on that node, which is then sure to be at work when a test kills it.
HANGS_ON = {"a": 3 << 20, "b": 5 << 20}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("log")


@pytest.fixture(scope="module")
def cluster(log):
    with loopback_cluster() as cluster:
        hangs = {name: {"STANDIN_FAULTS": f"{footprint}:hang"} for name, footprint in HANGS_ON.items()}
        cluster.add("a", gpus=4, STANDIN_LINKS="NV2,PIX,SYS", STANDIN_POINT_MS=15, STANDIN_LOG=log, **hangs["a"])
        cluster.add("b", gpus=2, STANDIN_POINT_MS=30, STANDIN_LOG=log, **hangs["b"])
        cluster.overrides += ["cluster.worker=standin", "tracking=none"]
        yield cluster


@pytest.fixture
def impatient(monkeypatch):
    """Commands wait 2 s instead of 15 for an autoscaler, which this cluster does not have."""
    script = (
        "from orchestrator.cli.main import main; from orchestrator.cluster import autoscaling;"
        "autoscaling._IDLE_WAIT_S = 2; main()"
    )
    monkeypatch.setattr(harness, "COMMAND", [sys.executable, "-P", "-c", script])


def disturb_each_other(a, b):
    """From what the workers say that they ran, and not from what the scheduler says that it held."""

    def uses_host(batch):
        return "sysmem" in batch["apertures"] or batch["link"] == "SYS"

    is_whole_node = {"all_to_host", "all_to_one", "one_to_all"} & {*a["topologies"], *b["topologies"]}
    shares_a_gpu = ({a["gpu"], a["peer"]} & {b["gpu"], b["peer"]}) - {None}
    return a["node"] == b["node"] and bool(is_whole_node or shares_a_gpu or (uses_host(a) and uses_host(b)))


def test_every_pair_runs_and_batches_that_overlap_share_nothing(cluster, log, tmp_path):
    grid = [
        "grid.topology=[all_pairs,each,all_to_host,all_to_one]",
        "grid.aperture=[peer,sysmem]",
        "grid.footprint=1MiB..8MiB",
    ]
    grid += ["grid.workload=[read,transfer]", "grid.exclude=[{workload:transfer,topology:[all_pairs,each]}]"]
    cachesweep("run", *cluster.overrides, *ONE_CURVE, *grid, cwd=tmp_path, env=cluster.env)
    pairs = results_of(*sweeps_in(tmp_path)).query("topology == 'all_pairs' and aperture == 'peer'")
    assert pairs.groupby("node").size().to_dict() == {"a": 12 * 4, "b": 2 * 4}
    assert set(pairs.query("node == 'a' and gpu == 0").link) == {"NV2", "PIX", "SYS"}
    assert pairs["nvlrx__bytes_data_user.sum"].notna().all()

    batches = [json.loads(line) for file in log.iterdir() for line in file.read_text().splitlines()]
    together = [(a, b) for a, b in combinations(batches, 2) if a["began"] < b["ended"] and b["began"] < a["ended"]]
    assert together
    assert sum("all_to_one" in each["topologies"] for each in batches) == 4 + 2
    assert not any(disturb_each_other(a, b) for a, b in together)
    # All but the worker that described each node have their own GPU as cuda:0.
    started_for_it = [each for each in batches if each["visible"].startswith("GPU-")]
    assert len({each["gpu"] for each in started_for_it}) == 6 - 2
    assert all(each["visible"].startswith(each["gpu"]) for each in started_for_it)


def test_doctor_checks_every_node_and_names_fixes(cluster, tmp_path):
    done = cachesweep("doctor", *cluster.overrides, cwd=tmp_path, env=cluster.env, status=1)
    assert done.stdout.count("Fix: Wait for it.") == 2
    assert "2 problems" in done.stdout


@contextlib.contextmanager
def three_gpus_held(cluster):
    hold = (
        "import ray, sys; ray.init(sys.argv[1]); actor = ray.remote(num_gpus=3, num_cpus=0)("
        "type('Other', (), {'gpus': lambda self: ray.get_gpu_ids()})).remote();"
        "print('held', *ray.get(actor.gpus.remote()), flush=True); sys.stdin.read()"
    )
    argv = [sys.executable, "-c", hold, cluster.overrides[1].partition("=")[2]]
    with subprocess.Popen(argv, env=os.environ | cluster.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        yield {int(word) for word in next(line for line in other.stdout if line.startswith(b"held")).split()[1:]}


def test_gpus_that_ray_does_not_grant_stay_to_be_done(cluster, tmp_path):
    grid = [*ONE_CURVE, "grid.topology=each", "grid.footprint=[1MiB,2MiB]"]
    with three_gpus_held(cluster) as held:
        done = cachesweep("run", *cluster.overrides, *grid, cwd=tmp_path, env=cluster.env, status=1)
    (folder,) = sweeps_in(tmp_path)
    assert set(results_of(folder).groupby(["node", "gpu"]).groups) == {("a", *{0, 1, 2, 3} - held), ("b", 0), ("b", 1)}
    assert "6 points still to run" in done.stdout
    assert "still to run" not in cachesweep("resume", folder, cwd=tmp_path, env=cluster.env).stdout
    assert results_of(folder).groupby(["node", "gpu"]).size().tolist() == [2] * 6


def test_resume_adds_a_node_that_joined_late(tmp_path):
    grid = [*ONE_CURVE, "grid.topology=each", "grid.footprint=1MiB", "cluster.worker=standin", "tracking=none"]
    with loopback_cluster() as cluster:
        cluster.add("early", gpus=1)
        cachesweep("run", *cluster.overrides, *grid, cwd=tmp_path, env=cluster.env)
        cluster.add("late", gpus=2)
        cachesweep("resume", *sweeps_in(tmp_path), cwd=tmp_path, env=cluster.env)
    assert results_of(*sweeps_in(tmp_path)).groupby("node").size().to_dict() == {"early": 1, "late": 2}


@pytest.mark.parametrize(("timeout_s", "why"), [(900, ": no autoscaler is starting another."), (1, " after 1 s")])
def test_an_expected_node_that_does_not_come_is_named(cluster, impatient, timeout_s, why, tmp_path):
    grid = [*ONE_CURVE, "grid.topology=each", "grid.footprint=1MiB"]
    expect = ["expect.nodes=[a,b,c]", "expect.gpus_per_node=2", f"cluster.start_timeout_s={timeout_s}"]
    done = cachesweep("run", *cluster.overrides, *grid, *expect, cwd=tmp_path, env=cluster.env, status=1)
    assert f"Going on with 2 of 3 nodes{why}" in done.stderr
    assert list(start_of(*sweeps_in(tmp_path))["absent"]) == ["c"]
    assert "2 points still to run" in done.stdout
    assert len(results_of(*sweeps_in(tmp_path))) == 6


def test_a_wrong_token_is_named(cluster, tmp_path):
    env = cluster.env | {"RAY_AUTH_TOKEN": "0" * 64}
    assert "token" in cachesweep("plan", *cluster.overrides, cwd=tmp_path, env=env, status=1).stderr


def test_work_of_a_lost_node_moves_or_remains(cluster, tmp_path):
    grid = ["grid.topology=[any,each]", "grid.stride=range(1,9)", f"grid.footprint=[1MiB,{HANGS_ON['b']}]"]
    settings = [*cluster.overrides, "cluster.node_timeout_s=4"]
    driver = start("run", *settings, *ONE_CURVE, *grid, cwd=tmp_path, env=cluster.env)
    folder = wait_for_entries(tmp_path)
    cluster.kill("b")
    done = finish(driver)
    assert done.returncode == 1
    assert "Lost b" in done.stderr
    assert f"still to run: cachesweep resume {folder}" in done.stdout
    assert len(results_of(folder).query("topology == 'any'")) == 16

    cluster.add("b", gpus=2)
    cachesweep("resume", folder, cwd=tmp_path, env=cluster.env)
    assert results_of(folder).query("topology == 'each'").groupby("node").size().to_dict() == {"a": 64, "b": 32}


def test_single_keeps_to_one_gpu_until_it_is_lost_and_then_says_so(cluster, tmp_path):
    # Sysmem's points are a batch of their own, which goes first.
    pairs = ["grid.aperture=[sysmem,device]", f"grid.footprint=[1MiB,{HANGS_ON['a']}]", "grid.zip=[aperture,footprint]"]
    grid = [*ONE_CURVE, *pairs, "cluster.node_timeout_s=4"]
    driver = start("run", *cluster.overrides, *grid, cwd=tmp_path, env=cluster.env)
    folder = wait_for_entries(tmp_path)
    bring_back = cluster.kill("a")
    done = finish(driver)
    bring_back()
    assert done.returncode == 0
    assert "Going on with b:gpu0" in done.stderr
    assert "topology=single come from 2 different" in done.stdout
    assert set(results_of(folder).groupby(["node", "gpu"]).groups) == {("a", 0), ("b", 0)}


def test_a_restarted_node_that_ray_still_lists_twice_counts_once(cluster, tmp_path):
    """Ray does not look at a new node for 5 s, so this one stays listed, at the address of the live ones."""
    cluster.add("before the restart", gpus=2)
    cluster.kill("before the restart")
    grid = [*ONE_CURVE, "grid.topology=each", "grid.footprint=1MiB"]
    done = cachesweep("plan", "--json", *cluster.overrides, *grid, cwd=tmp_path, env=cluster.env)
    assert [point["node"] for point in json.loads(done.stdout)["points"]] == [*"aaaabb"]
    assert "Left out" not in done.stderr


def test_a_sweep_on_a_cluster_leaves_a_gpu_to_the_sweep_that_has_it(cluster, tmp_path):
    other = GpuLocks()
    assert wait_for(lambda: other.acquire([make_node("a").gpus[0].uuid]), "the last sweep's locks")
    cachesweep("run", *cluster.overrides, *ONE_CURVE, "grid.footprint=1MiB", cwd=tmp_path, env=cluster.env)
    other.release()
    assert results_of(*sweeps_in(tmp_path))[["node", "gpu"]].to_numpy().tolist() == [["a", 1]]


def test_a_node_with_other_code_is_refused_by_name(cluster, tmp_path):
    other = tmp_path / "other" / "orchestrator"
    shutil.copytree(ROOT / "orchestrator", other)
    (other / "__init__.py").write_text('__version__ = "0.0.1"')
    for name in ("gpu/fill.cu", "gpu/cachesweep_signature.cuh"):
        with (shutil.copytree(ROOT / "orchestrator", tmp_path / name / "orchestrator") / name).open("a") as source:
            source.write("\n")
    for name in ("other", "gpu/fill.cu", "gpu/cachesweep_signature.cuh"):
        cluster.add(name, gpus=1, PYTHONPATH=f"{tmp_path / name}:{os.environ['PYTHONPATH']}")
        wait_for(partial(cluster.processes, name), "the node")
    done = cachesweep("run", *cluster.overrides, cwd=tmp_path, env=cluster.env, status=2)
    assert "has cachesweep 0.0.1" in done.stderr
    assert done.stderr.count(") has cachesweep") == 3
    assert os.uname().nodename in done.stderr
    assert not sweeps_in(tmp_path)
