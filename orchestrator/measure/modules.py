"""The code that this process has loaded onto the GPU, whoever loaded it, from CUPTI's callbacks.

A trace names a kernel only by its symbol, which all variants of one kernel share. So this also follows the handles:
from a cubin to its module, its functions, and the graphs that captured them.

The driver holds a lock while it reports a module. A callback that waits there for the GIL deadlocks with any thread
that holds the GIL and calls CUDA, so all of this stops for good once a second thread takes up a context.
"""

import contextlib
import ctypes
import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache, partial
from typing import Any

from orchestrator.gpu.machine_code import Cubin
from orchestrator.measure.cupti_api import CuptiError, call_plain

Function = tuple[str, Cubin]  # A symbol, and the cubin that it was taken from.

# The numbers of cupti_callbacks.h and cupti_driver_cbid.h. Most calls have several, for their versions.
DRIVER, RESOURCE = 1, 3
MODULE_LOADED = 6
LOAD_MODULE, GET_FUNCTION = (18, 19, 20, 21), (23,)
LAUNCH, LAUNCH_EX, LAUNCH_GRAPH = (307, 442, 477, 478), (652, 653), (514, 515)
BEGIN_CAPTURE, END_CAPTURE = (495, 496, 539, 540, 720, 721), (497, 498)
INSTANTIATE, UPDATE_GRAPH = (513, 578, 643, 656, 657), (538, 561, 586, 692, 696, 714)
TAKE_CONTEXT = (303, 323, 386)
_LAUNCHES = (*LAUNCH, *LAUNCH_EX, *LAUNCH_GRAPH)
# CUDA loads a library's modules as they are used, unless CUDA_MODULE_LOADING=EAGER has it load gigabytes.
_MOST_LIBRARY_BYTES = 2**27
_MOST_OWN_MODULE_BYTES = 2**24
_DRAIN_S = 0.05

_Callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint32, c_void_p)


class ModuleData(ctypes.Structure):
    """CUpti_ModuleResourceData."""

    _fields_ = (("id", c_uint32), ("size", c_size_t), ("cubin", c_void_p))


class ResourceData(ctypes.Structure):
    """CUpti_ResourceData."""

    _fields_ = (("context", c_void_p), ("stream", c_void_p), ("module", POINTER(ModuleData)))


class CallData(ctypes.Structure):
    """The start of CUpti_CallbackData. The arguments that we read are all pointers."""

    _fields_ = (("is_exit", c_int), ("name", c_char_p), ("arguments", POINTER(c_void_p)), ("status", POINTER(c_int)))


class LoadedModules:
    """The cubins that this process has loaded. CUPTI takes one subscriber a process, so use `loaded_modules`."""

    def __init__(self) -> None:
        self._thread, self._has_stopped = threading.get_ident(), False
        self._copying = threading.Lock()
        self._loading: list[Cubin | None] | None = None  # What arrives inside a cuModuleLoad.
        self._library_bytes = 0
        self._new: list[Cubin] = []
        # Unloaded modules stay, since a kernel that was timed may have come from one.
        self._by_symbol: dict[str, list[Cubin]] = defaultdict(list)
        self._modules: dict[int, Cubin | None] = {}
        self._functions: dict[int, Function | None] = {}
        self._graphs: dict[int, list[Function]] = {}
        self._logs: dict[object, list[Function]] = {}  # The launches so far, for each watcher and capturing stream.
        on_exit: dict[tuple[int, ...], Callable[[Any], object]] = {
            LOAD_MODULE: self._name_module,
            GET_FUNCTION: self._name_function,
            LAUNCH: partial(self._log_launch, 0),
            LAUNCH_EX: partial(self._log_launch, 1),
            LAUNCH_GRAPH: lambda arguments: self._log(self._graphs.get(arguments[0], [])),
            BEGIN_CAPTURE: lambda arguments: self._open_log(arguments[0]),
            END_CAPTURE: self._name_capture,
            INSTANTIATE: self._name_instance,
            UPDATE_GRAPH: lambda arguments: self._graphs.pop(arguments[0], None),
        }
        self._on_exit = {call: handler for calls, handler in on_exit.items() for call in calls}
        self._subscriber, self._callback = c_void_p(), _Callback(self._on_callback)
        call_plain("Subscribe", ctypes.pointer(self._subscriber), self._callback, None)
        self._enable(True, RESOURCE, [MODULE_LOADED])
        self._enable(True, DRIVER, {*self._on_exit, *TAKE_CONTEXT} - {*_LAUNCHES})

    def cubins_with(self, symbol: str) -> list[Cubin]:
        """Every cubin ever loaded with a kernel of this name. Empty where some may have been missed."""
        while self._new:
            cubin = self._new.pop()
            for each in cubin.symbols:
                self._by_symbol[each].append(cubin)
        return [] if self._has_stopped else self._by_symbol.get(symbol, [])

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[Function]]:
        """Gives a list that collects each launch whose module is known. Launches are slower meanwhile."""
        try:
            yield self._open_log(self)
        finally:
            self._close_log(self)

    def _enable(self, is_on: bool, domain: int, calls: Iterable[int]) -> None:
        for call in calls:  # An older CUPTI refuses the newer calls.
            call_plain(
                "EnableCallback", int(is_on and not self._has_stopped), self._subscriber, domain, call, may_fail=True
            )

    def _on_callback(self, _user: int, domain: int, call: int, address: int) -> None:
        if threading.get_ident() != self._thread:
            self._stop()
        elif domain == RESOURCE and call == MODULE_LOADED:
            # A collection could run a destructor that calls the driver, from inside the driver.
            collects = gc.isenabled()
            gc.disable()
            try:
                with self._copying:
                    self._keep(ResourceData.from_address(address).module.contents)
            finally:
                if collects:
                    gc.enable()
        elif domain == DRIVER and call in self._on_exit:
            data = CallData.from_address(address)
            if data.is_exit and not data.status[0]:
                self._on_exit[call](data.arguments)
            elif data.is_exit and call in END_CAPTURE:
                self._close_log(data.arguments[0])
            if call in LOAD_MODULE:
                self._loading = None if data.is_exit else []

    def _stop(self) -> None:
        self._has_stopped = True
        call_plain("EnableAllDomains", 0, self._subscriber, may_fail=True)
        # Without the GIL, so that a callback already on its way ends before this thread goes into the driver.
        time.sleep(_DRAIN_S)
        with self._copying:
            pass

    def _keep(self, module: ModuleData) -> None:
        """Copies a cubin, which CUPTI lends only for the callback. Past the size limits it keeps only the symbols."""
        loading, cubin = self._loading, None
        is_own = loading is not None and module.size <= _MOST_OWN_MODULE_BYTES
        fits = not is_own and self._library_bytes + module.size <= _MOST_LIBRARY_BYTES
        self._library_bytes += module.size if fits else 0
        if module.cubin:
            image = memoryview((ctypes.c_char * module.size).from_address(module.cubin)).cast("B")
            with contextlib.suppress(ValueError):
                self._new.append(cubin := Cubin(image, keeps_code=is_own or fits))
        if loading is not None:
            loading.append(cubin)

    def _name_module(self, arguments: Any) -> None:
        cubins = self._loading or []
        self._modules[_handle_at(arguments[0])] = cubins[0] if len(cubins) == 1 else None

    def _name_function(self, arguments: Any) -> None:
        cubin, symbol = self._modules.get(arguments[1]), ctypes.string_at(arguments[2]).decode(errors="replace")
        self._functions[_handle_at(arguments[0])] = (symbol, cubin) if cubin else None

    def _name_capture(self, arguments: Any) -> None:
        launches = self._close_log(arguments[0])
        if arguments[1]:
            self._graphs[_handle_at(arguments[1])] = launches

    def _name_instance(self, arguments: Any) -> None:
        self._graphs[_handle_at(arguments[0])] = self._graphs.pop(arguments[1], [])

    def _log_launch(self, place: int, arguments: Any) -> None:
        if function := self._functions.get(arguments[place]):
            self._log([function])

    def _log(self, functions: list[Function]) -> None:
        for log in list(self._logs.values()):
            log += functions

    def _open_log(self, owner: object) -> list[Function]:
        self._logs[owner] = []
        self._enable(True, DRIVER, _LAUNCHES)
        return self._logs[owner]

    def _close_log(self, owner: object) -> list[Function]:
        log = self._logs.pop(owner, [])
        self._enable(bool(self._logs), DRIVER, _LAUNCHES)
        return log


@cache
def loaded_modules() -> LoadedModules | None:
    """This process's one LoadedModules. None where CUPTI is denied, or another tool has subscribed."""
    try:
        return LoadedModules()
    except CuptiError:
        return None


def _handle_at(address: int) -> int:
    return c_size_t.from_address(address).value
