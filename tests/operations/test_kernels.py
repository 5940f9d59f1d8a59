"""Compiling needs no GPU."""

import shutil
from itertools import product

import pytest
from harness import ROOT
from standin import make_node

from orchestrator.app.planning import load_sweep, plan_on
from orchestrator.gpu.compiler import compiled
from orchestrator.gpu.device import harness_source
from orchestrator.model.errors import InputError
from orchestrator.operations.kernel.building import source_of
from orchestrator.operations.kernel.inspection import inspect
from orchestrator.worker.recording import Recording

ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)
ALL = ["grid.workload=[read,write,copy,atomic,chase]", "grid.footprint=1MiB", "grid.load=cg"]
VARIANTS = [
    "grid.load=[ca,cg,nc,volatile]",
    "grid.eviction=[first,normal,last]",
    "grid.op=[add,cas,red]",
    "grid.access=[load,atomic]",
]


def cubins(architecture, *overrides):
    sweep, node = load_sweep([*ALL, *overrides], None)[0], make_node(compute_capability=architecture)
    found = set()
    for span in plan_on(sweep, [node]).spans:
        workload = sweep.workloads[span.curve.workload]
        evaluator = span.points()[0].evaluator(workload, node.gpus[0])
        inspect(workload, evaluator)
        found.add(compiled(source_of(workload, evaluator)).cubin)
    return found


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles_and_takes_its_arguments(architecture):
    at_an_end = architecture in (75, 120)
    found = cubins(architecture, *VARIANTS * at_an_end) | {compiled(harness_source(architecture)).cubin}
    assert all(cubin.startswith(b"\x7fELF") for cubin in found)
    assert len(found) >= (15 if at_an_end else 6)


@pytest.mark.parametrize(("architecture", "builds"), [(75, 31), (86, 34), (120, 40)])
def test_every_path_compiles_where_the_gpu_has_it(architecture, builds):
    paths = "ca,cg,cs,lu,cv,nc,no_allocate,volatile,wb,wt,cp_async,tma,texture,constant,shared,cluster"
    grid = [f"grid.path=[{paths}]", "grid.direction=[read,write]", "grid.footprint=[16KiB,16MiB]", "grid.load=null"]
    workloads = "grid.workload=[latency,stream,loaded_latency,sm_latency,banks,hot_set]"
    assert len(cubins(architecture, workloads, *grid)) == builds


def declared(*overrides):
    sweep, node = load_sweep(list(overrides), None)[0], make_node()
    ((point,),) = (span.points() for span in plan_on(sweep, [node]).spans)
    workload = sweep.workloads[point.curve.workload]
    evaluator = point.evaluator(workload, node.gpus[0])
    return evaluator.value("loops"), workload.declaration(point, evaluator)


@pytest.mark.parametrize(
    ("overrides", "loops"),
    [
        ("grid.load=cg grid.footprint=16MiB", 48),
        ("grid.load=cg grid.footprint=64KiB", 256),
        ("grid.load=cg grid.footprint=2GiB", 1),
        ("grid.load=cg grid.footprint=1MiB grid.aperture=sysmem", 8),
        ("grid.load=ca grid.footprint=16MiB", 4096),
        ("grid.load=ca grid.footprint=256MiB", 3),
        ("grid.load=ca grid.footprint=16MiB grid.cache_control=all", 1),
        ("grid.load=ca grid.footprint=16MiB grid.loops=1", 1),
        ("grid.load=cg grid.footprint=16MiB grid.loops=5", 5),
    ],
)
def test_warm_reads_loop_long_enough_unless_told_how_often(overrides, loops):
    assert declared("grid.workload=read", *overrides.split())[0] == loops


@pytest.mark.parametrize("size", [9 * 2**20, 16 * 2**20, 32 * 2**20])
def test_a_stream_touches_its_whole_footprint(size):
    loops, declaration = declared("grid.workload=stream", f"grid.footprint={size}")
    assert declaration.bytes_moved == loops * size


@pytest.mark.parametrize(
    ("source", "destination", "crossing"),
    [("device", "sysmem", {"device": 0, "sysmem": 2**22}), ("sysmem", "sysmem", {"sysmem": 2**22})],
)
def test_a_copy_is_held_to_the_link_of_each_of_its_buffers(source, destination, crossing):
    grid = [f"grid.aperture={source}", f"grid.destination={destination}", "grid.footprint=8MiB", "grid.loops=1"]
    assert declared("grid.workload=copy", *grid)[1].link_bytes == crossing


@pytest.mark.parametrize(
    ("old", "new", "plays"),
    [
        ("// Reads every", '/* Reads\n * all */\n\n// Reads "every', True),
        ("  u32 sum = 0;", "\tu32  sum = 0;  // Starts empty.", True),
        ("u32 sum = 0;", "u32 sum = 1;", False),
        ("[%4], %5;", "[%4], %5; // in a string", False),
    ],
)
def test_only_a_change_to_the_code_makes_the_recording_unplayable(old, new, plays):
    sweep = load_sweep(["grid.workload=read", "grid.load=cg", "grid.footprint=1MiB"], None)[0]
    ((point,),) = (span.points() for span in plan_on(sweep, [make_node()]).spans)
    read = sweep.workloads["read"]
    assert old in read.files["read.cu"]
    edited = read.model_copy(update={"files": read.files | {"read.cu": read.files["read.cu"].replace(old, new)}})
    assert (Recording({"read": edited}).why_unavailable(point) is None) == plays


@pytest.fixture
def own(tmp_path):
    """Plans the first example after one edit to one of its files."""
    shutil.copytree(ROOT / "examples" / "1_own_kernel", tmp_path, dirs_exist_ok=True)

    def plan(file="saxpy.yaml", old="", new="", *overrides):
        path = tmp_path / "workload" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        return plan_on(load_sweep(["experiment=saxpy", *overrides], tmp_path)[0], [make_node()])

    return plan


def test_a_users_kernel_gets_every_axis(own):
    plan = own("saxpy.yaml", "", "", "grid.items=[1,8]", "grid.y_in=[device,sysmem]", "grid.cache_control=[all,none]")
    found = {(span.curve.params["items"], span.curve.params["y_in"], span.curve.aperture) for span in plan.spans}
    assert found == set(product((1, 8), ("device", "sysmem"), ("device", "sysmem")))
    assert all(
        span.uses_host_memory == ("sysmem" in (span.curve.aperture, span.curve.params["y_in"])) for span in plan.spans
    )


@pytest.mark.parametrize(
    "line", ["\ufeff", '#include "own.cuh"\r\n', "#include <cuda_fp16.h>\n#include <cuda/std/cstdint>\n"]
)
def test_a_source_may_have_a_bom_and_headers(own, tmp_path, line):
    (tmp_path / "workload" / "own.cuh").write_text("// größe\n")
    assert own("saxpy.cu", "", line).size == 36


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("saxpy.cu", "y[i] = 1;", "y[i] = one;", r'saxpy\.cu\(6\): error: identifier "one" is undefined'),
        ("saxpy.yaml", "args: [x, y, a, n]", "args: [x, y, [a, a], n]", "is not one number"),
        ("saxpy.yaml", "link_bytes: max", "link_bytes:\n  z: max", "link_bytes: unknown value 'z'"),
        ("saxpy.yaml", "kernel: saxpy", "kernel: daxpy", "no kernel named 'daxpy'"),
        ("saxpy.yaml", "args: [x, y, a, n]", "args: [x, y, a]", "takes 4 arguments, but args has 3"),
        ("saxpy.yaml", "args: [x, y, a, n]", "args: [x, a, y, n]", "Argument 2 of saxpy, 'a', is not a buffer"),
        ("saxpy.yaml", "args: [x, y, a, n]", "args: [x, y, x, n]", "is a buffer, but the kernel takes float"),
        ("saxpy.yaml", "args: [x, y, a, n]", "args: [x, y, a, n * 1000]", "does not fit the kernel's uint32"),
        ("saxpy.yaml", "args: [x, y, a, n]", "args: [x, y, a, m]", "'m' is not defined"),
        ("saxpy.yaml", "threads: block", "threads: block * 4", "a block holds 1 to 1024"),
        ("saxpy.yaml", "threads: block", "thread: block", "thread: unknown key. Did you mean threads"),
        ("saxpy.yaml", "footprint // 8", "footprint / 7", "not a count"),
        ("saxpy.yaml", "footprint // 8", "footprint //", "not an expression"),
        ("saxpy.yaml", "footprint // 8", "footprint.__class__", "Cannot evaluate"),
        ("saxpy.yaml", "  a: 2.0", "  a: 2.0\n  status: 1", "'status' is taken"),
        ("saxpy.yaml", "aperture: y_in", "aperture: n", "buffers.y.aperture: unknown value"),
        ("saxpy.yaml", "global_op_ld.sum", "global_op_load.sum", "no GPU has a counter"),
        ("saxpy.yaml", "items: 4", "items: {default: 4, default_from: block / 48}", "not a count"),
        ("saxpy.yaml", "items: 4", "items: [4, 8]", "expected one word or number"),
        ("saxpy.yaml", "args: [x, y, a, n]", "args: [x, y, a, min(n, 8)]", "quote an expression"),
        ("saxpy.yaml", "source: saxpy.cu", "source: sapxy.cu", "'sapxy.cu' is not in"),
    ],
)
def test_a_mistake_in_a_users_workload_is_refused_before_any_launch(own, file, old, new, message):
    with pytest.raises(InputError, match=message):
        own(file, old, new)
