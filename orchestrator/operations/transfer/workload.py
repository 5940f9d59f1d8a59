"""The YAML of a transfer, and what planning asks of it."""

from collections import Counter
from typing import TYPE_CHECKING, ClassVar, Self

from orchestrator.model.base import Frozen
from orchestrator.model.errors import unknown_value
from orchestrator.model.expressions import Evaluator, Expression, Scope, names_in, refuse_undefined
from orchestrator.model.operation import Operation
from orchestrator.model.work import Job, Point
from orchestrator.model.workload import Demand, Workload, WorkloadFile, fingerprint_of
from orchestrator.operations.kernel.sources import code_by_included_name
from orchestrator.paths import WORKLOADS

if TYPE_CHECKING:
    from orchestrator.gpu.workspace import Workspace

SOURCE = "transfer.cu"
ELEMENT_BYTES = 16
_DIRECTIONS = {"read": ("read",), "write": ("write",), "both": ("read", "write")}
_ENGINES = ("copy", "sm")


class Transfer(Frozen):
    """The keys under `transfer` in the YAML."""

    size: Expression  # Of one copy.
    engine: Expression
    direction: Expression
    mirrored: Expression = False  # Whether the peer does the same to the GPU, at the same time.
    repeats: Expression | None = None  # How often the kernel of both directions copies an element before the next.

    def bytes_of_copy(self, evaluator: Evaluator) -> int:
        """The size of one copy, rounded down to whole 16-byte elements, and at least one."""
        return max(1, evaluator.count(self.size) // ELEMENT_BYTES) * ELEMENT_BYTES

    def directions(self, evaluator: Evaluator) -> tuple[str, ...]:
        """`read`, `write` or both, as seen from the GPU."""
        if (direction := str(evaluator.value(self.direction))) not in _DIRECTIONS:
            raise unknown_value("transfer.direction", direction, _DIRECTIONS)
        return _DIRECTIONS[direction]

    def uses_sms(self, evaluator: Evaluator) -> bool:
        """Whether a kernel copies, rather than a copy engine."""
        if (engine := evaluator.value(self.engine)) not in _ENGINES:
            raise unknown_value("transfer.engine", engine, _ENGINES)
        return engine == "sm"


class TransferWorkload(Workload):
    """Copies between a GPU's memory and an aperture's. docs/transfers.md describes it."""

    KEY: ClassVar[str] = "transfer"
    IS_COUNTED: ClassVar[bool] = False
    SPANS_GPUS: ClassVar[bool] = True

    transfer: Transfer
    files: dict[str, str] = {}

    @classmethod
    def load(cls, file: WorkloadFile) -> Self:
        files = {name: file.text_of(WORKLOADS / name) for name in (SOURCE, "walk.cuh")}
        return file.validated(cls, file.content | {"files": files, "pattern": "transfer"})

    def summary(self) -> str:
        return "copies between GPUs and the host"

    def names_that_act(self) -> set[str]:
        return {"aperture", *(name for _, expression in self.transfer if expression for name in names_in(expression))}

    def check_names(self, known: set[str]) -> None:
        refuse_undefined(self.names_that_act() | self.names_that_describe(), known | {"topology"})

    def apertures(self, axes: Scope) -> set[str]:
        return {"device", str(axes["aperture"])}

    def demand(self, evaluator: Evaluator) -> Demand:
        flows = len(self.transfer.directions(evaluator)) * (2 if evaluator.value(self.transfer.mirrored) else 1)
        size = flows * self.transfer.bytes_of_copy(evaluator)
        return Counter({"device": size}) + Counter({str(evaluator.scope["aperture"]): size})

    def names_in_demand(self) -> set[str]:
        return super().names_in_demand() | self.with_their_sources(self.names_that_act())

    def prepare(self, point: Point, job: Job, workspace: "Workspace") -> Operation:
        from orchestrator.operations.transfer.operation import TransferOperation

        return TransferOperation(self, point, job.site, workspace)

    def fingerprint(self) -> str:
        return fingerprint_of(self.model_dump(mode="json") | {"files": code_by_included_name(SOURCE, self.files)})
