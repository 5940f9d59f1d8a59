"""A row's time, counters and check describe one launch, on any supported GPU."""

import json
import subprocess
import sys

import pytest
from harness import ONE_CURVE, ROOT, cachesweep, finish, results_of, start, sweeps_in

from orchestrator.model.counters import DRAM_READ_BYTES, DRAM_WRITE_BYTES, DURATION, L2_READS, L2_SECTORS
from orchestrator.store.folder import SweepFolder
from orchestrator.store.history import History

pytestmark = pytest.mark.gpu
OWN = ["--config-dir", ROOT / "tests" / "gpu" / "conf"]
SHIPPED = ("hierarchy", "sysmem_caching", "store_hits", "load_paths", "counter_consistency", "profiler_audit")


def measure(cwd, *overrides, **options):
    cachesweep("run", "cluster=local", "tracking=none", *overrides, cwd=cwd, **options)
    (folder,) = sweeps_in(cwd)
    return results_of(folder)


def gpu_of(cwd):
    return History.of(SweepFolder(*sweeps_in(cwd))).start.nodes[0].gpus[0]


@pytest.mark.parametrize("experiment", SHIPPED)
def test_no_row_of_a_shipped_experiment_outruns_its_bus_or_its_counters(tmp_path, experiment):
    rows, gpu = measure(tmp_path, f"experiment={experiment}").query("status != 'skipped'"), gpu_of(tmp_path)
    assert set(rows.status) == {"ok"}
    # On an edge or while drifting, the timed and the counted launches hit differently. The checks allow for that.
    alike = rows.query("cache_state not in ('edge', 'unsettled')")
    assert ((alike[DRAM_READ_BYTES] + alike[DRAM_WRITE_BYTES]) / alike.time_ns).max() <= gpu.dram_peak_gbps
    to_host = 32 * rows["lts__t_sectors_srcunit_tex_aperture_sysmem.sum"] / rows.time_ns
    assert to_host.max() <= (gpu.pcie_peak_gbps or float("inf"))
    assert list(rows.query("profiler != 'ncu_kernel_replay'").failed_checks.dropna()) == []
    if "load" in rows:
        past_l1 = rows.query("workload == 'read' and load == 'cg'")
        assert ((32 * past_l1[L2_READS] / past_l1.bytes_moved - 1).abs() <= 0.01).all()
    findings = json.loads((sweeps_in(tmp_path)[0] / "findings.json").read_text())["findings"]
    assert findings[0]["level"] == "answer"
    if experiment == "hierarchy":
        assert "problem" not in {each["level"] for each in findings}
        chases = rows.query("workload == 'chase' and load == 'ca'")
        plateau = chases[chases.latency_cycles <= 1.04 * chases.latency_cycles.min()]
        assert len(plateau) >= 4
        assert plateau.l1_hit_pct.min() >= 95
    if experiment == "store_hits":
        assert set(rows.profiler) == {"cupti"}
        assert {each["level"] for each in findings if each["rule"] == "percent-of-peak"} == {"answer"}


def test_a_kernel_of_known_length_is_timed_within_2_percent_and_its_launch(tmp_path):
    grid = ["grid.workload=spin", "grid.ns=[5000,100000,10000000]", "grid.cache_control=[all,none]"]
    rows = measure(tmp_path, *OWN, *grid)
    print(rows[["ns", "cache_control", "time_ns", "noise_pct"]])
    assert len(rows) == 6
    assert (rows.time_ns >= 0.98 * rows.ns).all()
    assert (rows.time_ns <= 1.02 * rows.ns + 1000).all()


def test_both_profilers_add_up_the_kernels_of_a_run_or_give_each_a_row(tmp_path):
    grid = ["grid.workload=[pair,pair_by_kernel]", "grid.footprint=4MiB", "grid.cache_control=all"]
    rows = measure(tmp_path, *OWN, *grid, "grid.profiler=[cupti,ncu]", "counters=[default,peaks]")
    sectors = 4 * 2**20 // 32
    for profiler in ("cupti", "ncu"):
        own = rows[rows.profiler == profiler]
        whole, kernels = own.query("workload == 'pair'"), own.query("workload == 'pair_by_kernel'")
        assert whole[L2_SECTORS].tolist() == [3 * sectors]
        assert dict(zip(kernels.kernel, kernels[L2_SECTORS], strict=True)) == {
            "produce": 2 * sectors,
            "consume": sectors,
        }
        assert kernels[DRAM_READ_BYTES].iloc[1] < 2**19  # The consumer finds in L2 what the producer left.
        assert whole.time_ns.item() == pytest.approx(kernels.time_ns.sum(), rel=0.05)
        assert ((kernels[DURATION] - kernels.time_ns).abs() < 2500).all()
        assert 0 < whole["dram__bytes.sum.pct_of_peak_sustained_elapsed"].item() < 100


def test_a_wrong_sum_fails_its_point_and_a_false_claim_fails_its_checks(tmp_path):
    grid = ["grid.workload=misread", "grid.fault=[unfilled,overclaims]", "grid.footprint=4xL2"]
    rows = measure(tmp_path, *OWN, *grid, status=1).set_index("fault")
    assert "failed its check" in rows.reason["unfilled"]
    assert [line.partition(":")[0] for line in rows.failed_checks["overclaims"].splitlines()] == [
        "link-limit",
        "claimed-bytes",
    ]


def test_two_sweeps_take_turns_on_one_gpu(tmp_path):
    grid = ["cluster=local", "tracking=none", "grid.topology=gpu0", *ONE_CURVE, "grid.footprint=1MiB..256MiB:50"]
    done = [finish(each) for each in [start("run", *grid, cwd=tmp_path) for _ in range(2)]]
    assert sorted("Waiting for it" in each.stderr for each in done) == [False, True]
    assert [results_of(folder).warnings.count() for folder in sweeps_in(tmp_path)] == [0, 0]


def test_events_time_a_launch_where_cupti_gives_no_timestamps():
    script = """
from orchestrator.config.compose import compose_sweep
from orchestrator.measure import backend, batch, clocks
from orchestrator.model.work import Job
from orchestrator.planning.planner import make_plan
sweep, _ = compose_sweep(["grid.workload=read", "grid.load=cg", "grid.footprint=4xL2", "profiler=none"])
(span,) = make_plan(sweep, [backend.GpuBackend().describe(sweep.profiler)]).spans
job = Job.of(sweep, span.sites[0], span.points(), ".")
for batch.best_clock in (clocks.best_clock, clocks._Events):
    print(backend.GpuBackend().run(job, lambda _: None).outcomes[0].timing.time_ns)
"""
    by_timestamps, by_events = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    assert -0.02 * by_timestamps < by_events - by_timestamps < 0.02 * by_timestamps + 6000
