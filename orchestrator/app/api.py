"""`run`, `sweep`, `session` and `load`, for programs and notebooks."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.app.session import Session
from orchestrator.model.atlas import ATLAS_FILE
from orchestrator.model.errors import InputError
from orchestrator.model.finding import Finding
from orchestrator.model.override_keys import axis_of
from orchestrator.model.verdict import VERDICT_FILE
from orchestrator.store.folder import SweepFolder

if TYPE_CHECKING:
    import pandas as pd

    from orchestrator.report.relative import RelativeResult


@dataclass(frozen=True)
class SweepResult:
    """A sweep that has ended. A notebook shows it as its findings, a table and charts."""

    path: Path
    report: Path
    mlflow_link: str | None  # None where tracking is off, or its store could not be reached.
    owed: int  # Points left for `cachesweep resume`.
    findings: list[Finding] = field(repr=False)
    results: "pd.DataFrame" = field(repr=False)
    passed: bool | None = None  # Of `experiment=acceptance`: whether every node did.
    atlas: dict[str, Any] | None = field(default=None, repr=False)  # Of `experiment=atlas`: its atlas.json.

    def relative_to(self, **baseline: object) -> "RelativeResult":
        """Each row's speedup over the row that has these values and is otherwise the same.

        result.relative_to(block=256).results[["n", "block", "speedup"]]
        """
        from orchestrator.report.relative import relative_to
        from orchestrator.store.results import read_record

        return relative_to(read_record(SweepFolder(self.path)), baseline)

    def _repr_html_(self) -> str:
        from orchestrator.report.atlas import LEADING_PLOTS, main_table
        from orchestrator.report.notebook import sweep_html
        from orchestrator.store.atlas_file import plot_file, read_atlases
        from orchestrator.store.results import read_record

        files, table = sorted(self.path.glob("plots/*.svg"), reverse=True), None
        if self.atlas:
            table = main_table(read_atlases(self.path / ATLAS_FILE)[0])
            files = [file for name in LEADING_PLOTS if (file := self.path / plot_file(0, name)).exists()]
        plots = [file.read_text(encoding="utf-8") for file in files]
        return sweep_html(read_record(SweepFolder(self.path)), self.findings, plots, str(self.report), table)


def run(*overrides: str, config_dir: str | PathLike[str] | None = None, quiet: bool = False) -> SweepResult:
    """Runs `cachesweep run OVERRIDES`. A failed point is a row of the results; bad input raises InputError.

    It runs in a process of its own, so the caller's Ray, MLflow and CUDA are left as they were.
    """
    with _session_for(overrides, runs_python=False) as running:
        return _result(running, (*running.overrides, *overrides), Path(config_dir) if config_dir else None, quiet)


def sweep(
    function: Callable[..., Any], /, *overrides: str, row_per_kernel: bool = False, quiet: bool = False, **axes: Any
) -> SweepResult:
    """Measures the call that `function` returns, at every combination of the axes.

    def add(n):
        x, y = torch.rand(2, n, device="cuda")
        return lambda: x + y

    cachesweep.sweep(add, "counters=[default,stores]", n=[2**20, 2**24], cache_control=["all", "none"])
    """
    with _session_for(overrides, runs_python=True) as running:
        from orchestrator.app.function_config import write_config

        for each in (each for each in overrides if axis_of(each) in axes):
            raise InputError(f"{each}: this axis is also given by name. Keep one of the two.")
        config_dir, complete = write_config(function, (*running.overrides, *overrides), axes, row_per_kernel)
        return _result(running, complete, config_dir, quiet)


def session(*overrides: str) -> Session:
    """Keeps Ray and the workers up for every `sweep` and `run` until it is closed. They all get `overrides`.

    with cachesweep.session():
        first, second = cachesweep.sweep(add, n=sizes), cachesweep.sweep(fused_add, n=sizes)
    """
    _refuse_other_than_text(overrides)
    if Session.current:  # A notebook's cell may run again.
        Session.current.close()
    Session.current = Session(overrides, is_kept=True)
    return Session.current


def load(sweep: str | PathLike[str]) -> "pd.DataFrame":
    """A sweep's results, from its folder or its id. It also reads one that is running or was cut off."""
    from orchestrator.store.results import read_record

    return read_record(SweepFolder.find(sweep)).results


def _refuse_other_than_text(overrides: Sequence[object]) -> None:
    for each in (each for each in overrides if not isinstance(each, str)):
        raise InputError(f'An override is text, as in "profiler=ncu", not {each!r:.60}. Axes go by name: n=[1, 2].')


def _session_for(overrides: Sequence[str], runs_python: bool) -> AbstractContextManager[Session]:
    _refuse_other_than_text(overrides)
    return nullcontext(Session.current) if Session.current else Session(overrides, False, runs_python)


def _result(running: Session, overrides: Sequence[str], config_dir: Path | None, quiet: bool) -> SweepResult:
    importing = threading.Thread(target=import_module, args=("orchestrator.store.results",))
    importing.start()  # pandas loads while the sweep runs.
    try:
        folder = SweepFolder(running.run(overrides, config_dir, quiet))
    finally:
        importing.join()
    from orchestrator.store.results import read_record
    from orchestrator.tracking.uploader import Upload

    record, upload = read_record(folder), Upload.of(folder)
    findings = list(map(Finding.from_json, json.loads(folder.findings.read_bytes())["findings"]))
    link = upload.link if upload else None
    passed = json.loads(file.read_bytes())["passed"] if (file := folder.path / VERDICT_FILE).exists() else None
    atlas = json.loads(file.read_bytes()) if (file := folder.path / ATLAS_FILE).exists() else None
    return SweepResult(folder.path, folder.report, link, record.remaining or 0, findings, record.results, passed, atlas)
