"""How ncu ran its passes, as its command line says, and the advice that follows from that."""

import re
from dataclasses import replace

from orchestrator.model.finding import Finding
from orchestrator.model.profile import Replay

_COMMAND = re.compile(r"\b(?:ncu|nv-nsight-cu-cli)(?:\.exe|\.bat)?\"?[ \t]+(?:\\\s+)?(--?[a-z].*)")
_ANOTHER_JOB = re.compile(r"(?<!\S)(?:-i|--import|--query-metrics\S*|--version|--list-\S+)\b")
_OPTIONS_ELSEWHERE = re.compile(r"(?<!\S)(?:@\S|--config-file-path|\$\{?\w*(?:OPT|FLAG|ARG))")
_CACHE_CONTROL = re.compile(r"--cache-c[a-z]*[= ]+[\"']?(all|none)")
_REPLAY_MODE = re.compile(r"--replay[-a-z]*[= ]+[\"']?(kernel|application|app-range|range)")
_ABOUT_PASSES = ("hits-plus-misses", "hits-yet-dram", "hit-rate-over-100")
_LONGER_KERNEL = "Give the kernel more work, keep other programs off the GPU, and collect fewer metrics at once."


def replay_of(text: str) -> Replay | None:
    """How ncu ran its passes. None unless the text holds its command line, and all commands and warnings agree."""
    commands = [command for command in _COMMAND.findall(text) if not _ANOTHER_JOB.search(command)]
    if not commands or any(map(_OPTIONS_ELSEWHERE.search, commands)):
        return None
    controls = set(_CACHE_CONTROL.findall(text)) | ({"none"} if "uncontrolled GPU caches" in text else set())
    modes = set(_REPLAY_MODE.findall(text))
    if len(controls) > 1 or len(modes) > 1:
        return None
    if modes and len(commands) > 1 and not all(map(_REPLAY_MODE.search, commands)):
        return None
    return Replay(flushes="none" not in controls, restarts_program=bool(modes & {"application", "app-range"}))


def fitted(finding: Finding, replay: Replay | None) -> Finding:
    """A finding with its cause and fix rewritten, where the command line rules out the usual cold first pass."""
    if replay is None or finding.level != "problem" or finding.rule not in _ABOUT_PASSES:
        return finding
    if not (replay.flushes or replay.restarts_program):
        return finding
    start = "flushed the caches before each" if replay.flushes else "ran the program again for each"
    moved = " Each run of the program may also put the data at other addresses." if replay.restarts_program else ""
    detail = (
        f"These counters come from different passes. By its command line ncu {start}, so they started alike: "
        f"the kernel does not repeat its accesses exactly, or other work reached the caches.{moved}"
    )
    return replace(finding, detail=detail, fix=_LONGER_KERNEL)
