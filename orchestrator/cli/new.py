"""`cachesweep new`."""

import argparse
import shlex
from pathlib import Path

from orchestrator.app.starter import KINDS, write_starter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes the workload's name, kind and folder."""
    parser.add_argument("name", metavar="NAME", help="of the workload and its experiment")
    parser.add_argument(
        "--kind", choices=KINDS, default="kernel", help="a CUDA kernel, or a PyTorch function (default: %(default)s)"
    )
    parser.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="where the files go (default: ./NAME)")


def main(args: argparse.Namespace) -> int:
    """Names each file that it writes, and the command that runs them."""
    config_dir = (args.config_dir or Path(args.name)).expanduser()
    for file, purpose in write_starter(args.name, args.kind, config_dir).items():
        print(f"Wrote {file}: {purpose}")
    print("Run it:", shlex.join(["cachesweep", "run", "--config-dir", str(config_dir), f"experiment={args.name}"]))
    return 0
