"""The YAML of a kernel workload, and what planning asks of it."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Literal, Self, get_args

from pydantic import Field

from orchestrator.model.base import Aperture, Scalar
from orchestrator.model.errors import InputError, unknown_value
from orchestrator.model.expressions import Evaluator, Expression, Scope, is_condition, names_in, refuse_undefined
from orchestrator.model.hardware import Gpu
from orchestrator.model.operation import Declaration, Operation
from orchestrator.model.work import Job, Point
from orchestrator.model.workload import Demand, Preflight, Workload, WorkloadFile, fingerprint_of
from orchestrator.operations.kernel.arrays import Array
from orchestrator.operations.kernel.keys import (
    CHECKING,
    ERRORS,
    Buffer,
    Fill,
    SelfTimed,
    Shape,
    Step,
    TensorMap,
    Texture,
    Value,
    leaves_of,
)
from orchestrator.operations.kernel.loading import data_of, normalised, sources_of
from orchestrator.operations.kernel.placeholders import names_in_texts
from orchestrator.operations.kernel.sources import code_by_included_name, macros_tested_in, needs_a_value
from orchestrator.paths import CONF, WORKLOADS

if TYPE_CHECKING:
    from orchestrator.gpu.source import KernelSource
    from orchestrator.gpu.workspace import Workspace
    from orchestrator.model.sweep import Sweep
    from orchestrator.planning.planner import Span

SUSTAINED_LOOPS = "sustained_loops"  # A name in `repeat_count`.
# Traffic that takes 100 us or more, so that starting and ending the launch is about 1% of its time.
_SUSTAINED_BYTES = {"device": 3 * 2**28, "peer": 2**26, "sysmem": 2**23}
# A loop over a small buffer takes a memory latency, however few its bytes.
_MOST_SUSTAINED_LOOPS = 256


class KernelWorkload(Workload):
    """A kernel in a .cu file, with its buffers, arguments and launch. docs/workloads.md has the keys."""

    KEY: ClassVar[str] = "kernel"

    source: str  # The file's name; `files` holds its text and that of its local headers.
    files: dict[str, str] = {}
    kernel: str
    defines: dict[str, Expression] = {}
    options: tuple[str, ...] = ()
    include_paths: tuple[str, ...] = ()
    compiler: Literal["nvrtc", "nvcc"] | None = None
    buffers: dict[str, Buffer] = {}
    tensor_maps: dict[str, TensorMap] = {}
    textures: dict[str, Texture] = {}
    globals: dict[str, Value] = {}
    args: tuple[Value, ...] = ()
    blocks: Shape
    threads: Shape
    shared_bytes: Expression = 0
    cooperative: bool | None = None
    carveout: Expression | None = None
    before: tuple[Step, ...] = ()
    then: tuple[Step, ...] = ()
    row_per_kernel: bool = False
    setup: Step | None = None
    warm_up: Step | None = None
    check: Step | None = None
    repeat: str | None = None
    repeat_when: Expression = True
    repeat_count: Expression | None = None
    self_timed: SelfTimed | None = None
    link_bytes: Expression | dict[str, Expression] | None = None
    expect: dict[str, Expression] = {}
    # `load` works out the rest. What is large stays out of the journal, where a digest stands for it.
    global_fills: dict[str, Fill] = {}
    folder: str = Field("", exclude=True)
    include_folders: dict[str, str] = Field({}, exclude=True)  # Each include path, from the source's folder.
    headers: dict[str, str] = Field({}, exclude=True, repr=False)  # Those found through the include paths.
    headers_digest: str | None = None
    arrays: dict[str, Array] = Field({}, exclude=True, repr=False)
    array_digests: dict[str, str] = {}

    @classmethod
    def load(cls, file: WorkloadFile) -> Self:
        workload = file.validated(cls, normalised(file))
        return workload.model_copy(update=sources_of(workload, file) | data_of(workload, file))

    @cached_property
    def steps(self) -> dict[str, list[Step]]:
        """The launches of `run`, `before`, `setup`, `warm_up` and `check`, each complete."""
        shared = {"args": self.args, "blocks": self.blocks, "threads": self.threads}
        given = {
            "run": [Step(kernel=self.kernel, shared_bytes=self.shared_bytes, cooperative=self.cooperative), *self.then],
            "before": list(self.before),
            **{role: [step] for role in ("setup", "warm_up", "check") if (step := getattr(self, role))},
        }
        return {
            role: [
                step.model_copy(update={key: value for key, value in shared.items() if getattr(step, key) is None})
                for step in steps
            ]
            for role, steps in given.items()
        }

    @cached_property
    def uses_checking(self) -> bool:
        """Whether the launch reads `checking`, so that the checked run differs from the timed ones."""
        return CHECKING in self.with_their_sources(self.names_that_act())

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """The name of each kernel that any step launches."""
        return tuple(dict.fromkeys(step.kernel for step in self.all_steps()))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The `__constant__` and `__device__` variables that it writes to."""
        copies = (buffer.copied_to for buffer in self.buffers.values() if buffer.copied_to)
        return tuple(dict.fromkeys((*self.globals, *self.global_fills, *copies)))

    @cached_property
    def handles(self) -> tuple[str, ...]:
        """The names that an argument can give for memory."""
        return (*self.buffers, *self.tensor_maps, *self.textures, ERRORS)

    @cached_property
    def all_files(self) -> dict[str, str]:
        """The text of the source and of every header, by path."""
        return self.files | self.headers

    @cached_property
    def zero_when_false(self) -> set[str]:
        """The macros that the code needs a value for. Any other is left undefined where it is false."""
        texts = [*self.all_files.values(), *self.kernels, *map(str, self.defines.values())]
        return {macro for macro in self.defines if needs_a_value(macro, texts)}

    def summary(self) -> str:
        # An option can make nvcc start any program.
        options = f", compiled with {' '.join(self.options)}" * bool(self.options)
        return f"kernel {self.kernel} of {self.source}{options}"

    def all_steps(self) -> list[Step]:
        """Every launch, whatever its role."""
        return [step for steps in self.steps.values() for step in steps]

    def names_that_act(self) -> set[str]:
        steps, fills = self.all_steps(), (*self.buffers.values(), *self.global_fills.values())
        given = leaves_of([self.globals, *(step.args for step in steps)])
        values = [each for each in given if each not in self.handles]
        shapes = [(step.blocks, step.threads, step.shared_bytes) for step in steps]
        numbers = [each.numbers() for each in fills] + [[*each.numbers()] for each in self.tensor_maps.values()]
        numbers += [[each.channels, each.size] for each in self.textures.values()]
        files = names_in_texts(fill.file for fill in fills)
        return self._names_in_layout() | _names_in_all([values, shapes, numbers, self.carveout]) | files

    def check_names(self, known: set[str]) -> None:
        taken = {CHECKING, ERRORS} & {*self.parameters, *self.let}
        views: dict[str, Mapping[str, TensorMap | Texture]] = {
            "tensor_maps": self.tensor_maps,
            "textures": self.textures,
        }
        for name in taken | {name for own in views.values() for name in own if self.handles.count(name) > 1}:
            raise InputError(f"'{name}' is taken. Choose another name.")
        for key, own in views.items():
            for name, view in own.items():
                if view.buffer not in self.buffers:
                    raise unknown_value(f"{key}.{name}.buffer", view.buffer, self.buffers)
        for name, buffer in self.buffers.items():
            if buffer.aperture not in (places := (*get_args(Aperture), "aperture", *self.parameters)):
                raise unknown_value(f"buffers.{name}.aperture", buffer.aperture, places)
        if self.repeat and self.repeat not in self.parameters:
            raise unknown_value("repeat", self.repeat, self.parameters)
        if self.self_timed and self.self_timed.buffer not in self.buffers:
            raise unknown_value("self_timed.buffer", self.self_timed.buffer, self.buffers)
        link_bytes = self.link_bytes if isinstance(self.link_bytes, dict) else {}
        for name in link_bytes.keys() - self.buffers.keys():
            raise unknown_value("link_bytes", name, self.buffers)
        describing = [
            *(link_bytes.values() if isinstance(self.link_bytes, dict) else [self.link_bytes]),
            *self.expect.values(),
            self.repeat_when,
            self.self_timed.accesses if self.self_timed else None,
        ]
        used = self.names_that_act() | self.names_that_describe() | _names_in_all(describing)
        used |= _names_in_all([self.repeat_count]) - {SUSTAINED_LOOPS}
        for name in sorted((used - known) & self.buffers.keys()):
            raise InputError(
                f"'{name}' is a buffer, which can be passed only whole and cannot be part of an expression. "
                "Pass an offset or a size as an argument of its own."
            )
        for name in sorted((used - known) & {"nullptr", "NULL", "None"}):
            raise InputError(f"'{name}' is not defined. For a null pointer, write null.")
        refuse_undefined(used, known | {CHECKING}, also_offered=self.handles)

    def apertures(self, axes: Scope) -> set[str]:
        return {buffer.aperture_in(axes) for buffer in self.buffers.values()}

    def demand(self, evaluator: Evaluator) -> Demand:
        demand: Demand = defaultdict(int)
        for buffer in self.buffers.values():
            demand[buffer.aperture_in(evaluator.scope)] += evaluator.count(buffer.size)
        return demand

    def names_in_demand(self) -> set[str]:
        sizes = {name for buffer in self.buffers.values() for name in (buffer.aperture, *names_in(buffer.size))}
        names = super().names_in_demand() | self.with_their_sources(sizes)
        # A count that is chosen for each point can depend on any axis.
        return names | {"aperture", "cache_control", *self.parameters} if self.repeat in names else names

    def counters_named(self) -> set[str]:
        return set(self.expect)

    def auto_parameter(self, cache_control: Scalar) -> str | None:
        # Raising a count that also sizes a buffer or sets a macro would change more than the launch's length.
        is_free = self.repeat and self.repeat not in self.with_their_sources(self._names_in_layout())
        # Only a first loop finds the caches as the launches before it left them.
        is_warm = cache_control == "none" and not self.before
        return self.repeat if is_free and self.repeat_count is not None and is_warm else None

    def evaluator(self, scope: Scope) -> Evaluator:
        scope = {CHECKING: 0, **scope}
        if self.repeat and self.repeat not in scope:
            return Evaluator(scope, {**self.let, self.repeat: partial(self._sustained_count, self.repeat, scope)})
        return Evaluator(scope, self.let)

    def builds(self, points: Sequence[Point], gpu: Gpu) -> "set[KernelSource]":
        from orchestrator.operations.kernel.building import source_of

        sources = set()
        for point in points:
            with contextlib.suppress(InputError):  # `prepare` fails that point.
                sources.add(source_of(self, point.evaluator(self, gpu)))
        return sources

    def preflight(self, sweep: "Sweep", spans: "Sequence[Span]") -> Preflight:
        from orchestrator.operations.kernel.preflight import KernelPreflight

        return KernelPreflight(sweep, self, spans)

    def is_shipped(self, name: str) -> bool:
        return _shipped_source(name, self.source) == self.files[self.source]

    def prepare(self, point: Point, job: Job, workspace: "Workspace") -> Operation:
        from orchestrator.operations.kernel.launches import KernelLaunches

        return KernelLaunches(self, point, job.site.gpu, workspace)

    def declaration(self, point: Point, evaluator: Evaluator) -> Declaration:
        """Evaluates `bytes_moved`, `flops`, `link_bytes` and `expect` at one point."""
        expected = {name: evaluator.number(expression) for name, expression in self.expect.items()}
        is_auto = self.repeat and self.repeat not in point.curve.params
        return Declaration(
            bytes_moved=None if self.bytes_moved is None else evaluator.number(self.bytes_moved),
            flops=None if self.flops is None else evaluator.number(self.flops),
            link_bytes=self._link_bytes(point, evaluator),
            expected={name: count for name, count in expected.items() if count >= 0},
            auto_parameters={self.repeat: evaluator.value(self.repeat)} if self.repeat and is_auto else {},
        )

    def fingerprint(self) -> str:
        code = code_by_included_name(self.source, self.files)
        # Release 0.2 defined a false macro as 0. Where the code tests it with #ifdef, that was another kernel.
        tested = {name for text in code.values() for name in macros_tested_in(text)}
        switches = [name for name in sorted(tested & self.defines.keys()) if self._may_be_false(self.defines[name])]
        return fingerprint_of(self.model_dump(mode="json") | {"files": code, "switches": switches})

    def _may_be_false(self, expression: Expression) -> bool:
        if isinstance(expression, str) and expression in self.parameters:
            return isinstance(self.parameters[expression].default, bool)
        if isinstance(expression, str) and expression in self.let:
            return self._may_be_false(self.let[expression])
        return is_condition(expression)

    def _names_in_layout(self) -> set[str]:
        names = _names_in_all(self.defines) | names_in_texts((*self.options, *self.include_paths))
        for buffer in self.buffers.values():
            names |= names_in(buffer.size) | {buffer.aperture} - set(get_args(Aperture))
        return names

    def _sustained_count(self, repeat: str, scope: Scope) -> Scalar:
        parameter = self.parameters[repeat]
        least = parameter.default_for(scope)
        evaluator = Evaluator({**scope, repeat: least}, self.let)
        if not evaluator.value(self.repeat_when):
            return least
        share = sum(size / _SUSTAINED_BYTES[aperture] for aperture, size in self.demand(evaluator).items())
        evaluator.scope.setdefault(SUSTAINED_LOOPS, math.ceil(1 / max(share, 1 / _MOST_SUSTAINED_LOOPS)))
        count = max(evaluator.count(self.repeat_count or 0), evaluator.count(least))
        return count if parameter.max is None else min(count, int(parameter.max))

    def _link_bytes(self, point: Point, evaluator: Evaluator) -> dict[str, float]:
        if not isinstance(self.link_bytes, dict):
            aperture = point.curve.aperture
            return {aperture: evaluator.number(self.link_bytes)} if aperture and self.link_bytes is not None else {}
        crossing: dict[str, list[float]] = defaultdict(list)
        for name, expression in self.link_bytes.items():
            crossing[self.buffers[name].aperture_in(evaluator.scope)].append(evaluator.number(expression))
        # Reads and writes share DRAM's bus, while PCIe and NVLink carry both ways at once.
        return {aperture: (sum if aperture == "device" else max)(sizes) for aperture, sizes in crossing.items()}


def _names_in_all(expressions: object) -> set[str]:
    return {name for expression in leaves_of(expressions) for name in names_in(expression)}


@cache
def _shipped_source(name: str, source: str) -> str | None:
    is_there = (CONF / "workload" / f"{name}.yaml").is_file() and (WORKLOADS / source).is_file()
    return (WORKLOADS / source).read_text(encoding="utf-8") if is_there else None
