"""`cachesweep export`."""

import argparse
import sys
from pathlib import Path

from orchestrator.cli.arguments import add_sweep_argument
from orchestrator.model.errors import InputError

_FORMATS = ("csv", "json", "parquet")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes one sweep and the file to write."""
    add_sweep_argument(parser)
    parser.add_argument("file", metavar="FILE", help="NAME.csv, NAME.json or NAME.parquet, or - for standard output")
    parser.add_argument("--format", choices=_FORMATS, help="default: by FILE's ending, and CSV for standard output")


def main(args: argparse.Namespace) -> int:
    """Checks the format before the sweep is read."""
    file = None if args.file == "-" else Path(args.file).expanduser()
    file_format = args.format or (file.suffix.lower().removeprefix(".") if file else "csv")
    if file_format not in _FORMATS:
        raise InputError(f"{args.file}: end its name in .csv, .json or .parquet, or give --format.")
    from orchestrator.model.plurals import counted
    from orchestrator.store.export import WRITERS, export_to_file
    from orchestrator.store.folder import SweepFolder
    from orchestrator.store.results import read_table

    folder = SweepFolder.find(args.sweep)
    footer, table = read_table(folder)
    if file:
        export_to_file(table, file, file_format)
        print(f"Wrote {counted(len(table), 'row')} of {folder.path.name} to {file}.")
    else:
        WRITERS[file_format](table, sys.stdout.buffer)
    if footer.remaining != 0:
        sys.stdout.flush()
        print(f"{folder.path.name} is unfinished, so these are not all of its rows.", file=sys.stderr)
    return 0
