"""Explains profiler output, or a metric's name."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from os import PathLike
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic_core import to_json

from orchestrator.explain.metric_names import MetricName, decode_metric_name, is_recorded_by_ncu, nearest_metric_name
from orchestrator.explain.open_questions import OpenQuestion, open_questions
from orchestrator.explain.readers.profiles import read_profile
from orchestrator.explain.replay import fitted
from orchestrator.explain.rules import apply_rules
from orchestrator.explain.rules.apertures import lacks_nvlink
from orchestrator.model.errors import InputError
from orchestrator.model.finding import Finding
from orchestrator.model.profile import Kernel, Problem, Profile

_SAMPLED = re.compile(r"\.Triage|^pmsampling:")


@dataclass
class ExplainedKernel(Kernel):
    """A profiled kernel, with what the counter rules found in its values."""

    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Explanation:
    """What one file holds and means. For a metric's name, only `metric` is set."""

    source: str
    tool: Literal["ncu", "nvprof"] = "ncu"
    kernels: list[ExplainedKernel] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # Metrics that no kernel has a value for.
    collect: list[OpenQuestion] = field(default_factory=list)
    metric: MetricName | None = None
    named: list[MetricName] = field(default_factory=list)  # Metrics that the file names and gives no value.

    def to_json(self) -> str:
        """What `cachesweep explain --json` prints."""
        output = io.BytesIO()
        write_json([self], output)
        return output.getvalue().decode()


def explain(path: str | PathLike[str]) -> Explanation:
    """Reads ncu or nvprof output and applies the counter rules. Takes a metric's name in place of a file."""
    file = Path(path)
    if not _exists(file):
        if metric := decode_metric_name(str(path)):
            return Explanation(str(path), metric=metric)
        nearest = nearest_metric_name(str(path))
        hint = f" Did you mean {nearest}?" if nearest else ""
        raise InputError(f"{path}: no such file, and not a metric name that cachesweep knows.{hint}")
    return _explain_profile(str(path), read_profile(file))


def _exists(file: Path) -> bool:
    try:
        return file.exists()
    except OSError:
        return True  # So that the reader reports what is wrong with it.


def _explain_profile(source: str, profile: Profile) -> Explanation:
    kernels = [
        ExplainedKernel(**vars(kernel), findings=[fitted(each, profile.replay) for each in apply_rules(kernel.metrics)])
        for kernel in profile.kernels
    ]
    measured: set[str] = set()
    missing: set[str] = set()
    for kernel in kernels:
        for name in filterfalse(measured.__contains__, kernel.metrics):
            (missing if kernel.metrics[name] is None else measured).add(name)
    # ncu leaves some of its own fields, and sampled timelines, blank in any export.
    blank = missing - measured - profile.unread
    unexpected = sorted(name for name in blank if not (is_recorded_by_ncu(name) or _SAMPLED.search(name)))
    has_nvlink = not all(lacks_nvlink(kernel.metrics) for kernel in kernels)
    collect = open_questions(measured, profile.tool, may_have_nvlink=has_nvlink) if measured else []
    named = _spelt_out(profile.named, measured | missing)
    return Explanation(source, profile.tool, kernels, profile.errors, profile.units, unexpected, collect, named=named)


def _spelt_out(names: list[str], listed: set[str]) -> list[MetricName]:
    known = listed | {name.partition(".")[0] for name in listed}
    return [decode_metric_name(name) or MetricName(name, ()) for name in dict.fromkeys(names) if name not in known]


def write_json(explanations: list[Explanation], output: BinaryIO) -> None:
    """Writes one JSON object for all the files, a kernel at a time, since it can be many times their size."""
    files = [each for each in explanations if each.metric is None]
    lists: dict[str, Iterable[object]] = {
        "kernels": ({"file": each.source, **vars(kernel)} for each in files for kernel in each.kernels),
        "errors": ({"file": each.source, **vars(error)} for each in files for error in each.errors),
        "files": (
            {
                "file": each.source,
                **{key: getattr(each, key) for key in ("tool", "units", "missing", "collect")},
            }
            for each in files
        ),
        "names": (
            {**vars(metric), "parts": [part._asdict() for part in metric.parts]}
            for each in explanations
            for metric in ([each.metric] if each.metric else each.named)
        ),
    }
    for place, (key, items) in enumerate(lists.items()):
        output.write(f'{"," if place else "{"}"{key}":['.encode())
        for index, item in enumerate(items):
            output.write((b",\n" if index else b"\n") + to_json(item, inf_nan_mode="null"))
        output.write(b"]")
    output.write(b"}\n")
