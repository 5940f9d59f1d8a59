"""Function workloads in the worker, against a simulated GPU behind the driver's calls."""

import ctypes
import os
import sys
import textwrap
from dataclasses import replace

import fake_library
import numpy as np
import pytest
from fake_driver import DRAM_GBPS, L2_GBPS, LAUNCH_NS, MIB, PCIE_GBPS, FakeGpu

from orchestrator.app.function_config import write_config
from orchestrator.config.compose import compose_sweep
from orchestrator.measure import cupti_api, trace
from orchestrator.measure.backend import GpuBackend
from orchestrator.model.counters import L2_HITS, L2_SECTORS
from orchestrator.model.errors import InputError
from orchestrator.model.work import Job
from orchestrator.operations.function import operation
from orchestrator.operations.function.dlpack import LentBytes
from orchestrator.planning.planner import make_plan
from orchestrator.worker.protocol import PoisonedError

HEADER = "import time, random, cachesweep\nfrom fake_library import *\n"
COLD = "grid.cache_control=all"


@pytest.fixture
def gpu(monkeypatch):
    # A worker changes its process for good.
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "argv", ["worker", "3", "4"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield FakeGpu().install(monkeypatch.setattr)
    operation._stage().functions.forget()
    operation._stage.cache_clear()
    cupti_api._binding.cache_clear()
    trace.kernel_trace.cache_clear()


@pytest.fixture
def sweep_of(tmp_path):
    def compose(source, *overrides, keys="parameters: {n: 1048576}", function="mine.py:f", **files):
        (tmp_path / "workload").mkdir(exist_ok=True)
        for name, text in (files | {"mine": HEADER + textwrap.dedent(source)}).items():
            (tmp_path / "workload" / f"{name}.py").write_text(text)
        (tmp_path / "workload" / "f.yaml").write_text(f"function: {function}\n{keys}")
        return compose_sweep(["grid.workload=f", *overrides], tmp_path)[0]

    return compose


@pytest.fixture
def measure(gpu, sweep_of):
    """The outcomes, in the grid's order."""

    def run(*arguments, **options):
        sweep = sweep_of(*arguments, **options)
        spans = make_plan(sweep, [GpuBackend().describe(sweep.profiler)]).spans
        points = [point for span in spans for point in span.points()]
        job = replace(Job.of(sweep, spans[0].sites[0], points, "."), seconds=600)
        outcomes = {each.point: each for each in GpuBackend().run(job, lambda _: None).outcomes}
        return [outcomes[point.id] for point in points]

    return run


def test_only_the_call_is_timed_and_counted_and_its_gaps_are_not(measure):
    source = """
    def f(n):
        x, other = Array(n), Array(3 * n)
        read(other)
        return cachesweep.Call(lambda: (read(x), read(other, name="read_more")), bytes_moved=4 * n, flops=n)
    """
    (outcome,) = measure(source, COLD)
    assert outcome.timing.time_ns == pytest.approx(2 * LAUNCH_NS + 4 * MIB / DRAM_GBPS, abs=32)
    assert (outcome.counters[L2_SECTORS], outcome.counters[L2_HITS]) == (4 * MIB / 32, 0)
    assert (outcome.bytes_moved, outcome.flops, outcome.kernels) == (4 * MIB, MIB, ())
    assert [(each.name, round(each.time_share, 1)) for each in outcome.launched] == [
        ("read_array", 0.4),
        ("read_more", 0.6),
    ]


def test_a_warm_call_hits(measure):
    (outcome,) = measure("def f(n):\n x = Array(n)\n return lambda: read(x)")
    assert outcome.timing.time_ns == pytest.approx(LAUNCH_NS + MIB / L2_GBPS, abs=16)
    assert (outcome.cache_state, outcome.counters[L2_HITS]) == ("settled", MIB / 32)


def test_each_kernel_and_copy_gets_a_row_on_request(measure):
    source = "def f(n):\n x = Array(n)\n return lambda: (upload(x), read(x), read(x, 2, 'read_twice'))"
    for outcome in measure(source, COLD, "grid.n=[1MiB,1048577]", keys="parameters: {n: 1}\nrow_per_kernel: true"):
        rows = [(each.kernel, each.counters.get(L2_SECTORS), each.counters.get(L2_HITS)) for each in outcome.kernels]
        assert rows == [("memcpy HtoD", None, None), ("read_array", 32768, 0), ("read_twice", 65536, 65536)]
        assert outcome.kernels[0].timing.time_ns == MIB // PCIE_GBPS


@pytest.mark.parametrize("pause_s", [0, 0.03])
def test_one_point_exists_at_a_time_with_its_own_globals_and_the_same_random_numbers(measure, pause_s):
    source = f"""
    def f(n):
        global loops
        assert not alive
        time.sleep({pause_s})
        x, loops = Array(16 * random.randrange(2**16, 2**17)), n
        return lambda: read(x, loops)
    """
    outcomes = measure(source, COLD, "grid.n=[1,2,3]")
    first = outcomes[0].counters[L2_SECTORS]
    assert [each.counters[L2_SECTORS] for each in outcomes] == [first, 2 * first, 3 * first]
    assert not fake_library.alive


@pytest.mark.parametrize("control", ["all", "none"])
def test_a_reset_precedes_every_call_and_is_not_measured(measure, control):
    source = """
    def f(n):
        x, scratch, dirty = Array(n), Array(2 * n), []
        def run():
            assert not dirty
            dirty.append(read(x))
        return cachesweep.Call(run, reset=lambda: (dirty.clear(), read(scratch)), check=lambda: len(dirty) == 1)
    """
    (outcome,) = measure(source, f"grid.cache_control={control}")
    assert (outcome.reason, outcome.counters[L2_SECTORS], len(outcome.launched)) == (None, MIB / 32, 1)
    assert outcome.counters[L2_HITS] == (0 if control == "all" else MIB / 32)


def test_a_consumer_finds_what_its_producer_left(measure):
    source = "def f(n):\n x = Array(n)\n return cachesweep.Call(lambda: read(x), before=lambda: read(x))"
    (outcome,) = measure(source, COLD)
    assert outcome.counters[L2_HITS] == outcome.counters[L2_SECTORS] == MIB / 32
    assert outcome.timing.time_ns == pytest.approx(LAUNCH_NS + MIB / L2_GBPS, abs=16)


@pytest.mark.parametrize(
    ("at_two", "reason"),
    [
        ("return lambda: 1 / 0", "ZeroDivisionError: division by zero (mine.py:7)\nTraceback"),
        ("raise SystemExit(3)", "SystemExit: 3 (mine.py:7)"),
        ("return lambda: None", "The call launched nothing on the GPU."),
        ("return x", "f returned a Array. It has to set up"),
        ("return cachesweep.Call(lambda: read(x) or 7, check=lambda out: out == 8)", "The call's output failed"),
        ("return cachesweep.Call(lambda: read(x), bytes_moved='4n')", "bytes_moved has to be a number"),
        ("return cachesweep.Call(lambda: read(x), check=1 == 2)", "TypeError: Call's check has to be callable"),
        ("assert len(seen) < 3, 'in a pass'", "AssertionError: in a pass"),
    ],
)
def test_a_mistake_fails_its_own_point(measure, at_two, reason):
    set_up = "seen = []\ndef f(n):\n x = Array(2**20); seen.append(n)"
    source = f"{set_up}\n if n == 2:\n  {at_two}\n return lambda: read(x)"
    one, two, three = measure(source, COLD, "grid.n=[1,2,3]")
    assert one.counters[L2_SECTORS] == three.counters[L2_SECTORS] == MIB / 32
    assert two.status == "failed"
    assert two.reason.startswith(reason)
    assert "orchestrator" not in two.reason
    assert not fake_library.alive


def test_a_traceback_shows_the_users_lines_through_their_modules(measure):
    (outcome,) = measure(
        "import helper\ndef f(n):\n return helper.make(n)", helper="def make(n):\n return {}[n]  # here"
    )
    assert outcome.reason.splitlines()[0] == "KeyError: 1048576 (helper.py:2)"
    assert "return helper.make(n)" in outcome.reason
    assert "return {}[n]  # here" in outcome.reason


def test_a_module_that_fails_is_imported_once(measure, tmp_path):
    source = f"open({str(tmp_path / 'tries')!r}, 'a').write('.')\nimport no_such_library\ndef f(n): ..."
    reasons = {each.reason.splitlines()[0] for each in measure(source, "grid.n=[1,2,3]")}
    assert reasons == {"ModuleNotFoundError: No module named 'no_such_library' (mine.py:4)"}
    assert (tmp_path / "tries").read_text() == "."


def test_a_file_that_sweeps_when_it_is_imported_is_told_so(measure):
    (outcome,) = measure("def f(n): ...\ncachesweep.sweep(f, n=1)")
    assert outcome.reason.startswith("InputError: A worker imports this file, so put its sweep under")


def test_a_file_in_a_package_may_import_relatively_and_parse_arguments(measure, tmp_path):
    (package := tmp_path / "workload" / "pack").mkdir(parents=True)
    source = "import argparse\nargparse.ArgumentParser().parse_args()\nfrom . import LOOPS\ndef f(n=2**20, sms=2):\n"
    (package / "__init__.py").write_text("LOOPS = 3")
    (package / "k.py").write_text(HEADER + source + " x = Array(n)\n return lambda: read(x, LOOPS * sms)")
    (outcome,) = measure("", COLD, "grid.n=2MiB", keys="", function="pack/k.py:f")
    assert outcome.counters[L2_SECTORS] == 6 * 2 * MIB / 32


def test_a_fault_ends_the_worker(measure, monkeypatch):
    monkeypatch.setenv("FAKE_LATE_FAULT", str(MIB))
    with pytest.raises(PoisonedError, match="ILLEGAL_ADDRESS"):
        measure("def f(n):\n x = Array(n)\n return lambda: read(x)")


def test_a_library_may_put_what_only_claims_to_be_a_module_among_the_modules(measure, monkeypatch):
    like_cffis = type("Lib", (), {"__slots__": (), "__class__": type(sys)})()
    monkeypatch.setitem(sys.modules, "like_cffis", like_cffis)
    assert measure("def f(n):\n x = Array(n)\n return lambda: read(x)", COLD)[0].status == "ok"


def test_an_edited_module_is_loaded_again(measure):
    source = "from helper import LOOPS\ndef f(n):\n x = Array(n)\n return lambda: read(x, LOOPS)"
    counts = [measure(source, COLD, helper=f"LOOPS = {loops}")[0].counters[L2_SECTORS] for loops in (1, 2)]
    assert counts == [MIB / 32, 2 * MIB / 32]


def test_a_point_is_never_labelled_with_an_aperture_that_it_does_not_use(measure):
    (outcome,) = measure("def f(n):\n x = Array(n)\n return lambda: read(x)", "grid.aperture=sysmem")
    assert outcome.reason.startswith("f put nothing in sysmem memory")


def test_lent_memory_lives_as_long_as_its_array():
    """NumPy takes the same capsule as PyTorch, once it says that it is the host's."""
    memory, freed = ctypes.create_string_buffer(b"\1\2\3\4"), []
    lent = LentBytes(ctypes.addressof(memory), 4, lambda: freed.append(True))
    lent._tensor.device_type = 1
    view = np.from_dlpack(lent)[1:]
    del lent
    assert (view.tolist(), freed) == ([2, 3, 4], [])
    del view
    assert freed == [True]


def test_arguments_come_from_the_signature_and_no_code_runs_in_planning(sweep_of):
    source = "raise SystemExit\ndef f(footprint, rows, sms, block=256, dtype=float, *, fast=True): ..."
    sweep = sweep_of(source, "grid.footprint=1MiB", "grid.block=[64,128]", keys="let: {rows: footprint // 4}")
    assert sweep.workloads["f"].arguments == ("footprint", "rows", "sms", "block", "fast")
    assert sweep.workload_axes["f"] == ("footprint", "aperture", "block", "fast")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def g(n): ...", "mine.py has no function 'f'"),
        ("def f(n, m): ...", r"f takes 'm', which has no default. Add `parameters: \{m: DEFAULT\}`"),
        ("def f(n)\n pass", "mine.py:3: expected ':'"),
        ("def f(): ...", "grid.n: f never uses it"),
    ],
)
def test_planning_names_a_mistake(sweep_of, source, message):
    with pytest.raises(InputError, match=message):
        sweep_of(source, "grid.n=[1,2]")


def test_the_fingerprint_follows_the_code_of_every_module_and_not_its_comments(sweep_of):
    def fingerprint(helper):
        return sweep_of("import helper\ndef f(n): ...", helper=helper).workloads["f"].fingerprint()

    assert fingerprint("A = 1") == fingerprint("# Why.\nA  =  1\n") != fingerprint("A = 2")


def test_an_argument_named_like_an_axis_of_the_default_experiment_keeps_its_default(tmp_path):
    def copy(n, load="vectorised"):
        return lambda: None

    folder, overrides = write_config(copy, [f"output_dir={tmp_path}"], {"n": [1, 2]}, row_per_kernel=False)
    axes = compose_sweep(overrides, folder)[0].grid.axes
    assert (axes["n"], axes["load"]) == ((1, 2), ("vectorised",))
