"""Finds, without a GPU, what is wrong with a point and what is worth saying about it."""

from math import prod
from typing import NamedTuple

from orchestrator.analysis.wording import some_of
from orchestrator.gpu.compiler import compiled
from orchestrator.gpu.cubin import image_of
from orchestrator.gpu.device import LaunchConfig
from orchestrator.gpu.filling import FillContents, Repeated
from orchestrator.gpu.limits import GpuLimits
from orchestrator.gpu.symbols import kernel_name
from orchestrator.model.base import digest
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.operations.kernel.arguments import Arguments, shape_of
from orchestrator.operations.kernel.building import source_of
from orchestrator.operations.kernel.values import Packed
from orchestrator.operations.kernel.workload import KernelWorkload

_MOST_MEMBERS_NAMED = 6
_WARPGROUP_THREADS = 128


class Inspection(NamedTuple):
    """What compiling and checking a point showed. Points with equal `work` measure the same thing."""

    work: str  # A digest of its machine code, launches and first contents.
    sizes: tuple[int, ...]  # Of its buffers.
    compiler: str
    notes: tuple[str, ...]
    has_atomics: bool  # In the measured launches.


def check_shapes(workload: KernelWorkload, evaluator: Evaluator) -> None:
    """Raises InputError for launch shapes and shared memory that the GPU cannot take. It needs no compiler."""
    if workload.before and evaluator.scope.get("profiler") == "ncu_kernel_replay":
        raise InputError(
            "ncu_kernel_replay repeats a kernel without what comes `before` it. Use profiler=ncu or cupti."
        )
    for step in workload.all_steps():
        shape_of(step, evaluator)
        _refuse(step.kernel, _limits(evaluator).why_not_shared(evaluator.count(step.shared_bytes)))


def inspect(workload: KernelWorkload, evaluator: Evaluator) -> Inspection:
    """Raises InputError where the point does not compile, its arguments do not fit, or the GPU cannot launch it."""
    check_shapes(workload, evaluator)
    binary = compiled(source := source_of(workload, evaluator))
    arguments, limits = Arguments(workload, source, binary, evaluator), _limits(evaluator)
    work, notes = list[object](), list[str]()
    filled = {binary.symbols[name] for name in source.variables}
    for role, steps in workload.steps.items():
        for step in steps:
            launch, traits = arguments.launch(step), binary.traits[step.kernel]
            image = image_of(binary.cubin, binary.symbols[step.kernel], source.compute_capability)
            shape = LaunchConfig(launch.blocks, launch.threads, launch.shared_bytes, (), launch.cooperative)
            _refuse(step.kernel, limits.why_not(shape, image, traits))
            work += [(role, image.code, launch)] * (role != "check")
            if traits.uses_warpgroups and (threads := prod(launch.threads)) < _WARPGROUP_THREADS:
                notes.append(
                    f"{step.kernel} has wgmma, which takes {_WARPGROUP_THREADS} threads together, but threads is "
                    f"{threads}. The GPU reports an illegal instruction if it gets there."
                )
            for position, each in enumerate(launch.arguments, start=1):
                notes += _left_zero(f"Argument {position} of {step.kernel}", each)
            notes += [
                f"{step.kernel} reads the __constant__ {kernel_name(symbol).rpartition('::')[2]}, which is all zeros. "
                "Give it values under `globals`."
                for symbol in traits.zero_constants
                if symbol not in filled
            ]
    for name, each in arguments.globals.items():
        notes += _left_zero(f"globals.{name}", each)
    for name, (size, contents) in arguments.global_fills.items():
        if isinstance(contents, Repeated) and (held := len(contents.data)) != size:
            notes.append(
                f"globals.{name} takes {size:,} bytes and its file has {held:,}, "
                f"so the file is {'cut' if held > size else 'repeated'}."
            )
    fills = [*arguments.buffer_fills.values(), *(contents for _, contents in arguments.global_fills.values())]
    buffers = workload.buffers.values()
    work += [arguments.globals, arguments.tensor_maps, arguments.textures, *map(_without_data, fills)]
    work += [buffer.aperture_in(evaluator.scope) for buffer in buffers]
    # A permutation's values depend on how many there are.
    work += [evaluator.count(buffer.size) for buffer in buffers if buffer.random == "permutation"]
    sizes = tuple(evaluator.count(buffer.size) for buffer in buffers)
    has_atomics = any(binary.traits[step.kernel].has_atomics for step in workload.steps["run"])
    return Inspection(digest(repr(work)), sizes, binary.compiler, tuple(notes), has_atomics)


def _limits(evaluator: Evaluator) -> GpuLimits:
    return GpuLimits(*map(evaluator.count, ("compute_capability", "sms", "shared_bytes_per_sm")))


def _refuse(kernel: str, reason: str | None) -> None:
    if reason:
        raise InputError(f"Kernel {kernel} cannot be launched: {reason}.")


def _left_zero(what: str, value: Packed) -> list[str]:
    return [f"{what} leaves {some_of(value.left_zero, _MOST_MEMBERS_NAMED)} at zero."] if value.left_zero else []


def _without_data(contents: FillContents) -> object:
    return contents.key if isinstance(contents, Repeated) else contents
