"""A head with no GPU and a worker with one."""

import pytest
from harness import (
    ONE_CURVE,
    ROOT,
    assert_each_point_once,
    cachesweep,
    finish,
    marked_processes,
    results_of,
    start,
    sweeps_in,
    wait_for,
    wait_for_entries,
)
from raycluster import loopback_cluster

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster() as cluster:
        cluster.add("worker", gpus=1)
        yield cluster


def test_bad_kernels_amid_good_ones_fail_alone(cluster, tmp_path):
    grid = [
        "grid.workload=[faulty,read]",
        "grid.mode=[good,out_of_bounds,hang,wrong]",
        "grid.footprint=1MiB",
        "grid.loops=1",
        "timing.timeout_s=3",
    ]
    conf = ROOT / "tests" / "gpu" / "conf"
    cachesweep("run", *cluster.overrides, "--config-dir", conf, *grid, cwd=tmp_path, env=cluster.env, status=1)
    results = results_of(*sweeps_in(tmp_path))
    reasons = results.query("status == 'failed'").set_index("mode").reason
    assert len(reasons) == 3
    assert "ILLEGAL_ADDRESS" in reasons["out_of_bounds"]
    assert "No progress for 3 s" in reasons["hang"]
    assert "failed its check" in reasons["wrong"]
    good = results.query("status == 'ok'")
    assert good["lts__t_sectors_srcunit_tex.sum"].tolist() == [32768] * 3
    assert good.warnings.isna().all()


def test_a_sweep_killed_inside_ncu_leaves_nothing_running_and_resumes(cluster, tmp_path):
    grid = [*ONE_CURVE, "profiler=cupti,ncu", "grid.footprint=1MiB..8MiB", "counters=[dram__bytes_read.sum]"]
    driver = start("run", *cluster.overrides, *grid, cwd=tmp_path, env=cluster.env)
    folder = wait_for_entries(tmp_path)
    wait_for(lambda: len(marked_processes(cluster.mark, "orchestrator.measure.replay")) > 1, "ncu and its program")
    driver.kill()
    finish(driver)
    wait_for(lambda: not marked_processes(cluster.mark, "orchestrator."), "our processes to end", 30)
    cachesweep("resume", folder, cwd=tmp_path, env=cluster.env)
    assert_each_point_once(folder, 8)


def test_doctor_finds_the_node_ready(cluster, tmp_path):
    assert "Ready." in cachesweep("doctor", *cluster.overrides, cwd=tmp_path, env=cluster.env).stdout
