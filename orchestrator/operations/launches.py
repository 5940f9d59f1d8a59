"""One point, laid out in memory and ready to launch."""

from functools import cached_property

from orchestrator.gpu.arguments import Call, call_of
from orchestrator.gpu.compiler import Program
from orchestrator.gpu.device import Launch
from orchestrator.gpu.memory import round_up
from orchestrator.gpu.workspace import Workspace
from orchestrator.model.expressions import Evaluator
from orchestrator.model.hardware import Gpu
from orchestrator.model.work import Point
from orchestrator.model.workload import CHECKING, ERRORS_ARGUMENT, KernelWorkload

_BUFFER_ALIGNMENT = 4096


class Trial:
    """Making a trial may move the arenas, so make all of a job's trials before launching any."""

    def __init__(self, workspace: Workspace, gpu: Gpu, workload: KernelWorkload, point: Point) -> None:
        self.workspace, self.workload, self.point, self._gpu = workspace, workload, point, gpu
        self.device = workspace.device
        self.is_cold = point.curve.cache_control == "all"
        self.evaluator = point.evaluator(workload, gpu)
        self._steps = workload.steps()
        self._binary, self._functions = self.device.load(Program.of(workload, self.evaluator))
        self._places: dict[str, tuple[str, int, int]] = {}
        used = dict.fromkeys(workspace.arenas, 0)
        for name, aperture in workload.apertures(self.evaluator.scope).items():
            size = self.evaluator.count(workload.buffers[name].size)
            self._places[name] = aperture, used[aperture], size
            used[aperture] += round_up(max(size, 1), _BUFFER_ALIGNMENT)
        for aperture, size in used.items():
            workspace.arenas[aperture].reserve(size)

    @cached_property
    def addresses(self) -> dict[str, int]:
        arenas = self.workspace.arenas
        buffers = {name: arenas[aperture].address + offset for name, (aperture, offset, _) in self._places.items()}
        return buffers | {ERRORS_ARGUMENT: self.workspace.errors_word}

    @cached_property
    def launch(self) -> Launch:
        return self._launcher("measured", self.evaluator)

    @cached_property
    def empty(self) -> Launch:
        """What launching costs when there is nothing to do."""
        return self.device.empty_like(self._call("measured", self.evaluator))

    def launch_with(self, **changes: int) -> Launch:
        return self._launcher("measured", self.point.evaluator(self.workload, self._gpu, **changes))

    def set_up(self) -> None:
        if self.workload.setup:
            self._setup()
        else:
            # Otherwise the kernel would see whatever the previous point left.
            for name, (_, _, size) in self._places.items():
                self.device.zero(self.addresses[name], size)

    def output_is_right(self) -> bool:
        """Launches once on fresh data, and runs the workload's check where it has one."""
        self.device.zero(self.workspace.errors_word, 4)
        self.set_up()
        self.launch_with(**{CHECKING: 1})()
        if self.workload.check:
            self._launcher("check", self.evaluator)()
        return self.device.read(self.workspace.errors_word, "I") == (0,)

    def prepare_caches(self) -> None:
        """Gives the same cache state whatever ran before."""
        self.set_up()
        self.workspace.flush()
        if not self.is_cold:
            self.launch()

    @cached_property
    def _setup(self) -> Launch:
        return self._launcher("setup", self.evaluator)

    def _call(self, role: str, evaluator: Evaluator) -> Call:
        step = self._steps[role]
        return call_of(step, self._binary.signatures[step.kernel], evaluator, self.addresses)

    def _launcher(self, role: str, evaluator: Evaluator) -> Launch:
        return self.device.launcher(self._functions[self._steps[role].kernel], self._call(role, evaluator))
