"""The kernels that find a GPU's ceilings, as ordinary workloads. Each declares the bytes or flops of a launch."""

from pathlib import Path

from orchestrator.model.hardware import Gpu
from orchestrator.operations.kernel.workload import KernelWorkload
from orchestrator.paths import WORKLOADS

_KINDS = {name: number for number, name in enumerate(("READ_L1", "READ", "WRITE", "COPY", "FP32", "FP64"))}
_IN_FLIGHT, _FMAS_A_LOOP, _BATCH = 4, 512, 16
_THREAD_BYTES = 16 * _IN_FLIGHT
# The other GPUs reach their full rate only by instructions that are not used here, so they get no tensor ceiling.
_BY_WARP, _BY_WARPGROUP = (80, 86, 87, 89, 120, 121), (90,)
# A launch takes a few hundred microseconds on an H100: its start weighs under 1%, and it ends before the GPU heats.
_L1_LOOPS, _L2_LOOPS, _DRAM_L2S = 1024, 96, 16
_LINK_BYTES = {"sysmem": 2**24, "peer": 2**28}


def kernels_for(part: str, gpu: Gpu) -> list[tuple[str, KernelWorkload]]:
    """The kernels to time for one part, each with the name of its ceiling. The best rate under a name counts.

    `part` is an aperture, `arithmetic` or `tensor`.
    """
    if part == "arithmetic":
        return [("fp32_gflops", _multiply_adds("FP32", 128, gpu)), ("fp64_gflops", _multiply_adds("FP64", 32, gpu))]
    if part == "tensor":
        return [("tensor_gflops", _tensor(gpu))] if gpu.compute_capability in (*_BY_WARP, *_BY_WARPGROUP) else []
    if part != "device":
        # Where the host is not behind PCIe, as on Grace Hopper, L2 may keep sysmem.
        size = 4 * gpu.l2_bytes if part == "sysmem" and not gpu.pcie_peak_gbps else _LINK_BYTES[part]
        # With few threads, a copy's reads and writes cross the link side by side, and not in turn.
        return _transfers(part, part, size, 1, [(gpu.sms, 64), (gpu.sms, 256), (gpu.sms, 1024)])
    dram_bytes, l2_bytes = _DRAM_L2S * gpu.l2_bytes, gpu.l2_bytes // 3  # An L2 of two halves keeps a copy in each.
    many_blocks = dram_bytes // (512 * _THREAD_BYTES), 512
    return [
        *(
            (f"dram_{kind.lower()}_gbps", _stream(kind, part, dram_bytes, 1, *many_blocks))
            for kind in ("READ", "WRITE")
        ),
        *_transfers("l2", part, l2_bytes, _L2_LOOPS, [(gpu.sms, 1024), (2 * gpu.sms, 512)]),
        *(("l2_write_gbps", _shared_lines(max(gpu.l2_bytes // share, 2**16), share, gpu)) for share in (8, 32)),
        *(
            ("l1_read_gbps", _stream("READ_L1", part, gpu.sms * kib * 1024, _L1_LOOPS, gpu.sms, 1024))
            for kib in (32, 64)
            if kib * 1024 <= gpu.l1_bytes
        ),
    ]


def _transfers(
    level: str, aperture: str, size: int, loops: int, shapes: list[tuple[int, int]]
) -> list[tuple[str, KernelWorkload]]:
    return [
        (f"{level}_{kind.lower()}_gbps", _stream(kind, aperture, size, loops, *shape))
        for kind in ("READ", "WRITE", "COPY")
        for shape in shapes
    ]


def _stream(kind: str, aperture: str, size: int, loops: int, blocks: int, threads: int) -> KernelWorkload:
    """A kernel that reads, writes or copies about `size` bytes, with fewer threads where those would need more."""
    buffers = ("source", "target") if kind == "COPY" else ("source",)
    threads_that_fit = size / (len(buffers) * blocks * _THREAD_BYTES)
    while threads > max(1.25 * threads_that_fit, 32):
        threads //= 2
    groups = max(1, round(threads_that_fit / threads))
    each = groups * blocks * threads * _THREAD_BYTES
    return _of_rates(
        buffers={name: {"size": each, "aperture": aperture} for name in buffers},
        args=(_KINDS[kind], "source", buffers[-1], groups, loops, 1, "errors"),
        blocks=blocks,
        threads=threads,
        bytes_moved=len(buffers) * each * loops,
    )


def _shared_lines(size: int, multiple: int, gpu: Gpu) -> KernelWorkload:
    """The built-in `write` over a small buffer, which all SMs store to. That is faster than slices of their own."""
    count, loops = size // 16, multiple * _L2_LOOPS // 3
    keys = {
        "source": "write.cu",
        "files": {name: (WORKLOADS / name).read_text(encoding="utf-8") for name in ("write.cu", "walk.cuh")},
        "kernel": "write",
        "defines": {"STRIDE": 1},
        "buffers": {"data": {"size": size, "aperture": "device"}},
        "args": ("data", count, loops, True),
    }
    return KernelWorkload.model_validate(keys | {"blocks": gpu.sms, "threads": 1024, "bytes_moved": 16 * count * loops})


def _multiply_adds(kind: str, loops: int, gpu: Gpu) -> KernelWorkload:
    args = (_KINDS[kind], "errors", "errors", 0, loops, 1, "errors")
    return _of_rates(args=args, blocks=gpu.sms, threads=1024, flops=2 * _FMAS_A_LOOP * loops * 1024 * gpu.sms)


def _of_rates(**keys: object) -> KernelWorkload:
    defines = _KINDS | {"IN_FLIGHT": _IN_FLIGHT, "FMAS_A_LOOP": _FMAS_A_LOOP}
    return _workload("ceiling_rates.cu", defines=defines, **keys)


def _tensor(gpu: Gpu) -> KernelWorkload:
    warps, loops = 16, 256
    return _workload(
        "ceiling_tensor.cu",
        defines={"BY_WARPGROUP": int(gpu.compute_capability in _BY_WARPGROUP), "BATCH": _BATCH},
        args=(loops, "errors"),
        blocks=gpu.sms,
        threads=32 * warps,
        flops=2 * 16 * 16 * 64 * _BATCH * loops * warps * gpu.sms,
    )


def _workload(source: str, **keys: object) -> KernelWorkload:
    files = {source: Path(__file__).with_name(source).read_text(encoding="utf-8")}
    return KernelWorkload.model_validate({"source": source, "files": files, "kernel": "ceiling"} | keys)
