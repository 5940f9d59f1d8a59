"""`list`, `export`, `new`, `latest`, tags and completion, on sweeps with made-up numbers."""

import csv
import io
import json
import os
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from harness import COMMAND, ONE_CURVE, STAND_IN, cachesweep, results_of, sweeps_in
from made_sweeps import READS, made_folder, measured, reviewed

import cachesweep as api
from orchestrator.app.planning import load_sweep, preview
from orchestrator.cli.main import dispatch
from orchestrator.model.errors import InputError
from orchestrator.model.outcome import Outcome
from orchestrator.store.folder import SweepFolder

MIB = 2**20
FORMULA = '=HYPERLINK("x"), ünï\nsecond line'


def failing_at_2_mib(sweep, site, point):
    return (
        Outcome.of(point, "failed", FORMULA) if point.footprint == 2 * MIB else measured(sweep, site, point, 3000 / 7)
    )


@pytest.fixture(scope="module")
def cwd(tmp_path_factory):
    """Three sweeps, whose names and files' times are in the opposite order of their starts."""
    cwd = tmp_path_factory.mktemp("everyday")
    made = {
        "a-failed": {"outcome": failing_at_2_mib},
        "b-cut": {"remaining": None},
        "c-done": {},
    }
    for age, (name, options) in enumerate(made.items()):
        tags = [f"tags.commit=0{age}e1", "tags.git.branch=[x]"]
        folder = made_folder(cwd / "sweeps", *READS, "grid.footprint=1MiB..4MiB", *tags, **options)
        folder.journal.write_text(folder.journal.read_text().replace("1800000000000", str(1800000000000 - age)))
        (reviewed(folder) if name != "b-cut" else folder).path.rename(cwd / "sweeps" / name)
    return cwd


@pytest.fixture
def say(cwd, monkeypatch, capfd):
    monkeypatch.chdir(cwd)

    def say(*args, status=0):
        assert dispatch(list(map(str, args))) == status
        sys.stdout.flush()
        return "".join(capfd.readouterr())

    return say


def test_latest_is_the_last_to_start(cwd, say, tmp_path):
    assert SweepFolder.find("latest").path.name == "a-failed"
    assert list(api.load(cwd / "sweeps" / "latest").query("status == 'failed'").footprint) == [2 * MIB]
    assert f"there is no sweep in {tmp_path}" in say("export", tmp_path / "latest", "-", status=2)


def test_list_gives_each_sweeps_state_points_tags_and_verdict(cwd, say):
    done, cut, failed = json.loads(say("list", "--json"))
    assert [(each["id"], each["state"]) for each in (done, cut, failed)] == [
        ("c-done", "done"),
        ("b-cut", "unfinished"),
        ("a-failed", "failed"),
    ]
    assert (cut["points"], cut["verdict"], failed["points"]) == ({"ok": 3}, None, {"ok": 2, "failed": 1})
    assert done["tags"] == {"commit": "02e1", "git.branch": "[x]"}
    assert done["verdict"] == json.loads((cwd / "sweeps/c-done/findings.json").read_text())["findings"][0]["summary"]
    with SweepFolder(cwd / "sweeps" / "b-cut").exclusively():
        _, line = say("list", "sweeps", "commit=01e1").splitlines()
    assert line.split()[:4] == ["b-cut", "running", "3", "ok"]
    assert "matches" in say("list", "sweeps", "commit=01")
    assert [line.split()[0] for line in say("list", "sweeps", "FAILED").splitlines()] == ["sweep", "a-failed"]


def test_a_damaged_sweep_hides_no_other(cwd, say, tmp_path):
    for name in ("damaged", "whole"):
        shutil.copytree(cwd / "sweeps" / "c-done", tmp_path / name)
    (tmp_path / "damaged" / "journal.jsonl").write_bytes(b"\xff\0\n")
    (tmp_path / "whole" / "results.parquet").write_bytes(b"PAR1")
    damaged, whole = json.loads(say("list", "--output-dir", tmp_path, "--json"))
    assert (damaged["state"], whole["state"], whole["points"]) == ("unreadable", "done", {"ok": 3})
    assert "damaged at byte 0" in damaged["verdict"]


def test_list_describes_what_a_sweep_can_use(say, tmp_path):
    say("new", "mine", "--config-dir", tmp_path)
    (tmp_path / "workload" / "broken.yaml").write_text("source: absent.cu\nkernel: k\n")
    listed = {
        kind: {each["name"]: each for each in json.loads(say("list", kind, "--config-dir", tmp_path, "--json"))}
        for kind in ("experiments", "workloads", "counters")
    }
    assert all(each["description"] for choices in listed.values() for each in choices.values())
    assert listed["experiments"].keys() > {"mine", "hierarchy", "atlas"}
    assert listed["workloads"]["read"]["members"]["load"] == "cg | ca | nc | volatile"
    assert "blocks: this key is required" in listed["workloads"]["broken"]["description"]
    assert listed["counters"]["default"]["members"]["dram_read_bytes"] == "dram__bytes_read.sum"
    assert "sm_latency" not in say("list", "workloads", "bandwidth")


def test_list_finds_the_counters_of_every_chip_by_parts_of_their_names(say):
    found = {
        each["name"]: each["description"]
        for each in json.loads(say("list", "counters", "DRAM__bytes", "read", "--json"))
    }
    assert found.keys() >= {"default", "dram__bytes_read", "dram__bytes_op_read"}
    assert "dram__bytes_write" not in found
    assert "bytes read from DRAM" in found["dram__bytes_read"]


@pytest.mark.parametrize("sweep", ["a-failed", "b-cut"])
def test_every_export_has_the_rows_exactly(say, tmp_path, sweep):
    rows = api.load(sweep)
    expected = [{name: None if pd.isna(v) else v for name, v in row.items()} for row in rows.to_dict("records")]
    for name in ("rows.JSON", "rows.parquet"):
        assert "Wrote 3 rows" in say("export", sweep, tmp_path / name)
    assert json.loads((tmp_path / "rows.JSON").read_bytes()) == expected
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "rows.parquet").convert_dtypes(), rows.convert_dtypes())
    for row, cells in zip(expected, csv.DictReader(io.StringIO(say("export", sweep, "-"))), strict=True):
        assert (float(cells["time_ns"]) if cells["time_ns"] else None, cells["peer_gpu"]) == (row["time_ns"], "")
        assert cells["reason"] == (f"'{FORMULA}" if row["reason"] else "")


def test_export_replaces_no_file_of_a_sweep(cwd, say, tmp_path):
    (link := tmp_path / "link.json").symlink_to(cwd / "sweeps" / "c-done" / "findings.json")
    for file in (link, "sweeps/c-done/results.parquet"):
        assert "is part of a sweep" in say("export", "latest", file, status=2)
    assert ".csv, .json or .parquet" in say("export", "latest", "rows.xlsx", status=2)
    assert "No such file or directory" in say("export", "latest", tmp_path / "absent" / "rows.csv", status=2)


@pytest.mark.parametrize(("kind", "points"), [("kernel", 20), ("function", 10)])
def test_new_writes_a_workload_that_plans_by_the_command_that_it_prints(say, tmp_path, kind, points):
    folder = tmp_path / "my conf"
    _, _, _, config_dir, experiment = shlex.split(say("new", "int", "--kind", kind, "-cd", folder).split("it: ")[1])
    _, plan = preview(load_sweep([experiment, *STAND_IN], type(folder)(config_dir))[0])
    assert (plan.size, plan.skips, plan.notes) == (points, [], [])
    edited = folder / "workload" / "int.yaml"
    edited.write_text("mine")
    assert "exists" in say("new", "int", "--kind", kind, "-cd", folder, status=2)
    assert edited.read_text() == "mine"


@pytest.mark.parametrize(("name", "why"), [("../up", "cannot name"), ("no", "cannot name"), ("Read", "is a shipped")])
def test_new_refuses_a_name_that_would_not_run(cwd, say, name, why):
    assert why in say("new", name, status=2)
    assert os.listdir(cwd) == ["sweeps"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("overrides", "tags"),
    [
        (["tags.driver=580.10", "+tags.note=a, b (c)"], {"driver": "580.10", "note": "a, b (c)"}),
        (["tags=[nightly,ci]", "tags.run=7", "~tags.ci"], {"nightly": "", "run": "7"}),
        (["tags={a:1}"], {"a": "1"}),
        (["tags=nightly"], {"nightly": ""}),
    ],
)
def test_tags_stay_as_typed(overrides, tags):
    assert load_sweep(overrides, None)[0].tags == tags


@pytest.mark.parametrize(
    ("override", "why"),
    [("tags={a:1.10}", "quotes"), ("tags.a/b=1", "no tag's name"), (f"tags.a={'x' * 1001}", "limit of 1,000")],
)
def test_a_tag_that_would_not_arrive_whole_is_refused(override, why):
    with pytest.raises(InputError, match=why):
        load_sweep([override], None)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ex", {"export", "explain"}),
        ("run trac", {"tracking=", "tracking."}),
        ("run experiment=s", {"store_hits", "sysmem_caching"}),
        ("plan grid.aperture=device,", {"device,sysmem", "device,peer", "device,auto"}),
        ("run grid.workload=read grid.lo", {"grid.load=", "grid.loops="}),
        ("run grid.workload=atomic grid.op=", {"add", "cas", "red"}),
        ("resume latest --re", {"--retry-failed"}),
        ("show ", {"latest", "a-failed", "b-cut", "c-done"}),
    ],
)
def test_bash_completes_commands_keys_values_and_sweeps(cwd, tmp_path, line, offered):
    (tmp_path / "cachesweep").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (tmp_path / "cachesweep").chmod(0o755)
    script = """eval "$(cachesweep completion bash)"; COMP_WORDBREAKS=' ='; COMP_POINT=${#COMP_LINE}
    _python_argcomplete cachesweep 2>/dev/null; printf '%s\\n' "${COMPREPLY[@]}" """
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "COMP_LINE": f"cachesweep {line}"}
    said = subprocess.run(["bash", "-c", script], cwd=cwd, env=env, capture_output=True, text=True, check=True)
    assert set(said.stdout.split()) == offered


def test_resume_retries_failed_points_only_when_asked(tmp_path):
    grid, faults = [*STAND_IN, *ONE_CURVE, "grid.footprint=1MiB..8MiB"], f"{2 * MIB}:fault,{8 * MIB}:fault"
    cachesweep("run", *grid, "tags.commit=abc", cwd=tmp_path, env={"STANDIN_FAULTS": faults}, status=1)
    (folder,) = sweeps_in(tmp_path)
    cachesweep("resume", "latest", "tracking=none", cwd=tmp_path, status=1)
    assert list(results_of(folder).sort_values("footprint").status) == ["ok", "failed", "ok", "failed"]
    cachesweep("resume", "latest", "--retry-failed", cwd=tmp_path, env={"STANDIN_FAULTS": f"{8 * MIB}:exit"}, status=1)
    rows = results_of(folder).sort_values("footprint")
    assert list(rows.status) == ["ok", "ok", "ok", "failed"]
    assert "ILLEGAL_ADDRESS" not in rows.reason.iloc[3]
    assert (folder / "journal.jsonl").read_text().count('"status":"ok"') == 3
