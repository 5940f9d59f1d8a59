"""The atlas and its workloads, on any supported GPU."""

import json

import pytest
from harness import cachesweep, results_of, sweeps_in

from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History

pytestmark = pytest.mark.gpu
CACHES = ("l1", "readonly", "texture", "constant_l1", "l2")


def atlas_in(cwd, *overrides):
    cachesweep("run", "cluster=local", "tracking=none", "experiment=atlas", *overrides, cwd=cwd)
    (folder,) = sweeps_in(cwd)
    (parts,) = json.loads((folder / "atlas.json").read_text()).values()
    return parts, folder


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return atlas_in(tmp_path_factory.mktemp("atlas"))


def test_the_counters_contradict_no_figure_and_no_point_fails_a_check(counted):
    parts, folder = counted
    evidence = {(part, name): each for part, own in parts.items() for name, each in own["evidence"].items()}
    assert {key: each["counters"] for key, each in evidence.items() if each.get("confirmed") is False} == {}
    for part in CACHES:
        assert all(evidence[part, name]["confirmed"] for name in ("size_bytes", "line_bytes", "fetch_bytes"))
    assert list(results_of(folder).failed_checks.dropna()) == []


def test_figures_agree_with_what_the_driver_reports(counted):
    parts, folder = counted
    gpu = History.of(SweepFolder(folder)).start.nodes[0].gpus[0]
    assert parts["l2"]["size_bytes"] == pytest.approx(gpu.l2_bytes, rel=0.1)
    assert 0.75 < parts["dram"]["read_gbps"] / gpu.dram_peak_gbps < 1
    sums = [row["most_shared_bytes"] + row["size_bytes"] for row in parts["l1"]["size_by_carve_out"]]
    assert sums == pytest.approx([sums[0]] * len(sums), rel=0.05)
    latencies = [parts[part]["latency_cycles"] for part in ("shared", "l1", "l2", "dram", "sysmem")]
    assert latencies == sorted(latencies)


def test_timing_alone_gives_the_same_atlas(counted, tmp_path):
    timed, _ = atlas_in(tmp_path, "profiler=none")
    for part in CACHES:
        ours, theirs = timed[part], counted[0][part]
        assert (ours["line_bytes"], ours["fetch_bytes"]) == (theirs["line_bytes"], theirs["fetch_bytes"])
        assert ours["size_bytes"] == pytest.approx(theirs["size_bytes"], rel=0.05)
        assert ours["evidence"]["size_bytes"]["confirmed"] is None


def test_small_writes_and_copies_count_every_sector_and_writes_reach_l2s_rate(tmp_path):
    grid = ["grid.workload=[write,copy]", "grid.stride=[1,2,3]", "grid.footprint=[16KiB..0.25xL2:100,33000,50001]"]
    cachesweep("run", "cluster=local", "tracking=none", *grid, cwd=tmp_path)
    rows = results_of(*sweeps_in(tmp_path))
    assert list(rows.failed_checks.dropna()) == []
    writes = rows.query("workload == 'write' and stride == 1 and footprint >= 2**19").bandwidth_gbps
    assert writes.min() > 0.7 * writes.max()


def test_each_path_passes_its_checks_under_the_default_counters_and_under_ncu(tmp_path):
    paths = "grid.path=[cg,texture,constant,shared,cluster,cp_async,tma]"
    grid = ["grid.workload=[stream,latency]", paths, "grid.direction=[read,write]", "grid.footprint=[32KiB,16MiB]"]
    exclude = "grid.exclude=[{profiler:ncu,path:[cg,shared,cluster,cp_async,tma]},{profiler:ncu,footprint:16MiB}]"
    cachesweep("run", "cluster=local", "tracking=none", *grid, "grid.profiler=[cupti,ncu]", exclude, cwd=tmp_path)
    rows = results_of(*sweeps_in(tmp_path)).query("status != 'skipped'")
    assert set(rows.status) == {"ok"}
    assert set(rows.query("profiler == 'ncu'").path) == {"texture", "constant"}
    assert list(rows.failed_checks.dropna()) == []
