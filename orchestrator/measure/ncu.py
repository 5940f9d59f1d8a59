"""Runs a program under ncu and reads what it found."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from orchestrator.explain.readers.ncu_errors import errors_in_log, inaccessible_metrics, problem_of
from orchestrator.model.base import digest
from orchestrator.model.operation import Command
from orchestrator.model.outcome import Counters
from orchestrator.model.profile import Kernel, Problem
from orchestrator.model.sweep import ProfilerSettings

_POLL_S = 0.05
_OUTPUT_TAIL = 1500
_TOOLKIT_BIN = "/usr/local/cuda/bin"
_OLDEST = "2023.1"  # The first with --config-file, without which a user's own defaults would change the counts.
_CAN_DISABLE_SUFFIXES = "2024.1"  # Older ones add .avg, .min and .max, which only makes the report larger.


class ProfilerError(Exception):
    """CUPTI or ncu could not count. `problem` has the cause and the fix."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(f"{problem.cause} {problem.fix}".strip())
        self.problem = problem


@dataclass(frozen=True)
class NcuRun:
    """What one ncu process is to do. `replay_mode` and `cache_control` are the values of its options."""

    command: Command
    metrics: Sequence[str]
    replay_mode: str
    cache_control: str


@dataclass(frozen=True)
class NcuResult:
    """The kernels that ncu profiled, and the bytes of its .ncu-rep."""

    kernels: list[Kernel]
    report: bytes

    @property
    def passes(self) -> int | None:
        """How many passes ncu needed for the first kernel, if it says."""
        return int(passes) if (passes := counters_of(self.kernels[0], [PASSES])[PASSES]) else None


PASSES = "profiler__replayer_passes"


def find_ncu(settings: ProfilerSettings) -> str | None:
    """The path of ncu. None where there is none that is new enough; `missing_ncu` then says why."""
    path = _installed(settings)
    return path if path and not _is_before(path, _OLDEST) else None


def missing_ncu(settings: ProfilerSettings) -> Problem:
    """Why `find_ncu` found none, and what to install."""
    if path := _installed(settings):
        cause = f"ncu {ncu_version(path)} at {path} is too old."
    else:
        cause = f"ncu was not found as '{settings.ncu_path}'."
    return Problem("no-ncu", cause, cause, f"Install Nsight Compute {_OLDEST} or later, or set profiler.ncu_path.")


@cache
def ncu_version(path: str) -> str | None:
    """An ncu's release, such as 2025.3.1, or None where it does not say."""
    try:
        output = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    return match[1] if (match := re.search(r"Version (\d+\.\d+\.\d+)", output)) else None


def _installed(settings: ProfilerSettings) -> str | None:
    return shutil.which(settings.ncu_path) or shutil.which(settings.ncu_path, path=_TOOLKIT_BIN)


def _is_before(path: str, release: str) -> bool:
    """Whether an ncu is older than `release`. One that gives no version, such as a site's wrapper, is not."""
    return [*map(int, (ncu_version(path) or release).split("."))] < [*map(int, release.split("."))]


def report_name(point_id: str) -> str:
    """The file name under which a sweep keeps a point's ncu report."""
    return f"{digest(point_id)}.ncu-rep"


def counters_of(kernel: Kernel, metrics: Sequence[str]) -> Counters:
    """A profiled kernel's values of `metrics`, with None for any that is missing or not a number."""
    values = ((name, kernel.metrics.get(name)) for name in metrics)
    return {name: value if isinstance(value, int | float) else None for name, value in values}


def command_line(ncu: str, run: NcuRun, settings: ProfilerSettings, folder: Path) -> list[str]:
    """The ncu command for a run. It ignores the user's ncu defaults, and writes its log and report to `folder`."""
    options = {
        "config-file": "off",
        "clock-control": settings.clock_control,
        "cache-control": run.cache_control,
        "replay-mode": run.replay_mode,
        "target-processes": "all",
        "metrics": ",".join((*run.metrics, PASSES)),
        "apply-rules": "off",
        "log-file": str(folder / "ncu.log"),
        "export": str(folder / "report.ncu-rep"),
    }
    if run.replay_mode == "application":
        options["app-replay-buffer"] = "memory"
    pairs = [word for name, value in options.items() for word in (f"--{name}", value)]
    suffixes = [] if _is_before(ncu, _CAN_DISABLE_SUFFIXES) else ["--disable-extra-suffixes"]
    return [ncu, *pairs, *suffixes, "--force-overwrite", *run.command.filters, *run.command.argv]


def run_ncu(run: NcuRun, settings: ProfilerSettings, folder: Path, on_poll: Callable[[], None]) -> NcuResult:
    """Profiles a command and reads the report, calling `on_poll` while it waits. Raises ProfilerError.

    Counters that this GPU may not read are left out, so that they do not cost the others.
    """
    ncu = find_ncu(settings)
    if not ncu:
        raise ProfilerError(missing_ncu(settings))
    log, report, output = folder / "ncu.log", folder / "report.ncu-rep", folder / "output.txt"
    for stale in (log, report):
        stale.unlink(missing_ok=True)
    status = _execute(command_line(ncu, run, settings, folder), output, on_poll, run.command)
    log_text = _shown(log, run.command) if log.exists() else ""
    said = _shown(output, run.command)[-_OUTPUT_TAIL:].strip()
    if status is None:
        raise ProfilerError(_timed_out(run.command, log_text))
    refused = set(inaccessible_metrics(log_text))
    readable = [name for name in run.metrics if not {name, name.partition(".")[0]} & refused]
    if 0 < len(readable) < len(run.metrics):
        return run_ncu(replace(run, metrics=readable), settings, folder, on_poll)
    problems = errors_in_log(log_text or said)
    # Not on a mere warning, such as the one about MIG.
    if "==ERROR==" in log_text or status or not report.exists():
        kind = "application-failed" if status else "no-kernels"
        problem = problems[0] if problems else problem_of(kind, f"exit status {status}")
        details = f"\nncu said: {problem.message}" + (f"\nThe program's last output:\n{said}" if said else "")
        raise ProfilerError(replace(problem, fix=problem.fix + details))
    return NcuResult(_read_report(ncu, report, on_poll), report.read_bytes())


def _shown(file: Path, command: Command) -> str:
    """A file's text with secrets replaced by their variables' names, since it ends up in the results."""
    text = file.read_text(errors="replace")
    for secret, name in command.secrets.items():
        text = text.replace(secret, name)
    return text


def _read_report(ncu: str, report: Path, on_poll: Callable[[], None]) -> list[Kernel]:
    """Reads a report through the ncu that wrote it, since a library's reader may be older than the format.

    It is a second run because ncu names no kernel in its log while it prints CSV.
    """
    from orchestrator.explain.readers.files import UnreadableFileError
    from orchestrator.explain.readers.profiles import read_profile

    table = report.with_suffix(".csv")
    options = ["--config-file", "off", "--csv", "--page", "details", "--print-units", "base"]
    _execute([ncu, *options, "--import", str(report)], table, on_poll)
    try:
        kernels, why = read_profile(table).kernels, "it holds no kernel"
    except UnreadableFileError as error:
        kernels, why = [], error.why
    if not kernels:
        cause = f"ncu's export of its report cannot be read: {why}"
        raise ProfilerError(Problem("unreadable-export", cause, cause, "Try another version of ncu."))
    return kernels


def _execute(argv: list[str], output: Path, on_poll: Callable[[], None], command: Command | None = None) -> int | None:
    """The exit status, or None past the time limit."""
    command = command or Command(argv)
    # TMPDIR stays as it is: ncu's lock lives there, and every worker must see the same one.
    env = os.environ | dict(command.env) | {"LC_ALL": "C"}
    deadline = time.monotonic() + (command.time_limit_s or float("inf"))
    with output.open("wb") as sink:
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, env=env, cwd=command.cwd)
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_S)
        on_poll()
    _kill_tree(process.pid)
    process.wait()
    return None


def _kill_tree(pid: int) -> None:
    import psutil

    root = psutil.Process(pid)
    for process in (*root.children(recursive=True), root):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _timed_out(command: Command, log: str) -> Problem:
    kernels = re.findall(r'Profiling "([^"\n]+)"', log)
    last = f"The last kernel was {kernels[-1]}." if kernels else "ncu had named no kernel."
    cause = f"The program was ended at its time limit of {command.time_limit_s:g} s. {last}"
    fix = "Raise time_limit_s or narrow the kernel filter. Kernels that wait for each other hang under ncu."
    return Problem("timed-out", cause, cause, fix)
