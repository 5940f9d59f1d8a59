"""Users' .cu files as they are, on a GPU. Each kernel checks what it was given against values of its own."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from cuda.bindings import driver as cu
from harness import ROOT, cachesweep, results_of, sweeps_in

from orchestrator.gpu.c_types import DTYPES
from orchestrator.gpu.compiler import KernelSource
from orchestrator.gpu.cubin import image_of
from orchestrator.gpu.device import Device, LaunchConfig
from orchestrator.gpu.driver import attribute, checked, visible_devices
from orchestrator.gpu.filling import Random, Repeated, fill
from orchestrator.gpu.limits import GpuLimits
from orchestrator.gpu.memory import allocate_on_gpu
from orchestrator.model.counters import DRAM_READ_BYTES, L2_READS

pytestmark = pytest.mark.gpu
OWN = ["--config-dir", ROOT / "tests" / "gpu" / "real_cu"]
L1_LOADS, L2_HITS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", "lts__t_sectors_srcunit_tex_lookup_hit.sum"


def measure(cwd, *overrides, **options):
    cachesweep("run", "cluster=local", "tracking=none", *overrides, cwd=cwd, **options)
    return results_of(*sweeps_in(cwd)).query("status != 'skipped'")


def test_host_code_structs_tensor_maps_and_grid_barriers_give_right_results(tmp_path):
    grid = ["grid.workload=[program,typed,cooperative,hopper]", "grid.footprint=[1MiB,4MiB]", "grid.way=[0,1,2]"]
    rows = measure(tmp_path, *OWN, *grid, "grid.high=[-9,-8]", "grid.cache_control=[all,none]", status=1)
    print(rows[["workload", "footprint", "way", "high", "status", "time_ns", L1_LOADS, L2_READS, "reason"]].to_string())
    wrong = rows.high == -8  # One bit of one member, which shows that the checks can fail.
    assert ["failed its check" in reason for reason in rows[wrong].reason] == [True] * 4
    assert set(rows[~wrong].status) == {"ok"}
    program, tiles = rows.query("workload == 'program'"), rows.query("workload == 'hopper'")
    assert (32 * program[L1_LOADS]).tolist() == program.footprint.tolist()
    assert (32 * tiles[L2_READS]).tolist() == pytest.approx(tiles.footprint.tolist(), rel=0.03)


def test_a_consumer_hits_in_l2_what_its_producer_wrote_even_after_a_flush(tmp_path):
    example = ["--config-dir", ROOT / "examples" / "4_producer_consumer", "experiment=handover"]
    rows = measure(tmp_path, *example, "grid.footprint=8MiB", "grid.profiler=[cupti,ncu]")
    print(
        rows[["profiler", "produced_pct", L2_READS, L2_HITS, DRAM_READ_BYTES, "time_ns", "failed_checks"]].to_string()
    )
    assert len(rows) == 8
    assert set(rows[L2_READS]) == {2**23 // 32}
    from_dram = 100 * rows[DRAM_READ_BYTES] / rows.footprint
    assert from_dram.tolist() == pytest.approx((100 - rows.produced_pct).tolist(), abs=3)
    # Where L2 has two halves, a sector that is found in the far one counts as a miss.
    produced = rows[L2_READS] * rows.produced_pct / 100
    assert rows[L2_HITS].between(0.45 * produced, 1.01 * produced).all()


def test_a_gather_loads_the_sectors_that_its_index_file_names(tmp_path):
    example = shutil.copytree(ROOT / "examples" / "5_gather", tmp_path / "example")
    subprocess.run([sys.executable, example / "make_indices.py"], check=True)
    rows = measure(tmp_path, "--config-dir", example, "experiment=gather", "grid.aperture=[device,sysmem]")
    print(rows[["order", "aperture", "cache_control", "footprint", L1_LOADS, "time_ns", "failed_checks"]].to_string())
    assert len(rows) == 32
    for _, row in rows.iterrows():
        index = np.load(example / "workload" / f"{row.order}.npy").astype(np.int64)
        of_warps = np.sort((index * (row.footprint // index.size // 4) // 8).reshape(-1, 32))
        sectors = len(of_warps) + np.count_nonzero(np.diff(of_warps))
        assert row[L1_LOADS] == pytest.approx(index.size // 8 + sectors, rel=0.001)


@pytest.fixture(scope="module")
def device():
    device = Device(f"GPU-{next(iter(visible_devices()))}")
    yield device
    device.close()


def filled(device, contents, dtype, count):
    values = np.empty(count, dtype)
    address, free = allocate_on_gpu(values.nbytes, device.handle, device.handle)
    fill(device, address, values.nbytes, contents)
    device.wait()
    checked(cu.cuMemcpyDtoH(values, address, values.nbytes))
    free()
    return values


@pytest.mark.parametrize(("period", "size"), [(3, 1000), (20, 4099), (64, 2**24 + 5), (4096, 100)])
def test_an_array_is_cut_or_repeated_to_its_buffer(device, period, size):
    data = np.random.default_rng(period).bytes(period)
    assert filled(device, Repeated(str(period), data), "uint8", size).tobytes() == (data * (size // period + 1))[:size]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_random_floats_follow_their_distribution_and_their_seed(device, dtype):
    def values(*arguments):
        random = Random(arguments[0], DTYPES[dtype], *arguments[1:])
        if dtype == "bfloat16":
            return (filled(device, random, "uint16", 10**6).astype("uint32") << 16).view("float32").astype(float)
        return filled(device, random, dtype, 10**6).astype(float)

    uniform, normal = values("uniform", 1, -1, 3), values("normal", 1, 5, 2)
    assert np.quantile(uniform, [0, 0.25, 0.5, 1]) == pytest.approx([-1, 0, 1, 3], abs=0.01)
    assert np.quantile(normal, [0.02275, 0.5, 0.84134]) == pytest.approx([1, 5, 7], abs=0.04)
    assert (uniform == values("uniform", 1, -1, 3)).all()
    assert abs(np.corrcoef(uniform, values("uniform", 2, -1, 3))[0, 1]) < 0.01


def test_random_integers_fill_their_range_and_a_permutation_has_each_once(device):
    values, counts = np.unique(
        filled(device, Random("uniform", DTYPES["int8"], 0, -3, 4), "int8", 70_000), False, False, True
    )
    assert (values.tolist(), counts.tolist()) == (list(range(-3, 4)), pytest.approx([10_000] * 7, rel=0.04))
    for count in (1, 3, 1000, 2**20 + 1):
        order = filled(device, Random("permutation", DTYPES["int32"], 7), "int32", count)
        assert (np.sort(order) == np.arange(count)).all()
    assert np.abs(np.diff(order.astype(float))).mean() == pytest.approx(count / 3, rel=0.01)


HUNGRY = """
__global__ void hungry(float* data) {
  __shared__ float tile[SHARED];
  float kept[KEPT];
  for (int i = 0; i < KEPT; ++i) kept[i] = ((volatile float*)data)[i];
  if (SHARED > 1) tile[threadIdx.x % SHARED] = kept[0];
  __syncthreads();
  for (int i = 0; i < KEPT; ++i) ((volatile float*)data)[i] = kept[i] * (SHARED > 1 ? tile[i % SHARED] : 2);
}
"""


@pytest.mark.parametrize(("kept", "shared"), [(1, 1), (40, 100), (70, 1), (130, 9000)])
def test_plans_limits_are_the_drivers(device, kept, shared):
    defines = (f"KEPT={kept}", f"SHARED={shared}")
    binary, found = device.load(KernelSource("k.cu", {"k.cu": HUNGRY}, ("hungry",), defines, device.compute_capability))
    image, function = image_of(binary.cubin, binary.symbols["hungry"], device.compute_capability), found["hungry"]
    of_gpu = (
        attribute(device.handle, name) for name in ("MULTIPROCESSOR_COUNT", "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR")
    )
    limits = GpuLimits(device.compute_capability, *of_gpu)

    def own(name):
        return checked(cu.cuFuncGetAttribute(getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}"), function))

    def is_refused(threads, dynamic):
        return bool(limits.why_not(LaunchConfig((1, 1, 1), (threads, 1, 1), dynamic), image, binary.traits["hungry"]))

    assert (image.registers, image.static_shared_bytes) == (own("NUM_REGS"), own("SHARED_SIZE_BYTES"))
    most_threads = own("MAX_THREADS_PER_BLOCK")
    most_dynamic = attribute(device.handle, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - own("SHARED_SIZE_BYTES")
    assert not is_refused(most_threads, most_dynamic)
    assert is_refused(most_threads, most_dynamic + 1)
    assert most_threads == 1024 or is_refused(most_threads + 1, 0)
    device.launcher(function, LaunchConfig(shared_bytes=most_dynamic))  # It raises the kernel's limit.
    for threads in range(32, most_threads + 1, 50):
        for dynamic in (0, 7000, 20_000, most_dynamic):
            ours = limits.blocks_per_sm(LaunchConfig(threads=(threads, 1, 1), shared_bytes=dynamic), image)
            assert ours == checked(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, dynamic))
