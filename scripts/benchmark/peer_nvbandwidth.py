"""nvbandwidth's ten figures of one GPU, beside ours. It needs `nvbandwidth` on PATH."""

import re
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from stopwatch import ours, report, timed

import cachesweep

# Its test, and our aperture, engine, direction and column.
TESTS = {
    "host_to_device_memcpy_ce": ("sysmem", "copy", "read", "bandwidth_gbps"),
    "device_to_host_memcpy_ce": ("sysmem", "copy", "write", "bandwidth_gbps"),
    "host_to_device_bidirectional_memcpy_ce": ("sysmem", "copy", "both", "read_gbps"),
    "device_to_host_bidirectional_memcpy_ce": ("sysmem", "copy", "both", "write_gbps"),
    "host_to_device_memcpy_sm": ("sysmem", "sm", "read", "bandwidth_gbps"),
    "device_to_host_memcpy_sm": ("sysmem", "sm", "write", "bandwidth_gbps"),
    "host_to_device_bidirectional_memcpy_sm": ("sysmem", "sm", "both", "read_gbps"),
    "device_to_host_bidirectional_memcpy_sm": ("sysmem", "sm", "both", "write_gbps"),
    "device_local_copy": ("device", "copy", "read", "bandwidth_gbps"),
}
# There it copies each element 16 times in a row, which the host's caches make faster than one pass.
REPEATED = ("sysmem", "sm", "both")
LATENCY = "host_device_latency_sm"


def against_nvbandwidth(scratch: Path) -> None:
    if not (program := shutil.which("nvbandwidth")):
        sys.exit("This suite needs nvbandwidth on PATH, and one visible GPU.")
    points = [("transfer", "512MiB", *setting, "1") for setting in dict.fromkeys(each[:3] for each in TESTS.values())]
    points += [("transfer", "32MiB", *REPEATED, "16"), ("chase", "2MiB", "sysmem", "sm", "read", "1")]
    axes = ("workload", "footprint", "aperture", "engine", "direction", "repeats")
    grid = [f"grid.{axis}=[{','.join(values)}]" for axis, values in zip(axes, zip(*points, strict=True), strict=True)]
    arguments = ["run", "cluster=local", "profiler=none", "grid.load=cg", *grid, f"grid.zip=[{','.join(axes)}]"]
    ours("cachesweep, filling its caches", arguments, scratch)
    # In turns, since a shared host's rates drift.
    peer = ["-c", f"import os; os.execv({program!r}, ['nvbandwidth'])"]
    turns = [(timed("nvbandwidth", peer, scratch), ours("cachesweep", arguments, scratch)) for _ in range(3)]
    theirs, runs = zip(*turns, strict=True)
    figures = defaultdict(list)
    for run in theirs:
        for test, figure in re.findall(r"^SUM (\w+) ([\d.]+)", (run.cwd / "output").read_text(), re.MULTILINE):
            figures[test].append(float(figure))
    their_seconds, own_seconds = (median(run.seconds for run in each) for each in (theirs, runs))
    report("faster, by the medians of three", f"{their_seconds / own_seconds:.1f}x")
    results = [cachesweep.load(run.sweep) for run in runs]
    for test, (aperture, engine, direction, column) in TESTS.items():
        setting = f"aperture == '{aperture}' and engine == '{engine}' and direction == '{direction}'"
        for repeats in (16, 1) if (aperture, engine, direction) == REPEATED else (1,):
            own = [rows.query(f"{setting} and repeats == {repeats}")[column].item() for rows in results]
            _compare(f"{test}, repeats={repeats}", figures[test], own)
    _compare(LATENCY, figures[LATENCY], [rows.latency_ns.max() for rows in results])


def _compare(test: str, theirs: list[float], own: list[float]) -> None:
    first, second = (f"{median(each):,.1f} ({min(each):,.1f} to {max(each):,.1f})" for each in (theirs, own))
    report(test, f"{first}; ours {second}, {median(own) / median(theirs) - 1:+.1%}")
