"""One point of a transfer: flows on any number of GPUs, which start together and are timed to the last one's end."""

import ctypes
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, product, zip_longest

from orchestrator.gpu.compiler import KernelSource
from orchestrator.gpu.device import LaunchConfig
from orchestrator.gpu.workspace import Workspace
from orchestrator.model.hardware import Route, Site
from orchestrator.model.operation import Declaration, Operation
from orchestrator.model.work import Point
from orchestrator.operations.transfer.balance import balanced
from orchestrator.operations.transfer.flows import CopyShape, Flow, Layout, Leg, words
from orchestrator.operations.transfer.workload import ELEMENT_BYTES, SOURCE, TransferWorkload

_KERNELS = ("gate", "fill", "copy", "exchange", "verify")
# About a millisecond of each, so that events and the start of a copy weigh under 1%.
_SUSTAINED_BYTES = {"device": 2**31, "peer": 2**29, "sysmem": 2**26}
# Flows that share an engine or a link take turns, so it takes longer for their shares to show.
_CONTENDED_MULTIPLE = 4
_MOST_COPIES = 32  # A flow's, so that a whole run fits into the driver's queue while the gate is shut.
_MOST_WHOLE_BYTES, _GRAIN_BYTES = 2**20, 2**16  # A part of a small copy would take as long as the whole.
_GATE_CYCLES = 2 * 10**9
# Which is fastest depends on the link, and for sysmem on the host too.
_SHAPES = (
    CopyShape(1024, loops=True),
    CopyShape(64, loops=True),
    CopyShape(128, loops=False),
    CopyShape(1024, loops=False),
)
_TICKETS = count(1)


class TransferOperation(Operation):
    """The Operation of a transfer. Making one may move the arenas, so make all of a job's before running any."""

    times_itself = True

    def __init__(self, workload: TransferWorkload, point: Point, site: Site, workspace: Workspace) -> None:
        self.point, self._site, self._workspace = point, site, workspace
        evaluator, self._aperture = point.evaluator(workload, site.gpu), str(point.curve.aperture)
        self._size = size = workload.transfer.bytes_of_copy(evaluator)
        self._is_cached = size <= evaluator.count("cache_bytes")
        routes = site.routes or (site.route,)
        if evaluator.value(workload.transfer.mirrored):
            routes += tuple(route.reversed() for route in routes)
        directions, uses_sms = workload.transfer.directions(evaluator), workload.transfer.uses_sms(evaluator)
        self._shape = _SHAPES[0] if uses_sms else None
        streams = [directions] if uses_sms else [(each,) for each in directions]
        self._repeats = repeats = evaluator.count(workload.transfer.repeats or 1) if len(streams[0]) > 1 else 1
        on_gpu, firsts = Counter(route.accessor for route in routes), count(0, size // ELEMENT_BYTES)
        layout = Layout()
        self._signals = layout.add(workspace.arenas["sysmem"], 8)  # The gate's ticket, then the flag of a failed check.

        def leg(route: Route, direction: str) -> Leg:
            near, far = (layout.add(workspace.arenas_of(route)[each], size) for each in ("device", self._aperture))
            source, target = (far, near) if direction == "read" else (near, far)
            return Leg(direction, source, target, next(firsts))

        self._flows: list[Flow] = []
        for route, own in product(routes, streams):
            with workspace.working_on(device := workspace.device_of(route)):
                _, kernels = device.load(KernelSource(SOURCE, workload.files, _KERNELS, (), device.compute_capability))
                side_stream = device.side_stream(sum(flow.device is device for flow in self._flows))
            legs = tuple(leg(route, direction) for direction in own)
            flow = Flow(
                site.member_of(route), legs, size, device, kernels, side_stream, on_gpu[route.accessor], repeats
            )
            self._flows.append(flow)
        layout.reserve()
        self.bytes_used = layout.size
        multiple = _CONTENDED_MULTIPLE if len(self._flows) > 1 else 1
        copies = min(multiple * -(-_SUSTAINED_BYTES[self._aperture] // (size * repeats)), _MOST_COPIES)
        self._grain = size if size <= _MOST_WHOLE_BYTES else _GRAIN_BYTES
        self._bytes = [copies * size] * len(self._flows)  # Of each flow's every leg, without the repeats.

    @property
    def declaration(self) -> Declaration:
        parts: Counter[str] = Counter()
        moved = [
            (flow.gpu, leg.direction, size * self._repeats)
            for flow, size in zip(self._flows, self._bytes, strict=True)
            for leg in flow.legs
        ]
        gpus, directions, sizes = zip(*moved, strict=True)
        for gpu, direction, size in moved:
            names = [direction] * (len(set(directions)) > 1)
            if len(set(gpus)) > 1 or self._site.routes:
                names += [f"gpu{gpu}", *(f"gpu{gpu}_{name}" for name in names)]
            parts.update(dict.fromkeys(names, size))
        total = sum(sizes)
        # Every byte of a local copy crosses DRAM's bus twice. A link's limit is for one direction of this GPU's.
        own = (
            size for flow, size in zip(self._flows, self._bytes, strict=True) if flow.device is self._workspace.device
        )
        crossing = (
            0 if self._is_cached else 2 * total // self._repeats if self._aperture == "device" else max(own, default=0)
        )
        return Declaration(total, link_bytes={self._aperture: crossing} if crossing else {}, parts=dict(parts))

    def reset(self) -> None:
        for flow in self._each(self._flows):
            flow.fill()

    def run(self) -> None:
        self._start(self._bytes)

    def read_time_ns(self) -> float:
        return max(self._ends_ns())

    def verify(self) -> bool:
        """Checks one copy of each flow. It also picks the fastest kernel shape, and balances the flows' bytes."""
        if self._shape:
            self._shape = min(_SHAPES * 2, key=self._time_with)
        is_wrong = ctypes.c_uint32.from_address(self._signals.address + 4)
        is_wrong.value = 0
        self.reset()
        self._start([self._size] * len(self._flows))
        for flow in self._each(self._flows):
            flow.verify(ctypes.addressof(is_wrong))
        self._wait()
        if len(self._flows) > 1:
            shares = [size // self._grain for size in self._bytes]
            self._bytes = [self._grain * each for each in balanced(shares, self._ends_of(shares), self._ends_of)]
        return not is_wrong.value

    def _time_with(self, shape: CopyShape) -> float:
        self._shape = shape
        self.run()
        return self.read_time_ns()

    def _ends_of(self, shares: Sequence[int]) -> list[float]:
        self._start([self._grain * each for each in shares])
        return self._ends_ns()

    def _start(self, sizes: Sequence[int]) -> None:
        """Queues every flow behind a gate kernel on its GPU, then opens all gates with one store from the host."""
        self._wait()  # Or the GPUs would reach the gate at different times.
        ticket = next(_TICKETS)
        gate = LaunchConfig(arguments=words(self._signals.address, ticket, _GATE_CYCLES))
        copies = [flow.copies(size, self._shape) for flow, size in zip(self._flows, sizes, strict=True)]
        try:
            for flow in self._each(self._first_of_each_gpu()):
                flow.device.launcher(flow.kernels["gate"], gate)()
                flow.side_stream.mark_start()
            for flow in self._each(self._flows):
                flow.side_stream.wait_for_start()
            # In turns, since streams that share a hardware queue run in the order of launch.
            for turn in zip_longest(*copies):
                for _, copy in zip(self._each(self._flows), turn, strict=True):
                    if copy:
                        copy()
            for flow in self._each(self._flows):
                flow.side_stream.mark_end()
        finally:
            ctypes.c_uint32.from_address(self._signals.address).value = ticket
            self._workspace.device.make_current()

    def _ends_ns(self) -> list[float]:
        self._wait()
        return [flow.side_stream.elapsed_ns() for flow in self._each(self._flows)]

    def _wait(self) -> None:
        for flow in self._each(self._first_of_each_gpu()):
            flow.device.wait()

    def _first_of_each_gpu(self) -> list[Flow]:
        return list({id(flow.device): flow for flow in self._flows}.values())

    def _each(self, flows: Sequence[Flow]) -> Iterator[Flow]:
        """Yields each flow with its GPU's context current."""
        for flow in flows:
            with self._workspace.working_on(flow.device):
                yield flow
