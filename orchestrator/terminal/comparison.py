"""A comparison in the terminal."""

from rich.console import Console
from rich.table import Table

from orchestrator.analysis.wording import quantity
from orchestrator.compare.comparison import Comparison
from orchestrator.compare.differences import Difference
from orchestrator.model.plurals import counted
from orchestrator.model.sizes import format_size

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
    before, after = (quantity(difference.metric, value) for value in (difference.before, difference.after))
    return f"{difference.change_pct:+.1f}%: {before} to {after} (tolerance {difference.tolerance_pct:.1f}%)"
