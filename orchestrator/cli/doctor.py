"""`cachesweep doctor`."""

import argparse

from orchestrator.cli.arguments import add_config_arguments

add_arguments = add_config_arguments


def main(args: argparse.Namespace) -> int:
    """Fails where a check that a sweep needs does."""
    from orchestrator.app.doctor import diagnose
    from orchestrator.app.planning import load_sweep
    from orchestrator.terminal.doctor import print_diagnoses

    found = diagnose(load_sweep(args.overrides, args.config_dir)[0])
    print_diagnoses(found)
    return int(any(each.required and not each.ok for checks in found.values() for each in checks))
