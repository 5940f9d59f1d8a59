"""`cachesweep report`: the files it writes and what it prints."""

import json
import re
from xml.etree import ElementTree

import pytest
from made_sweeps import PROGRAM, READS, launched, made_folder, reviewed
from recorded import recorded_folder

from orchestrator.cli.main import dispatch
from orchestrator.model.outcome import Outcome

SVG = "{http://www.w3.org/2000/svg}"
EXPERIMENTS = ["hierarchy", "sysmem_caching", "store_hits", "load_paths", "counter_consistency", "peer_caching"]


def printed(folder, capsys):
    assert dispatch(["report", str(folder.path)]) == 0
    return capsys.readouterr().out


def texts_in(plot):
    return [each.text or "" for each in ElementTree.parse(plot).iter(f"{SVG}text")]


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_the_verdict_leads_everywhere_and_the_table_is_short(experiment, tmp_path, capsys):
    folder = recorded_folder(tmp_path, f"experiment={experiment}")
    folder.results.unlink()
    findings, *tables, ending = printed(folder, capsys).strip().split("\n\n")
    verdict = json.loads((folder.path / "findings.json").read_text())["findings"][0]["summary"]
    assert findings.splitlines()[0] == verdict
    assert ending.splitlines()[-1].startswith("RECORDED")
    assert len(tables) == (experiment != "peer_caching")
    for table in tables:
        assert len(table.splitlines()) <= 12
        assert max(map(len, table.splitlines())) <= 100
    first_line = folder.summary.read_text().splitlines()[0]
    assert first_line.startswith("**RECORDED")
    assert verdict[:12] in first_line
    assert folder.results.exists()


def test_the_plot_of_a_hierarchy_has_both_speeds_and_says_recorded(tmp_path):
    plot = reviewed(recorded_folder(tmp_path)).path / "plots" / "speed.svg"
    texts = texts_in(plot)
    assert {"Latency (cycles)", "Bandwidth (GB/s)", "chase load=ca", "read load=cg"} <= set(texts)
    assert any(re.fullmatch(r"L1: 2\d\d KiB", text) for text in texts)
    assert texts[-1].endswith("recorded")
    chase = next(ElementTree.parse(plot).iter(f"{SVG}polyline")).get("points").split()
    heights = [float(point.split(",")[1]) for point in chase]
    assert heights[0] > heights[len(heights) // 2] > heights[-1] >= 0


def test_a_kernels_name_can_break_neither_a_plot_nor_the_terminal(tmp_path, capsys):
    outcome = launched("<a>&\x1b[2J", "[red]b")
    folder = made_folder(tmp_path, "grid.workload=matmul", config_dir=PROGRAM, outcome=outcome)
    out = printed(folder, capsys)
    assert "\x1b" not in out
    assert "matmul: [red]b" in out
    assert "matmul: <a>& [2J" in texts_in(folder.path / "plots" / "speed.svg")


def test_failures_are_counted_by_reason_with_a_command_to_rerun(tmp_path, capsys):
    def outcome(sweep, site, point):
        return Outcome.of(point, "failed", "Too big." if point.footprint > 1 << 20 else "Too small.")

    out = printed(made_folder(tmp_path, *READS, "grid.footprint=[1MiB,2MiB,4MiB]", outcome=outcome), capsys)
    assert re.search(r"2 failed: Too big.\n  Rerun the first: cachesweep run .*footprint=2097152\n1 failed: Too", out)
    assert "3 points: 0 ok, 0 skipped, 3 failed." in out


def test_a_sweep_cut_off_before_its_first_point_has_a_report(tmp_path, capsys):
    folder = made_folder(tmp_path, *READS, "grid.footprint=1MiB")
    folder.journal.write_bytes(folder.journal.read_bytes().splitlines(keepends=True)[0])
    assert folder.resume_command in printed(folder, capsys)
    assert "Unfinished" in folder.summary.read_text().splitlines()[0]


def test_a_folder_that_is_no_sweep_is_bad_input(tmp_path, capsys):
    assert dispatch(["report", str(tmp_path)]) == 2
    assert "is not a sweep" in capsys.readouterr().err
