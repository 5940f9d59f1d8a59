"""Prints a plan."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle

from rich import box
from rich.table import Table

from orchestrator import experiments
from orchestrator.analysis.rows import site_columns
from orchestrator.model.hardware import Node, Site
from orchestrator.model.plurals import counted
from orchestrator.model.rows import AXIS_COLUMNS
from orchestrator.model.sizes import format_size
from orchestrator.model.sweep import Sweep
from orchestrator.planning.estimate import estimate_seconds
from orchestrator.planning.planner import Plan, Span
from orchestrator.report.provenance import describe_hardware, recorded_notice
from orchestrator.terminal.console import plain_console

_MOST_LINES = 30


def _placed(plan: Plan) -> Iterator[tuple[Span, Site]]:
    """Each span with one of its sites. Where any of several GPUs may run it, they are shown in turn."""
    turns: dict[int, Iterator[Site]] = {}
    for span in plan.spans:
        yield span, next(turns.setdefault(id(span.sites), cycle(span.sites)))


def print_plan_as_json(sweep: Sweep, nodes: Sequence[Node], plan: Plan) -> None:
    """Prints every point that would run or be skipped, as one JSON object."""
    blank: dict[str, object] = dict.fromkeys((*AXIS_COLUMNS, *sweep.grid.axes))
    points = [
        shared | {"footprint": footprint}
        for span, site in _placed(plan)
        for shared in [blank | span.curve.axes() | site_columns(site)]
        for footprint in span.footprints
    ]
    skipped = [
        blank
        | skip.point.curve.axes()
        | site_columns(skip.site)
        | {"footprint": skip.point.footprint, "reason": skip.reason}
        for skip in plan.skips
    ]
    about = {"source": nodes[0].source, "estimated_seconds": round(estimate_seconds(sweep, plan.spans), 1)}
    sys.stdout.write(json.dumps({"points": points, "skipped": skipped, "notes": plan.notes} | about) + "\n")


def print_plan(sweep: Sweep, nodes: Sequence[Node], plan: Plan) -> None:
    """Prints the first curves and where they run, the reasons for skips, and a rough duration."""
    console = plain_console()
    if nodes[0].source == "recorded":
        console.print(recorded_notice(nodes), style="bold yellow", soft_wrap=True)
    console.print(f"Plan for {sweep.name}: {describe_hardware(nodes)}", soft_wrap=True)
    if nodes[0].source == "declared":
        gpu = nodes[0].gpus[0]
        sizes = f"{format_size(gpu.l2_bytes)} of L2 and {format_size(gpu.memory_bytes)} of memory"
        access = ", and peer access on every link" * all(link.peer_access for link in nodes[0].links)
        console.print(f"Assumes {sizes} (cluster.gpu){access}.")
    table = Table("curve", "points", "footprints", "where", box=box.SIMPLE_HEAD, pad_edge=False)
    for span, site in list(_placed(plan))[:_MOST_LINES]:
        ends = dict.fromkeys(format_size(size) for size in (span.footprints[0], span.footprints[-1]) if size)
        others = f" or {len(span.sites) - 1:,} like it" if len(span.sites) > 1 else ""
        table.add_row(span.curve.label(sweep), f"{len(span.footprints):,}", " to ".join(ends), site.label + others)
    if plan.spans:
        console.print(table)
    if len(plan.spans) > _MOST_LINES:
        console.print(f"... and {len(plan.spans) - _MOST_LINES:,} more curves; --json lists every point.")
    for reason, count in Counter(skip.reason for skip in plan.skips).most_common(_MOST_LINES):
        console.print(f"{count:,} skipped: {reason}")
    for note in plan.notes:
        console.print(note, style="yellow", soft_wrap=True)
    seconds = estimate_seconds(sweep, plan.spans)
    duration = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    if sweep.refine and plan.spans and experiments.having("search", sweep.questions):
        console.print(f"{counted(plan.size, 'point')} to start with. The search chooses the others from their results.")
        return
    more = ", then more around each step" if sweep.refine else ""
    console.print(
        f"{counted(plan.size, 'point')} to run{more}, in roughly {duration}." if plan.spans else "No point can run."
    )
