"""The timer, the cache state and the counting, against a simulated GPU behind the driver's calls."""

import struct
import sys
from dataclasses import replace
from statistics import median, stdev
from types import SimpleNamespace

import pynvml
import pytest
from cuda.bindings import driver as cu
from fake_driver import BACKGROUND_SECTORS, DRAM_GBPS, L2_GBPS, LAUNCH_NS, MIB, OK, FakeGpu
from harness import ROOT

from orchestrator.analysis.checks import failed_checks
from orchestrator.config.compose import compose_sweep
from orchestrator.measure import cupti_api, trace
from orchestrator.measure.backend import GpuBackend
from orchestrator.model.counters import DRAM_READ_BYTES, DURATION, L2_HITS, L2_MISSES, L2_SECTORS
from orchestrator.model.outcome import SHARED_GPU
from orchestrator.model.work import Job
from orchestrator.planning.planner import make_plan
from orchestrator.worker.protocol import SOME_POINT

FABRIC = "lts__t_sectors_srcunit_ltcfabric.sum"
TWO_READS = """
source: read.cu
kernel: read
defines: {LOAD: "'cg'", STRIDE: 1, HINTED: 0}
buffers: {data: {size: footprint}}
args: [data, footprint // 16, 1, false, errors]
blocks: 1
threads: 1024
then: [{kernel: read, args: [data, footprint // 16, 2, false, errors]}]
"""
# Writes what ncu would for the job that it is given: two kernels in each range, of 100 and 200 sectors.
FAKE_NCU = f"""#!{sys.executable}
import os, pathlib, pickle, sys
args = sys.argv[1:]
if "--import" in args:
    sys.exit(print(os.environ.get("EXPORT") or pathlib.Path(args[-1]).read_text()))
if "--version" in args:
    sys.exit()
_, wanted = pickle.loads(pathlib.Path(args[-1], "job.pickle").read_bytes())
header = (pathlib.Path({str(ROOT)!r}) / "tests/data/h100_read.csv").read_text().split('\\n"ID"')[1].splitlines()[0]
rows = [
    f'"{{2 * place + kernel}}","1","p","h","1  ""cachesweep:{{name}}:none:none:RGB:0xff:REGISTERED:{{name}}"" ",'
    f'"","k()","1","1","(1, 1, 1)","(1, 1, 1)","0","9.0","s","{L2_SECTORS}","sector","{{100 + 100 * kernel}}"'
    for place, name in enumerate(wanted) for kernel in range(2)
]
pathlib.Path(args[args.index("--export") + 1]).write_text("\\n".join(['"ID"' + header, *rows]))
"""


@pytest.fixture
def gpu(monkeypatch):
    yield FakeGpu().install(monkeypatch.setattr)
    cupti_api._binding.cache_clear()
    trace.kernel_trace.cache_clear()


def job_of(*overrides, config_dir=None):
    own = [] if config_dir else ["grid.workload=read", "grid.load=cg"]
    sweep, _ = compose_sweep([*own, *overrides], config_dir)
    spans = make_plan(sweep, [GpuBackend().describe(sweep.profiler)]).spans
    return replace(Job.of(sweep, spans[0].sites[0], [p for span in spans for p in span.points()], "."), seconds=600)


def measure(*overrides, config_dir=None):
    """Each outcome by rising footprint, and the rules that any of them fails."""
    job = job_of(*overrides, config_dir=config_dir)
    outcomes = sorted(GpuBackend().run(job, lambda _: None).outcomes, key=lambda each: each.footprint)
    return outcomes, {check.rule for each in outcomes for check in failed_checks(each, job.site)}


@pytest.fixture
def own(tmp_path):
    (tmp_path / "workload").mkdir()
    (tmp_path / "workload" / "whole.yaml").write_text(TWO_READS)
    (tmp_path / "workload" / "apart.yaml").write_text(TWO_READS + "row_per_kernel: true")
    (tmp_path / "ncu").write_text(FAKE_NCU)
    (tmp_path / "ncu").chmod(0o700)
    return tmp_path


def test_a_cold_time_is_the_launchs_own_and_every_pass_is_cold(gpu):
    outcomes, failed = measure("grid.footprint=[64KiB,8MiB,256MiB]", "grid.cache_control=all")
    for each in outcomes:
        assert each.timing.time_ns == pytest.approx(LAUNCH_NS + each.footprint / DRAM_GBPS, abs=16)
        assert set(each.timing.samples_ns) == {each.timing.time_ns}
        assert (each.cache_state, each.timing.samples, each.passes) == ("flushed", 16, 3)
        assert (each.counters[L2_HITS], each.counters[L2_MISSES]) == (0, each.footprint / 32)
        assert each.counters[FABRIC] == 0 != BACKGROUND_SECTORS
    assert not failed


@pytest.mark.parametrize(("given", "loops"), [([], 96), (["grid.loops=1"], 1)])
def test_a_warm_launch_is_timed_and_counted_as_it_is(gpu, given, loops):
    (outcome,), failed = measure("grid.footprint=8MiB", *given)
    assert outcome.auto_parameters == ({} if given else {"loops": loops})
    assert outcome.bytes_moved == 32 * outcome.counters[L2_HITS] == loops * 8 * MIB
    assert outcome.timing.time_ns == pytest.approx(LAUNCH_NS + loops * 8 * MIB / L2_GBPS, abs=16)
    assert (outcome.cache_state, outcome.collections, failed) == ("settled", (), set())


@pytest.mark.parametrize("footprint", ["30MiB", "42MiB"])
@pytest.mark.parametrize("given", [[], ["grid.loops=1"]])
def test_a_buffer_that_moves_into_l2_slowly_is_primed_until_it_has(gpu, footprint, given):
    (outcome,), failed = measure(f"grid.footprint={footprint}", *given)
    assert outcome.timing.priming_launches > 0
    assert outcome.counters[L2_HITS] / outcome.counters[L2_SECTORS] > 0.9
    from_dram = outcome.counters[DRAM_READ_BYTES]
    implied_ns = LAUNCH_NS + from_dram / DRAM_GBPS + (outcome.bytes_moved - from_dram) / L2_GBPS
    assert outcome.timing.time_ns == pytest.approx(implied_ns, rel=0.02)
    assert (outcome.cache_state, failed) == ("settled", set())


def test_a_time_that_keeps_drifting_is_unsettled(gpu):
    gpu.extra_ns = lambda address, size, loops_before: 3 * loops_before**1.5
    (outcome,), _ = measure("grid.footprint=8MiB")
    assert outcome.cache_state == "unsettled"


def test_scatter_and_outliers_are_not_drift_and_do_not_move_the_time(gpu):
    gpu.extra_ns = lambda *_: gpu.random.gauss(0, 500) + 30_000 * (gpu.random.random() < 0.03)
    outcomes, _ = measure("grid.footprint=4MiB..16MiB:60", "profiler=none")
    assert {each.cache_state for each in outcomes} == {"settled"}
    assert max(abs(each.timing.time_ns / (LAUNCH_NS + each.bytes_moved / L2_GBPS) - 1) for each in outcomes) < 0.015


@pytest.mark.parametrize("cause", ["samples", "addresses"])
def test_noise_is_the_scatter_between_runs(gpu, cause):
    by_address = {}
    if cause == "samples":
        gpu.extra_ns = lambda *_: gpu.random.gauss(0, 100)
    else:
        gpu.extra_ns = lambda address, *_: by_address.setdefault(address, gpu.random.gauss(0, 2000))
    job = job_of(
        "grid.footprint=8MiB", "profiler=none", f"grid.cache_control={'all' if cause == 'samples' else 'none'}"
    )
    timings = [GpuBackend().run(job, lambda _: None).outcomes[0].timing for _ in range(60)]
    scatter_pct = 100 * stdev(each.time_ns for each in timings) / timings[0].time_ns
    assert 0.5 < scatter_pct / median(each.noise_pct for each in timings) < 1.5


def test_sampling_stops_at_the_budget(gpu):
    gpu.extra_ns = lambda *_: gpu.random.uniform(0, 50_000)
    counts = [
        measure("grid.footprint=1MiB", "grid.cache_control=all", f"timing.budget_ms={ms}")[0][0].timing.samples
        for ms in (0.001, 2, 8)
    ]
    assert counts[0] == 8
    assert counts[2] == pytest.approx(4 * counts[1], rel=0.3)


def test_passes_that_differ_mark_the_point_and_fail_no_check(gpu):
    shares = iter([0.9, 0.5, 0.3, *(gpu.random.uniform(0.3, 0.9) for _ in range(99))])

    def on_the_edge(counters):
        if total := counters[L2_SECTORS]:
            counters[L2_HITS] = round(next(shares) * total)
            counters[L2_MISSES] = total - counters[L2_HITS]
        return counters

    gpu.distort = on_the_edge
    (outcome,), failed = measure("grid.footprint=8MiB")
    assert (outcome.cache_state, len(outcome.collections), failed) == ("edge", 5, set())
    assert outcome.counters[L2_HITS] == median(each[L2_HITS] for each in outcome.collections)


def test_traffic_above_the_bus_by_no_more_than_the_time_scatters_marks_an_edge(gpu):
    by_address = {}
    gpu.extra_ns = lambda address, *_: by_address.setdefault(address, 6000 * (len(by_address) % 2))
    (plain,), _ = measure("grid.footprint=8MiB")
    above = 1.1 * job_of("grid.footprint=8MiB").site.gpu.dram_peak_gbps * plain.timing.time_ns

    def above_the_bus(counters):
        counters[DRAM_READ_BYTES] = above
        return counters

    gpu.distort = above_the_bus
    (outcome,), failed = measure("grid.footprint=8MiB")
    assert outcome.timing.noise_pct > 3
    assert (plain.cache_state, outcome.cache_state, failed) == ("settled", "edge", set())


@pytest.mark.parametrize(
    ("counter", "factor", "rules"),
    [
        (L2_HITS, 0.8, {"hits-plus-misses"}),
        ("lts__t_sectors_srcunit_tex_op_read.sum", 0.56, {"expected-count"}),
        (DRAM_READ_BYTES, None, {"link-limit"}),
    ],
)
def test_counters_that_are_wrong_every_time_fail_their_check(gpu, counter, factor, rules):
    def plant(counters):
        counters[counter] = counters[counter] * factor if factor else 20 * counters[L2_SECTORS]
        return counters

    gpu.distort = plant
    (outcome,), failed = measure("grid.footprint=8MiB")
    assert (outcome.cache_state, failed) == ("settled", rules)


def test_where_counters_are_denied_points_are_still_timed(gpu):
    gpu.denies_counters = True
    (outcome,), _ = measure("grid.footprint=8MiB")
    assert (outcome.status, outcome.profiler, outcome.counters) == ("ok", "none", {})
    assert outcome.timing.time_ns == pytest.approx(LAUNCH_NS + outcome.bytes_moved / L2_GBPS, abs=16)
    assert "Timing only" in outcome.warnings[0]
    assert measure("grid.footprint=8MiB", "profiler=cupti")[0][0].status == "failed"


def test_where_timestamps_are_denied_too_events_time_it_and_say_so(gpu):
    gpu.denies_counters = gpu.denies_tracing = True
    (outcome,), _ = measure("grid.footprint=8MiB")
    assert (outcome.status, outcome.timing.timed) == ("ok", "events")
    assert 0 < outcome.timing.time_ns - outcome.bytes_moved / L2_GBPS < 10_000
    assert "CUDA events" in outcome.warnings[0]


def test_under_mps_points_are_timed_only_and_its_server_is_no_other_process(gpu, own, monkeypatch):
    gpu.attributes["MPS_ENABLED"], processes = 1, [SimpleNamespace(pid=10), SimpleNamespace(pid=11)]
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda _: processes)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMPSComputeRunningProcesses", lambda _: processes[1:])
    GpuBackend().prepare(job_of("grid.footprint=8MiB"))
    (outcome,), _ = measure("grid.footprint=8MiB")
    assert (outcome.status, outcome.counters, bool(outcome.timing), gpu.sessions) == ("ok", {}, True, 0)
    assert [each.startswith("Timing only. The GPU runs under MPS") for each in outcome.warnings] == [True]
    assert "under MPS" in measure("grid.footprint=8MiB", "profiler=cupti")[0][0].reason
    (own / "workload" / "app.yaml").write_text("command: [echo, '{footprint}']")
    assert "under MPS" in measure("grid.workload=app", "grid.footprint=1", config_dir=own)[0][0].reason
    processes.append(SimpleNamespace(pid=12))
    assert SHARED_GPU in measure("grid.footprint=8MiB")[0][0].warnings


def test_a_gpu_without_the_virtual_memory_api_measures_the_same(gpu, monkeypatch):
    gpu.attributes["VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"] = 0
    monkeypatch.setattr(cu, "cuMemCreate", lambda *_: (cu.CUresult.CUDA_ERROR_NOT_SUPPORTED, None))
    (outcome,), failed = measure("grid.footprint=8MiB", "grid.cache_control=all")
    assert (outcome.status, outcome.counters[L2_MISSES], failed) == ("ok", 8 * MIB / 32, set())


@pytest.mark.parametrize(("major", "timer_ns", "latency_ns"), [(8, 0, 400), (8, 1024, 400), (9, 416, 416)])
def test_a_latency_below_the_timers_tick_comes_from_its_cycles(gpu, monkeypatch, major, timer_ns, latency_ns):
    """One hop of 564 cycles at 1,410 MHz."""

    def read(data, address, size, others=cu.cuMemcpyDtoH):
        if size != 16:
            return others(data, address, size)
        data[:] = struct.pack("QQ", *((141_000, 100_000) if address == clock_result else (564, timer_ns)))
        return (OK,)

    gpu.attributes["COMPUTE_CAPABILITY_MAJOR"], clock_result = major, 4096
    monkeypatch.setattr(cu, "cuModuleGetGlobal", lambda *_: (OK, clock_result, 16))
    monkeypatch.setattr(cu, "cuMemcpyDtoH", read)
    (outcome,), _ = measure("grid.workload=chase", "grid.footprint=128", "grid.cache_control=all", "profiler=none")
    assert (outcome.timing.latency_cycles, outcome.timing.latency_ns) == pytest.approx((564, latency_ns))
    assert [each.name for each in outcome.launched] == ["chase"]
    assert ("cachesweep_sm_clock" in gpu.launched) == (major < 9)


def test_a_mistake_that_shows_only_in_timing_fails_only_its_point(gpu, own):
    (own / "workload" / "odd.yaml").write_text(TWO_READS + "self_timed: {buffer: data, accesses: footprint / 128}")
    outcomes, _ = measure("grid.workload=odd", "grid.footprint=[1000,4KiB,8KiB,16KiB]", config_dir=own)
    assert [each.status for each in outcomes] == ["failed", "ok", "ok", "ok"]


def test_a_kernel_that_gives_no_repeat_count_keeps_its_loops(gpu, own):
    text = TWO_READS.replace("16, 1,", "16, loops,").replace("then:", "#")
    (own / "workload" / "plain.yaml").write_text(text + "parameters: {loops: 1}\nrepeat: loops\nbytes_moved: footprint")
    (outcome,), failed = measure("grid.workload=plain", "grid.footprint=1MiB", config_dir=own)
    assert (32 * outcome.counters[L2_SECTORS], outcome.bytes_moved, failed) == (MIB, MIB, set())


def test_a_wrong_output_or_a_lost_timestamp_gives_no_number(gpu):
    gpu.errors_word = 1
    assert "failed its check" in measure("grid.footprint=1MiB")[0][0].reason
    gpu.errors_word, gpu.drops_records = 0, True
    (outcome,), _ = measure("grid.footprint=1MiB")
    assert (outcome.status, outcome.timing) == ("failed", None)
    assert "timestamps for 0 of 5 launches" in outcome.reason


def test_only_a_kernel_with_cache_hints_costs_a_reset_before_each_flush(gpu):
    measure("grid.footprint=1MiB", "grid.cache_control=all", "profiler=none")
    assert gpu.priority_resets == 1
    measure("grid.footprint=1MiB", "grid.cache_control=all", "profiler=none", "grid.eviction=last")
    assert gpu.priority_resets == 1 + 16


def test_more_points_than_a_session_holds_each_get_their_own_counts(gpu):
    job, backend = job_of("grid.footprint=64KiB..8MiB:600", "grid.cache_control=all"), GpuBackend()
    backend.prepare(job)
    outcomes = backend.run(job, lambda _: None).outcomes
    assert [each.counters[L2_SECTORS] for each in outcomes] == [each.footprint / 32 for each in outcomes]
    assert (len(outcomes), gpu.sessions) == (600, 1)


def test_durations_and_rates_are_the_kernels_without_ncu(gpu):
    outcomes, _ = measure("grid.footprint=1MiB..48MiB:40", "grid.loops=1", "counters=[default,peaks]")
    for each in outcomes:
        assert (each.profiler, each.counters[L2_SECTORS]) == ("cupti", each.footprint / 32)
        assert each.counters[DURATION] == pytest.approx(each.timing.time_ns, rel=0.03)


@pytest.mark.parametrize("counters", ["[default]", "[default,peaks]"])
def test_a_run_of_two_kernels_is_summed_or_gets_a_row_for_each(gpu, own, counters):
    grid = ["grid.footprint=3MiB", "grid.cache_control=all", f"counters={counters}"]
    ((whole,), _), ((apart,), _) = (
        measure(f"grid.workload={name}", *grid, config_dir=own) for name in ("whole", "apart")
    )
    sectors, times = 3 * MIB / 32, [LAUNCH_NS + 3 * MIB / DRAM_GBPS, LAUNCH_NS + 6 * MIB / L2_GBPS]
    assert (whole.counters[L2_MISSES], whole.counters[L2_HITS], whole.kernels) == (sectors, 2 * sectors, ())
    assert whole.timing.time_ns == pytest.approx(sum(times), abs=32)
    assert [(each.counters[L2_MISSES], each.counters[L2_HITS]) for each in apart.kernels] == [
        (sectors, 0),
        (0, 2 * sectors),
    ]
    assert [each.timing.time_ns for each in apart.kernels] == pytest.approx(times, abs=16)
    assert [each.counters[FABRIC] for each in apart.kernels] == [0, 0]


def test_ncu_sums_the_kernels_of_a_range_and_a_bad_export_fails_only_its_points(gpu, own, monkeypatch):
    grid = ["grid.workload=whole", "grid.footprint=[1MiB,2MiB]", "profiler=ncu", f"profiler.ncu_path={own / 'ncu'}"]
    job, backend = job_of(*grid, f"counters=[{L2_SECTORS}]", config_dir=own), GpuBackend()
    with monkeypatch.context() as broken:
        broken.setenv("EXPORT", "\x7f\x01 nothing that ncu writes")
        outcomes = backend.run(job, lambda _: None).outcomes
    assert [(each.status, "cannot be read" in each.reason, bool(each.timing)) for each in outcomes] == [
        ("failed", True, True)
    ] * 2
    assert [each.counters for each in backend.run(job, lambda _: None).outcomes] == [{L2_SECTORS: 300}] * 2


def test_a_batch_leaves_out_what_it_has_no_time_for(gpu, monkeypatch):
    monkeypatch.setenv("FAKE_KERNEL_MS", "5")
    job = job_of("grid.footprint=1MiB..8MiB:50")
    assert len(GpuBackend().run(replace(job, seconds=0.001), lambda _: None).outcomes) == 1


def test_a_job_that_waits_for_each_point_always_names_it(gpu):
    """Also while it compiles, or a build that hangs would be tried again for ever."""
    job, named = job_of("grid.footprint=[1MiB,2MiB]", "grid.load=[ca,cg]"), []
    GpuBackend().run(job, named.append)
    assert SOME_POINT in named
    named.clear()
    GpuBackend().run(replace(job, waits_for_each_point=True), named.append)
    assert set(named) == {point.id for point in job.points}
