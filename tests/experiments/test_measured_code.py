"""Findings and the roofline of Triton, PyTorch and CUDA code, from sweeps that were measured on an H100."""

import math
import random
import re
import tarfile
from dataclasses import replace

import pytest
from harness import ROOT

from orchestrator import experiments
from orchestrator.app.report import write_report
from orchestrator.findings.summary import findings_of
from orchestrator.model.rows import CEILING_COLUMNS
from orchestrator.report.lines import lines_of
from orchestrator.report.plots import PlotFile, svg_of
from orchestrator.report.roofline import rooflines_of
from orchestrator.store.folder import SweepFolder
from orchestrator.store.results import read_record


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    with tarfile.open(ROOT / "tests" / "data" / "h100_own_code.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return {path.name: SweepFolder(path) for path in folder.iterdir()}


def answers(folder):
    return [finding.summary for finding in findings_of(read_record(folder)) if finding.level != "note"]


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("softmax", ["bound by DRAM", "91% of its ceiling", "asked for 100%", "L2 serves it up to n=4,194,304"]),
        ("matmul_relu", ["bound by arithmetic", "78% of the 16-bit tensor ceiling", "94% of the time in nvjet"]),
        ("gather", ["bound by DRAM", "36% of its 32-byte sectors", "21% of DRAM's", "L1 serves it up to n=16,384"]),
        ("upload", ["in copies and memsets"]),
        ("compiled_without_ceilings", ["bound by DRAM", "93% of its bus's rated peak", "too short to reach"]),
    ],
)
def test_a_function_gets_one_verdict(sweeps, name, phrases):
    (summary,) = answers(sweeps[name])
    assert [phrase for phrase in phrases if phrase not in summary] == []


def test_the_kernels_of_a_call_are_told_apart(sweeps):
    matmul, relu, *_ = answers(sweeps["matmul_relu_by_kernel_without_ceilings"])
    assert "probably bound by its matrix arithmetic" in matmul
    assert "[launch_clamp_scalar] at n=4,096 is bound by DRAM" in relu


def test_a_users_sysmem_kernels_leave_nothing_inconclusive(sweeps):
    loads, atomics, stores = answers(sweeps["sysmem"])
    assert loads.startswith("Sysmem is cached in L1 but not in L2")
    assert atomics.startswith("Sysmem atomics are not served by L2")
    assert "100% of its stored sectors count as L2 hits" in stores


def test_no_row_is_above_a_ceiling_and_the_results_file_keeps_the_ceilings(sweeps):
    for name, folder in sweeps.items():
        written, stored = read_record(folder, refresh=True), read_record(folder)
        assert not (stored.results[list(CEILING_COLUMNS.values())] > 102).any().any()
        assert stored.ceilings == written.ceilings
        assert bool(stored.ceilings) != name.endswith("without_ceilings")


def test_each_point_of_the_roofline_is_under_its_levels_roof(sweeps):
    folder = sweeps["matmul_relu"]
    write_report(folder, read_record(folder))
    assert folder.path / "plots" / "roofline.svg" in folder.artifacts()
    record = read_record(folder)
    (chart,) = rooflines_of(record, lines_of(record))
    roofs = {each.order: each.points for each in chart.series if each.style == "roof"}
    levels = [each for each in chart.series if each.style != "roof"]
    assert len(levels) == 3
    for level in levels:
        (left, low), (_, high) = roofs[level.order]
        assert all(y <= min(high, low * x / left) for x, y in level.points)


def test_the_report_shows_the_roofline_only_where_flops_are_known(sweeps, page):
    for name, rooflines in (("kernels", 1), ("softmax", 0)):
        write_report(sweeps[name], read_record(sweeps[name]))
        page.goto(sweeps[name].report.as_uri())
        assert (
            bool(page.locator("#roofline .plot").count()) == rooflines == len([*sweeps[name].path.glob("plots/roof*")])
        )
        assert "16-bit tensor" in page.inner_text("#ceilings table:has-text('Arithmetic')")


@pytest.mark.parametrize("name", ["matmul_relu", "kernels", "sysmem", "matmul_relu_by_kernel_without_ceilings"])
def test_any_part_of_a_sweep_gets_findings_and_a_roofline_or_none(sweeps, name):
    record, chance = read_record(sweeps[name]), random.Random(1)
    measures = [column for column in record.results if record.results[column].dtype == float]
    for seed in range(12):
        frame = record.results.sample(frac=chance.choice((0.3, 0.9)), random_state=seed)
        frame = frame.assign(**{column: chance.choice((math.nan, 0.0)) for column in chance.sample(measures, seed)})
        for questions in ((), tuple(experiments.names())):
            part = replace(record, results=frame, sweep=record.sweep.model_copy(update={"questions": questions}))
            for finding in findings_of(part):
                assert not {"nan", "None", "inf"} & set(re.findall(r"\w+", finding.summary + finding.detail))
        assert "NaN" not in svg_of(PlotFile(rooflines_of(part, lines_of(part))))
