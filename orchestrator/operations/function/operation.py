"""One point of a function workload: set up by the user's code, and called with the GPU idle before and after."""

import contextlib
import gc
import inspect
import math
import numbers
import os
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from orchestrator.gpu.workspace import Workspace
from orchestrator.model.operation import IMPORTING_THREAD, IN_WORKER, Declaration, Operation, OperationError
from orchestrator.model.work import Job, Point
from orchestrator.operations.function import arrays, libraries
from orchestrator.operations.function.call import Call
from orchestrator.operations.function.code import FunctionCode
from orchestrator.operations.function.errors import described
from orchestrator.operations.function.loading import Functions, Loaded
from orchestrator.operations.function.workload import FunctionWorkload

# The first compiles and autotunes. torch.compile's CUDA graphs are recorded in the second, and replayed from the third.
_FIRST_CALLS = 3


class _Stage:
    """What the functions of one process share."""

    def __init__(self) -> None:
        for thread in (each for each in threading.enumerate() if each.name == IMPORTING_THREAD):
            thread.join()
        # Under ncu the function runs in other processes, where Triton must choose the kernel that was timed.
        os.environ.setdefault("TRITON_CACHE_AUTOTUNING", "1")
        os.environ[IN_WORKER] = "1"
        self.functions = Functions()
        self.live: FunctionCall | None = None
        self.call: Call | None = None
        self._sweep = ""
        self._unloadable: dict[str, str] = {}  # Why, by workload. A slow import is not tried for each point.

    def load(
        self, code: FunctionCode, point: Point, job: Job, guarded: Callable[[Callable[[], Loaded]], Loaded]
    ) -> Loaded:
        if job.sweep_token != self._sweep:
            self._sweep, self._unloadable = job.sweep_token, {}
            self.functions.forget()
            with contextlib.suppress(OSError):  # Nodes need not have the folder that the sweep was started in.
                os.chdir(job.cwd)
        if (name := point.curve.workload) not in self._unloadable:
            try:
                return guarded(lambda: self.functions.load(name, code))
            except OperationError as error:
                self._unloadable[name] = str(error)
        raise OperationError(point, self._unloadable[name])

    def clear(self, every_byte: bool = False) -> None:
        self.live = self.call = None
        # Frozen afterwards, so that the next collection looks only at what one point made.
        gc.collect()
        gc.freeze()
        libraries.free_cached(every_byte)


_stage = cache(_Stage)


class FunctionCall(Operation):
    """The Operation of a function workload. Only one is set up at a time, so `reset` may set it up again."""

    runs_python = True

    def __init__(self, workload: FunctionWorkload, point: Point, job: Job, workspace: Workspace) -> None:
        self.point, self._workload, self._workspace = point, workload, workspace
        self._evaluator = point.evaluator(workload, job.site.gpu)
        self._stage, self.bytes_used, self._declaration = _stage(), 0, Declaration()
        self._loaded = self._stage.load(workload.code, point, job, self._guarded)

    @property
    def declaration(self) -> Declaration:
        return self._declaration

    @property
    def has_row_per_kernel(self) -> bool:
        return self._workload.row_per_kernel

    def verify(self) -> bool:
        began = time.monotonic()
        call = self._set_up()
        self.set_up_s = time.monotonic() - began
        if not (check := call.check):
            return True
        self.lead_in()
        result = self._on_idle_gpu(call.run)
        return self._on_idle_gpu(lambda: _passes(check, result)) is True

    def reset(self) -> None:
        if self._stage.live is self:
            self.rewind()
        else:
            self._set_up()

    def run(self) -> None:
        self._on_idle_gpu(self._call.run)

    def rewind(self) -> None:
        if self._call.reset:
            self._on_idle_gpu(self._call.reset)

    def lead_in(self) -> None:
        if self._call.before:
            self._on_idle_gpu(self._call.before)

    def release(self) -> None:
        if self._stage.live is self:
            self._guarded(lambda: self._stage.clear(every_byte=True))

    @property
    def _call(self) -> Call:
        assert self._stage.live is self and self._stage.call
        return self._stage.call

    def _set_up(self) -> Call:
        stage, name = self._stage, str(self.point.curve.aperture)
        self._guarded(stage.clear)
        stage.live = self
        aperture = arrays.ApertureMemory(None if name == "device" else self._workspace.arenas[name].allocate)
        arrays.CURRENT.set(aperture)
        self._guarded(lambda: libraries.start_point(self._loaded.settings))
        is_first = not self.set_up_s
        before = libraries.allocated_bytes() if is_first else 0
        arguments = {name: self._argument(name) for name in self._workload.arguments}
        stage.call = call = self._as_call(self._on_idle_gpu(lambda: self._loaded.function(**arguments)))
        self.works_between_runs = bool(call.reset or call.before)
        for number in range(_FIRST_CALLS):
            self.lead_in()
            result = self._on_idle_gpu(call.run)
            if is_first and not number:  # While its output exists.
                self.bytes_used = max(0, libraries.allocated_bytes() - before) + aperture.bytes_lent
            del result
            self.rewind()
        if aperture.allocate and not aperture.bytes_lent and "aperture" not in arguments:
            raise OperationError(
                self.point,
                f"{self._workload.code.name} put nothing in {name} memory, so its rows would be mislabelled. "
                "Make its arrays with cachesweep.place or cachesweep.empty.",
            )
        self._declaration = Declaration(self._declared(call, "bytes_moved"), self._declared(call, "flops"))
        return call

    def _argument(self, name: str) -> object:
        value = self._evaluator.value(name)
        labelled = self._loaded.labelled.get(name, {})
        if labelled and isinstance(value, str) and value not in labelled:
            raise OperationError(self.point, f"{name}={value} is only a label, and the function was not swept with it.")
        return labelled.get(value, value)

    def _as_call(self, returned: object) -> Call:
        if isinstance(returned, Call) or callable(returned):
            return returned if isinstance(returned, Call) else Call(returned)
        raise OperationError(
            self.point,
            f"{self._workload.code.name} returned {'None' if returned is None else f'a {type(returned).__name__}'}. "
            "It has to set up, and then return the call to measure, as in `return lambda: x + y`.",
        )

    def _declared(self, call: Call, key: str) -> float | None:
        number, expression = getattr(call, key), getattr(self._workload, key)
        if number is None:
            return None if expression is None else self._evaluator.number(expression)
        if not isinstance(number, numbers.Real) or not 0 <= float(number) < math.inf:
            raise OperationError(self.point, f"{key} has to be a number from 0 up, not {number!r:.60}.")
        return float(number)

    def _on_idle_gpu(self, work: Callable[[], Any]) -> Any:
        """Calls the user's code, waiting for the GPU before and after: its streams are not ordered with ours."""
        device = self._workspace.device
        device.wait()
        result = self._guarded(work)
        device.raise_any_fault()
        return result

    def _guarded(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except (Exception, SystemExit) as error:
            code = self._workload.code
            reason = described(error, {*code.cells, *(module.path for module in code.modules.values())})
        finally:
            self._workspace.device.make_current()  # The user's code may have chosen another.
        # Outside the handler, since the exception's frames hold the point's arrays.
        raise OperationError(self.point, reason)


def _passes(check: Callable[..., object], result: object) -> bool:
    """Runs the user's check. Returning None passes, for a check that asserts."""
    required = [each for each in inspect.signature(check).parameters.values() if each.default is each.empty]
    verdict = check(result) if required else check()
    return verdict is None or bool(verdict)
