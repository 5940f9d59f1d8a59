"""A node of simulated GPUs whose copies share links, behind the CUDA driver's calls. No number from it was measured.

Streams run when the host waits. Each copy in flight gets an equal share of every link on its way.
"""

import ctypes
import mmap
import re
import types
from collections import Counter, deque

import pynvml
from fake_driver import OK, FakeGpu

HOST = "host"


class FakeNode(FakeGpu):
    def __init__(self, gpus=4):
        super().__init__()
        self.gpus, self.current, self.corrupts = gpus, 0, False
        # GB/s of each GPU's links, by direction, and of the host's memory.
        self.gbps = {(kind, gpu): rate for gpu in range(gpus) for kind, rate in self._RATES.items()} | {HOST: 1e9}
        self.contexts = Counter()
        self._homes, self._contents, self._maps, self._streams, self._clock = {}, {}, [], [], 0.0

    _RATES = types.MappingProxyType({"pcie in": 50, "pcie out": 40, "nv in": 360, "nv out": 360, "dram": 1500})

    def _home(self, address):
        return self._homes[max(start for start in self._homes if start <= address)]

    def _links(self, target, source):
        to, of = self._home(target), self._home(source)
        if HOST in (to, of):
            return [HOST, ("pcie out", of) if to == HOST else ("pcie in", to)]
        return [("dram", to)] if to == of else [("nv out", of), ("nv in", to)]

    def _queue_copies(self, pairs, size, stream):
        """Each pair is a source and a target. They go in step."""
        assert stream.gpu == self.current, "a stream belongs to one context"
        stream.queue.append(["copy", size, [link for source, target in pairs for link in self._links(target, source)]])
        for source, target in pairs:
            if not self.corrupts and (held := self._contents.get(source)) and held[1] <= size:
                self._contents[target] = held
        return (OK,)

    def _launch(self, symbol, *rest):
        if not (name := re.match(r"_Z\d(gate|fill|copy|exchange|verify)P", symbol)):
            return super()._launch(symbol, *rest)
        stream, pointers = rest[-3], (ctypes.c_void_p * 6).from_address(rest[-2])
        assert stream.gpu == self.current, "a stream belongs to one context"
        count = {"gate": 3, "copy": 3, "exchange": 6}.get(name[1], 4)
        values = [ctypes.c_uint64.from_address(pointers[at]).value for at in range(count)]
        if name[1] == "gate":
            stream.queue.append(["gate", *values[:2]])
        elif name[1] == "fill":
            self._contents |= {values[0]: (values[3], 16 * values[2]), values[1]: None}
        elif name[1] in ("copy", "exchange"):
            for _ in range(values.pop() if name[1] == "exchange" else 1):
                self._queue_copies(list(zip(values[:-1:2], values[1::2], strict=True)), 16 * values[-1], stream)
        elif self._contents[values[0]] != (values[2], 16 * values[1]):
            ctypes.c_uint32.from_address(values[3]).value = 1
        return (OK,)

    def _drain(self, *_):
        while self._step_events() or self._step_copies():
            pass
        assert not any(stream.queue for stream in self._streams), "a stream waits for ever"
        return (OK,)

    def _step_events(self):
        for queue in (stream.queue for stream in self._streams if stream.queue):
            kind, subject, *rest = queue[0]
            if kind == "record":
                subject.ns = self._clock
            is_open = kind == "gate" and ctypes.c_uint32.from_address(subject).value == rest[0]
            if is_open or kind == "record" or (kind == "wait" and subject.ns is not None):
                return queue.popleft()
        return None

    def _step_copies(self):
        queues = [stream.queue for stream in self._streams if stream.queue and stream.queue[0][0] == "copy"]
        users = Counter(link for queue in queues for link in queue[0][2])
        rates = [min(self.gbps[link] / users[link] for link in queue[0][2]) for queue in queues]
        ns = min((queue[0][1] / rate for queue, rate in zip(queues, rates, strict=True)), default=0)
        self._clock += ns
        for queue, rate in zip(queues, rates, strict=True):
            queue[0][1] -= rate * ns
            if queue[0][1] < 1e-3:
                queue.popleft()
        return queues

    def _driver(self):
        def new_stream(_):
            self._streams.append(types.SimpleNamespace(gpu=self.current, queue=deque()))
            return OK, self._streams[-1]

        def record(event, stream):
            assert stream.gpu == event.gpu, "an event belongs to one context"
            event.ns = None
            return OK, stream.queue.append(["record", event])

        def pinned(size, _):
            self._maps.append(mmap.mmap(-1, size))
            address = ctypes.addressof(ctypes.c_char.from_buffer(self._maps[-1]))
            self._homes[address] = HOST
            return OK, address

        def count_context(step):
            return lambda gpu: (OK, self.contexts.update({gpu: step}) or gpu)

        usual = super()._driver()
        uuid_of = lambda gpu: (OK, types.SimpleNamespace(bytes=bytes(15) + bytes([gpu])))  # noqa: E731
        return usual | {
            **{name: uuid_of for name in usual if name.startswith("cuDeviceGetUuid")},
            "cuDeviceGetCount": lambda: (OK, self.gpus),
            "cuDeviceGet": lambda gpu: (OK, gpu),
            "cuDeviceCanAccessPeer": lambda *_: (OK, 1),
            "cuDevicePrimaryCtxRetain": count_context(1),
            "cuDevicePrimaryCtxRelease": count_context(-1),
            "cuCtxSetCurrent": lambda gpu: (OK, setattr(self, "current", gpu)),
            "cuMemCreate": lambda _, properties, __: (OK, properties.location.id),
            "cuMemMap": lambda address, _size, _offset, gpu, _flags: (OK, self._homes.update({address: gpu})),
            "cuMemHostAlloc": pinned,
            "cuMemHostGetDevicePointer": lambda address, _: (OK, address),
            "cuStreamCreate": new_stream,
            "cuStreamWaitEvent": lambda stream, event, _: (OK, stream.queue.append(["wait", event])),
            "cuEventCreate": lambda _: (OK, types.SimpleNamespace(gpu=self.current, ns=None)),
            "cuEventRecord": record,
            "cuEventElapsedTime": lambda start, end: (OK, (end.ns - start.ns) / 1e6),
            "cuMemcpyAsync": lambda target, source, *rest: self._queue_copies([(source, target)], *rest),
            "cuStreamSynchronize": self._drain,
            "cuLaunchKernel": self._launch,
        }

    def _nvml(self):
        def nvlink_state(_, link):
            if link >= 18:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
            return int(link < 12)

        answers = {
            "GetCurrPcieLinkGeneration": 5,
            "GetCurrPcieLinkWidth": 8,
            "GetRemappedRows": (2, 1, 1, 0),
            "GetNvLinkRemoteDeviceType": pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH,
        }
        return (
            super()._nvml()
            | {f"nvmlDevice{name}": lambda *_, value=value: value for name, value in answers.items()}
            | {"nvmlDeviceGetNvLinkState": nvlink_state}
        )
