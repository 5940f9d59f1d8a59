import argparse

from orchestrator.cli.arguments import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print every point as JSON, and nothing else")


def main(args: argparse.Namespace) -> int:
    from orchestrator.app.planning import load_sweep, preview
    from orchestrator.terminal.plan import print_plan, print_plan_as_json

    sweep, _ = load_sweep(args.overrides, args.config_dir)
    nodes, plan = preview(sweep)
    (print_plan_as_json if args.json else print_plan)(sweep, nodes, plan)
    return 0
