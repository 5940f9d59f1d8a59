"""Brings a journal line of an older format up to the current one. The file itself is never rewritten."""

from collections.abc import Callable
from typing import Any

from orchestrator.model.journal import FORMAT_VERSION
from orchestrator.model.rows import AXIS_COLUMNS, FIXED_COLUMNS
from orchestrator.model.workload import fingerprint_of

Json = dict[str, Any]


def migrated(line: Json) -> Json:
    """Goes through every format between the line's own and the current one."""
    for version in range(line.get("format", 1), FORMAT_VERSION):
        line = _FROM[version](line) | {"format": version + 1}
    return line


def _from_1(line: Json) -> Json:
    if line["line"] == "start":
        sweep = line["sweep"]
        axes = sweep.pop("workload_axes")
        sweep["workloads"] = {
            name: _workload_from_1(name, each, axes[name]) for name, each in sweep["workloads"].items()
        }
    elif line["line"] == "entry":
        if site := line["site"]:
            gpus = {"accessor": site.pop("gpu"), "owner": site.pop("peer")}
            site["gpus"] = {role: gpu for role, gpu in gpus.items() if gpu}
        apertures = {curve["id"]: curve["aperture"] for curve in line["curves"]}
        for outcome in line["outcomes"]:
            link_bytes, aperture = outcome["link_bytes"], apertures[outcome["curve"]]
            outcome["link_bytes"] = {aperture: link_bytes} if link_bytes and aperture else {}
            outcome["kernels"] = [_kernel_from_1(each, outcome["bytes_moved"]) for each in outcome.pop("launches")]
    else:
        line["remaining"] = line.pop("owed")
    return line


def _workload_from_1(name: str, definition: Json, axes: list[str]) -> Json:
    return {
        "fingerprint": fingerprint_of(definition),
        # Findings knew a workload by its name.
        "pattern": name if name in ("read", "write", "copy", "atomic", "chase") else None,
        "axes": axes,
        "parameters": {
            key: [each["default"], *(each["values"] or ())] for key, each in definition["parameters"].items()
        },
        "definition": definition,
    }


def _kernel_from_1(launch: Json, bytes_moved: float | None) -> Json:
    time_ns = launch["counters"].get("gpu__time_duration.sum")
    return launch | {"timing": {"time_ns": time_ns, "timed": "ncu"} if time_ns else None, "bytes_moved": bytes_moved}


def _with_new_columns(line: Json) -> Json:
    """The next format adds fields, and columns whose names an earlier sweep may have given to a parameter."""

    def free(name: str) -> str:
        return f"{name}_parameter" if name in FIXED_COLUMNS and name not in AXIS_COLUMNS else name

    def renamed(values: Json) -> Json:
        return {free(name): value for name, value in values.items()}

    if line["line"] == "start":
        grid = line["sweep"]["grid"]
        grid["axes"] = renamed(grid["axes"])
        for workload in line["sweep"]["workloads"].values():
            workload |= {"axes": list(map(free, workload["axes"])), "parameters": renamed(workload["parameters"])}
    for curve in line.get("curves", ()):
        curve["params"] = renamed(curve["params"])
    return line


def _unchanged(line: Json) -> Json:
    """The next format only adds fields that have defaults."""
    return line


_FROM: dict[int, Callable[[Json], Json]] = {1: _from_1, 2: _with_new_columns, 3: _unchanged, 4: _with_new_columns}
