"""`cachesweep report`: the files it writes and what it prints."""

import io
import json
import re
from xml.etree import ElementTree

import pytest
from made_sweeps import PROGRAM, READS, launched, made_folder, measured, reviewed
from recorded import recorded_folder

from orchestrator.analysis.row_views import views_of
from orchestrator.cli.main import dispatch
from orchestrator.model.finding import Finding, row_keys
from orchestrator.model.outcome import Outcome
from orchestrator.report.charts import Bar, BarChart
from orchestrator.report.lines import lines_of
from orchestrator.report.plots import PlotFile, curve_files, svg_of
from orchestrator.store.results import read_record

SVG = "{http://www.w3.org/2000/svg}"
BLUE = "#2563eb"
EXPERIMENTS = ["hierarchy", "sysmem_caching", "store_hits", "load_paths", "counter_consistency", "peer_caching"]
# What the verdict rests on.
SHOWN = {
    "sysmem_caching": {"speed.svg": {f"read sysmem load={load}, 4 MiB" for load in ("ca", "cg", "nc", "volatile")}},
    "store_hits": {"hit_rates.svg": {"dram_write_bytes", "L2 hits (%)"}},
}


def printed(folder, capsys):
    assert dispatch(["report", str(folder.path)]) == 0
    return capsys.readouterr().out


def lines_in(plot, colour):
    paths = ElementTree.parse(plot).iter(f"{SVG}path")
    return [each.get("d") for each in paths if each.get("stroke") == colour and each.get("fill") is None]


def texts_in(plot):
    return [line for each in ElementTree.parse(plot).iter(f"{SVG}text") for line in each.itertext()]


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
    for name, texts in SHOWN.get(experiment, {}).items():
        assert texts <= set(texts_in(folder.path / "plots" / name))


def test_the_plot_of_a_hierarchy_has_both_speeds_and_says_recorded(tmp_path):
    plot = reviewed(recorded_folder(tmp_path)).path / "plots" / "speed.svg"
    texts = texts_in(plot)
    assert {"Latency (cycles)", "Bandwidth (GB/s)", "chase load=ca", "read load=cg"} <= set(texts)
    assert any(re.fullmatch(r"L1: 2\d\d KiB", text) for text in texts)
    assert any(text.endswith("recorded") for text in texts)
    chase = lines_in(plot, BLUE)[0]
    heights = [float(point.split(",")[1]) for point in chase.split("L")]
    assert heights[0] > heights[len(heights) // 2] > heights[-1] >= 0


def test_a_plot_marks_failed_checks_and_breaks_at_failed_points(tmp_path):
    def outcome(sweep, site, point):
        if point.footprint == 4 << 20:
            return Outcome.of(point, "failed", "It faulted.")
        expected = {"lts__t_sectors_srcunit_tex.sum": 1} if point.footprint == 1 << 20 else {}
        return measured(sweep, site, point).model_copy(update={"expected": expected})

    plot = (
        reviewed(made_folder(tmp_path, *READS, "grid.footprint=1MiB..16MiB", outcome=outcome)).path / "plots/speed.svg"
    )
    assert {"failed a check", "failed to run"} <= set(texts_in(plot))
    assert lines_in(plot, BLUE)[0].count("M") == 2
    bars = reviewed(made_folder(tmp_path, *READS, "grid.footprint=1MiB", outcome=outcome)).path / "plots/speed.svg"
    assert "✕ failed a check  7,000 GB/s" in texts_in(bars)


def test_a_plot_with_too_many_curves_keeps_those_that_a_finding_quotes(tmp_path):
    strides = f"grid.stride=[{','.join(map(str, range(1, 41)))}]"
    record = read_record(made_folder(tmp_path, *READS, strides, "grid.footprint=1MiB..8MiB"))
    rows = views_of(record.results[record.results["stride"].isin([2, 3])])
    for findings, is_kept in (([], False), ([Finding("rule", "answer", "Words.", quoted=row_keys(*rows))], True)):
        lines = lines_of(record, findings)
        plot = svg_of(PlotFile(curve_files(record, lines, {})["speed.svg"]))
        assert all((f">read stride={stride}<" in plot) == is_kept for stride in (2, 3))
        assert "48 of 160 points" in plot
    assert set(lines.quoted) <= set(lines.thinned(20).rows.index)


def test_long_words_wrap_and_expressions_stay_text():
    title, label = " ".join(["a_long_workloads_name"] * 6), "{a} datum.b[0] $1 \\n '+ 漢字"
    plot = io.StringIO(svg_of(PlotFile([BarChart(title, [Bar(label, 1, "1")])])))
    texts = texts_in(plot)
    assert label in texts
    assert [text.count(" ") for text in texts if "a_long" in text] == [1, 1, 1]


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
