"""When ceilings are measured, kept and thrown away, against a simulated GPU. No rate here was measured."""

import time
from dataclasses import replace
from types import SimpleNamespace

import fake_driver
import pynvml
import pytest
from cuda.bindings import driver as cu
from fake_driver import FakeGpu
from harness import ROOT

from orchestrator.config.compose import compose_sweep
from orchestrator.measure import ceilings, cupti_api, trace
from orchestrator.measure.backend import GpuBackend
from orchestrator.measure.ceiling_kernels import kernels_for
from orchestrator.model.work import Job
from orchestrator.operations.kernel.inspection import inspect
from orchestrator.planning.planner import make_plan
from orchestrator.worker.protocol import PoisonedError

READ = ("grid.workload=read", "grid.load=cg", "grid.footprint=1MiB", "profiler=none")
OWN_CODE = ROOT / "tests" / "gpu" / "own_code"


class GpuWithCeilings(FakeGpu):
    """Each launch of a ceiling's kernel takes `ceiling_ns`."""

    ceiling_ns, ceiling_launches, faults = 1_024_000, 0, False

    def _launch(self, symbol, *rest):
        if "ceiling" not in symbol:
            return super()._launch(symbol, *rest)
        self.ceiling_launches += 1
        if self.faults:
            self._status = cu.CUresult.CUDA_ERROR_ILLEGAL_INSTRUCTION
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fake_driver, "LAUNCH_NS", self.ceiling_ns)
            return super()._launch(symbol, *rest)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(ceilings, "cache_dir", lambda: tmp_path)
    yield GpuWithCeilings().install(monkeypatch.setattr)
    start_a_new_worker()
    cupti_api._binding.cache_clear()
    trace.kernel_trace.cache_clear()


def start_a_new_worker():
    ceilings._known.clear()
    ceilings._method.cache_clear()


def job_of(*overrides, config_dir=None):
    sweep, _ = compose_sweep(list(overrides), config_dir)
    spans = make_plan(sweep, [GpuBackend().describe(sweep.profiler)]).spans
    return replace(Job.of(sweep, spans[0].sites[0], spans[0].points(), "."), seconds=600)


def run(*overrides, config_dir=None):
    result = GpuBackend().run(job_of(*(overrides or READ), config_dir=config_dir), lambda _: None)
    assert {each.status for each in result.outcomes} == {"ok"}
    return result.ceilings


def test_a_ceiling_is_the_declared_work_over_the_time_and_is_measured_once(gpu):
    found, launches = run(), gpu.ceiling_launches
    assert found["dram_read_gbps"] == pytest.approx(16 * fake_driver.L2_BYTES / gpu.ceiling_ns, rel=0.001)
    start_a_new_worker()
    assert run() == found
    assert gpu.ceiling_launches == launches


def test_a_job_gets_the_ceilings_that_it_can_use(gpu):
    def units(*overrides, **options):
        return {name.partition("_")[0] for name in run(*overrides, **options)}

    assert units("grid.workload=chase", "grid.footprint=1MiB", "profiler=none") == set()
    assert units(*READ, "questions=[load_paths]") == set()
    assert gpu.ceiling_launches == 0
    assert units(*READ) == {"l1", "l2", "dram"}
    assert units(*READ, "grid.aperture=sysmem") == {"l1", "l2", "dram", "sysmem"}
    assert units("grid.workload=gather", *READ[2:], config_dir=OWN_CODE) >= {"dram", "fp32", "fp64", "tensor"}


def test_sysmem_that_l2_may_keep_is_measured_beyond_l2(gpu):
    over_pcie = job_of(*READ).site.gpu
    for card, size in (
        (over_pcie, 2**24),
        (over_pcie.model_copy(update={"pcie_peak_gbps": None}), 4 * over_pcie.l2_bytes),
    ):
        assert [each.bytes_moved for _, each in kernels_for("sysmem", card)] == [pytest.approx(size, rel=0.1)] * 9


def test_the_jobs_arenas_stay_as_they_were(gpu):
    job, measurer = job_of(*READ, "grid.aperture=sysmem"), GpuBackend()._measurer(fake_driver.UUID)
    measurer.workspace.arenas["device"].reserve(2**20)
    before = {name: (arena.address, arena.size) for name, arena in measurer.workspace.arenas.items()}
    assert ceilings.ceilings_for(job, measurer.workspace, measurer._clock)
    assert {name: (arena.address, arena.size) for name, arena in measurer.workspace.arenas.items()} == before


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("nvmlDeviceGetComputeRunningProcesses", [SimpleNamespace(pid=pid) for pid in (1, 2)]),
        ("nvmlDeviceGetCurrentClocksEventReasons", pynvml.nvmlClocksEventReasonSwPowerCap),
    ],
)
def test_what_a_shared_or_throttled_gpu_gives_is_not_kept(gpu, monkeypatch, tmp_path, query, answer):
    with monkeypatch.context() as patch:
        patch.setattr(pynvml, query, lambda _: answer)
        slow = run()
    assert list(tmp_path.iterdir()) == []
    gpu.ceiling_ns //= 2
    later = time.time() + 100
    monkeypatch.setattr(time, "time", lambda: later)
    assert run()["l2_read_gbps"] == pytest.approx(2 * slow["l2_read_gbps"], rel=0.001)


@pytest.mark.parametrize(
    ("query", "answer"), [("nvmlSystemGetDriverVersion", "newer"), ("nvmlDeviceGetClockInfo", 2500)]
)
def test_another_driver_or_a_faster_clock_measures_again(gpu, monkeypatch, query, answer):
    before = run()
    start_a_new_worker()
    monkeypatch.setattr(pynvml, query, lambda *_: answer)
    gpu.ceiling_ns //= 2
    assert run()["l1_read_gbps"] > 1.9 * before["l1_read_gbps"]


@pytest.mark.parametrize("text", ["", "[]", '{"rates": {"l1_read_gbps": 0}, "sm_clock_mhz": 1980, "retry_at": 1e99}'])
def test_a_damaged_cache_file_is_replaced(gpu, tmp_path, text):
    before = run()
    for path in tmp_path.iterdir():
        path.write_text(text)
    start_a_new_worker()
    assert run() == before


def test_a_rate_beyond_the_bus_is_no_ceiling(gpu, tmp_path):
    gpu.ceiling_ns = 100_000
    assert run() == {}
    assert list(tmp_path.iterdir()) == []


def test_too_little_memory_costs_only_the_ceilings(gpu, monkeypatch):
    def create(size, *_):
        return (cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY, 0) if size > 2**29 else (fake_driver.OK, 0)

    monkeypatch.setattr(cu, "cuMemCreate", create)
    assert run() == {}


def test_a_fault_in_a_ceilings_kernel_does_not_end_the_next_worker_too(gpu):
    gpu.faults = True
    with pytest.raises(PoisonedError):
        run()
    gpu._status = fake_driver.OK
    start_a_new_worker()
    assert run() == {}


@pytest.mark.parametrize(("capability", "has_tensor"), [(75, False), (80, True), (100, False), (120, True)])
def test_the_kernels_compile_and_only_a_true_tensor_ceiling_is_measured(gpu, capability, has_tensor):
    job = job_of(*READ)
    other = job.site.gpu.model_copy(update={"compute_capability": capability, "l2_bytes": 4 * 2**20, "sms": 40})
    assert bool(kernels_for("tensor", other)) == has_tensor
    for part in ("device", "peer", "arithmetic", "tensor"):
        for name, workload in kernels_for(part, other):
            evaluator = job.points[0].evaluator(workload, other)
            inspect(workload, evaluator)
            if name.startswith("l2"):
                assert workload.demand(evaluator)["device"] < other.l2_bytes / 2
