"""`list`, `show`, `report`, `export`, `new`, `latest`, tags and completion, on sweeps with made-up numbers."""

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
from harness import COMMAND, ONE_CURVE, STAND_IN, cachesweep, results_of, runs_of, sweeps_in
from made_sweeps import READS, made_folder, measured, reviewed
from standin import make_node

import cachesweep as api
from orchestrator.app.planning import load_sweep, preview
from orchestrator.cli.main import _COMMANDS, dispatch
from orchestrator.model.errors import InputError
from orchestrator.model.outcome import Outcome
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.run_contents import _TAKEN_TAG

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
    assert SweepFolder.find("latest").path.name == SweepFolder.find("failed").path.name == "a-failed"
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
    assert [line.split()[0] for line in say("list", "FAILED", f"output_dir={cwd}/sweeps").splitlines()] == [
        "sweep",
        "a-failed",
    ]


def test_show_prints_what_is_stored_and_changes_no_file(cwd, say):
    before = {file: file.stat().st_mtime_ns for file in cwd.rglob("*")}
    said = say("show")
    assert "[commit=00e1 git.branch=[x]]" in said
    assert "3 points: 2 ok, 0 skipped, 1 failed." in said
    assert "a-failed --retry-failed" in said
    in_turn = say("show", "b-cut", "c-done", "sweeps/c-done/report.html")
    assert "measured the same points on the same GPU" in in_turn
    assert (in_turn.count("3 points: 3 ok"), in_turn.count("Report: "), in_turn.count("was cut off")) == (2, 1, 1)
    assert {file: file.stat().st_mtime_ns for file in cwd.rglob("*")} == before
    with SweepFolder(cwd / "sweeps" / "b-cut").exclusively():
        assert "b-cut is still running" in say("show", "b-cut")


def test_a_report_of_several_nodes_has_a_folder_of_its_own(say, tmp_path):
    folders = [made_folder(tmp_path, *READS, "grid.footprint=1MiB", nodes=[make_node(name)]).path for name in "ab"]
    assert "2 points: 2 ok" in say("show", *folders)
    said = say("report", *folders)
    (report,) = tmp_path.glob("*/report.html")
    assert report.parent not in folders
    assert f"Report: {report}" in said
    (tmp_path / "mlartifacts").mkdir()
    assert say("report", *sorted(tmp_path.iterdir(), key=lambda each: each != folders[0])) == said
    assert len(json.loads(say("list", "--output-dir", tmp_path, "--json"))) == 2
    for taken in (folders[0], tmp_path):
        assert "holds other files" in say("report", *folders, "--output", taken, status=2)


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


@pytest.mark.parametrize("command", _COMMANDS)
def test_every_command_has_its_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        dispatch([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: cachesweep {command} ")


@pytest.mark.parametrize("sweep", ["a-failed", "b-cut"])
def test_every_export_has_the_rows_exactly(say, tmp_path, sweep):
    rows = api.load(sweep)
    expected = [{name: None if pd.isna(v) else v for name, v in row.items()} for row in rows.to_dict("records")]
    for name in ("rows.JSON", "rows.parquet"):
        said = say("export", sweep, tmp_path / name)
        assert ("Wrote 3 rows" in said, "unfinished" in said) == (True, sweep == "b-cut")
    assert json.loads((tmp_path / "rows.JSON").read_bytes()) == expected
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "rows.parquet").convert_dtypes(), rows.convert_dtypes())
    said = say("export", sweep, "-").partition("b-cut is unfinished")[0]
    for row, cells in zip(expected, csv.DictReader(io.StringIO(said)), strict=True):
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
    _, played = preview(load_sweep([experiment, "cluster=recorded"], folder)[0])
    assert [note.split(",")[0] for note in played.notes] == ["int: it compiles"] * (kind == "kernel")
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
        ("run experiment=hierarchy grid.ac", {"grid.access="}),
        ("compare h", {"h100", "h200"}),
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
    cachesweep(
        "run", *grid, "tags.commit=abc", "tags.node=mine", cwd=tmp_path, env={"STANDIN_FAULTS": faults}, status=1
    )
    (folder,) = sweeps_in(tmp_path)
    cachesweep("resume", "latest", "tracking=none", cwd=tmp_path, status=1)
    assert list(results_of(folder).sort_values("footprint").status) == ["ok", "failed", "ok", "failed"]
    cachesweep("resume", "latest", "--retry-failed", cwd=tmp_path, env={"STANDIN_FAULTS": f"{8 * MIB}:exit"}, status=1)
    rows = results_of(folder).sort_values("footprint")
    assert list(rows.status) == ["ok", "ok", "ok", "failed"]
    assert "ILLEGAL_ADDRESS" not in rows.reason.iloc[3]
    assert (folder / "journal.jsonl").read_text().count('"status":"ok"') == 3
    client, parent, (child,) = runs_of(folder)
    assert len(client.get_metric_history(child.info.run_id, "bandwidth_gbps")) == 3
    for tags in (parent.data.tags, child.data.tags):
        assert (tags["commit"], tags["user.node"], tags["node"], tags["points_failed"]) == ("abc", "mine", "node", "1")
        assert {name for name in tags if not _TAKEN_TAG.fullmatch(name)} == {"commit"}
