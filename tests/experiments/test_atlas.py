"""The atlas as users get it: from the recording, from a stored sweep, and through Ray from a simulated GPU."""

import json
import tarfile
from dataclasses import replace

import pytest
from harness import ROOT, cachesweep, results_of, runs_of, sweeps_in

from orchestrator.app import api
from orchestrator.app.report import write_report
from orchestrator.experiments import atlas
from orchestrator.experiments.atlas.findings import findings_of
from orchestrator.model.atlas import COMMON_FIGURES, PARTS
from orchestrator.model.counters import L2_MISSES
from orchestrator.store.atlas_file import REFERENCES, read_atlases
from orchestrator.store.folder import SweepFolder
from orchestrator.store.results import read_record

SIMULATED = ["run", "experiment=atlas", "cluster=local", "cluster.worker=simulated_gpu"]
KIB, MIB = 2**10, 2**20


def atlases_in(folder):
    return json.loads((folder / "atlas.json").read_text())


def values_of(parts):
    return {(part, name): own[name] for part, own in parts.items() for name in own["evidence"]}


def reference(name):
    (parts,) = json.loads((REFERENCES / f"{name}.json").read_text()).values()
    return parts


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    cwd = tmp_path_factory.mktemp("atlas")
    return cachesweep("run", "experiment=atlas", "cluster=recorded", cwd=cwd).stdout, *sweeps_in(cwd)


def test_the_recording_gives_the_reference_atlas_and_says_that_it_is_recorded(played):
    said, folder = played
    (parts,) = atlases_in(folder).values()
    assert values_of(parts) == values_of(reference("h100"))
    assert list(parts) == list(PARTS)
    assert all(own.keys() > set(COMMON_FIGURES) and own["source"] == "recorded" for own in parts.values())
    assert " 0 skipped, 0 failed" in said
    assert "Recorded on NVIDIA H100" in said


def test_the_h200_differs_from_the_h100_in_l2_and_dram_and_not_in_l1(tmp_path):
    figures = json.loads(cachesweep("compare", "h100", "h200", "--json", cwd=tmp_path).stdout)["figures"]
    changed = {(each["part"], each["figure"]) for each in figures if each["change_pct"]}
    assert changed >= {("l2", "size_bytes"), ("dram", "size_bytes"), ("dram", "read_gbps")}
    assert not [each for each in changed if each[0] == "l1" or each[1] in ("line_bytes", "fetch_bytes")]
    assert {own["source"] for own in reference("h200").values()} == {"measured"}


def test_a_size_that_is_only_roughly_known_is_quoted_as_its_range():
    (atlas,) = read_atlases(REFERENCES / "h200.json")
    (tlb,) = (each.summary for each in findings_of(atlas) if each.rule == "tlb")
    assert "reaches 263 MiB of device memory" in tlb
    assert "on sysmem the TLB reaches 219 MiB to 885 MiB," in tlb


def test_the_h100_has_the_sizes_lines_and_fetches_that_mt4g_publishes():
    parts = reference("h100")
    published = {"l1": (238 * KIB, 128, 32), "texture": (238 * KIB, 128, 32), "constant_l1": (2112, 64, 64)}
    for part, (size, line, fetch) in published.items():
        assert parts[part]["size_bytes"] == pytest.approx(size, rel=0.1)
        assert (parts[part]["line_bytes"], parts[part]["fetch_bytes"]) == (line, fetch)
    assert parts["constant_l15"]["fetch_bytes"] == 256
    assert (parts["l2"]["partitions"], parts["l2"]["line_bytes"]) == (2, 128)
    assert parts["l2"]["partition_bytes"] == pytest.approx(25 * MIB, rel=0.1)
    # MT4G has 32, which the counters of L2 and of DRAM both contradict.
    assert [parts[part]["fetch_bytes"] for part in ("l2", "dram")] == [64, 64]
    assert all(parts[part]["evidence"]["fetch_bytes"]["confirmed"] for part in ("l2", "dram"))


def test_every_figure_has_its_plot_or_its_reason(played):
    (parts,) = atlases_in(played[1]).values()
    for part, name in values_of(parts).keys() - {("dram", "size_bytes")}:
        evidence = parts[part]["evidence"][name]
        assert evidence["reason"] if parts[part][name] is None else (played[1] / evidence["plot"]).is_file()


def test_a_counter_that_disagrees_marks_its_figure_and_is_a_problem(played):
    record = read_record(SweepFolder(played[1]))
    survey = atlas.survey(replace(record, results=record.results.assign(**{L2_MISSES: 1000.0})))
    l2 = survey.atlases[0].parts["l2"]
    assert (l2["line_bytes"].value, l2["line_bytes"].is_contradicted) == (128, True)
    assert not l2["read_gbps"].is_contradicted
    assert [each.rule for each in survey.findings if each.level == "problem"] == ["atlas-counters"]


def test_mlflow_has_one_run_of_figures_and_the_atlass_files(played):
    client, parent, (child,) = runs_of(played[1])
    assert child.data.metrics["l2/line_bytes"] == 128
    assert "constant_l15/size_bytes" not in child.data.metrics
    assert "atlas.json" in {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert parent.info.status == "FINISHED"


def test_the_report_shows_the_table_and_each_figures_evidence(played, page):
    page.goto((played[1] / "report.html").as_uri())
    assert "242 KiB" in page.inner_text("#atlas table.figures")
    assert not page.is_visible("#curves")
    page.click("#atlas summary:has-text('SM map')")
    assert "SMs miss on the lines that SM 0 loaded" in page.inner_text("#atlas")
    page.locator("#atlas .part[open] svg", has_text="each SM's latency").wait_for()


def test_python_gets_the_atlas_and_a_notebook_its_table(tmp_path):
    result = api.run(*SIMULATED[1:], "tracking=none", f"output_dir={tmp_path}", quiet=True)
    assert result.atlas["Simulated GPU"]["l2"]["partitions"] == 2
    cell = result._repr_html_()
    assert "Constant L1.5" in cell
    assert cell.count("<img") == 2


def test_a_stored_atlas_keeps_every_figure(tmp_path):
    """A figure that asked for other points than it did then would be lost."""
    with tarfile.open(ROOT / "tests" / "data" / "h100_atlas.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (folder,) = SweepFolder.all_in(tmp_path)
    (stored,) = atlases_in(folder.path).values()
    write_report(folder, read_record(folder))
    (parts,) = atlases_in(folder.path).values()
    assert values_of(parts) == values_of(stored)
    assert sum(value is not None for value in values_of(parts).values()) == 100


def test_a_search_that_was_cut_off_has_nulls_and_resumes_to_the_same_atlas(tmp_path):
    cachesweep(*SIMULATED, "tracking=none", cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    whole, points = atlases_in(folder), len(results_of(folder))
    lines = (folder / "journal.jsonl").read_text().splitlines(keepends=True)
    (folder / "journal.jsonl").write_text("".join(lines[:6]))
    cachesweep("report", folder, cwd=tmp_path)
    l1 = atlases_in(folder)["Simulated GPU"]["l1"]
    assert (l1["fetch_bytes"], l1["size_bytes"]) == (32, None)
    assert "has not measured" in l1["evidence"]["size_bytes"]["reason"]
    cachesweep("resume", folder, cwd=tmp_path)
    assert atlases_in(folder) == whole
    assert len(results_of(folder)) == points


def test_each_gpu_gets_its_own_atlas_and_one_that_is_gone_keeps_its_points_to_run(tmp_path):
    two = {"STANDIN_GPUS": 2}
    said = cachesweep(*SIMULATED, "tracking=none", "grid.topology=each", cwd=tmp_path, env=two).stdout
    (folder,) = sweeps_in(tmp_path)
    assert list(atlases_in(folder)) == ["Simulated GPU (node:gpu0)", "Simulated GPU (node:gpu1)"]
    assert "Measured on Simulated GPU (node:gpu0)" in said
    lines = (folder / "journal.jsonl").read_text().splitlines(keepends=True)
    (folder / "journal.jsonl").write_text("".join(lines[:10]))
    assert "still to run" in cachesweep("resume", folder, cwd=tmp_path, status=1).stdout
    cachesweep("resume", folder, cwd=tmp_path, env=two)
    assert all(parts["l2"]["partitions"] == 2 for parts in atlases_in(folder).values())


def test_compare_puts_atlases_side_by_side_whatever_names_them(played, tmp_path):
    other = reference("h100")
    other["dram"]["read_gbps"] *= 1.5
    other["l2"]["in_flight_bytes"] *= 1.1  # Within its range.
    (colleagues := played[1] / "Colleague.JSON").write_text(json.dumps({"Other": other}), encoding="utf-16")
    said = cachesweep("compare", played[1] / "atlas.json", "H100", cwd=tmp_path).stdout
    assert said.startswith("A: Recorded on NVIDIA H100")
    assert "\nB: Measured on NVIDIA H100" in said
    figures = json.loads(cachesweep("compare", played[1], colleagues, "--json", cwd=tmp_path).stdout)["figures"]
    changes = {(each["part"], each["figure"]): each["change_pct"] for each in figures if each["change_pct"]}
    assert changes == {("dram", "read_gbps"): pytest.approx(50)}


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "is not JSON"), ("{}", "is not an atlas.json"), ('{"x": {"l1": {}}}', "is not an atlas.json")],
)
def test_a_file_that_is_no_atlas_is_refused(tmp_path, content, message):
    (tmp_path / "other.json").write_text(content)
    assert message in cachesweep("compare", "h100", "other.json", cwd=tmp_path, status=2).stderr
