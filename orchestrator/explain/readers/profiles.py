"""Reads any ncu or nvprof output, telling its layout from its content."""

from pathlib import Path

from orchestrator.explain.readers import ncu_binary
from orchestrator.explain.readers.builder import ProfileBuilder
from orchestrator.explain.readers.csv_rows import read_csv_tables
from orchestrator.explain.readers.files import decode, read_bytes
from orchestrator.explain.readers.ncu_errors import diagnose
from orchestrator.explain.readers.ncu_text import read_ncu_text
from orchestrator.explain.readers.nvprof_text import read_nvprof_text
from orchestrator.model.errors import InputError
from orchestrator.model.profile import Profile


def read_profile(path: Path) -> Profile:
    """A file with only errors gives those and no kernels. One with neither raises InputError."""
    data = read_bytes(path)
    is_report = data.startswith(ncu_binary.MAGIC)
    try:
        if is_report:
            return ncu_binary.read_report(data)
        text = decode(data)
        del data  # Each copy of a large file goes as soon as the next is made.
        errors, lines = diagnose(text), text.splitlines()
        del text
        profile = _read_tables(lines)
        if not profile.kernels and not errors:
            raise InputError(_why_empty(lines))
    except InputError as error:
        if path.suffix == ".ncu-rep" and not is_report:
            raise InputError(f"{path}: not an ncu report, or a damaged one: {error}") from error
        raise InputError(f"{path}: {error}") from error
    profile.errors = errors
    return profile


def _read_tables(lines: list[str]) -> Profile:
    for read in (read_csv_tables, read_nvprof_text, read_ncu_text):
        builder = ProfileBuilder()
        read(lines, builder)
        if any(kernel.metrics for kernel in builder.profile.kernels):
            return builder.finish()
    return Profile()


def _why_empty(lines: list[str]) -> str:
    if any(line.startswith("==PROF== Report:") for line in lines):
        return "this is ncu's log, and the results are in the .ncu-rep that it names. Pass that file."
    if any("__" in line and '","' in line for line in lines[:50]) and not any("Name" in line for line in lines[:50]):
        return "these CSV rows have no header line. Keep the one that starts with ID."
    if any("==PROF==" in line or "NVPROF" in line or "Process ID" in line for line in lines):
        return "the profiler's output holds no results. The file is truncated, or the run did not finish."
    if any(line.split()[:2] in (["GPU0", "X"], ["GPU0", "GPU1"]) for line in lines[:50]):
        return "this is a topology matrix. Pass it to: cachesweep plan cluster=declared cluster.topology=FILE"
    return (
        "this is not ncu or nvprof output: it has no table of metrics and no profiler error. "
        "Pass a .ncu-rep, or what ncu or nvprof printed, as text or CSV."
    )
