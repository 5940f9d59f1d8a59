"""A comparison in the terminal."""

import json
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table

from orchestrator.analysis.figure_wording import figure_title, written
from orchestrator.compare.atlases import side_by_side
from orchestrator.compare.comparison import Comparison
from orchestrator.compare.differences import Difference
from orchestrator.model.atlas import PARTS, Atlas
from orchestrator.model.numbers import quantity
from orchestrator.model.plurals import counted
from orchestrator.model.sizes import format_size
from orchestrator.model.text import printable
from orchestrator.report.atlas import caption_of

_MOST_ROWS = 40


def show_comparison(comparison: Comparison, console: Console) -> None:
    console.print(_verdict(comparison), style="bold green" if comparison.passes else "bold red")
    console.print(f"  baseline   {comparison.baseline}{_left_out(comparison.only_in_baseline)}")
    console.print(f"  candidate  {comparison.candidate}{_left_out(comparison.only_in_candidate)}")
    for note in comparison.notes:
        console.print(f"  {note}")
    if comparison.differences:
        console.line()
        console.print(_table(comparison.differences))
    if (unshown := len(comparison.differences) - _MOST_ROWS) > 0:
        console.print(f"And {unshown:,} more; --json lists them all.")
    if any(each.kind == "missing" for each in comparison.differences):
        console.print("If the candidate is meant to be smaller, add --subset.")


def show_atlases(atlases: Sequence[Atlas], threshold_pct: float, as_json: bool, console: Console) -> None:
    rows = side_by_side(atlases, threshold_pct)
    if as_json:
        about = [{"name": each.name, "source": each.source, "measured_on": each.measured_on} for each in atlases]
        figures = [
            {
                "part": row.part,
                "figure": row.name,
                "values": [each.value for each in row.figures],
                "change_pct": row.change_pct,
            }
            for row in rows
        ]
        print(json.dumps({"atlases": about, "figures": figures}, indent=2))
        return
    letters = [chr(ord("A") + at) if at < 26 else str(at + 1) for at in range(len(atlases))]
    for letter, atlas in zip(letters, atlases, strict=True):
        console.print(f"{letter}: {caption_of(atlas)}", soft_wrap=True)
    console.line()
    table = Table(
        "", "", *(Column(each, justify="right") for each in (*letters, f"A to {letters[-1]}")), box=None, pad_edge=False
    )
    for before, row in zip([None, *rows], rows, strict=False):
        part = "" if before and before.part == row.part else PARTS[row.part]
        cells = (
            printable(text) for text in (figure_title(row.name), *(written(row.name, each) for each in row.figures))
        )
        table.add_row(part, *cells, "" if row.change_pct is None else f"{row.change_pct:+.0f}%")
    console.print(table)
    console.print(f"\nA change is shown where it is beyond both figures' uncertainty and {threshold_pct:g}%.")


def _verdict(comparison: Comparison) -> str:
    regressions = len(comparison.regressions)
    others = len(comparison.differences) - regressions
    found = counted(regressions, "regression") if regressions else "No regression" if others else "No difference"
    also = f", and {counted(others, 'other difference')}" if others else ""
    scope = f"beyond noise and {comparison.threshold_pct:g}% in {counted(comparison.compared, 'point')}"
    return " ".join([*comparison.gaps, f"{found} {scope}{also}."])


def _left_out(points: int) -> str:
    return f" ({counted(points, 'point')} not compared)" if points else ""


def _table(differences: list[Difference]) -> Table:
    shows_site = len({each.site for each in differences}) > 1 or ":gpu" in differences[0].site
    table = Table(box=None, pad_edge=False)
    for heading in ("", "curve", *(("where",) if shows_site else ()), "footprint", "change"):
        table.add_column(heading, overflow="fold")
    for each in differences[:_MOST_ROWS]:
        site = (each.site,) if shows_site else ()
        table.add_row(
            each.kind, each.curve, *site, _footprints(each), _change(each), style="red" if each.is_regression else None
        )
    return table


def _footprints(difference: Difference) -> str:
    sizes = [format_size(size) for size in difference.footprints if size]
    if len(sizes) < 2:
        return "".join(sizes)
    return f"{'whole curve' if difference.whole_curve else f'{sizes[0]} to {sizes[-1]}'} ({len(sizes):,} points)"


def _change(difference: Difference) -> str:
    if not (difference.metric and difference.before and difference.after):
        return (difference.reason or "").partition("\n")[0]
    values = difference.before, difference.after
    before, after = (quantity(difference.metric, value, among=values) for value in values)
    return f"{difference.change_pct:+.1f}%: {before} to {after} (tolerance {difference.tolerance_pct:.1f}%)"
