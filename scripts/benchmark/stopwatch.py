"""Times whole processes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
# From a small process of its own, since a child's peak memory starts at its parent's.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Timed:
    seconds: float
    cwd: Path

    @property
    def sweep(self) -> Path:
        return next(self.cwd.glob("sweeps/*/journal.jsonl")).parent


def timed(label: str, argv: Sequence[object], scratch: Path, env: Mapping[str, str] | None = None) -> Timed:
    """In an empty folder, so with a new MLflow store. Memory is the peak of its largest process."""
    cwd = Path(tempfile.mkdtemp(dir=scratch))
    env = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"} | dict(env or {})
    with (cwd / "output").open("w") as output:
        command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, argv)]
        done = subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=output)
    status, seconds, peak_kib = map(float, done.stdout.split())
    if status:
        sys.exit(f"{label} failed:\n{(cwd / 'output').read_text()[-3000:]}")
    print(f"{label:<58}{seconds:8.2f} s {peak_kib / 1024:7.0f} MiB", flush=True)
    return Timed(seconds, cwd)


def ours(label: str, arguments: Sequence[object], scratch: Path, env: Mapping[str, str] | None = None) -> Timed:
    return timed(label, ["-m", "orchestrator.cli", *arguments], scratch, env)


def report(label: str, value: str) -> None:
    print(f"  -> {label}: {value}", flush=True)
