"""Shortens kernels' names, and reads from them what kind of arithmetic a kernel does."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from orchestrator.model.outcome import LaunchedKernel
from orchestrator.model.text import shortened, without_parameters

_LONGEST_WITH_TEMPLATE, _LONGEST = 44, 60
# What cuBLAS appends to the types and the tile size of a matrix multiply.
_CUBLAS_TAIL = re.compile(r"(?<=\d)_(warpgroupsize|warpsize|stage)\d.*")
# Libraries launch most of their work through a few templates, and name the work in an argument.
_WRAPPER = re.compile(r"\w*elementwise_kernel\w*|reduce_kernel|Kernel\d?|device_kernel|multi_tensor_apply_kernel")
_PLUMBING = re.compile(
    r"gpu_\w*kernel\w*|\w*(Unary|Binary)Functor|ReduceOp|func_wrapper_t|TensorListMetadata|\w+_internal|"
    r"float|double|int|long|unsigned|char|bool|true|false|Half|BFloat16|at|native|c10|anonymous|namespace"
)
_LIBRARY_MATMUL = re.compile(
    r"nvjet|xmma|cutlass|cudnn|flash|fmha|triton_tem|^[a-z]+_\w*gemm_\w*\d+x\d+", re.IGNORECASE
)
_MATMUL = re.compile(r"gemm|matmul|(^|_)b?mm(_|$)|attn|attention|mma|tensorop", re.IGNORECASE)
_NO_TENSOR_CORES = re.compile(r"sgemm|simt|ffma")
_OTHER_TENSOR_TYPES = re.compile(r"tf32|s1688gemm_\d|e4m3|e5m2|fp8|int8|i8i8|_s8|nvjet_(sm\d+_)?([qr]|sss)")
_FP64 = re.compile(r"\bdouble\b|dgemm|f64|d884")


@lru_cache(maxsize=4096)
def short_kernel_name(name: str) -> str:
    """The part of a kernel's name that says what it does. A C++ name can run to a thousand characters.

    Parameters and namespaces go first, then template arguments, and last the middle: like names differ at the end.
    """
    signature = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    head, bracket, arguments = without_parameters(signature).partition("<")
    short = head.rpartition("::")[2]
    if not short:  # It is no C++ name.
        return shortened(name, _LONGEST)
    if _WRAPPER.fullmatch(short):
        words = re.findall(r"\b[A-Za-z_]\w+", arguments)
        if work := next((word for word in words if not _PLUMBING.fullmatch(word)), None):
            short, bracket, arguments = work, "", ""
    if len(whole := short + bracket + arguments) <= _LONGEST_WITH_TEMPLATE:
        return whole
    return shortened(_CUBLAS_TAIL.sub("", short) if "xmma" in short else short, _LONGEST)


@lru_cache(maxsize=4096)
def is_library_matmul(name: str) -> bool:
    """Whether it is a matrix multiply of cuBLAS, CUTLASS or the like, which arithmetic usually limits."""
    return bool(_LIBRARY_MATMUL.search(name))


@lru_cache(maxsize=4096)
def arithmetic_of(name: str) -> str | None:
    """The unit that a kernel probably uses: FP32, FP64, `tensor` for 16-bit types, or None for other tensor types."""
    is_fp64, is_library = _FP64.search(name), is_library_matmul(name)
    if _NO_TENSOR_CORES.search(name) or not (is_library or _MATMUL.search(name)):
        return "FP64" if is_fp64 else "FP32"
    if is_fp64:
        return None if is_library else "FP64"
    return None if _OTHER_TENSOR_TYPES.search(name) else "tensor"


def time_share(kernels: Sequence[LaunchedKernel], is_wanted: Callable[[str], bool]) -> float:
    """The share of a run's time, from 0 to 1, that it spends in the kernels whose names are wanted."""
    return sum([each.time_share for each in kernels if is_wanted(each.name)])
