"""Reads any ncu or nvprof output, telling its layout from its content."""

import re
from pathlib import Path

from orchestrator.explain.readers import ncu_binary
from orchestrator.explain.readers.builder import ProfileBuilder, unreadable
from orchestrator.explain.readers.csv_rows import read_csv_tables
from orchestrator.explain.readers.files import UnreadableFileError, decode, read_bytes
from orchestrator.explain.readers.margins import bare_lines
from orchestrator.explain.readers.ncu_errors import errors_in_log, unfinished_kernels
from orchestrator.explain.readers.ncu_text import read_ncu_text
from orchestrator.explain.readers.nvprof_text import read_nvprof_text
from orchestrator.explain.replay import replay_of
from orchestrator.model.errors import InputError
from orchestrator.model.profile import Profile

_SOURCE_TITLES = re.compile(r"\W*(?:#|Address|Line(?: No)?)\W+(?:Address\W+)?Source\b")
_HEAD_LINES = 200


def read_profile(path: Path) -> Profile:
    """Reads a report, CSV or text. Errors or metric names alone will do; else it raises UnreadableFileError."""
    data = read_bytes(path)
    is_report = False
    try:
        data = ncu_binary.decompressed(data)
        if is_report := data.startswith(ncu_binary.MAGIC):
            return ncu_binary.read_report(data)
        text = decode(data)
        del data  # Each copy of a large file goes as soon as the next is made.
        lines = bare_lines(text)
        del text
        return _read_lines(lines)
    except InputError as error:
        if path.suffix in (".ncu-rep", ".ncu-repz") and not is_report:
            raise UnreadableFileError(path, f"not an ncu report, or a damaged one: {error}") from error
        raise UnreadableFileError(path, str(error)) from error


def _read_lines(lines: list[str]) -> Profile:
    """Reads text. A paste may hold several layouts, so each reader takes the lines that the one before it left."""
    _refuse_source_page(lines[:_HEAD_LINES])
    builders = from_csv, from_nvprof, from_text = ProfileBuilder(), ProfileBuilder(), ProfileBuilder()
    outside_csv = read_csv_tables(lines, from_csv)
    read_ncu_text(read_nvprof_text(outside_csv, from_nvprof), from_text)
    profile = Profile()
    for builder in builders:
        _merge(builder, profile)
    log = "\n".join(outside_csv)
    errors = errors_in_log(log)
    errors = unfinished_kernels(log, errors, has_results=bool(profile.kernels)) + errors
    if not (profile.kernels or errors):
        if why := _why_empty(lines):
            raise InputError(why)
        if profile.errors:
            raise InputError(
                " ".join((f"{profile.errors[0].message}:", profile.errors[0].cause, profile.errors[0].fix))
            )
        if not profile.named:
            raise InputError(
                "this is not ncu or nvprof output: it has no metric and no profiler error. "
                "Pass a .ncu-rep, or what ncu or nvprof printed, as text or CSV."
            )
    profile.errors = errors + profile.errors
    profile.replay = replay_of(log)
    return profile


def _merge(builder: ProfileBuilder, whole: Profile) -> None:
    try:
        part = builder.finish()
    except InputError as error:
        if not whole.kernels:
            raise
        whole.errors.append(unreadable(str(error), "These values stand outside the table.", "Correct or delete them."))
        return
    if any(kernel.metrics for kernel in part.kernels):
        whole.tool = whole.tool if whole.kernels else part.tool
        whole.kernels += part.kernels
        whole.units = part.units | whole.units
    whole.errors += part.errors
    whole.named += part.named
    whole.unread |= part.unread


def _refuse_source_page(head: list[str]) -> None:
    has_results = any("Metric Unit" in line or "Process ID" in line for line in head)
    if not has_results and any(map(_SOURCE_TITLES.match, head)):
        raise InputError(
            "this is ncu's source page, which has a row for each instruction and no counters of a whole kernel. "
            "Pass the .ncu-rep, or export it with --page raw."
        )


def _why_empty(lines: list[str]) -> str | None:
    head = lines[:_HEAD_LINES]
    if any(line.startswith("==PROF== Report:") for line in lines):
        return "this is ncu's log, and the results are in the .ncu-rep that it names. Pass that file."
    if any("Launch Settings" in line or "Session Info" in line for line in head):
        return "this is ncu's session page, which has no counters. Pass the .ncu-rep, or export it with --page raw."
    if any("==PROF==" in line or "NVPROF" in line or "Process ID" in line for line in lines):
        return "the profiler's output holds no results. The file is truncated, or the run did not finish."
    if any(line.split()[:2] in (["GPU0", "X"], ["GPU0", "GPU1"]) for line in head):
        return "this is a topology matrix. Pass it to: cachesweep plan cluster=declared cluster.topology=FILE"
    return None
