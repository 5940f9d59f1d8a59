"""Fits a workload's arguments and launch shape to its compiled kernel. Needs no GPU."""

import struct
from collections.abc import Collection, Mapping
from math import prod
from typing import NamedTuple

from orchestrator.gpu.compiler import Source, compiled
from orchestrator.gpu.device import Call
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator, Expression
from orchestrator.operations.kernel.workload import ERRORS, KernelWorkload, Shape, Step

_TYPE_NAMES = dict(
    zip(
        "?bBhHiIqQfd",
        ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float", "double"],
        strict=True,
    )
)
_MOST_THREADS = 1024
_MOST_BLOCKS = (2**31 - 1, 65535, 65535)


def source_of(workload: KernelWorkload, evaluator: Evaluator) -> Source:
    values = {name: evaluator.value(expression) for name, expression in workload.defines.items()}
    return Source(
        workload.source,
        workload.files,
        tuple(dict.fromkeys(step.kernel for step in workload.all_steps())),
        tuple(f"{name}={int(v) if isinstance(v, bool) else v}" for name, v in values.items()),
        evaluator.count("compute_capability"),
    )


class UnplacedCall(NamedTuple):
    """A call in which each buffer is still its name."""

    blocks: tuple[int, ...]
    threads: tuple[int, ...]
    shared_bytes: int
    arguments: tuple[bytes | str, ...]

    def at(self, addresses: Mapping[str, int]) -> Call:
        packed = (struct.pack("P", addresses[each]) if isinstance(each, str) else each for each in self.arguments)
        return Call(self.blocks, self.threads, self.shared_bytes, tuple(packed))


def call_of(step: Step, signature: str, evaluator: Evaluator, buffers: Collection[str]) -> UnplacedCall:
    args = step.args or ()
    if len(args) != len(signature):
        raise InputError(f"Kernel {step.kernel} takes {len(signature)} arguments, but args has {len(args)}.")
    blocks, threads = _dimensions(step.blocks, evaluator), _dimensions(step.threads, evaluator)
    if not 1 <= prod(threads) <= _MOST_THREADS:
        raise InputError(f"threads of {step.kernel} is {prod(threads)}; a block holds 1 to {_MOST_THREADS}.")
    if not all(1 <= count <= most for count, most in zip(blocks, _MOST_BLOCKS, strict=True)):
        raise InputError(f"blocks of {step.kernel} is {blocks}; each must be from 1 to {_MOST_BLOCKS}.")
    packed = []
    for position, (argument, code) in enumerate(zip(args, signature, strict=True), start=1):
        try:
            packed.append(_pack(argument, code, evaluator, buffers))
        except ValueError as error:
            raise InputError(f"Argument {position} of {step.kernel}, '{argument}', {error}.") from None
    return UnplacedCall(blocks, threads, evaluator.count(step.shared_bytes), tuple(packed))


def check_launchable(workload: KernelWorkload, evaluator: Evaluator) -> None:
    """Raises InputError where the workload does not compile or its arguments do not fit."""
    signatures = compiled(source_of(workload, evaluator)).signatures
    for step in workload.all_steps():
        call_of(step, signatures[step.kernel], evaluator, (*workload.buffers, ERRORS))


def _dimensions(shape: Shape | None, evaluator: Evaluator) -> tuple[int, ...]:
    assert shape is not None
    counts = [evaluator.count(each) for each in (shape if isinstance(shape, tuple) else (shape,))]
    return (*counts, 1, 1)[:3]


def _pack(argument: Expression, code: str, evaluator: Evaluator, buffers: Collection[str]) -> bytes | str:
    if code == "x":
        raise ValueError("cannot be passed: only pointers, integers, bool, float and double can")
    if isinstance(argument, str) and argument in buffers:
        if code != "P":
            raise ValueError(f"is a buffer, but the kernel takes {_TYPE_NAMES[code]} there")
        return argument
    if code == "P":
        raise ValueError(f"is not a buffer, but the kernel takes a pointer there. Buffers: {', '.join(buffers)}")
    value = evaluator.number(argument)
    try:
        return struct.pack(f"={code}", int(value) if code not in "fd" and value == int(value) else value)
    except (struct.error, OverflowError):
        raise ValueError(f"is {value}, which does not fit the kernel's {_TYPE_NAMES[code]}") from None
