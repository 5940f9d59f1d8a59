"""Faults, interruptions and `resume` on one machine, with the stand-in for a GPU."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import threading

import pytest
from harness import (
    COMMAND,
    ONE_CURVE,
    ROOT,
    STAND_IN,
    assert_each_point_once,
    cachesweep,
    finish,
    marked_processes,
    results_of,
    runs_of,
    start,
    sweeps_in,
    wait_for,
    wait_for_entries,
)
from standin import make_node

import cachesweep as api
from orchestrator.app.interrupts import uninterrupted
from orchestrator.app.planning import load_sweep, plan_on
from orchestrator.cluster import head_calls
from orchestrator.model.commands import command_for_point
from orchestrator.model.errors import InputError
from orchestrator.model.journal import StoredSweep
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History

SLOW = {"STANDIN_POINT_MS": 20, "STANDIN_GPUS": 2}
MANY = [*ONE_CURVE, "grid.topology=any", "grid.stride=range(1,21)", "grid.footprint=1MiB..256MiB:10"]


def test_a_fault_a_hang_and_a_crash_each_fail_only_their_point(tmp_path):
    env = {"STANDIN_FAULTS": "2048:fault,8192:hang,32768:exit", "MARK": tmp_path}
    grid = [*ONE_CURVE, "grid.footprint=1KiB..64KiB", "timing.timeout_s=1"]
    done = cachesweep("run", *STAND_IN, *grid, cwd=tmp_path, env=env, status=1)
    (folder,) = sweeps_in(tmp_path)
    failed = results_of(folder).query("status == 'failed'").set_index("footprint")
    assert list(failed.index) == [2048, 8192, 32768]
    for reason, words in zip(failed.reason, ("ILLEGAL_ADDRESS", "No progress for 1 s", "process ended"), strict=True):
        assert words in reason
    assert_each_point_once(folder, 7)
    assert runs_of(folder)[1].info.status == "FAILED"
    wait_for(lambda: not marked_processes(tmp_path), "our processes to end", 15)

    assert failed.rerun[2048] in done.stdout
    again = json.loads(cachesweep("plan", "--json", *shlex.split(failed.rerun[2048])[2:], cwd=tmp_path).stdout)
    assert [(row["footprint"], row["load"]) for row in again["points"]] == [(2048, "cg")]


def test_a_rerun_command_names_one_pair_and_lifts_the_experiments_exclusions():
    grid = [
        "experiment=load_paths",
        "grid.exclude=null",
        "grid.load=ca",
        "grid.eviction=last",
        "grid.topology=all_pairs",
    ]
    sweep, nodes = load_sweep(grid, None)[0], [make_node("a", range(3)), make_node("b", range(3))]
    span = plan_on(sweep, nodes).spans[-1]
    command = shlex.split(command_for_point(StoredSweep.of(sweep), span.points()[0], span.sites[0]))
    (again,) = plan_on(load_sweep(command[2:], None)[0], nodes).spans
    assert (again.sites, again.curve.params, again.footprints) == (span.sites, span.curve.params, span.footprints[:1])


def test_work_of_gpus_that_are_gone_remains_through_several_resumes(tmp_path):
    grid = ["grid.workload=write", "grid.topology=each", "grid.footprint=1MiB", "tracking=none"]
    cachesweep("run", *STAND_IN, *grid, cwd=tmp_path, env={"STANDIN_GPUS": 3})
    (folder,) = sweeps_in(tmp_path)
    for wider in (["grid.footprint=[1MiB,2MiB]"], []):
        assert "2 points still to run" in cachesweep("resume", folder, *wider, cwd=tmp_path, status=1).stdout
    cachesweep("resume", folder, cwd=tmp_path, env={"STANDIN_GPUS": 3})
    assert len(results_of(folder)) == 6


def test_resume_runs_skips_that_became_possible_and_stays_the_same_experiment(tmp_path):
    grid = ["grid.aperture=[device,peer]", "grid.footprint=1MiB", "tracking=none"]
    cachesweep("run", *STAND_IN, *grid, cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    cachesweep("resume", folder, cwd=tmp_path, env={"STANDIN_GPUS": 2})
    cachesweep("resume", folder, "grid.workload=[chase,read,write]", cwd=tmp_path, env={"STANDIN_GPUS": 2})
    assert results_of(folder).status.tolist() == ["ok"] * 10
    assert History.of(SweepFolder(folder)).start.sweep.questions == ("hierarchy",)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_resumes_with_only_what_is_missing(tmp_path, stop):
    driver = start("run", *STAND_IN, *MANY, cwd=tmp_path, env=SLOW | {"MARK": tmp_path}, process_group=0)
    folder = wait_for_entries(tmp_path)
    os.killpg(driver.pid, stop)
    done = finish(driver)
    if stop == signal.SIGINT:
        assert done.returncode == 130
        assert f"cachesweep resume {folder}" in done.stdout
    wait_for(lambda: not marked_processes(tmp_path), "our processes to end", 30)
    assert runs_of(folder)[1].info.status == "KILLED"
    assert 0 < len(api.load(folder)) < 200

    with (folder / "journal.jsonl").open("a") as journal:
        journal.write('{"line":"entry","at_ms":17')
    cachesweep("resume", folder.name, cwd=tmp_path, env={"STANDIN_GPUS": 2})
    assert_each_point_once(folder, 200)


def test_resume_takes_a_wider_grid_but_no_other_change(tmp_path):
    conf = shutil.copytree(ROOT / "examples" / "1_own_kernel", tmp_path / "conf")
    cachesweep("run", *STAND_IN, "--config-dir=conf", "experiment=saxpy", "grid.footprint=1MiB", cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    cachesweep("resume", folder, "grid.footprint=[1MiB,2MiB]", "grid.items=[4,8]", cwd=conf)
    assert_each_point_once(folder, 16)

    journal = (folder / "journal.jsonl").read_bytes()
    for override, named in (
        ("counters=[stores]", "counters"),
        ("timing.noise_pct=5", "timing.noise_pct"),
        ("grid.items=2", "grid.items=[4,8]"),
    ):
        assert named in cachesweep("resume", folder, override, cwd=tmp_path, status=2).stderr
    assert "cannot mix" in cachesweep("resume", folder, "cluster=recorded", cwd=tmp_path, status=2).stderr
    source = conf / "workload" / "saxpy.cu"
    source.write_text(source.read_text().replace("+ y[i]", "- y[i]"))
    assert "workload saxpy" in cachesweep("resume", folder, "grid.a=[2,3]", cwd=tmp_path, status=2).stderr
    assert (folder / "journal.jsonl").read_bytes() == journal


def test_with_mlflow_down_measuring_goes_on_and_no_password_is_kept(tmp_path):
    done = cachesweep("run", *STAND_IN, *MANY, "tracking.uri=http://me:hunter2@127.0.0.1:9", cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    assert f"To deliver them: cachesweep resume {folder}" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert not [file for file in folder.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
    assert "password" in cachesweep("resume", folder, cwd=tmp_path, status=2).stderr
    for _ in range(2):
        cachesweep("resume", folder, "tracking.uri=sqlite:///other.db", cwd=tmp_path)
    assert_each_point_once(folder, 200, f"sqlite:///{tmp_path}/other.db")


def test_two_sweeps_share_a_folder_and_a_new_store_but_not_one_journal(tmp_path):
    drivers = [start("run", *STAND_IN, *MANY, cwd=tmp_path, env=SLOW) for _ in range(2)]
    assert "still working" in cachesweep("resume", wait_for_entries(tmp_path, 0), cwd=tmp_path, status=2).stderr
    assert [finish(driver).returncode for driver in drivers] == [0, 0]
    assert len(sweeps_in(tmp_path)) == 2
    for folder in sweeps_in(tmp_path):
        assert_each_point_once(folder, 200)


def test_a_full_disk_is_a_clear_error_and_leaves_a_journal_that_opens(tmp_path):
    own_mounts = ["unshare", "--mount", *(["--user", "--map-root-user"] if os.geteuid() else [])]
    (tmp_path / "small").mkdir()
    mount = "mount -t tmpfs -o size=160k none small"
    if subprocess.run([*own_mounts, *mount.split()], cwd=tmp_path).returncode:
        pytest.skip("this user may not mount a small disk")
    script = f'{mount}; "$@"; status=$?; cp -r small sweeps; exit $status'
    run = [*COMMAND, "run", *STAND_IN, *MANY, "output_dir=small", "tracking.uri=sqlite:///runs.db"]
    env = os.environ | {"STANDIN_GPUS": "2"}
    done = subprocess.run(
        [*own_mounts, "sh", "-c", script, "sh", *run], cwd=tmp_path, env=env, text=True, capture_output=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "the disk is full. Free some space, then run: cachesweep resume" in done.stderr
    (folder,) = sweeps_in(tmp_path)
    assert 0 < len(api.load(folder)) < 200
    cachesweep("resume", folder, cwd=tmp_path)
    assert_each_point_once(folder, 200, f"sqlite:///{tmp_path}/runs.db")


def test_an_output_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert (
        "output_dir: cannot write" in cachesweep("run", *STAND_IN, "output_dir=file/x", cwd=tmp_path, status=2).stderr
    )


@pytest.mark.parametrize(
    ("journal", "message"),
    [('{"line":"start","format":99}\n', "newer cachesweep"), ("{oops\n", "damaged at byte 0"), ("", "before it began")],
)
def test_a_journal_that_cannot_be_read_says_why(tmp_path, journal, message):
    (tmp_path / "journal.jsonl").write_text(journal)
    with pytest.raises(InputError, match=message):
        api.load(tmp_path)


def test_an_interrupt_ends_the_wait_for_a_head_that_does_not_answer(monkeypatch):
    released = threading.Event()

    def unanswered():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # As deaf as Ray's own wait.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(20)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        raise AssertionError("the interrupt waited for the answer")

    monkeypatch.setattr(head_calls.ray, "nodes", unanswered)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as raised:
        head_calls.living_nodes()
    signal.signal(signal.SIGINT, before)
    released.set()
    assert "unanswered" not in [each.name for each in raised.traceback]


def test_an_interrupt_waits_for_the_step_unless_it_is_repeated():
    steps = []

    def work(interrupts):
        with uninterrupted():
            for _ in range(interrupts):
                signal.raise_signal(signal.SIGINT)
            steps.append(interrupts)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    for interrupts in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            work(interrupts)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert steps == [1]
