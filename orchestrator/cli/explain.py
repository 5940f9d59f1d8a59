"""`cachesweep explain`."""

import argparse
import sys
from pathlib import Path

from orchestrator.app.explain import track
from orchestrator.explain.explanation import Explanation, explain, write_json
from orchestrator.model.errors import InputError
from orchestrator.store.folder import DEFAULT_OUTPUT_DIR
from orchestrator.terminal.console import plain_console
from orchestrator.terminal.explanation import show_explanation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes the files, and where to record them."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="ncu or nvprof output (.ncu-rep, CSV, text), or a metric's name",
    )
    parser.add_argument("--json", action="store_true", help="print every value and finding as JSON")
    parser.add_argument("--track", action="store_true", help="record each file as a run in MLflow")
    parser.add_argument(
        "--tracking-uri", metavar="URI", help="for --track (default: MLFLOW_TRACKING_URI, else SQLite in DIR)"
    )
    parser.add_argument(
        "--output-dir",
        metavar="DIR",
        type=Path,
        default=DEFAULT_OUTPUT_DIR,
        help="for --track (default: ./sweeps)",
    )


def main(args: argparse.Namespace) -> int:
    """Explains the files that can be read, then raises for those that cannot."""
    if args.tracking_uri and not args.track:
        raise InputError("--tracking-uri has no effect without --track.")
    explanations: list[Explanation] = []
    unreadable: list[str] = []
    for path in args.files:
        try:
            explanations.append(explain(path))
        except InputError as error:
            unreadable.append(str(error))
    if args.json and explanations:
        write_json(explanations, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    elif explanations:
        console = plain_console()
        for place, explanation in enumerate(explanations):
            console.line(2 if place else 0)
            show_explanation(explanation, console)
    if args.track:
        for file in (each for each in explanations if each.metric is None):
            print(f"Recorded {file.source}: {track(file, args.tracking_uri, args.output_dir)}", file=sys.stderr)
    if unreadable:
        raise InputError("\n".join(unreadable))
    return 0
