"""One point of a kernel workload, laid out in memory and ready to launch."""

import copy
import struct
from collections.abc import Callable
from functools import cached_property

from orchestrator.gpu.device import Launcher
from orchestrator.gpu.filling import fill
from orchestrator.gpu.memory import round_up
from orchestrator.gpu.sm_clock import FIRST_FINE_TIMER, SmClock
from orchestrator.gpu.tensor_maps import TENSOR_MAP_BYTES
from orchestrator.gpu.textures import destroy_texture
from orchestrator.gpu.workspace import Workspace
from orchestrator.model.expressions import Evaluator
from orchestrator.model.hardware import Gpu
from orchestrator.model.operation import MOST_RELOCATION_BYTES, Declaration, Latency, Operation
from orchestrator.model.work import Point
from orchestrator.operations.kernel.arguments import Arguments, UnplacedLaunch
from orchestrator.operations.kernel.building import source_of
from orchestrator.operations.kernel.keys import CHECKING, ERRORS
from orchestrator.operations.kernel.workload import KernelWorkload

_BUFFER_ALIGNMENT = 4096
# Launches of one loop. A block's SM, and so its half of L2, changes from launch to launch.
_WARM_UP_LAUNCHES = 2

_Placement = tuple[dict[str, int], dict[str, bytes]]  # The addresses, and the tensor maps and textures over them.


class KernelLaunches(Operation):
    """The Operation of a kernel workload. Making one may move the arenas, so make all before launching any."""

    def __init__(self, workload: KernelWorkload, point: Point, gpu: Gpu, workspace: Workspace) -> None:
        self.point, self._workload, self._gpu, self._workspace = point, workload, gpu, workspace
        self._device = workspace.device
        self._evaluator = evaluator = point.evaluator(workload, gpu)
        binary, self._symbols = self._device.load(source := source_of(workload, evaluator))
        self._arguments = Arguments(workload, source, binary, evaluator)
        self.pins_lines, self.works_between_runs = binary.has_cache_hints, bool(workload.before)
        self.kernel_rows = [step.kernel for step in workload.steps["run"]] if workload.row_per_kernel else ()
        has_coarse_timer = workload.self_timed and gpu.compute_capability < FIRST_FINE_TIMER
        self._sm_clock = SmClock(self._device) if has_coarse_timer else None
        self._places: dict[str, tuple[str, int, int]] = {}
        used: dict[str, int] = {}
        wanted = [
            (name, b.aperture_in(evaluator.scope), evaluator.count(b.size)) for name, b in workload.buffers.items()
        ]
        # A tensor map that is passed by its address needs memory too.
        self._stored_maps = [name for name in workload.tensor_maps if name in dict(self._arguments.pointers)]
        for name, aperture, size in (*wanted, *((name, "device", TENSOR_MAP_BYTES) for name in self._stored_maps)):
            self._places[name] = aperture, used.setdefault(aperture, 0), size
            used[aperture] += round_up(max(size, 1), _BUFFER_ALIGNMENT)
        for aperture, size in used.items():
            workspace.arenas[aperture].reserve(size + MOST_RELOCATION_BYTES)
        self.bytes_used = sum(used.values())
        self._offset = 0
        self._calls: dict[str, list[UnplacedLaunch]] = {}  # Shared with its relocated copies.
        self._textures: list[int] = []  # Likewise.
        self._launchers: dict[str, list[Launcher]] = {}
        self._placement: _Placement | None = None

    @cached_property
    def declaration(self) -> Declaration:
        return self._workload.declaration(self.point, self._evaluator)

    def reset(self) -> None:
        workload, device, fills = self._workload, self._device, self._arguments.buffer_fills
        for name in workload.buffers:
            if name in fills:
                fill(device, self._address_of(name), self._places[name][2], fills[name])
            elif not workload.setup:  # Otherwise the kernel would see whatever the previous point left.
                device.zero(self._address_of(name), self._places[name][2])
        if workload.tensor_maps or workload.globals or workload.global_fills:
            self._write_globals()
        if workload.setup:
            self._launch("setup")
        for name, buffer in workload.buffers.items():
            if buffer.copied_to:
                variable = self._symbols[buffer.copied_to]
                device.copy(variable.address, self._address_of(name), min(variable.size, self._places[name][2]))

    def lead_in(self) -> None:
        if self.works_between_runs:
            self._launch("before")

    def run(self) -> None:
        self._launch("run")

    def warm_up(self) -> None:
        if self._workload.warm_up:
            self._launch("warm_up")
        elif self.declaration.auto_parameters:
            for _ in range(_WARM_UP_LAUNCHES):
                self._launch("run", "shortened", self._shortened)
        else:
            self.run()

    def verify(self) -> bool:
        self._device.zero(self._workspace.errors_word, 4)
        self.reset()
        self.lead_in()
        if self._workload.uses_checking:
            self._launch("run", "checked", lambda: self._changed(**{CHECKING: 1}))
        else:
            self.run()
        if self._workload.check:
            self._launch("check")
        _ = self.declaration  # While the GPU works, and so that a mistake in it fails only this point.
        return self._device.read(self._workspace.errors_word, "I") == (0,)

    def relocated(self, offset: int) -> Operation:
        moved = copy.copy(self)
        moved._offset, moved._launchers, moved._placement = offset, {}, None
        return moved

    def release(self) -> None:
        if self._textures:
            self._device.wait()
        while self._textures:
            destroy_texture(self._textures.pop())

    def read_latency(self) -> Latency | None:
        if not (clock := self._workload.self_timed):
            return None
        cycles, ns = self._device.read(self._address_of(clock.buffer), "QQ")
        accesses = max(1, self._evaluator.count(clock.accesses))
        return Latency(cycles / accesses, (cycles * self._sm_clock.cycle_ns() if self._sm_clock else ns) / accesses)

    def _shortened(self) -> Evaluator:
        return self._changed(**dict.fromkeys(self.declaration.auto_parameters, 1))

    def _changed(self, **changes: int) -> Evaluator:
        return self.point.evaluator(self._workload, self._gpu, **changes)

    def _address_of(self, buffer: str) -> int:
        aperture, start, _ = self._places[buffer]
        return self._workspace.arenas[aperture].address + start + self._offset

    def _placed(self) -> _Placement:
        if not self._placement:
            addresses = {name: self._address_of(name) for name in self._places} | {ERRORS: self._workspace.errors_word}
            descriptors = {}
            for name, given in self._workload.tensor_maps.items():
                descriptors[name] = self._arguments.tensor_maps[name].encoded(addresses[given.buffer])
            for name, texture in self._arguments.textures.items():
                if texture.size:
                    self._textures.append(texture.created(addresses[self._workload.textures[name].buffer]))
                descriptors[name] = struct.pack("Q", self._textures[-1] if texture.size else 0)
            self._placement = addresses, descriptors
        return self._placement

    def _write_globals(self) -> None:
        """Writes the variables and tensor maps. Every reset does, since a batch's points share one module."""
        addresses, descriptors = self._placed()
        for name in self._stored_maps:
            self._device.write(addresses[name], descriptors[name])
        for name, value in self._arguments.globals.items():
            self._device.write(self._symbols[name].address, value.at(addresses, descriptors))
        for name, (size, contents) in self._arguments.global_fills.items():
            fill(self._device, self._symbols[name].address, size, contents)

    def _launch(self, role: str, variant: str = "", evaluator_of: Callable[[], Evaluator] | None = None) -> None:
        key, steps = role + variant, self._workload.steps[role]
        if key not in self._launchers:
            if key not in self._calls:
                evaluator = evaluator_of() if evaluator_of else None
                self._calls[key] = [self._arguments.launch(step, evaluator) for step in steps]
            placed = self._placed()
            self._launchers[key] = [
                self._device.launcher(self._symbols[step.kernel], call.at(*placed))
                for step, call in zip(steps, self._calls[key], strict=True)
            ]
        for launch in self._launchers[key]:
            launch()
