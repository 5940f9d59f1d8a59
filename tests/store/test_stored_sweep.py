"""A sweep as release 0.1.0 stored it: played back, with skips, then resumed with a wider grid. Never regenerate it."""

import shutil

import pytest
from harness import ROOT, assert_each_point_once, cachesweep

import cachesweep as api
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History


@pytest.fixture
def stored(tmp_path):
    original = ROOT / "tests" / "data" / "format_1"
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
    cachesweep("compare", stored, stored, cwd=tmp_path)
    cachesweep("resume", stored, "tracking=mlflow", cwd=tmp_path)
    assert_each_point_once(stored, 4)
