"""What the worker asks of the driver for fills, variables, tensor maps, cooperative launches and sequences."""

import ctypes
import struct
import types
from itertools import groupby, pairwise

import numpy as np
import pytest
from fake_driver import OK, FakeGpu
from harness import ROOT, cachesweep
from own_kernel import OwnKernel

from orchestrator.app.planning import load_sweep, plan_on
from orchestrator.measure.backend import GpuBackend
from orchestrator.model.errors import InputError
from orchestrator.model.work import Job

VARIABLE = 2**30
HITS = "lts__t_sectors_srcunit_tex_lookup_hit.sum"


class RecordingGpu(FakeGpu):
    def __init__(self):
        super().__init__()
        self.writes, self.cooperative, self.encoded = [], [], []
        self.textures, self.destroyed, self.carveouts = [], [], []

    def _driver(self):
        def cooperatively(symbol, *rest):
            self.cooperative.append(symbol)
            return self._launch(symbol, *rest, 0)

        def encode(*arguments):
            self.encoded.append(arguments)
            data = ctypes.create_string_buffer(struct.pack("Q", arguments[2]), 128)
            return OK, types.SimpleNamespace(getPtr=lambda: ctypes.addressof(data))

        def create_texture(resource, *_):
            linear = resource.res.linear
            self.textures.append((linear.sizeInBytes, linear.numChannels, linear.format.name))
            return OK, len(self.textures)

        return super()._driver() | {
            "cuTexObjectCreate": create_texture,
            "cuTexObjectDestroy": lambda handle: (OK, self.destroyed.append(handle)),
            "cuFuncSetAttribute": lambda _, __, value: (OK, self.carveouts.append(value)),
            "cuMemcpyAsync": lambda target, _, size, __: (OK, self.launched.append(("copy", target, size))),
            "cuLaunchCooperativeKernel": cooperatively,
            "cuTensorMapEncodeTiled": encode,
            "cuModuleGetGlobal": lambda *_: (OK, VARIABLE, 1024),
            "cuMemcpyHtoDAsync": lambda address, data, *_: (OK, self.writes.append((address, data))),
        }


@pytest.fixture
def gpu(monkeypatch):
    return RecordingGpu().install(monkeypatch.setattr)


@pytest.fixture
def kernel(tmp_path):
    return OwnKernel(tmp_path)


def outcomes_of(sweep):
    backend = GpuBackend()
    spans = plan_on(sweep, [backend.describe(sweep.profiler)]).spans
    job = Job.of(sweep, spans[0].sites[0], [point for span in spans for point in span.points()], ".")
    outcomes = []
    while len(outcomes) < len(job.points):
        left = [point for point in job.points if point.id not in {each.point for each in outcomes}]
        outcomes += backend.run(Job.of(sweep, job.site, left, "."), lambda _: None).outcomes
    assert [each.reason for each in outcomes if each.status != "ok"] == []
    return outcomes


SEQUENCE = """
__global__ void read_first(const uint4* data, unsigned long long count, unsigned int loops) {}
__global__ void read(const uint4* data, unsigned long long count, unsigned int loops) {}
"""


@pytest.mark.parametrize("cache_control", ["all", "none"])
def test_what_comes_before_follows_the_flush_and_is_neither_timed_nor_counted(gpu, kernel, cache_control):
    keys = {"kernel": "read", "buffers": {"a": {"size": 2**20}}, "args": ["a", 2**16, "loops"]}
    keys |= {"parameters": {"loops": 1}, "repeat": "loops", "repeat_count": 8}
    kernel.plan(SEQUENCE, f"grid.cache_control={cache_control}", before={"kernel": "read_first"}, **keys)
    (outcome,) = outcomes_of(kernel.sweep)
    assert [each.name for each in outcome.launched] == ["read"]
    assert outcome.counters[HITS] == outcome.counters["lts__t_sectors_srcunit_tex.sum"] == 2**20 // 32
    order = [name for name in gpu.launched if name in ("read", "read_first", "cachesweep_flush")]
    assert {order[at - 1] for at, name in enumerate(order) if name == "read"} == {"read_first"}


def test_an_array_is_sent_to_the_gpu_once_and_a_variable_is_set_for_each_point(gpu, kernel):
    np.save(kernel.folder / "x.npy", values := np.arange(1000, dtype="float32"))
    code = "__constant__ int c[2];\n__global__ void k(float* a) { a[0] = c[1]; }"
    keys = {"buffers": {"a": {"file": "x.npy"}}, "parameters": {"n": 1}, "globals": {"c": [7, "n"]}}
    kernel.plan(code, "grid.n=[1,2]", **keys)
    outcomes_of(kernel.sweep)
    assert [data for address, data in gpu.writes if address != VARIABLE] == [values.tobytes()]
    in_turn = [data for data, _ in groupby(data for address, data in gpu.writes if address == VARIABLE)]
    assert set(in_turn) == {struct.pack("ii", 7, 1), struct.pack("ii", 7, 2)}
    assert len(in_turn) > 2
    assert gpu.launched.count("cachesweep_tile") == len(gpu.writes) - 1


def test_only_a_kernel_that_synchronises_its_grid_is_launched_cooperatively(gpu, kernel):
    code = """#include <cooperative_groups.h>
    __device__ __noinline__ void meet() { cooperative_groups::this_grid().sync(); }
    extern "C" __global__ void k(float* a) { meet(); }
    extern "C" __global__ void ranks(float* a) { a[cooperative_groups::this_grid().thread_rank()] = 1; }
    extern "C" __global__ void spins(float* a) {}"""
    kernel.plan(code, then=[{"kernel": "ranks"}, {"kernel": "spins", "cooperative": True}])
    outcomes_of(kernel.sweep)
    assert set(gpu.cooperative) == {"k", "spins"}


def test_a_tensor_map_follows_its_buffer_wherever_that_moves(gpu):
    sweep, _ = load_sweep(["grid.workload=hopper", "grid.footprint=1MiB"], ROOT / "tests" / "gpu" / "real_cu")
    outcomes_of(sweep)
    _, rank, _, shape, strides, box, *_ = gpu.encoded[0]
    assert (rank, *([int(each) for each in own] for own in (shape, strides, box))) == (2, [512, 512], [2048], [32, 8])
    addresses = {each[2] for each in gpu.encoded}
    assert len(addresses) == 4
    assert {struct.unpack_from("Q", data)[0] for address, data in gpu.writes if address == VARIABLE} == addresses


def test_plan_and_run_both_say_that_two_values_do_the_same(kernel, tmp_path):
    kernel.plan("__global__ void k(float* a) { a[0] = 1; }", parameters={"n": 1}, defines={"N": "n"})
    grid = ["--config-dir", tmp_path, "grid.workload=k", "grid.n=[1,2]", "cluster=local", "cluster.worker=fake_driver"]
    note = "k: n=1 and n=2 give the same code and arguments. Their rows measure the same thing."
    assert note in cachesweep("plan", *grid, cwd=tmp_path).stdout
    assert " ".join(cachesweep("run", *grid, "tracking=none", cwd=tmp_path).stderr.split()).count(note) == 1


TEXTURED = "__global__ void k(cudaTextureObject_t texels) {}"


def test_every_texture_is_destroyed_and_one_of_no_size_is_never_made(gpu, kernel):
    texture = {"buffer": "a", "dtype": "float32", "channels": 4, "size": "n"}
    kernel.plan(TEXTURED, "grid.n=[0,2048]", parameters={"n": 0}, textures={"t": texture}, args=["t"])
    assert len(outcomes_of(kernel.sweep)) == 2
    assert set(gpu.textures) == {(2048, 4, "CU_AD_FORMAT_FLOAT")}
    assert sorted(gpu.destroyed) == list(range(1, len(gpu.textures) + 1))


@pytest.mark.parametrize(
    ("code", "change", "message"),
    [
        (TEXTURED, {"buffer": "b"}, "textures.t.buffer"),
        (TEXTURED, {"dtype": "float64"}, "textures.t.dtype"),
        (TEXTURED, {"channels": 3}, "must be 1, 2 or 4"),
        (TEXTURED, {"size": 8192}, "spans 8,192 bytes, but its buffer has 4,096"),
        ("__global__ void k(float* texels) {}", {}, "is a texture, but the kernel takes"),
    ],
)
def test_a_texture_that_does_not_fit_is_refused(kernel, code, change, message):
    with pytest.raises(InputError, match=message):
        kernel.plan(code, textures={"t": {"buffer": "a", "dtype": "uint8"} | change}, args=["t"])


def test_each_launch_gets_its_own_points_carveout(gpu, kernel):
    code, keys = "__global__ void k(int* a) {}", {"parameters": {"share": 0}, "carveout": "share"}
    kernel.plan(code, "grid.share=[0,100]", **keys)
    outcomes_of(kernel.sweep)
    assert set(gpu.carveouts) == {0, 100}
    assert len(gpu.carveouts) == sum(name.startswith("k") for name in gpu.launched)
    with pytest.raises(InputError, match="from 0 to 100"):
        kernel.plan(code, "grid.share=101", **keys)


def test_a_buffer_is_copied_to_its_variable_after_setup_and_no_further_than_that_reaches(gpu, kernel):
    code = "__constant__ int table[256]; __global__ void k(int* a) { *a = table[*a]; } __global__ void put(int* a) {}"
    plan = kernel.plan(code, buffers={"a": {"size": 4096, "copied_to": "table"}}, setup={"kernel": "put"})
    assert plan.notes == []
    outcomes_of(kernel.sweep)
    after_setup = {after for before, after in pairwise(gpu.launched) if str(before).startswith("put")}
    assert after_setup == {("copy", VARIABLE, 1024)}
