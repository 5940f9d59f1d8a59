"""The memory instructions of the kernels that a point launched."""

import contextlib
from collections.abc import Sequence

from orchestrator.gpu.disassembler import Disassembler
from orchestrator.gpu.driver import CudaError
from orchestrator.gpu.machine_code import MachineCode, same_code
from orchestrator.measure.modules import Function, LoadedModules, loaded_modules
from orchestrator.measure.timer import Timed
from orchestrator.model.errors import InputError
from orchestrator.model.operation import Operation
from orchestrator.model.outcome import Outcome
from orchestrator.model.work import Job
from orchestrator.worker.protocol import Heartbeat

_PATIENCE_S = 5


class InstructionReader:
    """Adds each launched kernel's SASS memory instructions to the outcomes of users' own workloads.

    Make it before any kernel is loaded. Where a kernel's code is in doubt, it adds nothing.
    """

    def __init__(self) -> None:
        self._modules = loaded_modules()
        self._disassembler = Disassembler()
        self._codes: dict[str, dict[str, MachineCode]] = {}  # By point id, then by symbol.

    def start_on(self, job: Job, group: Sequence[Timed], started: Heartbeat) -> None:
        """Finds the code that each point launched, and has it disassembled while the job goes on."""
        # The built-in kernels' instructions are documented, and the default sweep has no time for nvdisasm.
        own = {name for name, workload in job.workloads.items() if not workload.is_shipped(name)}
        codes: list[MachineCode] = []
        for timed in group:
            point = timed.state.operation.point
            if self._modules and point.curve.workload in own:
                self._codes[point.id] = _codes_of(timed, self._modules, started)
                codes += self._codes[point.id].values()
        self._disassembler.start(codes)

    def added_to(self, job: Job, outcomes: list[Outcome]) -> list[Outcome]:
        """The outcomes, with the instructions of each kernel that `start_on` found."""
        by_point, self._codes = self._codes, {}
        known = self._disassembler.finish(min(_PATIENCE_S, job.timing.timeout_s / 2))

        def filled(outcome: Outcome) -> Outcome:
            if not (codes := by_point.get(outcome.point)):
                return outcome
            launched = tuple(
                each.model_copy(update={"instructions": known[codes[each.symbol]]}) if each.symbol in codes else each
                for each in outcome.launched
            )
            return outcome.model_copy(update={"launched": launched})

        return list(map(filled, outcomes))


def _codes_of(timed: Timed, modules: LoadedModules, started: Heartbeat) -> dict[str, MachineCode]:
    launches = {each.symbol: each.launches for each in timed.launched if modules.cubins_with(each.symbol)}
    codes = {symbol: same_code(symbol, modules.cubins_with(symbol)) for symbol in launches}
    if in_doubt := [symbol for symbol, code in codes.items() if not code]:
        started(timed.state.operation.point.id)
        functions = _functions_run_by(timed.state.operation, modules)
        for symbol in in_doubt:
            cubins = [cubin for name, cubin in functions if name == symbol]
            # A launch that was not seen may be of another variant.
            codes[symbol] = same_code(symbol, set(cubins)) if len(cubins) >= launches[symbol] else None
    return {symbol: code for symbol, code in codes.items() if code}


def _functions_run_by(operation: Operation, modules: LoadedModules) -> list[Function]:
    """The functions that a run launches. It takes an extra run, so that callbacks slow no timed or counted one."""
    with contextlib.suppress(InputError, CudaError):  # Whatever is wrong with the point, its other runs report.
        operation.reset()
        operation.lead_in()
        with modules.watching() as functions:
            operation.run()
        return functions
    return []
