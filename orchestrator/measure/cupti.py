"""Collects counters inside the worker, with CUPTI's range profiler and user replay."""

import contextlib
import ctypes
import math
from collections.abc import Iterator, Sequence

from orchestrator.explain.readers.ncu_errors import problem_of
from orchestrator.gpu.device import MARK_KERNEL, Device
from orchestrator.measure import cupti_api
from orchestrator.measure.chips import Chip, collectable_groups, schedule
from orchestrator.measure.cupti_api import AUTO_RANGE, USER_RANGE, USER_REPLAY, CuptiError, call, metric_fields
from orchestrator.measure.ncu import ProfilerError
from orchestrator.measure.ranges import Collection, Range, RangeCounters
from orchestrator.measure.trace import kernel_trace
from orchestrator.model.outcome import Counters
from orchestrator.model.profile import Problem

_PROBLEM_KINDS = {
    "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES": "no-permission",
    "CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES": "no-permission",
    "CUPTI_ERROR_HARDWARE_BUSY": "counters-busy",
    "CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED": "mig",
}
# Room for one range costs 1.6 MiB of pinned memory and 1.2 ms to allocate, and each further pass about 20 ms.
_LEAST_CAPACITY, _MOST_CAPACITY = 32, 512
_ADVICE = "Try profiler=ncu, and run `cachesweep doctor`."


def problem_in(error: CuptiError) -> Problem:
    """The cause and fix of a CUPTI error."""
    if error.name in _PROBLEM_KINDS:
        return problem_of(_PROBLEM_KINDS[error.name], str(error))
    return Problem("other", str(error), f"{error}.", _ADVICE)


def chip_name(device: int) -> str:
    """CUPTI's name for a GPU's chip, such as GH100. It needs no permission."""
    call("ProfilerInitialize")
    return str(call("DeviceGetChipName", device=device).chip.decode())


class RangeProfiler:
    """Counts ranges of launches in this process, running them again for each pass.

    It keeps its last session open, since opening one takes half a second. Between passes it changes no time.
    """

    def __init__(self, device: Device) -> None:
        self._device, context = device, int(device.context)
        name = chip_name(int(device.handle))
        image = ctypes.create_string_buffer(call("ProfilerGetCounterAvailability", context=context).size)
        call("ProfilerGetCounterAvailability", context=context, size=len(image), image=ctypes.addressof(image))
        self.chip = Chip(name, image)
        self._session: _Session | None = None

    def warm_up(self, metrics: Sequence[str], ranges: int) -> None:
        """Opens the session that a collection of this size will use."""
        with self._open(collectable_groups(metrics)[0], False, min(ranges, _MOST_CAPACITY)) as session:
            if not session.has_run:
                session.collect([Range("warm-up", self._device.wait, self._device.empty)])

    def collect(self, metrics: Sequence[str], ranges: Sequence[Range], by_kernel: bool = False) -> Collection:
        """Counts `metrics` over each range, in as many passes as they need.

        `by_kernel` makes each kernel a range of its own, which is slower, and gives durations and rates.
        """
        counters: RangeCounters = {}
        passes = 0
        for group in collectable_groups(metrics):
            try:
                found = self._by_kernel(group, ranges) if by_kernel else self._by_range(group, ranges)
            except CuptiError:
                # A virtual machine may deny the links' counters alone.
                if not counters:
                    raise
                found = {name: [dict.fromkeys(group) for _ in each] for name, each in counters.items()}
            passes += self._session.passes if self._session else 0
            for name, launches in found.items():
                for merged, own in zip(counters.setdefault(name, [{} for _ in launches]), launches, strict=True):
                    merged |= own
        return Collection(counters, passes)

    def close(self) -> None:
        """Gives the GPU's counters back."""
        if session := self._session:
            self._session = None
            session.close()

    def _by_range(self, metrics: Sequence[str], ranges: Sequence[Range]) -> RangeCounters:
        found: RangeCounters = {}
        with self._open(metrics, False, min(len(ranges), _MOST_CAPACITY)) as session:
            for at in range(0, len(ranges), session.capacity):
                found |= {name: [each] for name, each in session.collect(ranges[at : at + session.capacity])}
        return found

    def _by_kernel(self, metrics: Sequence[str], ranges: Sequence[Range]) -> RangeCounters:
        """CUPTI numbers these ranges, and makes one of every kernel, those that set up the caches too."""
        sizes = {each.name: self._kernels_in(each) for each in ranges}
        totals = [sum(size) for size in sizes.values()]
        found, waiting = {}, list(ranges)
        with self._open(metrics, True, max(*totals, min(sum(totals), _MOST_CAPACITY))) as session:
            while waiting:
                chunk, ranges_left = [], session.capacity
                while waiting and (size := sum(sizes[waiting[0].name])) <= ranges_left:
                    chunk.append(waiting.pop(0))
                    ranges_left -= size
                kernels = [counters for _, counters in session.collect(chunk)]
                if len(kernels) != session.capacity - ranges_left:
                    cause = f"CUPTI counted {len(kernels):,} kernels where {session.capacity - ranges_left:,} ran."
                    raise ProfilerError(Problem("other", cause, cause, _ADVICE))
                for each in chunk:
                    before, own = sizes[each.name]
                    found[each.name], kernels = kernels[before : before + own], kernels[before + own :]
        return found

    def _kernels_in(self, measured: Range) -> tuple[int, int]:
        """How many kernels this context runs to prepare a range, and inside it."""
        with kernel_trace().recording() as kernels:
            measured.prepare()
            self._device.mark()
            measured.launch()
            self._device.wait()
        marks = [each for each in kernels if each.name == MARK_KERNEL]
        names = [each.name for each in kernels if marks and each.context == marks[0].context]
        before = names.index(MARK_KERNEL) if marks else 0
        return before, max(0, len(names) - before - 1)

    @contextlib.contextmanager
    def _open(self, metrics: Sequence[str], by_kernel: bool, ranges: int) -> Iterator["_Session"]:
        session = self._session
        if (
            not session
            or (session.metrics, session.by_kernel) != (list(metrics), by_kernel)
            or session.capacity < ranges
        ):
            # CUPTI ends the process when an enabled profiler's metrics change.
            self.close()
            capacity = max(_LEAST_CAPACITY, 1 << (ranges - 1).bit_length())
            session = self._session = _Session(self.chip, int(self._device.context), metrics, by_kernel, capacity)
        try:
            yield session
        except BaseException:
            self.close()
            raise


class _Session:
    """The range profiler, enabled for one set of metrics."""

    def __init__(self, chip: Chip, context: int, metrics: Sequence[str], by_kernel: bool, capacity: int) -> None:
        self.metrics, self.by_kernel, self.capacity, self.has_run = list(metrics), by_kernel, capacity, False
        with contextlib.ExitStack() as stack:
            self._host = stack.enter_context(chip.host(metrics))
            self._config, self.passes = schedule(self._host, metrics)
            self._profiler = call("RangeProfilerEnable", context=context).profiler
            stack.callback(self._disable)
            self._configure()
            self.close = stack.pop_all().close

    def collect(self, ranges: Sequence[Range]) -> list[tuple[str, Counters]]:
        """Runs the ranges in every pass, and gives the name and counters of each that CUPTI recorded."""
        call("RangeProfilerCounterDataImageInitialize", profiler=self._profiler, **self._image)
        while not self._run_pass(ranges):
            pass
        self.has_run = True
        values = (ctypes.c_double * len(self.metrics))()
        wanted = {"host": self._host, "values": ctypes.addressof(values), **metric_fields(self.metrics), **self._image}
        found = []
        for index in range(call("RangeProfilerGetCounterDataInfo", **self._image).ranges):
            name = call(
                "RangeProfilerCounterDataGetRangeInfo", range=index, delimiter=b"/", **self._image
            ).name.decode()
            call("ProfilerHostEvaluateToGpuValues", range=index, **wanted)
            found.append(
                (name, {m: v if math.isfinite(v) else None for m, v in zip(self.metrics, values, strict=True)})
            )
        return found

    def _configure(self) -> None:
        most = {"profiler": self._profiler, "most_ranges": self.capacity}
        sized = call(
            "RangeProfilerGetCounterDataSize", most_tree_nodes=self.capacity, **most, **metric_fields(self.metrics)
        )
        self._data = ctypes.create_string_buffer(sized.data_size)
        self._image = {"data": ctypes.addressof(self._data), "data_size": len(self._data)}
        call("RangeProfilerCounterDataImageInitialize", profiler=self._profiler, **self._image)
        call(
            "RangeProfilerSetConfig",
            config=ctypes.addressof(self._config),
            config_size=len(self._config),
            range_mode=AUTO_RANGE if self.by_kernel else USER_RANGE,
            replay_mode=USER_REPLAY,
            nesting_levels=1,
            least_nesting_level=1,
            target_nesting_level=1,
            **most,
            **self._image,
        )

    def _run_pass(self, ranges: Sequence[Range]) -> bool:
        profiler = self._profiler
        call("RangeProfilerStart", profiler=profiler)
        if is_enclosed := self.by_kernel and cupti_api.auto_ranges_need_a_pushed_range():
            call("RangeProfilerPushRange", profiler=profiler, name=b"pass")
        for name, prepare, launch in ranges:
            prepare()
            if not self.by_kernel:
                call("RangeProfilerPushRange", profiler=profiler, name=name.encode())
            launch()
            if not self.by_kernel:
                call("RangeProfilerPopRange", profiler=profiler)
        if is_enclosed:
            call("RangeProfilerPopRange", profiler=profiler)
        done = call("RangeProfilerStop", profiler=profiler).done
        call("RangeProfilerDecodeData", profiler=profiler)
        return bool(done)

    def _disable(self) -> None:
        with contextlib.suppress(CuptiError):  # It fails after a kernel fault, which says more.
            call("RangeProfilerDisable", profiler=self._profiler)
