"""`cachesweep report`."""

import argparse
import os
from pathlib import Path

from orchestrator.cli.arguments import add_sweeps_argument
from orchestrator.model.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes the sweeps, and a folder for their report."""
    add_sweeps_argument(parser)
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="DIR",
        help="a folder for the report (default: the sweep's own, or for several a new one beside the first)",
    )


def main(args: argparse.Namespace) -> int:
    """Writes the report, and prints what `show` would."""
    from orchestrator.store.folder import SweepFolder

    folders = SweepFolder.find_each(args.sweeps)

    from orchestrator.app.report import write_report
    from orchestrator.store.combining import combined
    from orchestrator.store.results import read_record
    from orchestrator.terminal.ending import print_combined, print_ending

    if len(folders) > 1 or args.output:
        record = combined(list(map(read_record, folders)))
        target = SweepFolder.for_report(args.output or folders[0].path.parent / record.id)
        review = write_report(target, record)
        if not record.is_pooled:
            print(f"These stand side by side, since {record.why_not_pooled}.")
        print_combined(folders, record, review.findings, review.table, review.verdict, target.report)
        return 0
    if not os.access(folders[0].path, os.W_OK):
        raise InputError(f"Cannot write to {folders[0].path}. Give another folder with --output, or use `show`.")
    with folders[0].exclusively():
        record = read_record(folders[0], refresh=True)
        review = write_report(folders[0], record)
    # No link to MLflow, which still has the earlier report.
    print_ending(folders[0], record, review.findings, review.table, None, review.verdict)
    return 0
