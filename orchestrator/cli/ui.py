"""`cachesweep ui`."""

import argparse
import contextlib
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the folder to serve, and the port."""
    parser.add_argument("output_dir", nargs="?", default="sweeps", metavar="OUTPUT_DIR", help="default: ./sweeps")
    parser.add_argument("--output-dir", dest="named_dir", metavar="DIR", help="the same, as `list` takes it")
    parser.add_argument("--port", type=int, help="default: 5000, or any free port where that is taken")


def main(args: argparse.Namespace) -> int:
    """Prints the links, and serves until Ctrl-C."""
    from orchestrator.app.ui import serve_ui

    def announce(links: dict[str, str], is_served_here: bool) -> None:
        lines = [f"{title}: {link}" for title, link in links.items()] + ["Press Ctrl-C to stop."] * is_served_here
        print("\n".join(lines), flush=True)

    with contextlib.suppress(KeyboardInterrupt):
        serve_ui(Path(args.named_dir or args.output_dir.removeprefix("output_dir=")).expanduser(), args.port, announce)
    return 0
