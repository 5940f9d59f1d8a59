"""Times operations by the GPU's timestamps, with nothing subtracted, and finds the state that each settles into.

Each operation asks for rounds of runs until it has enough. Several take turns, so that the rounds of
one are apart in time, and so that the trace is read once for all of them.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from statistics import median_low
from typing import NamedTuple

from orchestrator.gpu.symbols import kernel_name
from orchestrator.measure.cache_state import CacheState
from orchestrator.measure.clocks import Clock
from orchestrator.measure.sampling import centre, is_drifting, sampling_error, summarise
from orchestrator.measure.trace import TracedKernel, TraceError, busy_ns
from orchestrator.model.operation import Latency
from orchestrator.model.outcome import CacheStateName, LaunchedKernel, Timing
from orchestrator.model.sweep import TimingSettings
from orchestrator.worker.protocol import Heartbeat

# Cold runs scatter more than warm ones, and by more than a few samples in a row show.
_COLD_ROUND, _LEAST_COLD_ROUNDS = 8, 2
_MOST_ROUND = 64
# Between these multiples of L2, hit rates go on changing long after the time seems flat.
_NEAR_L2 = (0.7, 1.2)
_NEAR_L2_PRIMING_NS = 1e6
# The first short runs after a flush can land on other SMs than later ones, and so in the other half of L2.
_SHORT_RUN_NS, _SHORT_RUN_PRIMING = 20_000, 4
_MOST_PRIMING = 512
# Other pages, and other places in a page, which map to other slices of L2.
_RELOCATIONS = tuple(4096 * pages for pages in (577, 1217, 1873))
_RELOCATED_NS, _MOST_RELOCATED_RUNS = 100_000, 5
_NO_LAUNCH = "The call launched nothing on the GPU. Are its arrays there, and does it do its work when it is called?"
_SOMETIMES_NO_LAUNCH = "The call launches GPU work only some of the times that it is called. Give it a reset."


@dataclass(frozen=True)
class Timed:
    """An operation that has been timed, with the cache state that it settled into."""

    state: CacheState  # With the priming that the counters must have too.
    cache_state: CacheStateName
    timing: Timing
    kernel_timings: list[Timing | None]  # Where each kernel is to get a row. Events cannot tell them apart.
    launches: list[TracedKernel]  # Of a typical run.

    @cached_property
    def launched(self) -> tuple[LaunchedKernel, ...]:
        """The different kernels of a typical run, with each one's launches and share of the time."""
        times: dict[str, list[int]] = {}
        for each in self.launches:
            times.setdefault(each.name, []).append(each.end_ns - each.start_ns)
        total = sum(map(sum, times.values()))
        return tuple(
            LaunchedKernel(
                name=kernel_name(symbol), symbol=symbol, launches=len(own), time_share=round(sum(own) / total, 3)
            )
            for symbol, own in times.items()
            if symbol  # Events name no kernel.
        )


class _Series(NamedTuple):
    """Runs in a row, after the state is established once."""

    state: CacheState
    runs: int


class _Run(NamedTuple):
    ns: float
    kernels: list[TracedKernel]
    latency: Latency | None


@dataclass
class _Spent:
    ms: float = 0


_Rounds = Generator[list[_Series], list[list[_Run]], Timed]


@dataclass
class _Turn:
    rounds: _Rounds
    spent: _Spent
    wanted: list[_Series]
    latencies: list[list[Latency | None]] = field(default_factory=list)


def time_all(states: Sequence[CacheState], settings: TimingSettings, clock: Clock, started: Heartbeat) -> list[Timed]:
    """Times each state until its noise or its budget is reached. Raises TraceError where launches lack times."""
    turns = {}
    for place, state in enumerate(states):
        spent = _Spent()
        rounds = (_cold_rounds if state.is_cold else _warm_rounds)(state, settings, spent)
        turns[place] = _Turn(rounds, spent, next(rounds))
    done: dict[int, Timed] = {}
    while turns:
        with clock.recording(with_transfers=states[0].operation.runs_python) as recorded:
            for place, turn in turns.items():
                started(states[place].operation.point.id)
                turn.latencies = [_launch(series, clock) for series in turn.wanted]
        if states[0].operation.runs_python and recorded and not all(recorded):
            raise TraceError(_NO_LAUNCH if not any(recorded) else _SOMETIMES_NO_LAUNCH)
        runs = _checked(recorded, sum(series.runs for turn in turns.values() for series in turn.wanted))
        for place, turn in list(turns.items()):
            answer = [
                [_Run(busy_ns(run), run, own) for run, own in zip(islice(runs, len(series)), series, strict=True)]
                for series in turn.latencies
            ]
            turn.spent.ms += sum(map(_gpu_ms, turn.wanted, answer))
            try:
                turn.wanted = turn.rounds.send(answer)
            except StopIteration as finished:
                done[place] = finished.value
                del turns[place]
    return [done[place] for place in range(len(states))]


def _launch(series: _Series, clock: Clock) -> list[Latency | None]:
    state, latencies = series.state, []
    device, operation = state.workspace.device, state.operation
    # DRAM stalls at a fixed period, and long runs at a fixed pace can meet a stall every time or never.
    varies_pace = state.is_cold and operation.bytes_used > device.l2_bytes / 2
    for number in range(series.runs):
        if number and varies_pace:
            device.pause()
        state.restore() if number else state.establish()
        clock.time(operation)
        latencies.append(operation.read_latency())
    clock.end_series()
    return latencies


def _gpu_ms(series: _Series, runs: list[_Run]) -> float:
    """The GPU time that a series took, with the flushes between its runs and the priming before them."""
    return (runs[-1].kernels[-1].end_ns - runs[0].kernels[0].start_ns + series.state.priming * runs[0].ns) / 1e6


def _checked(runs: list[list[TracedKernel]], launched: int) -> Iterator[list[TracedKernel]]:
    whole = sum(bool(run) and all(0 < each.start_ns < each.end_ns for each in run) for run in runs)
    if not whole == len(runs) == launched:
        raise TraceError(f"CUPTI gave timestamps for {whole:,} of {launched:,} launches. Is nsys or another tracer on?")
    return iter(runs)


def _cold_rounds(state: CacheState, settings: TimingSettings, spent: _Spent) -> _Rounds:
    # Python takes no turns with others, so its rounds could not be apart.
    first_round = _COLD_ROUND * (_LEAST_COLD_ROUNDS if state.operation.runs_python else 1)
    (runs,) = yield [_Series(state, max(settings.min_samples, first_round))]
    while more := _more_runs(runs, settings, spent, _LEAST_COLD_ROUNDS * _COLD_ROUND):
        runs += (yield [_Series(state, min(more, max(_COLD_ROUND, len(runs) // 4)))])[0]
    return _timed(state, "flushed", runs)


def _warm_rounds(state: CacheState, settings: TimingSettings, spent: _Spent) -> _Rounds:
    is_settled = True
    while True:
        # A second look is longer, so that scatter is not taken for drift twice.
        (runs,) = yield [_Series(state, settings.min_samples * (1 if is_settled else 2))]
        times = [run.ns for run in runs]
        is_settled, priming = not is_drifting(times), _least_priming(state, centre(times))
        if not is_settled:
            priming = max(priming, 2, 4 * state.priming)
        is_affordable = not state.priming or priming * centre(times) <= 1e6 * settings.budget_ms
        if (
            priming <= state.priming
            or (is_settled and 2 * state.priming >= priming)
            or priming > _MOST_PRIMING
            or not is_affordable
        ):
            break
        state = replace(state, priming=priming)
    while more := _more_runs(runs, settings, spent):
        runs += (yield [_Series(state, more)])[0]
    count = min(math.ceil(_RELOCATED_NS / 2 / centre(times)), _MOST_RELOCATED_RUNS)
    moved = [_Series(each, count) for each in map(state.relocated, _RELOCATIONS) if each]
    elsewhere = (yield moved) if moved else []
    return _timed(state, "settled" if is_settled else "unsettled", runs, elsewhere)


def _least_priming(state: CacheState, run_ns: float) -> int:
    low, high = (share * state.workspace.device.l2_bytes for share in _NEAR_L2)
    if not low <= state.operation.bytes_used <= high:
        return _SHORT_RUN_PRIMING if run_ns < _SHORT_RUN_NS else 0
    return min(1 << max(0, round(math.log2(_NEAR_L2_PRIMING_NS / run_ns))), _MOST_PRIMING)


def _more_runs(runs: Sequence[_Run], settings: TimingSettings, spent: _Spent, least: int = 0) -> int:
    if len(runs) >= least and 100 * sampling_error([run.ns for run in runs]) <= settings.noise_pct:
        return 0
    affordable = int((settings.budget_ms - spent.ms) * len(runs) / max(spent.ms, 1e-6))
    return max(0, min(len(runs), affordable, _MOST_ROUND))


def _timed(state: CacheState, name: CacheStateName, runs: list[_Run], elsewhere: Sequence[list[_Run]] = ()) -> Timed:
    def summary(kernel: int | None) -> Timing:
        def ns(run: _Run) -> float:
            return run.ns if kernel is None else busy_ns(run.kernels[kernel : kernel + 1])

        timing = summarise([ns(run) for run in runs], [median_low(map(ns, series)) for series in elsewhere])
        return timing.model_copy(update={"priming_launches": None if state.is_cold else state.priming})

    timing = summary(None)
    if latencies := [run.latency for run in runs if run.latency]:
        cycles, ns = zip(*latencies, strict=True)
        own = {"latency_cycles": centre(cycles), "latency_ns": centre(ns), "samples_cycles": cycles}
        timing = timing.model_copy(update=own)
    typical = sorted(runs, key=lambda run: run.ns)[len(runs) // 2].kernels
    rows = len(state.operation.kernel_rows or typical) if state.operation.has_row_per_kernel else 0
    names = [each.name for each in typical]
    has_each = rows == len(names) and all([each.name for each in run.kernels] == names for run in runs)
    return Timed(state, name, timing, [summary(kernel) if has_each else None for kernel in range(rows)], typical)
