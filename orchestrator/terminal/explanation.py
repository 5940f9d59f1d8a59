"""An explanation for the terminal. Whatever came from the user's file goes out as plain text."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from orchestrator.explain.explanation import ExplainedKernel, Explanation
from orchestrator.explain.metric_names import MetricName, nearest_metric_name
from orchestrator.model.finding import Finding
from orchestrator.model.plurals import counted
from orchestrator.model.profile import Problem
from orchestrator.model.sizes import format_size

_MOST_KERNELS = 10
_MOST_METRICS = 16
_MOST_EXAMPLES = 3
_MOST_LISTED = 8
_LONGEST_NAME = 90
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_ROLLUP = re.compile(r"\.[a-z]")
# Where a kernel has too many metrics to show, these go first, in this order.
_HEADLINES = [
    re.compile(pattern)
    for pattern in (
        r"^(Duration|gpu__time_duration\.sum)$",
        r"^(L\d.*Hit Rate|(lts|l1tex)__t_sector_hit_rate\.pct|\w+hit_?rate(_pct)?)$",
        r"^((sys)?lts__t_sectors_srcunit_tex|l1tex__t_sectors_pipe_lsu_mem_global_op_ld)(_lookup_\w+)?\.sum$",
        r"^dram__bytes\w*\.sum$|^(Memory|DRAM|L\d\S* Cache) Throughput|^SOL |^(dram|l2)_(read|write)_",
        r"^(sys)?lts__t_sectors\w+\.sum$",
    )
]


def show_explanation(explanation: Explanation, console: Console) -> None:
    """Prints a file's kernels, errors and findings and what to collect next, or the parts of a metric's name."""
    if explanation.metric:
        _show_metric_name(explanation.metric, console)
        return
    by_name: dict[str, list[ExplainedKernel]] = defaultdict(list)
    for kernel in explanation.kernels:
        by_name[kernel.name].append(kernel)
    contents = f"{_launches(explanation.kernels)} of {counted(len(by_name), 'kernel')}"
    nothing = "no values" if explanation.named else "no results"
    _say(console, f"{explanation.source}: {contents if by_name else nothing}", style="bold")
    ranked = sorted(by_name.values(), key=_importance, reverse=True)
    for kernels in ranked[:_MOST_KERNELS]:
        _show_kernel(kernels, explanation.units, console)
    if len(ranked) > _MOST_KERNELS:
        console.print()
        _say(console, f"... and {counted(len(ranked) - _MOST_KERNELS, 'more kernel')}; --json has them all.")
    _show_errors(explanation.errors, console)
    error_kinds = {error.kind for error in explanation.errors}
    _show_missing(explanation.missing, console, launch_failed="launch-failed" in error_kinds)
    _show_findings(explanation.kernels, console)
    if explanation.kernels and not any(kernel.findings for kernel in explanation.kernels):
        console.print()
        checked = "the counters that could be read" if "unreadable-line" in error_kinds else "these counters"
        _say(console, f"No rule found anything to flag in {checked}.")
    _show_named(explanation.named, console, has_values=bool(explanation.kernels))
    if explanation.collect:
        console.print()
        _say(console, "What this file cannot settle", style="bold")
    for question in explanation.collect:
        _say(console, f"{question.question} {question.remark}", indent=2)
        command = f"    {explanation.tool} --metrics {','.join(question.metrics)}"
        console.print(Text(command, style="cyan"), soft_wrap=True)  # Unbroken, to be copied.


def _say(console: Console, text: str, *, indent: int = 0, style: str = "") -> None:
    """Breaks lines at spaces alone, so that options and metric names can be copied."""
    margin = " " * indent
    wrapper = textwrap.TextWrapper(console.width, margin, margin, break_long_words=False, break_on_hyphens=False)
    console.print(Text(wrapper.fill(_CONTROL.sub(" ", text)), style=style), soft_wrap=True)


def _plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(" ", text).strip(), style=style, overflow="fold")


def _launches(kernels: Sequence[ExplainedKernel]) -> str:
    return counted(sum(kernel.invocations or 1 for kernel in kernels), "launch", "launches")


def _shorten(text: str, most: int = _LONGEST_NAME) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def _some(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def _importance(kernels: list[ExplainedKernel]) -> tuple[bool, float]:
    times = ((k.metrics.get("Duration") or k.metrics.get("gpu__time_duration.sum"), k) for k in kernels)
    total = sum(time * (kernel.invocations or 1) for time, kernel in times if isinstance(time, int | float))
    return any(finding.level == "problem" for kernel in kernels for finding in kernel.findings), total


def _show_kernel(kernels: list[ExplainedKernel], units: dict[str, str], console: Console) -> None:
    console.print()
    _say(console, f"{_shorten(kernels[0].name)}: {_launches(kernels)}", style="bold")
    names = present = [name for name, value in kernels[0].metrics.items() if value is not None]
    if len(present) > _MOST_METRICS:
        headlines = dict.fromkeys(name for pattern in _HEADLINES for name in present if pattern.search(name))
        names = list(headlines or present)[:_MOST_METRICS]
    table = Table(box=None, show_header=len(kernels) > 1, header_style="dim", pad_edge=False)
    for title in ("", "median", "range")[: 3 if len(kernels) > 1 else 2]:
        table.add_column(title, justify="right" if title else "left", overflow="fold")
    for name in names:
        unit = units.get(name, "")
        numbers = [value for k in kernels if isinstance(value := k.metrics.get(name), int | float)]
        cells = [name, _format(median_low(numbers) if numbers else kernels[0].metrics[name], unit)]
        if numbers and min(numbers) != max(numbers):
            cells.append(f"{_format(min(numbers), unit)} to {_format(max(numbers), unit)}")
        table.add_row(*map(_plain, cells))
    if names:
        console.print(Padding(table, (0, 0, 0, 2), expand=False))
    if len(present) > len(names):
        _say(console, f"{counted(len(present) - len(names), 'more metric')} in --json", indent=2, style="dim")


def _format(value: object, unit: str) -> str:
    if isinstance(value, list):
        return _some([_format(item, unit) for item in value])
    if not isinstance(value, int | float):
        return _shorten(str(value))
    if unit == "byte":
        return format_size(value)
    scaled = {"ns": ("s", "ms", "us", "ns"), "byte/s": ("GB/s", "MB/s", "kB/s", "B/s")}.get(unit, ())
    for scale, symbol in zip((1e9, 1e6, 1e3, 0), scaled, strict=False):
        if abs(value) >= scale:
            return f"{value / (scale or 1):,.2f} {symbol}"
    return f"{value:,.{0 if value == int(value) else 2}f}{'%' if unit == '%' else ''}"


def _show_cause_and_fix(console: Console, cause: str, fix: str, *, is_note: bool = False) -> None:
    if cause:
        _say(console, f"{'Why' if is_note else 'Cause'}: {cause}", indent=2)
    if fix:
        _say(console, f"{'Next' if is_note else 'Fix'}: {fix}", indent=2, style="green")


def _show_errors(errors: list[Problem], console: Console) -> None:
    by_cause: dict[tuple[str, str], list[Problem]] = defaultdict(list)
    for error in errors:
        by_cause[error.kind, error.cause].append(error)
    for (kind, _), alike in by_cause.items():
        console.print()
        _say(console, f"error {kind}", style="bold red")
        for error in alike[:_MOST_LISTED]:
            _say(console, _shorten(error.message, 400), indent=2, style="italic")
        if len(alike) > _MOST_LISTED:
            _say(console, f"{len(alike) - _MOST_LISTED:,} more in --json", indent=2, style="dim")
        _show_cause_and_fix(console, alike[0].cause, alike[0].fix)


def _show_missing(names: list[str], console: Console, *, launch_failed: bool) -> None:
    if not names:
        return
    console.print()
    _say(console, f"No value for {counted(len(names), 'metric')}", style="bold yellow")
    _say(console, _some([_shorten(name) for name in names]), indent=2)
    repaired = [nearest for name in names[:_MOST_LISTED] if (nearest := nearest_metric_name(name))]
    if launch_failed:
        _show_cause_and_fix(console, "The launch failed.", "")
    elif any("__" in name or _ROLLUP.search(name) for name in names):  # Only these are typed by the user.
        _show_cause_and_fix(
            console,
            "The launch failed, the GPU lacks the metric, or its name is misspelt (ncu does not say so).",
            f"Did you mean {_some(repaired)}?" if repaired else "Check the names with `ncu --query-metrics`.",
        )
    else:
        _show_cause_and_fix(console, "The launch failed, or the profiler could not collect these on this GPU.", "")


def _show_findings(kernels: list[ExplainedKernel], console: Console) -> None:
    groups: dict[tuple[bool, str], list[tuple[str, Finding]]] = defaultdict(list)
    for place, kernel in enumerate(kernels):
        for finding in kernel.findings:
            label = f"{_shorten(kernel.name.partition('(')[0] or kernel.name, 40)} #{kernel.id or place}"
            groups[finding.level != "problem", finding.rule].append((label, finding))
    for (is_note, rule), found in sorted(groups.items(), key=lambda group: group[0][0]):
        first = found[0][1]
        console.print()
        heading = f"{first.level} {rule}: in {len(found):,} of {counted(len(kernels), 'result')}"
        _say(console, heading, style="bold yellow" if is_note else "bold red")
        for label, finding in found[:_MOST_EXAMPLES]:
            _say(console, f"{label}: {finding.summary}", indent=2)
        if len(found) > _MOST_EXAMPLES:
            _say(
                console,
                f"Also {_some([label for label, _ in found[_MOST_EXAMPLES:]])}.",
                indent=2,
                style="dim",
            )
        _show_cause_and_fix(console, first.detail, first.fix, is_note=is_note)


def _show_named(metrics: list[MetricName], console: Console, *, has_values: bool) -> None:
    if not metrics:
        return
    console.print()
    _say(console, f"{counted(len(metrics), 'metric')} named with no value", style="bold yellow")
    _say(console, _some([_shorten(metric.name) for metric in metrics]), indent=2)
    # Beside results, most names come from a command line or a program's own output.
    for metric in [each for each in metrics if each.why_zero or not has_values][:_MOST_LISTED]:
        console.print()
        _show_metric_name(metric, console)


def _show_metric_name(metric: MetricName, console: Console) -> None:
    _say(console, metric.name, style="bold")
    table = Table(box=None, show_header=False)
    for part in metric.parts:
        table.add_row(_plain(part.text, "cyan"), _plain(part.meaning))
    console.print(table)
    if metric.today:
        console.print(Text(f"In today's ncu: {metric.today}"), soft_wrap=True)
    if metric.other_spellings:
        console.print(Text(f"On Blackwell it may be: {', '.join(metric.other_spellings)}"), soft_wrap=True)
    if metric.why_zero:
        _say(console, f"Why it can read zero: {' '.join(metric.why_zero)}")
