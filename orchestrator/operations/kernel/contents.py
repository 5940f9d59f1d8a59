"""What a buffer or a variable first holds at one point."""

import zlib
from collections.abc import Mapping, Sequence

from orchestrator.gpu.c_types import DTYPES, CType
from orchestrator.gpu.filling import FillContents, Random, Repeated
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.operations.kernel.arrays import Array, array_key
from orchestrator.operations.kernel.keys import Fill
from orchestrator.operations.kernel.placeholders import filled_in

_WIDEST_STORE = 16


def contents_of(
    key: str, fill: Fill, size: int, elements: Sequence[CType], arrays: Mapping[str, Array], evaluator: Evaluator
) -> FillContents:
    """What a Fill of the YAML writes at one point. `elements` are the types that the code takes the memory for."""
    try:
        if fill.file:
            array = arrays[array_key(filled_in(fill.file, evaluator), fill.dtype)]
            if not fill.dtype and array.dtype:
                _refuse_other_type(DTYPES[array.dtype], elements)
            return Repeated(array.digest, array.data)
        if not fill.dtype and len({each.code for each in elements}) != 1:
            raise ValueError("the kernels' parameters do not say what it holds. Add a dtype, such as float32")
        element = DTYPES[fill.dtype] if fill.dtype else elements[0]
        if fill.value is not None:
            data = _packed("value", element, evaluator.number(fill.value)) * (_WIDEST_STORE // element.size)
            return Repeated(data.hex(), data)
        return _random(key, fill, size // element.size, element, evaluator)
    except ValueError as error:
        raise InputError(f"{key}: {error}.") from None


def _refuse_other_type(held: CType, elements: Sequence[CType]) -> None:
    """Refuses a file of another type than the kernel takes, as NumPy's default int64 and float64 often are."""

    def fits(taken: CType) -> bool:
        # A char* may be raw memory, but more often it is a mask or an image that NumPy widened.
        return taken.code == held.code or taken.code.lower() == held.code.lower() != "e" or taken.size == held.size == 1

    if elements and not any(map(fits, elements)):
        raise ValueError(
            f"its file holds {held.name}, but the kernel takes {elements[0].name}. "
            f"Add dtype: {elements[0].name} to convert the values, or dtype: {held.name} to pass the bytes as they are"
        )


def _random(key: str, fill: Fill, count: int, element: CType, evaluator: Evaluator) -> Random:
    assert fill.random
    # By its name, so that two buffers differ unless they are given one seed.
    seed = zlib.crc32(key.encode()) if fill.seed is None else evaluator.count(fill.seed)
    if fill.random == ("permutation" if element.is_float else "normal"):
        raise ValueError(f"random: {fill.random} cannot make {element.name}")
    if fill.random == "permutation":
        _packed("the permutation's last index", element, max(0, count - 1))
        return Random(fill.random, element, seed)
    if fill.random == "uniform" and not element.is_float and fill.high is None:
        raise ValueError(f"random {element.name} values need `high`, which they stay below")
    given = (fill.low, fill.high) if fill.random == "uniform" else (fill.mean, fill.std)
    first, second = (default if each is None else evaluator.number(each) for default, each in enumerate(given))
    if fill.random == "uniform":
        if first >= second:
            raise ValueError(f"low is {first}, which is not below high, {second}")
        _packed("low", element, first)
        _packed("the largest value", element, second - (not element.is_float))
    return Random(fill.random, element, seed, first, second)


def _packed(what: str, element: CType, value: float) -> bytes:
    try:
        return element.packed(value)
    except ValueError as error:
        raise ValueError(f"{what} {error}") from None
