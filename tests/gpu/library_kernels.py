"""Measures calls of PyTorch, Triton and CuPy as a worker would, and prints each one's kernels as JSON."""

import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cupy
import torch
import triton
import triton.language as tl

from orchestrator.config.compose import compose_sweep
from orchestrator.gpu.compiler import KernelSource, compiled
from orchestrator.measure.backend import GpuBackend
from orchestrator.model.operation import Declaration, Operation
from orchestrator.model.work import Job, Point
from orchestrator.model.workload import Workload
from orchestrator.planning.planner import make_plan

N = 2**22
CUPY_SOURCE = 'extern "C" __global__ void move(const WORD* from, WORD* to) { to[threadIdx.x] = from[threadIdx.x]; }'


@triton.jit
def double(source, target, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at))


def with_triton(block):
    x, y = torch.rand(N, device="cuda"), torch.empty(N, device="cuda")
    return lambda: double[(N // block,)](x, y, BLOCK=block)


def with_cupy(word):
    x, y = cupy.zeros(1024), cupy.zeros(1024)
    kernel = cupy.RawKernel(CUPY_SOURCE, "move", options=(f"-DWORD={word}",))
    return lambda: kernel((1,), (32,), (x, y))


def in_graph(call):
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return lambda: (graph.replay(), call)


def with_torch(function, dtype=torch.float32):
    x = torch.rand(2048, 2048, device="cuda", dtype=dtype)
    return lambda: function(x)


def both(*calls):
    return lambda: [call() for call in calls]


def after_threads(call):
    """One thread calls the driver with the GIL, as Triton's launcher does, while this one loads modules."""
    source = KernelSource(
        "k.cu", {"k.cu": "__global__ void k() {}"}, (), (), int(cupy.cuda.Device().compute_capability)
    )
    image = compiled(source).cubin

    def load(library):
        torch.zeros(1, device="cuda")
        for _ in range(200):
            assert not library("libcuda.so.1").cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), image)

    with ThreadPoolExecutor() as pool:
        other = pool.submit(load, ctypes.PyDLL)
        load(ctypes.CDLL)
        other.result()
    return call


SET_UPS = {
    **{f"triton {block}": lambda block=block: with_triton(block) for block in (128, 256, 512)},
    **{f"graph {block}": lambda block=block: in_graph(with_triton(block)) for block in (128, 512)},
    **{f"cupy {word}": lambda word=word: with_cupy(word) for word in ("char", "float4")},
    "two variants": lambda: both(with_triton(128), with_triton(512)),
    "relu": lambda: with_torch(torch.relu),
    "softmax": lambda: with_torch(lambda x: torch.softmax(x, 1)),
    "matmul": lambda: with_torch(lambda x: x @ x, torch.bfloat16),
    "sgemm": lambda: with_torch(lambda x: x @ x),
    "sort": lambda: with_torch(lambda x: x.sort()),
    "compiled": lambda: with_torch(torch.compile(lambda x: (x + 1).sin())),
}
ON_REQUEST = {"threads": lambda: after_threads(with_triton(128))}


class Called(Operation):
    declaration, bytes_used = Declaration(), 0

    def __init__(self, point, _job, workspace):
        self.point = point
        torch.cuda.set_stream(torch.cuda.ExternalStream(int(workspace.device.stream)))
        cupy.cuda.ExternalStream(int(workspace.device.stream)).use()
        self._call = (SET_UPS | ON_REQUEST)[point.curve.id]()

    def reset(self):
        """No call changes its input."""

    def run(self):
        self._call()

    def verify(self):
        self.run()
        torch.cuda.synchronize()
        return True

    def relocated(self, _offset):
        return self


class Calls(Workload):
    def _unplanned(self, *_):
        raise NotImplementedError

    load = names_that_act = check_names = apertures = summary = _unplanned

    def prepare(self, point, job, workspace):
        return Called(point, job, workspace)


def measure(names, *overrides):
    backend = GpuBackend()
    sweep, _ = compose_sweep(["grid.workload=read", "grid.footprint=1MiB", "grid.cache_control=all", *overrides], None)
    span = make_plan(sweep, [backend.describe(sweep.profiler)]).spans[0]
    curve = next(iter(span.points())).curve
    points = tuple(Point(curve.model_copy(update={"id": name, "workload": "call"}), None) for name in names)
    workloads = {"call": Calls(pattern="chase")}
    job = replace(Job.of(sweep, span.sites[0], [], "."), points=points, workloads=workloads, seconds=600)
    return {each.curve: each.model_dump(mode="json") for each in backend.run(job, lambda _: None).outcomes}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:] or SET_UPS)))
