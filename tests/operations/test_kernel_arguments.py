"""Structs, arrays, tensor maps and launch limits, as `plan` sees them. None needs a GPU."""

import ctypes
import json
import shutil
import struct

import numpy as np
import pytest
from own_kernel import OwnKernel

from orchestrator.gpu.compiler import compiled
from orchestrator.gpu.cubin import image_of
from orchestrator.gpu.filling import fill_source
from orchestrator.model.errors import InputError
from orchestrator.model.journal import StoredSweep
from orchestrator.operations.kernel.arguments import Arguments
from orchestrator.operations.kernel.building import source_of

TYPES = """#include <cuda_bf16.h>
#include <cuda_fp16.h>
enum class Mode : short { plain, fused = -7 };
struct Base { char tag; };
struct Params : Base {
  double scale;
  int shape[2][2];
  unsigned int low : 3;
  int high : 7;
  alignas(32) Mode mode;
  union { int whole; float real; };
  const float* data;
  static const int unrelated = 1;
};
struct Bits { unsigned short storage; };
#pragma pack(1)
struct Tight { char first; int second; };
#pragma pack()
"""
POINTER = "__global__ void k(%s* a) {}"


@pytest.fixture
def kernel(tmp_path_factory):
    """In the same folder for every test, since a build is cached by its folder and many tests share their code."""
    (folder := tmp_path_factory.getbasetemp() / "arguments").mkdir()
    yield OwnKernel(folder)
    shutil.rmtree(folder)


def arguments_of(kernel, at=0):
    source = source_of(kernel.workload, kernel.evaluators[at])
    return Arguments(kernel.workload, source, compiled(source), kernel.evaluators[at])


def passed(kernel, type_name, value, **keys):
    kernel.notes = kernel.plan(f"{TYPES}__global__ void k({type_name}) {{}}", args=[value], **keys).notes
    return arguments_of(kernel).launch(kernel.workload.steps["run"][0]).at({"a": 0xABCD00}, {}).arguments[0]


@pytest.mark.parametrize("which", ["nvrtc", "nvcc"])
def test_a_struct_is_laid_out_as_its_compiler_does_it(kernel, which):
    right = struct.pack("=b7xd4iI28xh2xiQ48x", 5, 0.1, 1, 2, 3, 4, 6 | (-9 & 127) << 3, -7, 11, 0xABCD00)[:96]
    in_order = [5, 0.1, [[1, 2], [3, 4]], 6, -9, "'fused'", 11, "a"]
    by_name = dict(zip(("tag", "scale", "shape", "low", "high", "mode", "whole", "data"), in_order, strict=True))
    assert [passed(kernel, "Params", each, compiler=which) for each in (in_order, by_name)] == [right, right]
    assert kernel.notes == []


@pytest.mark.parametrize(
    ("type_name", "value", "right"),
    [
        ("__half", 0.3, np.float16(0.3).tobytes()),
        ("__nv_bfloat16", 0.3, b"\x9a\x3e"),
        ("__nv_bfloat16", 1 + 2**-8, b"\x80\x3f"),
        ("__half2", [1, 2], np.float16([1, 2]).tobytes()),
        ("float4", {"y": 2, "w": "8 / 2"}, np.float32([0, 2, 0, 4]).tobytes()),
        ("Mode", -7, struct.pack("h", -7)),
        ("Bits", {"storage": 7}, struct.pack("H", 7)),
        ("Tight", [1, 2], struct.pack("=bi", 1, 2)),
        ("const float* __restrict__", None, bytes(ctypes.sizeof(ctypes.c_void_p))),
    ],
)
def test_an_argument_gets_its_types_bytes(kernel, type_name, value, right):
    assert passed(kernel, type_name, value) == right


@pytest.mark.parametrize("which", ["nvrtc", "nvcc"])
def test_a_template_may_take_a_struct_that_nothing_else_in_its_file_uses(kernel, which):
    code = "template <class T> struct Span { T* data; T last; };\ntemplate <class T> __global__ void k(Span<T>) {}"
    kernel.plan(code, kernel="k<short>", args=[["a", 3]], compiler=which)
    launch = arguments_of(kernel).launch(kernel.workload.steps["run"][0])
    assert launch.at({"a": 4096}, {}).arguments == (struct.pack("Qh6x", 4096, 3),)


def test_members_that_get_no_value_are_zero_and_are_named(kernel):
    assert passed(kernel, "int3", 4) == struct.pack("3i", 4, 0, 0)
    assert kernel.notes == ["k: Argument 1 of k leaves y and z at zero."]


@pytest.mark.parametrize(
    ("type_name", "value", "message"),
    [
        ("Params", {"scael": 1}, "no member of Params. Did you mean scale"),
        ("Params", {"low": 8}, "has low, which is 8, which does not fit 3 bits"),
        ("Params", {"high": -65}, "does not fit 7 bits"),
        ("Params", {"mode": "'fast'"}, "is no value of Mode. Valid: plain, fused"),
        ("Params", {"shape": [1, 2, 3]}, "has 3 values, but the kernel's array of 2 takes 2"),
        ("Params", {"data": 1}, "has data, which is not a buffer"),
        ("Params", {"scale": "m"}, "'m' is not defined"),
        ("Params", "a", "is a buffer, but the kernel takes Params"),
        ("Bits", 2.0, "holds raw bits"),
        ("__half", 70000, "does not fit the kernel's float16"),
    ],
)
def test_a_value_that_does_not_fit_its_type_is_refused(kernel, type_name, value, message):
    with pytest.raises(InputError, match=message):
        passed(kernel, type_name, value)


VARIABLES = """namespace n { __constant__ float w[2][2]; }
__constant__ const int fixed[2] = {1, 2};
__device__ int2 pair;
__global__ void k(float* a) { a[0] = n::w[1][threadIdx.x] + fixed[threadIdx.x] + pair.x; }
"""


@pytest.mark.parametrize("which", ["nvrtc", "nvcc"])
def test_variables_take_values_or_a_file_and_an_empty_constant_is_named(kernel, which):
    assert kernel.plan(VARIABLES, compiler=which).notes == [
        "k: k reads the __constant__ w, which is all zeros. Give it values under `globals`."
    ]
    np.save(kernel.folder / "w.npy", values := np.float32([[1, 2], [3, 4]]))
    assert kernel.plan(None, compiler=which, globals={"n::w": {"file": "w.npy"}, "pair": [5, 6]}).notes == []
    size, contents = arguments_of(kernel).global_fills["n::w"]
    assert (size, contents.data, arguments_of(kernel).globals["pair"].data) == (
        16,
        values.tobytes(),
        b"\5\0\0\0\6\0\0\0",
    )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("fixed", [3, 4], "it is const"),
        ("w", [1], "no variable named 'w'"),
        ("k", 1, "not a __constant__ or __device__ variable"),
        ("pair", {"random": "uniform", "hihg": 1}, "globals.pair.hihg: unknown key. Did you mean high"),
    ],
)
def test_a_variable_that_cannot_be_filled_is_refused(kernel, name, value, message):
    with pytest.raises(InputError, match=message):
        kernel.plan(VARIABLES, globals={name: value})


def test_an_array_is_an_axis_gives_its_size_and_is_in_the_fingerprint_but_not_the_journal(kernel):
    np.save(kernel.folder / "short.npy", np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    np.save(kernel.folder / "long.npy", np.arange(2**18, dtype="int32"))
    keys = {"parameters": {"which": {"default": "short", "values": ["short", "long"]}}, "blocks": "a_length"}
    keys["buffers"] = {"a": {"file": "{which}.npy"}}
    kernel.plan(POINTER % "const int", "grid.which=[short,long]", **keys)
    found = {each.value("a_length"): kernel.workload.demand(each)["device"] for each in kernel.evaluators}
    assert found == {6: 24, 2**18: 2**20}
    assert arguments_of(kernel).buffer_fills["a"].data == struct.pack("6i", *range(6))
    assert len(json.dumps(StoredSweep.of(kernel.sweep).workloads["k"].model_dump())) < 3000
    fingerprints = [kernel.workload.fingerprint()]
    for last in (2**18 - 1, 0):
        np.save(kernel.folder / "long.npy", np.int32([*range(2**18 - 1), last]))
        kernel.plan(None, **keys)
        fingerprints.append(kernel.workload.fingerprint())
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize(
    ("dtype", "values", "right"),
    [("int32", [1, -2], struct.pack("2i", 1, -2)), ("bfloat16", [0.3, -np.inf], b"\x9a\x3e\x80\xff")],
)
def test_an_array_is_converted_to_its_dtype(kernel, dtype, values, right):
    np.save(kernel.folder / "x.npy", values)
    kernel.plan(POINTER % "void", buffers={"a": {"file": "x.npy", "dtype": dtype}})
    assert arguments_of(kernel).buffer_fills["a"].data == right


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


@pytest.mark.parametrize(
    ("write", "keys", "message"),
    [
        (lambda path: np.save(path, np.array([Trap()])), {}, "not a .npy file of numbers"),
        (lambda path: path.write_text("1,2,3"), {}, "not a .npy file of numbers"),
        (lambda path: path.write_bytes(b""), {}, "not a .npy file of numbers"),
        (lambda path: np.save(path, ["text"]), {}, "no numbers"),
        (lambda path: np.save(path, np.int32([])), {}, "no numbers"),
        (lambda path: np.lib.format.open_memmap(path, "w+", "int32", (2**28,)), {}, "limit of 64 MiB"),
        (lambda path: np.save(path, [1, 2]), {}, "holds int64, but the kernel takes int32. Add dtype: int32"),
        (lambda path: np.save(path, [2**40]), {"dtype": "int32"}, "1099511627776, which does not fit int32"),
        (lambda path: np.save(path, [1]), {"random": "uniform"}, "give one of file and random"),
        (lambda path: None, {}, "'x.npy' is not in"),
    ],
)
def test_a_bad_array_is_refused(kernel, write, keys, message):
    write(kernel.folder / "x.npy")
    with pytest.raises(InputError, match=message):
        kernel.plan(POINTER % "int", buffers={"a": {"file": "x.npy"} | keys})


def test_random_values_take_the_kernels_type_and_a_seed_of_their_own(kernel):
    buffers = {name: {"size": 64, "random": "normal"} for name in "ab"}
    buffers["c"] = {"size": 64, "random": "uniform", "high": 9, "seed": "seed"}
    code = "#include <cuda_bf16.h>\n__global__ void k(const __nv_bfloat16* a, float4* b, short* c) {}"
    plan = kernel.plan(code, "grid.seed=[1,2]", buffers=buffers, args=["a", "b", "c"], parameters={"seed": 1})
    first, second = (list(arguments_of(kernel, at).buffer_fills.values()) for at in range(2))
    assert [each.element.name for each in first] == ["bfloat16", "float32", "int16"]
    assert (len({each.seed for each in first + second}), plan.notes) == (4, [])


@pytest.mark.parametrize(
    ("type_name", "keys", "message"),
    [
        ("void", {"random": "uniform"}, "Add a dtype"),
        ("int", {"random": "uniform"}, "need `high`"),
        ("int", {"random": "normal"}, "cannot make int32"),
        ("char", {"random": "permutation"}, "last index is 4095"),
        ("float", {"random": "uniform", "low": 2}, "not below high"),
        ("float", {"random": "uniform", "std": 2}, "std goes with random: normal"),
        ("float", {"value": 1, "dtype": "float"}, "Did you mean float"),
    ],
)
def test_bad_random_values_are_refused(kernel, type_name, keys, message):
    with pytest.raises(InputError, match=message):
        kernel.plan(POINTER % type_name, buffers={"a": {"size": 4096} | keys})


@pytest.mark.parametrize("architecture", [75, 90])
def test_the_fill_kernels_need_no_host_compiler(architecture):
    assert compiled(fill_source(architecture)).compiler == "nvrtc"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [32, 33]}, "spans 4,224 bytes, but its buffer has 4,096"),
        ({"shape": [30, 30]}, "multiple of 16"),
        ({"box": [512, 1]}, "from 1 to 256"),
        ({"box": [8]}, "shape has 2 dimensions"),
        ({"box": [32, 8], "swizzle": 64}, "row of the box is 128 bytes"),
        ({"buffer": "b"}, "tensor_maps.map.buffer: unknown value"),
        ({"args": [1]}, "must name one of tensor_maps"),
        ({"compute_capability": 80}, "needs compute capability 9.0"),
    ],
)
def test_a_tensor_map_that_the_driver_would_refuse_is_refused_by_plan(kernel, change, message):
    code = "#include <cuda.h>\n__global__ void k(const __grid_constant__ CUtensorMap map) {}"
    outer = {key: value for key, value in change.items() if key in ("args", "compute_capability")}
    tensor_map = {"buffer": "a", "dtype": "float32", "shape": [32, 32], "box": [8, 8]}
    assert kernel.plan(code, args=["map"], tensor_maps={"map": tensor_map}).size == 1
    tensor_map |= {key: value for key, value in change.items() if key not in outer}
    with pytest.raises(InputError, match=message):
        kernel.plan(None, **{"args": ["map"], "tensor_maps": {"map": tensor_map}} | outer)


HUNGRY = """__global__ void k(volatile float* a) {
  float kept[100];
  for (int i = 0; i < 100; ++i) kept[i] = a[i];
  for (int i = 0; i < 100; ++i) a[i] = kept[i];
}"""
SHARES = "__global__ void k(float* a) { __shared__ float b[256]; b[threadIdx.x] = *a; __syncthreads(); *a = b[7]; }"


@pytest.mark.parametrize(
    ("code", "fits", "too_much", "message"),
    [
        (POINTER % "int", {"shared_bytes": 227 * 1024}, {"shared_bytes": 400 * 1024}, r"can have 232,448 \(227 KiB\)"),
        (SHARES, {"shared_bytes": 226 * 1024}, {"shared_bytes": 226 * 1024 + 1}, "declares 1,024 more"),
        (SHARES, {"shared_bytes": 2**16}, {"shared_bytes": 2**16, "compute_capability": 75}, "can have 65,536"),
        (HUNGRY, {"threads": 512}, {"threads": 640}, "registers each a block can have 512"),
        ("__global__ void __launch_bounds__(128) k(int* a) {}", {"threads": [64, 2]}, {"threads": 129}, "allow 128"),
        ("__global__ void __cluster_dims__(2, 1, 1) k(int* a) {}", {"blocks": 4}, {"blocks": 3}, "no multiple"),
        (POINTER % "int", {"threads": [1, 1, 64]}, {"threads": [1, 1, 65]}, "third can be 64"),
        (
            POINTER % "int",
            {"cooperative": True, "threads": 1024, "blocks": "2 * sms"},
            {"cooperative": True, "threads": 1024, "blocks": "2 * sms + 1"},
            r"at once \(2 \* sms\)",
        ),
    ],
)
def test_plan_refuses_a_launch_that_the_gpu_cannot_make(kernel, code, fits, too_much, message):
    assert kernel.plan(code, **fits).size == 1
    with pytest.raises(InputError, match=message):
        kernel.plan(code, **too_much)


def test_a_refusal_names_its_point_however_late_in_the_grid(kernel):
    grid = f"grid.kib=[{','.join(map(str, range(40)))},400]"
    with pytest.raises(InputError, match="This is for k kib=400 on"):
        kernel.plan(POINTER % "int", grid, parameters={"kib": 0}, shared_bytes="1024 * kib")


@pytest.mark.parametrize("architecture", [75, 80, 89, 90, 100, 120])
def test_static_shared_memory_is_read_without_the_systems_share(kernel, architecture):
    kernel.plan(SHARES, compute_capability=architecture)
    binary = compiled(source_of(kernel.workload, kernel.evaluators[0]))
    assert image_of(binary.cubin, binary.symbols["k"], architecture).static_shared_bytes == 1024


def test_wgmma_in_too_small_a_block_is_pointed_out(kernel):
    (note,) = kernel.plan('__global__ void k(float* a) { asm volatile("wgmma.fence.sync.aligned;"); }').notes
    assert "takes 128 threads together, but threads is 64" in note


def test_kernel_replay_is_refused_for_a_sequence(kernel):
    with pytest.raises(InputError, match="Use profiler=ncu or cupti"):
        kernel.plan(POINTER % "int", "profiler=ncu_kernel_replay", before=[{"kernel": "k"}])


@pytest.mark.parametrize(
    ("count", "named"), [(2, "m1"), (4, "m1, m2 and m3"), (9, "m1, m2, m3, m4, m5, m6 and 2 more")]
)
def test_the_members_that_are_left_at_zero_are_named_or_counted(kernel, count, named):
    members = ", ".join(f"m{at}" for at in range(count))
    plan = kernel.plan(f"struct S {{ int {members}; }};\n__global__ void k(S s) {{}}", args=[[1]])
    assert plan.notes == [f"k: Argument 1 of k leaves {named} at zero."]


@pytest.mark.parametrize(("type_name", "taken"), [("bool", "bool"), ("unsigned char", "uint8")])
def test_a_mask_of_wide_numbers_is_not_read_as_bytes(kernel, type_name, taken):
    np.save(kernel.folder / "x.npy", [1, 0, 1])
    with pytest.raises(InputError, match=f"holds int64, but the kernel takes {taken}"):
        kernel.plan(POINTER % type_name, buffers={"a": {"file": "x.npy"}})
    kernel.plan(None, buffers={"a": {"file": "x.npy", "dtype": taken}})
    assert arguments_of(kernel).buffer_fills["a"].data == b"\1\0\1"
    np.save(kernel.folder / "x.npy", [True, False])
    kernel.plan(None, buffers={"a": {"file": "x.npy"}})
    assert arguments_of(kernel).buffer_fills["a"].data == b"\1\0"


@pytest.mark.parametrize(("length", "how"), [(3, "repeated"), (4, None), (8, "cut")])
def test_a_file_of_another_length_than_its_variable_is_mentioned(kernel, length, how):
    np.save(kernel.folder / "x.npy", np.ones(length, "float32"))
    code = "__constant__ float taps[4];\n__global__ void k(float* a) { *a = taps[threadIdx.x]; }"
    note = f"k: globals.taps takes 16 bytes and its file has {4 * length}, so the file is {how}."
    assert kernel.plan(code, globals={"taps": {"file": "x.npy"}}).notes == [note] * bool(how)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"args": ["a + 4"]}, "'a' is a buffer, which can be passed only whole"),
        ({"args": ["nullptr"]}, "For a null pointer, write null"),
        ({"parameters": {"allocated_bytes": 4}}, "'allocated_bytes' is taken by a column of results.parquet"),
    ],
)
def test_a_name_that_cannot_be_used_says_why(kernel, keys, message):
    with pytest.raises(InputError, match=message):
        kernel.plan(POINTER % "float", **keys)


@pytest.mark.parametrize(("key", "role", "launches"), [("before", "before", 1), ("then", "run", 2)])
def test_one_further_launch_needs_no_list(kernel, key, role, launches):
    kernel.plan(POINTER % "float", **{key: {"kernel": "k"}})
    assert len(kernel.workload.steps[role]) == launches
