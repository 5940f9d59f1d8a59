"""Fits a point's arguments, launch shapes and first contents to its compiled kernels. Needs no GPU."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

from orchestrator.gpu.c_types import DTYPES, POINTER, SCALARS, CType
from orchestrator.gpu.compiler import Compiled, KernelSource
from orchestrator.gpu.device import LaunchConfig
from orchestrator.gpu.filling import FillContents
from orchestrator.gpu.tensor_maps import TiledMap
from orchestrator.gpu.textures import LinearTexture
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.operations.kernel.contents import contents_of
from orchestrator.operations.kernel.keys import ERRORS, Shape, Step, TensorMap, Texture
from orchestrator.operations.kernel.values import Packed, Packer
from orchestrator.operations.kernel.workload import KernelWorkload

_MOST_THREADS, _MOST_THREADS_DEEP = 1024, 64
_MOST_BLOCKS = (2**31 - 1, 65535, 65535)


class UnplacedLaunch(NamedTuple):
    """A launch in which each buffer, tensor map and texture is still its name."""

    blocks: tuple[int, ...]
    threads: tuple[int, ...]
    shared_bytes: int
    arguments: tuple[Packed, ...]
    cooperative: bool
    carveout: int | None

    def at(self, addresses: Mapping[str, int], descriptors: Mapping[str, bytes]) -> LaunchConfig:
        """The launch with its buffers' addresses, tensor maps and textures filled in."""
        packed = tuple([each.at(addresses, descriptors) if each.references else each.data for each in self.arguments])
        return LaunchConfig(self.blocks, self.threads, self.shared_bytes, packed, self.cooperative, self.carveout)


def shape_of(step: Step, evaluator: Evaluator) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A launch's blocks and threads, in three dimensions. Raises InputError where no GPU takes them."""
    blocks, threads = _dimensions(step.blocks, evaluator), _dimensions(step.threads, evaluator)
    if not 1 <= prod(threads) <= _MOST_THREADS:
        raise InputError(f"threads of {step.kernel} is {prod(threads)}; a block holds 1 to {_MOST_THREADS}.")
    if threads[2] > _MOST_THREADS_DEEP:
        raise InputError(f"threads of {step.kernel} is {threads}; the third can be {_MOST_THREADS_DEEP} at most.")
    if not all(1 <= count <= most for count, most in zip(blocks, _MOST_BLOCKS, strict=True)):
        raise InputError(f"blocks of {step.kernel} is {blocks}; each must be from 1 to {_MOST_BLOCKS}.")
    return blocks, threads


class Arguments:
    """What one point gives its kernels. Each part raises InputError where it does not fit."""

    def __init__(self, workload: KernelWorkload, source: KernelSource, binary: Compiled, evaluator: Evaluator) -> None:
        self._workload, self._source, self._binary, self._evaluator = workload, source, binary, evaluator

    def launch(self, step: Step, evaluator: Evaluator | None = None) -> UnplacedLaunch:
        """One step's shape and packed arguments. `evaluator` is for a launch that differs from the point's own."""
        evaluator, args = evaluator or self._evaluator, step.args or ()
        codes = self._binary.signatures[step.kernel]
        if len(args) != len(codes):
            raise InputError(f"Kernel {step.kernel} takes {len(codes)} arguments, but args has {len(args)}.")
        types = self._types(step.kernel) if "x" in codes else _plain_types(codes, self._binary.pointees[step.kernel])
        packer, packed = self._packer(evaluator), []
        for position, (argument, own) in enumerate(zip(args, types, strict=True), start=1):
            try:
                packed.append(packer.pack(argument, own))
            except ValueError as error:
                raise InputError(f"Argument {position} of {step.kernel}, {argument!r:.80}, {error}.") from None
        cooperative = self._binary.traits[step.kernel].syncs_grid if step.cooperative is None else step.cooperative
        carveout = None if self._workload.carveout is None else evaluator.count(self._workload.carveout)
        if (carveout or 0) > 100:
            raise InputError(f"carveout is {carveout}, but is a percentage of the SM's shared memory, from 0 to 100.")
        shared_bytes = evaluator.count(step.shared_bytes)
        return UnplacedLaunch(*shape_of(step, evaluator), shared_bytes, tuple(packed), cooperative, carveout)

    @cached_property
    def globals(self) -> dict[str, Packed]:
        """The packed value of each variable that `globals` gives one outright."""
        packed = {}
        for name, value in self._workload.globals.items():
            try:
                packed[name] = self._packer(self._evaluator).pack(value, self._variable(name))
            except ValueError as error:
                raise InputError(f"globals.{name} {error}.") from None
        return packed

    @cached_property
    def global_fills(self) -> dict[str, tuple[int, FillContents]]:
        """The size and contents of each variable that `globals` fills from a file or at random."""
        found = {}
        for name, fill in self._workload.global_fills.items():
            element = whole = self._variable(name)
            while element.length and element.element:
                element = element.element
            elements = [element] * (element.code in SCALARS)
            own = contents_of(f"globals.{name}", fill, whole.size, elements, self._workload.arrays, self._evaluator)
            found[name] = whole.size, own
        return found

    @cached_property
    def buffer_fills(self) -> dict[str, FillContents]:
        """The first contents of each buffer that has a `file`, `random` or `value`."""
        workload, evaluator = self._workload, self._evaluator
        return {
            name: contents_of(
                f"buffers.{name}", each, evaluator.count(each.size), self._elements(name), workload.arrays, evaluator
            )
            for name, each in workload.buffers.items()
            if each.is_given
        }

    @cached_property
    def tensor_maps(self) -> dict[str, TiledMap]:
        """Each tensor map's shape at this point, checked against its buffer."""
        return {name: self._tiled(name, each) for name, each in self._workload.tensor_maps.items()}

    @cached_property
    def textures(self) -> dict[str, LinearTexture]:
        """Each texture's extent at this point, checked against its buffer."""
        found, count = {}, self._evaluator.count
        for name, given in self._workload.textures.items():
            whole = count(self._workload.buffers[given.buffer].size)
            size = whole if given.size is None else count(given.size)
            found[name] = LinearTexture(given.dtype, count(given.channels), size)
            if mistake := found[name].mistake(whole):
                raise InputError(f"textures.{name}: {mistake}.")
        return found

    @cached_property
    def pointers(self) -> list[tuple[str, CType | None]]:
        """Each buffer or tensor map that is passed by its address, and what the code expects there."""
        launches = (self.launch(step) for step in self._workload.all_steps())
        values = (*(each for launch in launches for each in launch.arguments), *self.globals.values())
        return [(name, own.element) for value in values for _, name, own in value.references if own.code == "P"]

    def _elements(self, buffer: str) -> list[CType]:
        views: list[TensorMap | Texture] = [*self._workload.tensor_maps.values(), *self._workload.textures.values()]
        mapped = (DTYPES[each.dtype] for each in views if each.buffer == buffer)
        return [*(element for name, element in self.pointers if name == buffer and element), *mapped]

    def _tiled(self, name: str, given: TensorMap) -> TiledMap:
        count, element = self._evaluator.count, DTYPES[given.dtype]
        if self._source.compute_capability < 90:
            raise InputError(f"tensor_maps.{name}: TMA needs compute capability 9.0. Skip older GPUs with `requires`.")
        shape = tuple(map(count, given.shape))
        dense = tuple(accumulate(shape[:-1], mul, initial=element.size))[1:]
        tiled = TiledMap(
            element,
            shape,
            dense if given.strides is None else tuple(map(count, given.strides)),
            tuple(map(count, given.box)),
            tuple(map(count, given.element_strides or (1,) * len(shape))),
            count(given.swizzle),
            count(given.l2_promotion),
            given.out_of_bounds == "nan",
        )
        if mistake := tiled.mistake(count(self._workload.buffers[given.buffer].size)):
            raise InputError(f"tensor_maps.{name}: {mistake}.")
        return tiled

    def _packer(self, evaluator: Evaluator) -> Packer:
        return Packer(evaluator, (*self._workload.buffers, ERRORS), self._workload.tensor_maps, self._workload.textures)

    def _variable(self, name: str) -> CType:
        (own,) = self._types(name)
        if own.is_const:
            raise InputError(f"globals.{name}: it is const, so the compiler may have built its value into the code.")
        return own

    def _types(self, name: str) -> list[CType]:
        from orchestrator.gpu.layouts import types_in

        return types_in(self._source)[name]


@lru_cache(maxsize=256)
def _plain_types(codes: str, pointees: str) -> list[CType]:
    pairs = zip(codes, pointees, strict=True)
    return [POINTER._replace(element=SCALARS.get(to)) if code == "P" else SCALARS[code] for code, to in pairs]


def _dimensions(shape: Shape | None, evaluator: Evaluator) -> tuple[int, ...]:
    assert shape is not None
    counts = [evaluator.count(each) for each in (shape if isinstance(shape, tuple) else (shape,))]
    return (*counts, 1, 1)[:3]
