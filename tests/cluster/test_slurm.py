import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from harness import (
    COMMAND,
    ONE_CURVE,
    assert_each_point_once,
    cachesweep,
    finish,
    marked_processes,
    results_of,
    start,
    start_of,
    sweeps_in,
    wait_for,
    wait_for_entries,
)
from slurmcluster import loopback_slurm, why_no_slurm

from orchestrator.cluster.slurm_job import count_gpus, seconds_in

ON_SLURM = ["cluster=slurm", "cluster.worker=standin"]
LONG_GRID = [*ONE_CURVE, "grid.stride=range(1,9)", "grid.footprint=1MiB..256MiB:20"]
SLOW, SHARED_NODE = {"STANDIN_POINT_MS": "500"}, ["--nodelist=n4", "--gres=gpu:1"]
# The shell outlasts Slurm's SIGTERM, to say how cachesweep ended.
WITH_STATUS = ["sh", "-c", 'trap : TERM; "$@"; echo status $?', "sh", *COMMAND]


@pytest.fixture(scope="module")
def slurm():
    if why := why_no_slurm():
        pytest.skip(why)
    with loopback_slurm(("n1", "n2", "n3", "n4")) as slurm:
        yield slurm


def gpus_of(folder):
    return sorted(results_of(folder).groupby(["node", "gpu"]).groups)


@pytest.mark.parametrize(
    ("env", "advice"),
    [({"SLURM_JOB_ID": ""}, "sbatch script"), ({"SLURM_JOB_ID": 7, "SLURM_STEP_NUM_TASKS": 2}, "without srun")],
)
def test_where_it_cannot_run_it_says_what_to_do(env, advice, tmp_path):
    assert advice in cachesweep("plan", "cluster=slurm", cwd=tmp_path, env=env, status=2).stderr


def test_slurms_ways_to_write_gpus_and_times():
    written = ["", "(null)", "gpu:8(S:0-1)", "gpu:a100:2(IDX:0,3),gpu:1g.5gb:1(IDX:4)", "mps:100,gpu:4,shard:gpu:9"]
    assert list(map(count_gpus, written)) == [0, 0, 8, 3, 4]
    assert seconds_in("00:01:05") == 65
    assert seconds_in("2-01:00:00") == 49 * 3600


@pytest.fixture(scope="module")
def limited(slurm, tmp_path_factory):
    """A sweep on n4 that has to stop after 22 s. Other tests run meanwhile, and the last one looks at its end."""
    cwd = tmp_path_factory.mktemp("limited")
    run = [*WITH_STATUS, "run", *ON_SLURM, *LONG_GRID, "cluster.stop_early_s=38"]
    return SimpleNamespace(cwd=cwd, job=slurm.sbatch([*SHARED_NODE, "--time=1"], run, cwd, SLOW | {"MARK": str(cwd)}))


def test_of_two_jobs_on_a_node_one_is_killed_and_leaves_nothing_behind(slurm, limited, tmp_path):
    with slurm.salloc(*SHARED_NODE) as job:
        env = job | SLOW | {"MARK": tmp_path}
        driver = start("run", *ON_SLURM, *LONG_GRID, "tracking=none", cwd=tmp_path, env=env)
        wait_for_entries(tmp_path)
        (token,) = {each.environ()["RAY_AUTH_TOKEN"] for each in marked_processes(tmp_path, "raylet", "gcs_server")}
        assert {each.environ()["RAY_AUTH_MODE"] for each in marked_processes(tmp_path, "raylet")} == {"token"}
        assert not marked_processes(tmp_path, token)
        driver.kill()
        finish(driver)
        wait_for(lambda: not marked_processes(tmp_path), "the killed sweep's processes to end")


def test_bad_nodes_are_named_and_their_points_wait_for_the_next_job(slurm, tmp_path):
    broken = tmp_path / "broken"
    broken.mkdir()
    (broken / "standin.py").write_text(
        "import os, runpy; os.environ['CUDA_VISIBLE_DEVICES'] = ''\n"
        "runpy.run_module('orchestrator.measure.backend', run_name='__main__')"
    )
    prologs = {
        "PROLOG_n1": f"echo $SLURM_CPUS_ON_NODE >{tmp_path}/cpus",
        "PROLOG_n2": "sleep 600",
        "PROLOG_n3": f"echo export PYTHONPATH={broken}:{os.environ['PYTHONPATH']}",
    }
    # None of these may narrow the step.
    for_other_steps = {"SRUN_CPUS_PER_TASK": 1, "SLURM_EXACT": 1, "SLURM_EXPORT_ENV": "NONE", "SLURM_GRES": "none"}
    grid = [*ONE_CURVE, "grid.topology=[each,all_pairs]", "grid.footprint=1MiB", "tracking=none"]
    with slurm.salloc("--nodelist=n[1-3]", "--exclusive") as job:
        env = job | prologs | for_other_steps | {"MARK": tmp_path}
        done = cachesweep("run", *ON_SLURM, *grid, "cluster.start_timeout_s=12", cwd=tmp_path, env=env, status=1)
        wait_for(lambda: not marked_processes(tmp_path), "every process to end")
    (folder,) = sweeps_in(tmp_path)
    absent = start_of(folder)["absent"]
    assert list(absent) == ["n2", "n3"]
    assert "did not come up in 12 s" in absent["n2"]
    assert "The NVIDIA driver gives no usable GPU" in absent["n3"]
    assert "Left out n2." in done.stderr
    assert "8 points still to run" in done.stdout
    assert gpus_of(folder) == [("n1", 0), ("n1", 1)]
    assert (tmp_path / "cpus").read_text() == "4\n"

    resume = [*WITH_STATUS, "resume", folder, "cluster.start_timeout_s=120"]
    slurm.wait_for_end(slurm.sbatch(["--nodelist=n[1-3]", "--gpus-per-node=2"], resume, tmp_path))
    assert "status 0" in (tmp_path / "out").read_text()
    assert results_of(folder).groupby("node").size().to_dict() == {"n1": 4, "n2": 4, "n3": 4}


def test_a_job_whose_processes_all_get_sigterm_is_written_down(slurm, tmp_path):
    run = [*WITH_STATUS, "run", *ON_SLURM, *LONG_GRID, "grid.topology=each", "tracking=none"]
    job = slurm.sbatch(
        ["--nodes=2", "--exclude=n4", "--gpus=3"], run, tmp_path, {"STANDIN_POINT_MS": "200", "MARK": str(tmp_path)}
    )
    folder = wait_for_entries(tmp_path)
    slurm.ask("scancel", job)
    slurm.wait_for_end(job)
    assert f"{480 - len(results_of(folder))} points still to run" in (tmp_path / "out").read_text()
    assert (folder / "report.html").exists()
    assert sorted(len(node["gpus"]) for node in start_of(folder)["nodes"]) == [1, 2]
    wait_for(lambda: not marked_processes(tmp_path), "every process to end")


def test_doctor_plan_and_a_session(slurm, tmp_path):
    script = (
        f"import cachesweep\nwith cachesweep.session(*{[*ON_SLURM, *ONE_CURVE, 'tracking=none']}):\n"
        "    for size in (1, 2): cachesweep.run(f'grid.footprint={size}MiB')"
    )
    with slurm.salloc("--nodelist=n1", "--ntasks=2", "--gpus-per-task=1") as job:
        doctor = start("doctor", *ON_SLURM, "tracking=none", cwd=tmp_path, env=job)
        plan = cachesweep("plan", *ON_SLURM, "grid.topology=each", "expect.nodes=[n1,n9]", cwd=tmp_path, env=job)
        assert "n1:gpu1" in plan.stdout
        assert f"Left out n9. It is not in Slurm job {job['SLURM_JOB_ID']}." in plan.stderr
        assert "gpu1 idle" in finish(doctor).stdout
        counting = {"PROLOG_n1": f"echo >>{tmp_path}/steps"}
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | job | counting, check=True)
    assert [gpus_of(folder) for folder in sweeps_in(tmp_path)] == [[("n1", 0)]] * 2
    assert (tmp_path / "steps").read_text() == "\n"


def test_a_job_with_no_gpus_or_no_time_is_refused(slurm, tmp_path):
    with slurm.salloc("--nodelist=n1", "--time=1") as job:
        no_gpus = cachesweep("plan", *ON_SLURM, "cluster.stop_early_s=0", cwd=tmp_path, env=job, status=2)
        no_time = cachesweep("plan", *ON_SLURM, "cluster.stop_early_s=60", cwd=tmp_path, env=job, status=1)
    assert "n1: The job has none of its GPUs. Ask for --gpus-per-node." in no_gpus.stderr
    assert "time limit" in no_time.stderr


def test_the_other_job_goes_on_and_stops_ahead_of_its_limit(slurm, limited):
    slurm.wait_for_end(limited.job)
    said, (folder,) = (limited.cwd / "out").read_text(), sweeps_in(limited.cwd)
    assert f"Stopping. Slurm job {limited.job} reaches its time limit" in said
    assert f"still to run: cachesweep resume {folder}\nstatus 1" in said
    assert "Lost" not in said
    assert not marked_processes(limited.cwd)

    with slurm.salloc("--nodelist=n2", "--gpus=1") as job:
        cachesweep("resume", folder, cwd=limited.cwd, env=job)
    assert_each_point_once(folder, 160)
