"""Prints what `doctor` found."""

from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text

from orchestrator.model.hardware import Diagnosis
from orchestrator.model.plurals import counted
from orchestrator.terminal.console import plain_console


def print_diagnoses(found: Mapping[str, Sequence[Diagnosis]]) -> None:
    """Prints a table of checks for each node, with the fix for each that failed, and the count of problems."""
    console = plain_console()
    for node, checks in found.items():
        console.print(node, style="bold")
        table = Table(box=None, show_header=False)
        for each in checks:
            mark = (
                Text("ok", "green") if each.ok else Text("PROBLEM", "red") if each.required else Text("note", "yellow")
            )
            table.add_row(mark, each.check, each.found + (f"\nFix: {each.fix}" if each.fix and not each.ok else ""))
        console.print(table)
    problems = sum(each.required and not each.ok for checks in found.values() for each in checks)
    console.print(f"{counted(problems, 'problem')}." if problems else "Ready.")
