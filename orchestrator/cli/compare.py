"""`cachesweep compare`."""

import argparse
import math

from orchestrator.cli.completers import complete_sweep, completed_by
from orchestrator.compare.threshold import DEFAULT_THRESHOLD_PCT
from orchestrator.model.errors import InputError
from orchestrator.store.atlas_file import reference_atlases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the two sweeps, and the options that say what counts as a regression."""
    baseline = (
        "the baseline: a sweep's folder, its id under ./sweeps, or latest. For atlases, also an atlas.json, "
        f"or a reference: {', '.join(reference_atlases())}"
    )
    completed_by(_complete, parser.add_argument("baseline", metavar="A", help=baseline))
    completed_by(_complete, parser.add_argument("candidate", metavar="B", help="the sweep to judge against it"))
    parser.add_argument(
        "--threshold",
        metavar="PCT",
        type=float,
        default=DEFAULT_THRESHOLD_PCT,
        help="the smallest change worth reporting, in percent (default: %(default)g)",
    )
    parser.add_argument("--subset", action="store_true", help="let B leave out points and GPUs that A has")
    parser.add_argument("--json", action="store_true", help="print every difference as JSON, and nothing else")


def _complete(prefix: str, **_: object) -> list[str]:
    return [*complete_sweep(prefix), *reference_atlases()]


def main(args: argparse.Namespace) -> int:
    """Prints what differs. The exit status is 1 if the candidate fails."""
    if not 0 <= args.threshold < math.inf:
        raise InputError(f"--threshold: {args.threshold:g} is not a percentage of 0 or more.")
    from orchestrator.app.compare import as_json, atlases_named, compare_sweeps, overlay_in_mlflow
    from orchestrator.terminal.comparison import show_atlases, show_comparison, show_overlay
    from orchestrator.terminal.console import plain_console

    if atlases := atlases_named(args.baseline, args.candidate):
        show_atlases(atlases, args.threshold, args.json, plain_console())
        return 0
    comparison = compare_sweeps(args.baseline, args.candidate, args.threshold, args.subset)
    overlay = overlay_in_mlflow(args.baseline, args.candidate, comparison)
    if args.json:
        print(as_json(comparison, overlay.link))
    else:
        show_comparison(comparison, plain_console())
        show_overlay(overlay, plain_console())
    return 0 if comparison.passes else 1
