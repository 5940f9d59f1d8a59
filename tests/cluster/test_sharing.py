"""Two sweeps on one machine, and what an interruption loses."""

import os
import signal
import subprocess
import sys

from harness import ONE_CURVE, STAND_IN, cachesweep, finish, results_of, start, sweeps_in, wait_for, wait_for_entries
from standin import make_node

from orchestrator.cluster.locks import GpuLocks

FEW = [*STAND_IN, *ONE_CURVE, "grid.stride=[1,2,3]", "grid.footprint=1MiB..8MiB", "tracking=none"]
UUIDS = [gpu.uuid for gpu in make_node(indexes=range(3)).gpus]


def test_a_second_sweep_takes_another_gpu_and_a_resume_returns_to_it(tmp_path):
    other, env = GpuLocks(), {"STANDIN_GPUS": 3}
    assert other.acquire(UUIDS[:1])
    done = cachesweep("run", *FEW, cwd=tmp_path, env=env)
    other.release()
    (folder,) = sweeps_in(tmp_path)
    cachesweep("resume", folder, "grid.stride=[1,2,3,4]", cwd=tmp_path, env=env)
    assert results_of(folder).gpu.tolist() == [1] * 16
    assert "Waiting" not in done.stderr


def test_a_second_sweep_with_no_other_gpu_waits_and_says_so(tmp_path):
    other = GpuLocks()
    assert other.acquire(UUIDS[:2])
    driver = start("run", *FEW, cwd=tmp_path, env={"STANDIN_GPUS": 2})
    wait_for(
        lambda: b"Another sweep is measuring on node:gpu0" in os.pread(driver.files[1].fileno(), 999, 0), "its word"
    )
    assert not sweeps_in(tmp_path)
    other.release(UUIDS[1:2])
    assert finish(driver).returncode == 0
    other.release()
    assert set(results_of(*sweeps_in(tmp_path)).gpu) == {1}


def test_locks_are_taken_all_or_none_and_end_with_their_process():
    hold = "import sys; from orchestrator.cluster.locks import GpuLocks;"
    hold += "print(GpuLocks().acquire(sys.argv[1:]), flush=True); input()"
    ours = GpuLocks()
    with subprocess.Popen(
        [sys.executable, "-c", hold, UUIDS[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        assert other.stdout.readline() == b"True\n"
        assert not ours.acquire(UUIDS)
        assert GpuLocks().held_elsewhere(UUIDS) == {UUIDS[1]}
        other.kill()
    assert ours.acquire(UUIDS)
    ours.release()


def test_any_shares_the_work_and_says_so(tmp_path):
    done = cachesweep("run", *FEW, "grid.topology=any", cwd=tmp_path, env={"STANDIN_GPUS": 3})
    assert set(results_of(*sweeps_in(tmp_path)).gpu) == {0, 1, 2}
    assert "topology=any come from 3 different" in done.stdout
    assert "node:gpu2" in done.stdout


def test_slow_points_are_saved_a_few_at_a_time(tmp_path):
    """A point is some twenty launches of 10 ms, so all of them would take over three minutes."""
    grid = [
        "cluster=local",
        "cluster.worker=fake_driver",
        *ONE_CURVE,
        "grid.footprint=1MiB..8MiB:1000",
        "tracking=none",
    ]
    driver = start("run", *grid, cwd=tmp_path, env={"FAKE_KERNEL_MS": 10})
    folder = wait_for_entries(tmp_path, 2)
    driver.send_signal(signal.SIGTERM)
    assert finish(driver).returncode == 130
    results = results_of(folder)
    assert 2 <= len(results) <= 60
    assert (results.time_ns > 1e7).all()


def test_a_fault_after_the_check_is_traced_to_its_point(tmp_path):
    grid = ["cluster=local", "cluster.worker=fake_driver", *ONE_CURVE, "grid.footprint=1MiB..8MiB", "tracking=none"]
    cachesweep("run", *grid, cwd=tmp_path, env={"FAKE_LATE_FAULT": 2**21}, status=1)
    results = results_of(*sweeps_in(tmp_path)).sort_values("footprint", ignore_index=True)
    assert results.status.tolist() == ["ok", "failed", "ok", "ok"]
    assert "ILLEGAL_ADDRESS" in results.reason[1]
