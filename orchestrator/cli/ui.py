import argparse
import contextlib
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output_dir", nargs="?", default="sweeps", metavar="output_dir=PATH", help="default: ./sweeps")
    parser.add_argument("--port", type=int, help="default: 5000, or any free port where that is taken")


def main(args: argparse.Namespace) -> int:
    from orchestrator.app.ui import serve_ui

    def announce(link: str, is_served_here: bool) -> None:
        print(f"Latest sweep: {link}" + ("\nPress Ctrl-C to stop." if is_served_here else ""), flush=True)

    with contextlib.suppress(KeyboardInterrupt):
        serve_ui(Path(args.output_dir.removeprefix("output_dir=")).expanduser(), args.port, announce)
    return 0
