"""`cachesweep completion`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Takes the shell's name."""
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    parser.epilog = 'In ~/.bashrc: eval "$(cachesweep completion bash)"'


def main(args: argparse.Namespace) -> int:
    """Prints the script that makes the shell call `cachesweep` on Tab."""
    from argcomplete.shell_integration import shellcode

    print(shellcode(["cachesweep"], shell=args.shell))
    return 0
