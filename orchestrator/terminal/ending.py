"""What a sweep prints when it ends."""

import shlex
import textwrap
from collections.abc import Sequence

import pandas as pd
from rich.console import Console

from orchestrator.model.finding import Finding
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.text import printable
from orchestrator.model.verdict import VERDICT_FILE, Verdict
from orchestrator.report.counter_table import counter_table
from orchestrator.report.provenance import recorded_notice
from orchestrator.report.tables import TextTable
from orchestrator.report.troubles import Kind, tally, troubles_of
from orchestrator.store.folder import DEFAULT_OUTPUT_DIR, SweepFolder
from orchestrator.terminal.console import plain_console
from orchestrator.terminal.table_layout import laid_out
from orchestrator.tracking.client import is_server
from orchestrator.tracking.uploader import Upload

_MOST_REASONS, _MOST_FINDINGS = 5, 8
_WIDEST_TEXT = 120
_STYLES = {"problem": "red", "inconclusive": "yellow"}
_TROUBLES: dict[Kind, str] = {"skipped": "", "failed": "red", "warning": "yellow"}


def print_ending(
    folder: SweepFolder,
    record: Record,
    findings: Sequence[Finding],
    table: TextTable | None,
    upload: Upload | None,
    verdict: Verdict | None,
) -> None:
    """Prints the findings, the short tables, what went wrong, and where the report and the MLflow run are."""
    console = plain_console()
    _print_findings(console, findings)
    for each in filter(None, (table, counter_table(record, findings))):
        _print_table(console, each)
    if verdict:
        _print_nodes(console, verdict)
    _print_troubles(console, record.results)
    console.print(tally(record.results), soft_wrap=True)
    console.print(f"Report: {folder.report}", soft_wrap=True)
    if upload and upload.link:
        console.print(f"MLflow: {upload.link}" + _how_to_serve(folder, upload), soft_wrap=True)
    elif upload:
        console.print(
            f"MLflow at {upload.uri} does not have this sweep yet: {upload.error}",
            style="yellow",
            soft_wrap=True,
        )
        console.print(f"The results are safe. To deliver them: {folder.resume_command}", soft_wrap=True)
    if record.remaining is None:
        console.print(f"This sweep was cut off. To finish it: {folder.resume_command}", style="bold", soft_wrap=True)
    elif record.remaining:
        console.print(
            f"{counted(record.remaining, 'point')} still to run: {folder.resume_command}",
            style="bold",
            soft_wrap=True,
        )
    if record.source == "recorded":
        console.print(recorded_notice(record.nodes), style="bold yellow", soft_wrap=True)


def _print_findings(console: Console, findings: Sequence[Finding]) -> None:
    console.print()
    for place, finding in enumerate(findings[:_MOST_FINDINGS]):
        bullet = "" if not place else "! " if finding.level == "problem" else "- "
        _print_item(console, bullet, finding.summary, _STYLES.get(finding.level, "") + " bold" * (not place))
    if len(findings) > _MOST_FINDINGS:
        console.print(f"... and {counted(len(findings) - _MOST_FINDINGS, 'more finding')} in the report.")
    console.print()


def _print_item(console: Console, lead: str, text: str, style: str) -> None:
    text = lead + printable(text)
    # In a pipe each stays one line, for grep.
    if console.is_terminal:
        text = textwrap.fill(text, min(console.width, _WIDEST_TEXT), subsequent_indent=" " * len(lead))
    console.print(text, style=style, soft_wrap=True)


def _print_nodes(console: Console, verdict: Verdict) -> None:
    """The failures come last, where they stay on the screen."""
    if passed := [node.name for node in verdict.nodes if node.passed]:
        _print_item(console, "PASS ", ", ".join(passed), "green")
    for node in verdict.failed:
        for reason in node.reasons[:_MOST_REASONS]:
            _print_item(console, "FAIL ", f"{node.name}: {reason}", "red")
        if (more := len(node.reasons) - _MOST_REASONS) > 0:
            _print_item(console, "FAIL ", f"{node.name}: {counted(more, 'more reason')} in {VERDICT_FILE}.", "red")
    console.print()


def _print_table(console: Console, table: TextTable) -> None:
    # In a pipe each row stays one line, for grep.
    for header, *rows in laid_out(table, console.width if console.is_terminal else None):
        console.print(header, style="bold", soft_wrap=True)
        for row in rows:
            console.print(row, soft_wrap=True)
    if table.left_out:
        console.print(table.left_out, style="dim")
    console.print()


def _print_troubles(console: Console, results: pd.DataFrame) -> None:
    for kind, style in _TROUBLES.items():
        troubles, more = troubles_of(results, kind, _MOST_REASONS)
        for trouble in troubles:
            count = len(trouble.rows)
            lead = counted(count, "point") if kind == "warning" else f"{count:,} {kind}"
            console.print(f"{lead}: {trouble.cause}", style=style, soft_wrap=True)
            if kind == "failed":
                console.print(f"  Rerun{' the first' * (count > 1)}: {trouble.rows['rerun'].iloc[0]}", soft_wrap=True)
        if more:
            console.print(f"... and {more:,} more reasons in the report.")


def _how_to_serve(folder: SweepFolder, upload: Upload) -> str:
    if is_server(upload.uri):
        return ""
    is_default = folder.path.parent == DEFAULT_OUTPUT_DIR.resolve()
    command = "cachesweep ui" + ("" if is_default else f" {shlex.quote(str(folder.path.parent))}")
    return f"\n        (start it with: {command})"
