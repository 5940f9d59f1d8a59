"""`cachesweep resume`."""

import argparse
import sys

from orchestrator.cli.arguments import add_config_arguments, add_sweep_argument
from orchestrator.cli.run import exit_status, watched


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes one sweep, and overrides on top of its own."""
    add_sweep_argument(parser)
    add_config_arguments(parser)
    parser.add_argument("--retry-failed", action="store_true", help="also run the points that failed again")
    parser.add_argument("--yes", action="store_true", help="run what someone else's sweep names, without asking")


def main(args: argparse.Namespace) -> int:
    """Has the exit status of `run`."""
    from orchestrator.app.resuming import resume_sweep
    from orchestrator.store.folder import SweepFolder

    folder = SweepFolder.find(args.sweep)
    agrees = (lambda: True) if args.yes else _ask
    return exit_status(
        watched(
            lambda observer: resume_sweep(folder, args.overrides, args.config_dir, observer, agrees, args.retry_failed)
        )
    )


def _ask() -> bool:
    if not sys.stdin or not sys.stdin.isatty():
        return False
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
