"""What every kind of workload has. Each kind is a subclass, in a module of its own under operations/."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, TypeVar

from orchestrator.model.base import Frozen, Scalar, digest
from orchestrator.model.expressions import Evaluator, Expression, Scope, names_in

if TYPE_CHECKING:
    from orchestrator.gpu.source import KernelSource
    from orchestrator.gpu.workspace import Workspace
    from orchestrator.model.hardware import Gpu
    from orchestrator.model.operation import Operation, Program
    from orchestrator.model.sweep import Sweep
    from orchestrator.model.work import Job, Point
    from orchestrator.planning.planner import Span

Model = TypeVar("Model", bound=Frozen)
AccessPattern = Literal["read", "write", "copy", "atomic", "chase", "stream", "transfer"]
Demand = dict[str, int]  # Bytes by aperture.


class Parameter(Frozen):
    """An axis that a workload defines, with its default and the values that it takes."""

    default: Scalar
    default_from: str | None = None  # An expression over the other axes, which replaces `default`.
    values: tuple[Scalar, ...] | None = None
    min: float | None = None
    max: float | None = None

    def admits(self, value: Scalar) -> bool:
        """Whether a value is among `values`, or else within `min` and `max`."""
        if self.values or isinstance(value, str):
            return value in (self.values or ()) or (not self.values and isinstance(self.default, str))
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def default_for(self, axes: Scope) -> Scalar:
        """The default on a curve with these axes."""
        if not self.default_from:
            return self.default
        evaluator = Evaluator(axes)
        return (evaluator.count if type(self.default) is int else evaluator.value)(self.default_from)


class Requirement(Frozen):
    """A condition under `requires`. A point that does not meet it is skipped, with `reason`."""

    that: str
    reason: str


class WorkloadFile(Protocol):
    """A workload's YAML, as a kind reads it."""

    content: dict[str, Any]
    folder: Path  # The one that holds the YAML.

    def as_typed(self) -> dict[str, Any]:
        """The content with every value as text."""

    def find(self, name: str) -> Path:
        """The path of a file that the YAML names. Raises InputError where there is none."""

    def text_of(self, file: Path, errors: str = "strict") -> str:
        """A file's text. `errors` is as for `bytes.decode`."""

    def validated(self, model: type[Model], content: object) -> Model:
        """`content` as a `model`. Raises InputError, naming the key that is wrong."""


class Preflight(Protocol):
    """A workload's check of its planned points, before any GPU is used."""

    builds: "list[KernelSource]"  # What `notes` will compile, so that it can be compiled side by side first.

    def notes(self) -> list[str]:
        """What the user should know about the points. Raises InputError for a mistake."""


class Workload(Frozen):
    """What a sweep measures, as its YAML defines it. Only `prepare` needs a GPU; planning calls the rest."""

    KEY: ClassVar[str]  # The YAML key that marks this kind.
    IS_PROGRAM: ClassVar[bool] = False  # Whether `prepare` gives a Program.
    RUNS_PYTHON: ClassVar[bool] = False  # Whether its operations call the user's Python.
    IS_COUNTED: ClassVar[bool] = True  # Whether a profiler can count it.
    SPANS_GPUS: ClassVar[bool] = False  # Whether it can keep every GPU of a node at work at once.
    # Keys under which ${oc.env:NAME} stays a reference until the point runs, since its value may be a secret.
    KEEPS_REFERENCES: ClassVar[tuple[str, ...]] = ()

    description: str = ""
    pattern: AccessPattern | None = None  # Experiments choose their rows by it.
    parameters: dict[str, Parameter] = {}
    let: dict[str, Expression] = {}
    requires: tuple[Requirement, ...] = ()
    bytes_moved: Expression | None = None
    flops: Expression | None = None

    @classmethod
    @abstractmethod
    def load(cls, file: WorkloadFile) -> Self:
        """Makes the workload from its YAML, and reads the files that have to travel to the nodes with it."""

    @abstractmethod
    def names_that_act(self) -> set[str]:
        """The axes and variables that change what runs, as against those that only describe it."""

    @abstractmethod
    def check_names(self, known: set[str]) -> None:
        """Raises InputError where an expression uses a name that is not `known`, or a reserved one."""

    @abstractmethod
    def apertures(self, axes: Scope) -> set[str]:
        """The memory that a curve uses, which decides the GPUs that it needs."""

    @abstractmethod
    def prepare(self, point: "Point", job: "Job", workspace: "Workspace") -> "Operation | Program":
        """In the worker, compiles and allocates what one point needs, and gives the work to measure."""

    @abstractmethod
    def summary(self) -> str:
        """What it runs, for a user who has to decide whether to trust it."""

    def builds(self, points: "Sequence[Point]", gpu: "Gpu") -> "set[KernelSource]":
        """What `prepare` would compile for these points, so that it can be compiled side by side."""
        return set()

    def preflight(self, sweep: "Sweep", spans: "Sequence[Span]") -> Preflight | None:
        """The check of its planned points. None for a kind whose mistakes only running shows."""
        return None

    def is_shipped(self, name: str) -> bool:
        """Whether it runs the unchanged kernel of the built-in workload `name`."""
        return False

    def variables_named(self) -> set[str]:
        """The environment variables that it refers to."""
        return set()

    def demand(self, evaluator: Evaluator) -> Demand:
        """The bytes that a point allocates in each aperture. Empty where only running it would show."""
        return {}

    def names_in_demand(self) -> set[str]:
        """The names that `demand` and `requires` depend on, so that planning can reuse their answers."""
        return self.with_their_sources({name for each in self.requires for name in names_in(each.that)})

    def names_that_describe(self) -> set[str]:
        """The names used in `let`, `requires`, `bytes_moved` and `flops`."""
        expressions = (*self.let.values(), *(each.that for each in self.requires), self.bytes_moved, self.flops)
        return {name for each in expressions if each is not None for name in names_in(each)}

    def counters_named(self) -> set[str]:
        """The counters that it declares an expected value for."""
        return set()

    def auto_parameter(self, cache_control: Scalar) -> str | None:
        """The parameter that `evaluator` chooses at each point, if the grid leaves it out."""
        return None

    def evaluator(self, scope: Scope) -> Evaluator:
        """Evaluates its expressions over a point's values and its own `let`."""
        return Evaluator(scope, self.let)

    def with_their_sources(self, names: set[str]) -> set[str]:
        """`names`, and every name that those under `let` are worked out from."""
        names = set(names)
        for name, expression in reversed(self.let.items()):
            if name in names:
                names |= names_in(expression)
        return names

    def fingerprint(self) -> str:
        """A digest that changes with anything that could change a measurement. Resumes and playback check it."""
        return fingerprint_of(self.model_dump(mode="json"))


def fingerprint_of(definition: Mapping[str, Any]) -> str:
    """The digest of a workload's keys, less its description and empty keys, so that a release can add one."""
    return digest(_without_empty({key: value for key, value in definition.items() if key != "description"}))


def _without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_empty(each) for key, each in value.items() if each not in (None, [], {})}
    return [_without_empty(each) for each in value] if isinstance(value, list) else value
