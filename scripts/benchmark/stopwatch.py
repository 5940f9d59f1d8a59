"""Times whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTS = HERE.parents[1] / "tests"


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
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    env = os.environ | {"PYTHONPATH": path, "MLFLOW_DISABLE_TELEMETRY": "true"} | dict(env or {})
    with (cwd / "output").open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, argv)], cwd=cwd, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{label} failed:\n{(cwd / 'output').read_text()[-3000:]}")
    print(f"{label:<58}{seconds:8.2f} s {usage.ru_maxrss / 1024:7.0f} MiB", flush=True)
    return Timed(seconds, cwd)


def ours(label: str, arguments: Sequence[object], scratch: Path, env: Mapping[str, str] | None = None) -> Timed:
    return timed(label, ["-m", "orchestrator.cli", *arguments], scratch, env)


def report(label: str, value: str) -> None:
    print(f"  -> {label}: {value}", flush=True)
