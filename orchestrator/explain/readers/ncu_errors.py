"""The errors that ncu and nvprof print, each with its cause and fix."""

import re
from typing import NamedTuple

from orchestrator.model.profile import Problem


class _Failure(NamedTuple):
    sign: str
    cause: str
    fix: str


# Root causes come before their consequences. The first match names a line.
_FAILURES = {
    # One wording of this also holds ERR_NVGPUCTRPERM. The numbers are NVPA_Status codes.
    "counters-busy": _Failure(
        r"driver resource was unavailable|already in use by another|HARDWARE_BUSY|Resource_?Unavailable|"
        r"image \(error = 20\)",
        "Another tool holds the GPU's counters: usually DCGM, or a second profiler.",
        "Stop the other profiler, or run `dcgmi profile --pause` first and `dcgmi profile --resume` after.",
    ),
    "no-permission": _Failure(
        r"ERR_NVGPUCTRPERM|INSUFFICIENT_?PRIVILEGE|does not have permission to (?:profile|access)|image \(error = 17\)",
        "The driver lets only administrators read the GPU's counters.",
        "Have an administrator load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0, or run "
        "as root. A container needs --cap-add=SYS_ADMIN. On Windows, allow access under Developer in the "
        "NVIDIA Control Panel.",
    ),
    "lock-file": _Failure(
        r"lock file|InterprocessLock",
        "ncu cannot open its lock file in TMPDIR, usually because another user's run left it there.",
        "Find the owner with `ls -l` and ask them to remove it, or set TMPDIR to a folder of your own "
        "while nobody else profiles this GPU.",
    ),
    "inaccessible-metrics": _Failure(
        r"(?:Failed|Unable) to access the following|Failed to find metric|"
        r"(?:Metric|Event) .{1,200} cannot be found",
        "This GPU does not offer these metrics: the chip lacks them, they are misspelt, or a virtual "
        "machine or MIG hides units that are shared.",
        "Leave them out. `ncu --query-metrics` lists what the GPU has.",
    ),
    "mig": _Failure(
        r"\bMIG\b",
        "The GPU is a MIG instance: ncu cannot lock its clocks, or count the units that instances share.",
        "Pass --clock-control none, and leave out the pcie__, nvlrx__ and nvltx__ metrics.",
    ),
    "mps": _Failure(
        r"\bMPS\b|UnsupportedMps",
        "The GPU runs under MPS, where counters cover every client at once.",
        "Profile on a GPU without the MPS daemon.",
    ),
    "driver-mismatch": _Failure(
        r"driver is (?:not compatible|too old)|insufficient driver|version is insufficient|stub libcuda|"
        r"InsufficientDriver|image \(error = 15\)",
        "The driver is missing, or older than this profiler needs.",
        "Use the profiler from the CUDA version that `nvidia-smi` shows, or update the driver.",
    ),
    "unsupported-gpu": _Failure(
        r"Profiling is not supported|not supported on devices with compute|ERR_NVCMPGPU|Skipping profiling|"
        r"UnsupportedGpu|image \(error = 14\)",
        "This profiler does not support this GPU. nvprof counts up to Volta; ncu 2025.3 starts at Turing.",
        "Use ncu on Turing and later, an ncu before 2025.3 on Volta, and nvprof on earlier GPUs.",
    ),
    "replay-mismatch": _Failure(
        r"Unexpected number of profiled kernels|(?:kernel|application|replay).{0,60}mismatch",
        "Application replay runs the program once a pass, and the runs launched different kernels.",
        "Make the launches repeatable (fix seeds, turn off autotuning), or relax --app-replay-match.",
    ),
    "out-of-memory": _Failure(
        r"out ?of ?memory|Failed to (?:save|allocate)|Backing up device memory",
        "Kernel replay keeps a copy of the GPU's memory, and there is little or no room for it.",
        "Pass --replay-mode application, or profile a smaller problem.",
    ),
    "launch-failed": _Failure(
        r"LaunchFailed|illegal (?:memory access|address)|launch (?:failure|timed out)",
        "The kernel faulted or was stopped while it was profiled, so its values are missing or wrong.",
        "Run the program under compute-sanitizer. If it is clean, try --replay-mode application, and "
        "check for a display watchdog that ends long kernels.",
    ),
    "program-not-found": _Failure(
        r"does not exist or is not an executable|application not found|Failed to launch",
        "The profiler could not start the program.",
        "Check its path and that it is executable. Start a script through its interpreter.",
    ),
    "may-hang": _Failure(
        r"(?!)",
        "The log ends while this kernel is profiled, so it may hang. ncu runs one kernel at a time and repeats "
        "it, so one that waits for another kernel, rank or GPU never ends.",
        "Leave it out with --kernel-name, or profile the kernels that wait for each other together with "
        "--replay-mode app-range. If it is only slow, collect fewer metrics.",
    ),
    "other": _Failure(
        r"(?!)",
        "The profiler reported an error that cachesweep has no entry for.",
        "Check that the program runs alone, then profile one kernel with one metric to narrow it down.",
    ),
    "application-failed": _Failure(
        r"application (?:returned|received)|terminated before first instrumented",
        "The program failed, by itself or because the profiler stopped it. Later kernels are missing.",
        "Deal with any error listed before this one. Otherwise run the program alone and read its output.",
    ),
    "no-kernels": _Failure(
        r"No kernels were profiled|No (?:events/metrics|ranges) were profiled",
        "No launch was measured: the filter matched nothing, the kernels ran in a child process, or an "
        "error came first.",
        "Check --kernel-name, --nvtx-include and --launch-skip, and pass --target-processes all.",
    ),
}
_SIGNS = {kind: re.compile(failure.sign, re.IGNORECASE) for kind, failure in _FAILURES.items()}
_REPORTED = re.compile(r"==(?:(ERROR|WARNING)==|(?:\d+==|={6}) (Error|Warning):)[ \t]*([^\r\n]*)")
_UNMARKED = re.compile(
    r"(?:ERR_NVGPUCTRPERM|Profiling failed because a driver|Failed to (?:create|get) counter availability)[^\r\n]*|"
    r"No kernels were profiled\."
)
_PROFILING = re.compile(r'==PROF== (Profiling "[^\n]+?"[^\n:]*)')
_PROFILED = re.compile(r"100%|\d pass|==PROF== (?:Disconnected|Report)|Section: ")
# ncu adds these to whatever went wrong.
_FOLLOW_UP = re.compile(
    r"An error (?:occurred while trying|was reported by the driver)|Failed to (?:profile|prepare)|"
    r"Unknown Error|CUDA profiling error|Please |For more information"
)
_METRIC_LIST = re.compile(r"to access the following \d+ metrics?: ?([\w.:, ]+)|Failed to find metric (?:regex:)?(\S+)")


def problem_of(kind: str, message: str) -> Problem:
    """A known kind of profiler error with its cause and fix. `message` is what the profiler said."""
    failure = _FAILURES[kind]
    return Problem(kind, message, failure.cause, failure.fix)


def errors_in_log(text: str) -> list[Problem]:
    """The errors in a profiler's output, root causes first."""
    kinds: dict[str, str] = {}
    for ncu_level, nvprof_level, line in _REPORTED.findall(text):
        message = line.strip()
        kind = _kind_of(message)
        is_error = (ncu_level or nvprof_level).lower() == "error"
        if message and (is_error or kind not in ("other", "out-of-memory")):
            kinds[message] = kind
    if not kinds:
        kinds = {message.strip(): _kind_of(message) for message in _UNMARKED.findall(text)}
    specific = {said: kind for said, kind in kinds.items() if kind != "other" or not _FOLLOW_UP.match(said)}
    if set(specific.values()) - {"application-failed", "no-kernels"}:
        kinds = specific
    order = list(_FAILURES)
    return sorted((problem_of(kind, said) for said, kind in kinds.items()), key=lambda p: order.index(p.kind))


def unfinished_kernels(log: str, errors: list[Problem], *, has_results: bool) -> list[Problem]:
    """The kernels that a log starts and never ends, unless an error says why."""
    if any(error.kind not in ("application-failed", "no-kernels") for error in errors):
        return []
    pieces = _PROFILING.split(log)
    started = list(zip(pieces[1::2], pieces[2::2], strict=True))
    # Application replay marks no kernel's end, and processes that ended well may have mixed their lines.
    if has_results or "Application replay pass" in log:
        started = started[-1:]
    unfinished = dict.fromkeys(said for said, after in started if not _PROFILED.search(after))
    return [problem_of("may-hang", said) for said in unfinished]


def _kind_of(message: str) -> str:
    if message.startswith("Failed to profile"):  # It quotes a kernel's name, which may hold any word.
        return "other"
    return next((kind for kind, sign in _SIGNS.items() if sign.search(message)), "other")


def inaccessible_metrics(text: str) -> list[str]:
    """The metrics that ncu said it could not find or reach, as it spelt them."""
    names: list[str] = []
    for listed, single in _METRIC_LIST.findall(text):
        # A name that was not found comes as a pattern: ^name\.(sum|min|max|avg)$
        plain = re.sub(r"\\?\.\(.*|[\^$\\'\"]", "", single)
        names += listed.split(". ")[0].split(",") if listed else [plain]
    return list(dict.fromkeys(filter(None, (name.strip(" .") for name in names))))
