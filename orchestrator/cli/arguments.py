"""The arguments of every command that composes a config."""

import argparse
from pathlib import Path


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="Hydra overrides, such as experiment=load_paths grid.load=[ca,cg]",
    )
    parser.add_argument(
        "--config-dir", "-cd", type=Path, metavar="DIR", help="your own experiment/, workload/ and counters/"
    )
    parser.add_argument(
        "--multirun", "-m", action="store_true", help="as in Hydra; a=1,2 and a=[1,2] give the same plan"
    )
