"""The parts of a kernel workload's YAML. docs/workloads.md describes them."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from pydantic import Field, JsonValue

from orchestrator.model.base import Aperture, Frozen
from orchestrator.model.expressions import Expression, Scope

Shape = Expression | Annotated[tuple[Expression, ...], Field(min_length=1, max_length=3)]
Dimensions = Annotated[tuple[Expression, ...], Field(min_length=1, max_length=5)]
# An expression, a buffer, a tensor map or null; or for a struct or an array, a list or a mapping of values.
Value = JsonValue

ERRORS = "errors"  # A kernel argument: a zeroed 32-bit word that must still be zero after the check.
CHECKING = "checking"  # A name in expressions: 1 in the launch whose output is checked, else 0.


class Fill(Frozen):
    """What a buffer or a variable first holds: one of `file`, `random` and `value`."""

    file: str | None = None
    random: Literal["uniform", "normal", "permutation"] | None = None
    value: Expression | None = None
    dtype: str | None = None
    seed: Expression | None = None
    low: Expression | None = None
    high: Expression | None = None
    mean: Expression | None = None
    std: Expression | None = None

    @property
    def is_given(self) -> bool:
        """Whether the YAML gives any contents."""
        return not (self.file is self.random is self.value is None)

    def numbers(self) -> list[Expression | None]:
        """Its keys that are expressions, with None for those left out."""
        return [self.value, self.seed, self.low, self.high, self.mean, self.std]

    def mistake(self) -> str | None:
        """What is wrong with this combination of keys, or None."""
        ways = [key for key in ("file", "random", "value") if getattr(self, key) is not None]
        if len(ways) > 1:
            return f"give one of {' and '.join(ways)}"
        takes = {"uniform": ("seed", "low", "high"), "normal": ("seed", "mean", "std"), "permutation": ("seed",)}
        for key in ("seed", "low", "high", "mean", "std"):
            if getattr(self, key) is not None and key not in takes.get(self.random or "", ()):
                return f"{key} goes with random: {' or '.join(way for way, keys in takes.items() if key in keys)}"
        return "dtype goes with file, random or value" if self.dtype and not ways else None


class Buffer(Fill):
    """Memory that kernels get a pointer to."""

    size: Expression
    aperture: str = "aperture"  # An aperture, or the name of the axis that gives one.
    # A variable that gets its contents after set-up, since no kernel can write a constant.
    copied_to: str | None = None

    def aperture_in(self, axes: Scope) -> str:
        """The memory that it lies in on a curve with these axes."""
        return self.aperture if self.aperture in get_args(Aperture) else str(axes[self.aperture])


class TensorMap(Frozen):
    """A tiled CUtensorMap over a buffer, innermost dimension first."""

    buffer: str
    dtype: str
    shape: Dimensions
    box: Dimensions
    strides: tuple[Expression, ...] | None = None
    element_strides: Dimensions | None = None
    swizzle: Expression = 0
    l2_promotion: Expression = 0
    out_of_bounds: Literal["zero", "nan"] = "zero"

    def numbers(self) -> list[Expression]:
        """All of its expressions."""
        lists = (self.shape, self.box, self.strides, self.element_strides)
        return [self.swizzle, self.l2_promotion, *(each for own in lists for each in own or ())]


class Texture(Frozen):
    """A texture object over the start of a buffer."""

    buffer: str
    dtype: str
    channels: Expression = 1
    size: Expression | None = None  # By default the buffer's. With 0, the kernel gets no texture.


class Step(Frozen):
    """One launch. It takes the arguments, blocks and threads that it leaves out from the workload's own."""

    kernel: str
    args: tuple[Value, ...] | None = None
    blocks: Shape | None = None
    threads: Shape | None = None
    shared_bytes: Expression = 0
    cooperative: bool | None = None  # By default, where the kernel synchronises its grid.


class SelfTimed(Frozen):
    """The kernel stores two 64-bit words, its cycles and nanoseconds, at the start of `buffer`."""

    buffer: str
    accesses: Expression


def leaves_of(value: object) -> Iterator[Expression]:
    """The expressions and names in a value, or in any nest of them."""
    if isinstance(value, Expression):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(each)
