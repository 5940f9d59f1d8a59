"""What a sweep prints when it ends."""

import shlex
from collections.abc import Sequence

import pandas as pd
from rich.console import Console

from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.report.console import counted, plain_console
from orchestrator.report.progress import recorded_notice
from orchestrator.store.courier import Receipt
from orchestrator.store.folder import DEFAULT_OUTPUT_DIR, SweepFolder
from orchestrator.store.tracking import is_server

_MOST_REASONS = 5


def print_ending(
    folder: SweepFolder, record: Record, findings: Sequence[Finding], receipt: Receipt | None
) -> None:
    console = plain_console()
    points = record.results.drop_duplicates("point")
    _print_troubles(console, points)
    counts = points["status"].value_counts()
    tally = ", ".join(f"{counts.get(status, 0):,} {status}" for status in ("ok", "skipped", "failed"))
    console.print(f"{counted(len(points), 'point')}: {tally}.")
    console.print(f"Report: {folder.report}", soft_wrap=True)
    if receipt and receipt.link:
        console.print(f"MLflow: {receipt.link}" + _how_to_serve(folder, receipt), soft_wrap=True)
    elif receipt:
        console.print(
            f"MLflow at {receipt.uri} does not have this sweep yet: {receipt.error}",
            style="yellow",
            soft_wrap=True,
        )
        console.print(f"The results are safe. To deliver them: {folder.resume_command}", soft_wrap=True)
    if record.owed:
        console.print(
            f"{counted(record.owed, 'point')} still to run: {folder.resume_command}",
            style="bold",
            soft_wrap=True,
        )
    if record.source == "recorded":
        console.print(recorded_notice(record.nodes), style="bold yellow", soft_wrap=True)


def _print_troubles(console: Console, points: pd.DataFrame) -> None:
    for status, style in (("skipped", ""), ("failed", "red")):
        by_reason = points[points["status"] == status].groupby("reason", sort=False)
        for reason, rows in sorted(by_reason, key=lambda each: -len(each[1]))[:_MOST_REASONS]:
            console.print(f"{len(rows):,} {status}: {reason}", style=style, soft_wrap=True)
            if status == "failed":
                console.print(
                    f"  Rerun{' the first' * (len(rows) > 1)}: {rows['rerun'].iloc[0]}", soft_wrap=True
                )
        if by_reason.ngroups > _MOST_REASONS:
            console.print(f"... and {by_reason.ngroups - _MOST_REASONS:,} more reasons in the report.")
    for warning, count in (
        points["warnings"].dropna().str.split("\n").explode().value_counts().head(_MOST_REASONS).items()
    ):
        console.print(f"{counted(count, 'point')}: {warning}", style="yellow", soft_wrap=True)


def _how_to_serve(folder: SweepFolder, receipt: Receipt) -> str:
    if is_server(receipt.uri):
        return ""
    is_default = folder.path.parent == DEFAULT_OUTPUT_DIR.resolve()
    command = "cachesweep ui" + ("" if is_default else f" {shlex.quote(str(folder.path.parent))}")
    return f"\n        (start it with: {command})"
