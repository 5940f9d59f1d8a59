"""`cachesweep list`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from orchestrator.cli.arguments import add_config_dir_argument
from orchestrator.cli.completers import completed_by
from orchestrator.model.errors import InputError

_KINDS = ("sweeps", "experiments", "workloads", "counters")
_AS_OVERRIDE = "output_dir="


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes what to list, and words that narrow it."""
    words = parser.add_argument(
        "words",
        nargs="*",
        metavar="[KIND] WORD",
        help=f"one of {', '.join(_KINDS)}; by default sweeps. Then words that each must have, "
        "such as an experiment, a tag's KEY=VALUE or part of a counter's name",
    )
    completed_by(lambda parsed_args, **_: [] if parsed_args.words else list(_KINDS), words)
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="where the sweeps are (default: ./sweeps)")
    add_config_dir_argument(parser)
    parser.add_argument("--json", action="store_true", help="print them as JSON, and nothing else")


def main(args: argparse.Namespace) -> int:
    """Succeeds also where nothing matches."""
    from orchestrator.app import listing

    args.kind = next((kind for kind in _KINDS if args.words[:1] in ([kind], [kind.removesuffix("s")])), None)
    args.kind, args.words = (args.kind, args.words[1:]) if args.kind else ("sweeps", args.words)
    for word in [word for word in args.words if word.startswith(_AS_OVERRIDE)]:  # As `run` takes it.
        args.words.remove(word)
        args.output_dir = Path(word.removeprefix(_AS_OVERRIDE))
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
        why = f" matches. `list` also takes: {', '.join(_KINDS[1:])}." if args.words else ". Start one: cachesweep run"
        print(f"No sweep in {output_dir}{why}")
    return 0
