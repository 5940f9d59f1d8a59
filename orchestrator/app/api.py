"""`run` and `load` for programs and notebooks."""

import json
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.model.finding import Finding
from orchestrator.store.folder import SweepFolder

if TYPE_CHECKING:
    import pandas as pd

_ERROR_PREFIX = "cachesweep: "


@dataclass(frozen=True)
class SweepResult:
    path: Path
    report: Path
    mlflow_link: str | None  # None where tracking is off, or its store could not be reached.
    owed: int  # Points left for `cachesweep resume`.
    findings: list[Finding] = field(repr=False)
    results: "pd.DataFrame" = field(repr=False)


def run(*overrides: str, config_dir: str | PathLike[str] | None = None, quiet: bool = False) -> SweepResult:
    """Runs `cachesweep run OVERRIDES`. A failed point is a row of the results; bad input raises InputError.

    It runs in a process of its own, so the caller's Ray, MLflow and CUDA are left as they were.
    """
    with tempfile.TemporaryDirectory() as scratch:
        path_file = Path(scratch, "path")
        options = [f"--path-file={path_file}", *([f"--config-dir={Path(config_dir)}"] if config_dir else [])]
        status, output = _call(
            [sys.executable, "-P", "-u", "-m", "orchestrator.cli", "run", "--overrides-on-stdin", *options],
            overrides,
            quiet,
        )
        folder = SweepFolder(Path(path_file.read_text(encoding="utf-8"))) if path_file.exists() else None
    if not folder or not folder.report.exists():
        error = InputError if status == InputError.exit_status else CachesweepError
        raise error(output.rpartition(_ERROR_PREFIX)[2].strip())

    from orchestrator.findings.summary import findings_of
    from orchestrator.store.results import read_record
    from orchestrator.tracking.uploader import Upload

    record, upload = read_record(folder), Upload.of(folder)
    link = upload.link if upload else None
    return SweepResult(folder.path, folder.report, link, record.remaining or 0, findings_of(record), record.results)


def load(sweep: str | PathLike[str]) -> "pd.DataFrame":
    """A sweep's results, from its folder or its id. It also reads one that is running or was cut off."""
    from orchestrator.store.results import read_record

    return read_record(SweepFolder.find(sweep)).results


def _call(argv: list[str], overrides: tuple[str, ...], quiet: bool) -> tuple[int, str]:
    lines = []
    # In its own process group, so that it gets each interrupt once, from us.
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as process:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                json.dump(overrides, process.stdin)
            for line in process.stdout:
                lines.append(line)
                if not quiet and not line.startswith(_ERROR_PREFIX):
                    print(line, end="")
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            print(process.stdout.read(), end="")
            raise
    return process.returncode, "".join(lines)
