"""The arguments that several commands take."""

import argparse
from pathlib import Path

from orchestrator.cli.completers import complete_override, complete_sweep, completed_by

_SWEEP = "a sweep's folder, its id under ./sweeps, or latest"


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """For a command that composes a config."""
    example = "Hydra overrides, such as experiment=load_paths grid.load=[ca,cg]"
    completed_by(complete_override, parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=example))
    add_config_dir_argument(parser)
    parser.add_argument(
        "--multirun", "-m", action="store_true", help="as in Hydra; a=1,2 and a=[1,2] give the same plan"
    )


def add_config_dir_argument(parser: argparse.ArgumentParser) -> None:
    """`--config-dir`."""
    parser.add_argument(
        "--config-dir", "-cd", type=Path, metavar="DIR", help="your own experiment/, workload/ and counters/"
    )


def add_sweep_argument(parser: argparse.ArgumentParser) -> None:
    """One stored sweep, as `sweep`."""
    completed_by(complete_sweep, parser.add_argument("sweep", metavar="SWEEP", help=_SWEEP))


def add_sweeps_argument(parser: argparse.ArgumentParser) -> None:
    """Any number of stored sweeps, as `sweeps`."""
    several = f"{_SWEEP} (the default). Several are taken together, such as one from each node"
    completed_by(complete_sweep, parser.add_argument("sweeps", nargs="*", metavar="SWEEP", help=several))
