"""A workload: a kernel with its launch, or a command line."""

import re
from typing import Annotated, get_args

from pydantic import Field

from orchestrator.model.base import Aperture, Frozen, Scalar, digest
from orchestrator.model.expressions import Expression, names_in

Shape = Expression | Annotated[tuple[Expression, ...], Field(min_length=1, max_length=3)]

# A kernel argument: a zeroed 32-bit word that must still be zero after the check.
ERRORS_ARGUMENT = "errors"
# A name in expressions: 1 in the launch whose output is checked, else 0.
CHECKING = "checking"
# A name in expressions: 1 in the long launches that time a steady state, else 0.
STEADY = "steady"
PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([A-Za-z_]\w*)\}")


class Parameter(Frozen):
    default: Scalar
    default_from: str | None = None  # An expression over the other axes, which replaces `default`.
    values: tuple[Scalar, ...] | None = None
    min: float | None = None
    max: float | None = None

    def admits(self, value: Scalar) -> bool:
        if self.values or isinstance(value, str):
            return value in (self.values or ()) or (not self.values and isinstance(self.default, str))
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)


class Requirement(Frozen):
    that: str
    reason: str


class Buffer(Frozen):
    size: Expression
    aperture: str = "aperture"  # An aperture, or the name of the axis that gives one.


class Step(Frozen):
    """One launch. A set-up or check step takes what it leaves out from the measured one."""

    kernel: str
    args: tuple[Expression, ...] | None = None
    blocks: Shape | None = None
    threads: Shape | None = None
    shared_bytes: Expression = 0


class SelfTimed(Frozen):
    """The kernel stores two 64-bit words, its cycles and nanoseconds, at the start of `buffer`."""

    buffer: str
    accesses: Expression


class _Workload(Frozen):
    description: str = ""
    parameters: dict[str, Parameter] = {}
    let: dict[str, Expression] = {}
    requires: tuple[Requirement, ...] = ()
    bytes_moved: Expression | None = None

    def with_their_sources(self, names: set[str]) -> set[str]:
        """`names`, and every name that those under `let` are worked out from."""
        names = set(names)
        for name, expression in reversed(self.let.items()):
            if name in names:
                names |= names_in(expression)
        return names

    def fingerprint(self) -> str:
        return digest(self.model_dump(mode="json", exclude={"description"}, exclude_defaults=True))


class KernelWorkload(_Workload):
    source: str  # The file's name; `files` holds its text and that of its local headers.
    files: dict[str, str] = {}
    kernel: str
    defines: dict[str, Expression] = {}
    buffers: dict[str, Buffer] = {}
    args: tuple[Expression, ...] = ()
    blocks: Shape
    threads: Shape
    shared_bytes: Expression = 0
    setup: Step | None = None
    check: Step | None = None
    repeat: str | None = None  # The parameter that says how often the kernel goes over its data.
    repeat_when: Expression = True  # False where further loops would not be like the point's own.
    self_timed: SelfTimed | None = None
    link_bytes: Expression | None = None
    expect: dict[str, Expression] = {}

    def steps(self) -> dict[str, Step]:
        """The measured launch and its helpers by role, each complete."""
        shared = {"args": self.args, "blocks": self.blocks, "threads": self.threads}
        steps = {"measured": Step(kernel=self.kernel, shared_bytes=self.shared_bytes, **shared)}
        for role, step in (("setup", self.setup), ("check", self.check)):
            if step:
                omitted = {key: value for key, value in shared.items() if getattr(step, key) is None}
                steps[role] = step.model_copy(update=omitted)
        return steps

    def apertures(self, axes: dict[str, Scalar]) -> dict[str, str]:
        """Each buffer's aperture."""
        return {
            name: buffer.aperture if buffer.aperture in get_args(Aperture) else str(axes[buffer.aperture])
            for name, buffer in self.buffers.items()
        }


class CommandWorkload(_Workload):
    command: Annotated[tuple[Scalar, ...], Field(min_length=1)]
    env: dict[str, Scalar] = {}
    cwd: str | None = None
    files: dict[str, str] = {}  # Text files that travel with the command, by relative path.
    kernel_name: str | None = None
    nvtx_include: str | None = None
    launch_skip: Annotated[int, Field(ge=0)] = 0
    launch_count: Annotated[int, Field(ge=1)] | None = None
    time_limit_s: Annotated[float, Field(gt=0)] = 600


Workload = KernelWorkload | CommandWorkload
