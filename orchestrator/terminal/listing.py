"""What `list` prints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from orchestrator.model.text import printable
from orchestrator.terminal.console import plain_console

if TYPE_CHECKING:
    from orchestrator.config.catalog import Choice
    from orchestrator.store.listing import ListedSweep

_STYLES = {"failed": "red", "unreadable": "red", "unfinished": "yellow", "running": "green"}
_WIDEST_NAMES = 24
_USAGE = {
    "experiments": "Run one with: cachesweep run experiment=NAME",
    "workloads": "Run one with: cachesweep run grid.workload=NAME grid.PARAMETER=[a,b]. Defaults come first.",
    "counters": "Collect with counters=[SET,NCU_NAME]. To search all of ncu's names: cachesweep list counters WORD",
}


def print_sweeps(sweeps: "Sequence[ListedSweep]") -> None:
    """One line each. A terminal gets as much of the verdict as fits, and a pipe all of it."""
    console = plain_console()
    rows = [("sweep", "state", "points", "GPUs", "tags", "verdict"), *map(_cells, sweeps)]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    for row, state in zip(zip(*columns, strict=True), (None, *(each.state for each in sweeps)), strict=True):
        line = "  ".join((*map(set_cell_size, row[:-1], widths), row[-1])).rstrip()
        if console.is_terminal:
            console.print(line, style=_STYLES.get(state, "") if state else "bold", no_wrap=True, overflow="ellipsis")
        else:
            print(line)


def _cells(sweep: "ListedSweep") -> tuple[str, ...]:
    counts = sweep.points
    points = ", ".join(f"{counts[status]:,} {status}" for status in ("ok", "skipped", "failed") if counts.get(status))
    gpus = ", ".join(f"{count} x {model.removeprefix('NVIDIA ')}" for model, count in sweep.gpus.items())
    tags = " ".join(f"{name}={value}" if value else name for name, value in sweep.tags.items())
    cells = sweep.id, sweep.state, points, "recorded" if sweep.source == "recorded" else gpus, tags, sweep.verdict or ""
    return tuple(map(printable, cells))


def print_choices(kind: str, choices: "Sequence[Choice]") -> None:
    """Each name with its description, and below it a workload's parameters or a set's counters."""
    console = plain_console()
    width = min(max((cell_len(each.name) for each in choices), default=0), _WIDEST_NAMES)
    for each in choices:
        name = Text(printable(each.name).ljust(width), "bold")
        console.print(Text.assemble(name, "  ", printable(each.description)), soft_wrap=True)
        label_width = max(map(cell_len, each.members), default=0)
        for label, value in each.members.items():
            console.print(printable(f"  {set_cell_size(label, label_width)}  {value}"), style="dim", soft_wrap=True)
    console.print(f"\n{_USAGE[kind]}" if choices else f"None of the {kind} matches.", soft_wrap=True)
