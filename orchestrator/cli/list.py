"""`cachesweep list`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from orchestrator.cli.arguments import add_config_dir_argument
from orchestrator.model.errors import InputError

_KINDS = ("sweeps", "experiments", "workloads", "counters")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes what to list, and words that narrow it."""
    parser.add_argument("kind", nargs="?", choices=_KINDS, default="sweeps", help="default: %(default)s")
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="only those that have every word, such as an experiment, a tag's KEY=VALUE or part of a counter's name",
    )
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="where the sweeps are (default: ./sweeps)")
    add_config_dir_argument(parser)
    parser.add_argument("--json", action="store_true", help="print them as JSON, and nothing else")


def main(args: argparse.Namespace) -> int:
    """Succeeds also where nothing matches."""
    from orchestrator.app import listing

    if args.kind == "sweeps":
        if args.config_dir:
            raise InputError("--config-dir is for experiments, workloads and counters. For sweeps, give --output-dir.")
        return _list_sweeps(args)
    if args.output_dir:
        raise InputError(f"--output-dir is for sweeps. For your own {args.kind}, give --config-dir.")
    choices = listing.choices_of(args.kind, args.config_dir, args.words)
    if args.json:
        print(json.dumps(list(map(asdict, choices)), indent=2))
    else:
        from orchestrator.terminal.listing import print_choices

        print_choices(args.kind, choices)
    return 0


def _list_sweeps(args: argparse.Namespace) -> int:
    from orchestrator.app.listing import sweeps_in
    from orchestrator.store.folder import DEFAULT_OUTPUT_DIR

    output_dir = (args.output_dir or DEFAULT_OUTPUT_DIR).expanduser()
    if args.output_dir and not output_dir.is_dir():
        raise InputError(f"--output-dir: {output_dir} is not a folder.")
    sweeps = sweeps_in(output_dir, args.words)
    if args.json:
        print(json.dumps(list(map(asdict, sweeps)), indent=2))
    elif sweeps:
        from orchestrator.terminal.listing import print_sweeps

        print_sweeps(sweeps)
    else:
        print(f"No sweep in {output_dir}" + (" matches." if args.words else ". Start one with: cachesweep run"))
    return 0
