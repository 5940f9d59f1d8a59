"""`cachesweep plan`."""

import argparse

from orchestrator.cli.arguments import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes the same config as `run`."""
    add_config_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print every point as JSON, and nothing else")


def main(args: argparse.Namespace) -> int:
    """Succeeds also where every point would be skipped."""
    from orchestrator.app.planning import load_sweep, preview
    from orchestrator.terminal.plan import print_plan, print_plan_as_json

    sweep, _ = load_sweep(args.overrides, args.config_dir)
    nodes, plan = preview(sweep)
    (print_plan_as_json if args.json else print_plan)(sweep, nodes, plan)
    return 0
