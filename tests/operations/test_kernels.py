"""Compiling needs no GPU."""

import shutil
from itertools import product

import pytest
from harness import ROOT
from standin import make_node

from orchestrator.app.planning import load_sweep, plan_on
from orchestrator.gpu.arguments import check_launchable
from orchestrator.gpu.compiler import Program, compiled
from orchestrator.gpu.device import harness_program
from orchestrator.model.errors import InputError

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
        check_launchable(workload, evaluator)
        found.add(compiled(Program.of(workload, evaluator)).cubin)
    return found


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles_and_takes_its_arguments(architecture):
    at_an_end = architecture in (75, 120)
    found = cubins(architecture, *VARIANTS * at_an_end) | {compiled(harness_program(architecture)).cubin}
    assert all(cubin.startswith(b"\x7fELF") for cubin in found)
    assert len(found) >= (15 if at_an_end else 6)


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
        ("saxpy.cu", "float a, unsigned int n) {", "float2 b, unsigned int n) { float a = b.x;", "cannot be passed"),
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
