"""Sweeps as releases 0.1.0 to 0.5.0 stored them. Never regenerate these.

`format_1` was played back, with skips, then resumed with a wider grid. `format_1_hierarchy` is the default sweep,
played back. `format_1_program` has made-up numbers. The later formats were played back, and have their stores.
"""

import lzma
import shutil
import tarfile

import pandas as pd
import pytest
from harness import ROOT, assert_each_point_once, cachesweep, sweeps_in
from recorded import recorded_folder

import cachesweep as api
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History

DATA = ROOT / "tests" / "data"


@pytest.fixture
def hierarchy(tmp_path):
    folder = shutil.copytree(DATA / "format_1_hierarchy", tmp_path / "hierarchy")
    (folder / "journal.jsonl").write_bytes(lzma.decompress((folder / "journal.jsonl.xz").read_bytes()))
    return folder


@pytest.fixture
def stored(tmp_path):
    original = DATA / "format_1"
    return shutil.copytree(original, tmp_path / History.of(SweepFolder(original)).start.id)


@pytest.mark.parametrize("from_the_journal", [False, True])
def test_it_opens_whole(stored, from_the_journal):
    if from_the_journal:
        (stored / "results.parquet").unlink()
    results = api.load(stored)
    assert results.status.value_counts().to_dict() == {"ok": 4, "skipped": 4}
    reads = results.query("workload == 'read' and status == 'ok'")
    assert reads["lts__t_sectors_srcunit_tex.sum"].tolist() == [262144, 8388608]
    assert reads.l2_hit_pct.round().tolist() == [100, 0]
    assert reads.bandwidth_gbps.between(3000, 8000).all()
    assert results.latency_cycles.dropna().between(250, 750).sum() == 2


def test_it_is_reported_compared_and_delivered(stored, tmp_path):
    cachesweep("report", stored, cwd=tmp_path)
    assert "recorded" in (stored / "report.html").read_text()
    assert "played from the recording" in cachesweep("compare", stored, stored, cwd=tmp_path, status=2).stderr
    cachesweep("resume", stored, "tracking=mlflow", cwd=tmp_path)
    assert_each_point_once(stored, 4)


def test_every_value_of_every_row_is_kept(hierarchy):
    before = pd.read_parquet(hierarchy / "results.parquet").drop(columns="failed_checks")
    after = api.load(hierarchy)
    assert len(before) == 241
    pd.testing.assert_frame_equal(before.convert_dtypes(), after[before.columns].convert_dtypes(), check_dtype=False)
    assert set(after.timed) == {"steady", "own_clock"}


def test_its_method_is_named_and_its_impossible_rows_fail_a_check(hierarchy, tmp_path):
    said = cachesweep("report", hierarchy, cwd=tmp_path).stdout
    assert "cachesweep 0.1 timed this sweep by the difference" in said
    assert "link-limit check failed at 7 of 241 rows" in said
    assert "TB/s" not in said


def test_its_times_never_meet_todays(stored, tmp_path):
    today, journal = recorded_folder(tmp_path / "today").path, (stored / "journal.jsonl").read_bytes()
    for pair in ((stored, today), (today, stored)):
        assert "not comparable" in cachesweep("compare", *pair, cwd=tmp_path, status=2).stderr
    refusal = cachesweep("resume", stored, "grid.load=[ca,cg]", cwd=tmp_path, status=2).stderr
    assert "To measure it anew: cachesweep run" in refusal
    assert (stored / "journal.jsonl").read_bytes() == journal


def test_a_sweep_of_a_program_opens_and_takes_more_points(tmp_path):
    folder = shutil.copytree(DATA / "format_1_program", tmp_path / "program")
    rows = api.load(folder)
    assert rows[["size", "kernel", "time_ns", "timed", "bandwidth_gbps"]].to_numpy().tolist() == [
        [2, "first", 2, "ncu", 1000],
        [2, "second", 4, "ncu", 500],
        [4, "first", 4, "ncu", 1000],
        [4, "second", 8, "ncu", 500],
    ]
    more = ["grid.size=[2,4,8]", "tracking=none", "--yes"]
    cachesweep("resume", folder, "--config-dir", folder / "conf", *more, cwd=tmp_path)
    assert sorted(api.load(folder)["size"]) == [2, 2, 4, 4, 8]


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_later_format_keeps_its_values_and_takes_more_points(tmp_path, version):
    with tarfile.open(DATA / f"format_{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (folder,) = sweeps_in(tmp_path)
    before, after = pd.read_parquet(folder / "results.parquet"), api.load(folder)
    assert before.status.value_counts().to_dict() == {"ok": 2, "skipped": 2}
    pd.testing.assert_frame_equal(before.convert_dtypes(), after[before.columns].convert_dtypes(), check_dtype=False)
    cachesweep("resume", folder, "grid.load=[ca,cg]", "--yes", cwd=tmp_path)
    assert_each_point_once(folder, 4)


def test_a_parameter_keeps_its_values_where_a_column_has_since_taken_its_name(tmp_path):
    folder = shutil.copytree(DATA / "format_1_program", tmp_path / "program")
    journal = folder / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"size"', '"allocated_bytes"'))
    assert api.load(folder)["allocated_bytes_parameter"].tolist() == [2, 2, 4, 4]
