"""`cachesweep run`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli.arguments import add_config_arguments
from orchestrator.cli.main import INTERRUPTED

if TYPE_CHECKING:
    from orchestrator.app.head_start import HeadStart
    from orchestrator.app.measuring import Observer
    from orchestrator.app.running import Ending


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes a config, and those of Hydra's flags that apply."""
    add_config_arguments(parser)
    parser.add_argument("--cfg", "-c", choices=["job"], help="print the resolved config and run nothing")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--path-file", type=Path, metavar="FILE", help="write the sweep folder's path to FILE")


def main(args: argparse.Namespace) -> int:
    """Starts the slow processes before it reads the config."""
    from orchestrator.app.head_start import head_start

    if args.cfg:
        return _run(args, None)
    with head_start(args.overrides) as early:
        return _run(args, early)


def _run(args: argparse.Namespace, early: "HeadStart | None") -> int:
    from orchestrator.app.planning import load_sweep
    from orchestrator.app.running import run_sweep

    sweep, config_yaml = load_sweep(args.overrides, args.config_dir)
    if args.cfg:
        print(config_yaml, end="")
        return 0
    return exit_status(watched(lambda observer: run_sweep(sweep, config_yaml, observer, early=early), args.path_file))


def watched(work: "Callable[[Observer], Ending]", path_file: Path | None = None) -> "Ending":
    """Shows the work's progress, and then how the sweep ended."""
    from orchestrator.terminal.progress import ProgressView

    with ProgressView(path_file) as view:
        ending = work(view)
    from orchestrator.terminal.ending import print_ending

    review = ending.review
    print_ending(ending.folder, ending.record, review.findings, review.table, ending.upload, review.verdict)
    return ending


def exit_status(ending: "Ending") -> int:
    """1 where a point failed or is still to run. An experiment that judges nodes goes by its verdict alone."""
    if ending.interrupted:
        return INTERRUPTED
    if ending.review.verdict:
        return int(not ending.review.verdict.passed)
    return int(bool(ending.record.remaining) or (ending.record.results["status"] == "failed").any())
