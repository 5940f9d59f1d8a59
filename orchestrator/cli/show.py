"""`cachesweep show`."""

import argparse

from orchestrator.cli.arguments import add_sweeps_argument

add_arguments = add_sweeps_argument


def main(args: argparse.Namespace) -> int:
    """Prints sweeps that can be pooled as one, and any others in turn. It writes nothing."""
    from orchestrator.store.folder import SweepFolder

    folders = SweepFolder.find_each(args.sweeps)

    from orchestrator.app.report import review_of
    from orchestrator.store.combining import combined, why_not_pooled
    from orchestrator.store.results import read_record
    from orchestrator.terminal import ending
    from orchestrator.tracking.uploader import Upload

    records = list(map(read_record, folders))
    reason = why_not_pooled(records) if len(records) > 1 else None
    if len(records) > 1 and not reason:
        review = review_of(record := combined(records))
        ending.print_combined(folders, record, review.findings, review.table, review.verdict, None)
        return 0
    if reason:
        print(f"Each is shown alone, since {reason}.")
    for folder, record in zip(folders, records, strict=True):
        review = review_of(record)
        ending.print_heading(record, is_spaced=bool(reason))
        ending.print_ending(folder, record, review.findings, review.table, Upload.of(folder), review.verdict)
    return 0
