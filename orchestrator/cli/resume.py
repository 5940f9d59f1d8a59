import argparse

from orchestrator.cli.arguments import add_config_arguments
from orchestrator.cli.run import watch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="SWEEP", help="the sweep's folder, or its id under ./sweeps")
    add_config_arguments(parser)


def main(args: argparse.Namespace) -> int:
    from orchestrator.app.resuming import resume_sweep
    from orchestrator.store.folder import SweepFolder

    folder = SweepFolder.find(args.sweep)
    return watch(lambda observer: resume_sweep(folder, args.overrides, args.config_dir, observer))
