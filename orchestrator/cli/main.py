"""Picks the command, and turns errors into one message and an exit status."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from orchestrator import __version__
from orchestrator.model.errors import CachesweepError, suggest

# Each is a module beside this one, imported only when chosen so that --help is instant.
_COMMANDS = {
    "run": "Run a sweep",
    "new": "Write a working kernel or function workload to edit",
    "plan": "Show what would run where, what is skipped and why",
    "resume": "Finish an interrupted sweep, or retry its failed points",
    "list": "List sweeps, experiments, workloads or counters",
    "show": "Print a stored sweep's findings",
    "report": "Write the report again, or one for several sweeps",
    "export": "Write a sweep's results as CSV, JSON or Parquet",
    "compare": "Compare two sweeps; exit 1 on a regression beyond noise",
    "ui": "Start MLflow's UI and print the link to the latest sweep",
    "explain": "Explain ncu or nvprof output, or a metric's name",
    "doctor": "Check every node, and name the fix for each problem",
    "completion": "Print the script that completes commands, keys and values in your shell",
}
_EXAMPLES = """
examples:
  cachesweep run
  cachesweep run experiment=sysmem_caching
  cachesweep run grid.aperture=[device,sysmem] grid.footprint=[64KiB,8MiB,2xL2]
  cachesweep new my_kernel
  cachesweep show latest
  cachesweep explain profile.ncu-rep

exit status: 0 done, 1 some point failed or a regression, 2 bad usage or input"""
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from orchestrator.store.secrets import redacted

        super().error(redacted(message))


def _overview() -> str:
    commands = "\n".join(f"  {name:<12}{text}" for name, text in _COMMANDS.items())
    summary = "Sweeps GPU memory experiments over a cluster and says what the numbers mean."
    return f"usage: cachesweep COMMAND [--help] ...\n\n{summary}\n\ncommands:\n{commands}\n{_EXAMPLES}"


def dispatch(argv: Sequence[str]) -> int:
    """Runs the command that `argv` names, and returns its exit status."""
    name = argv[0] if argv else ""
    if name in ("-h", "--help", "help", "--version"):
        print(f"cachesweep {__version__}" if name == "--version" else _overview())
        return 0
    if name not in _COMMANDS:
        print(
            f"cachesweep: unknown command '{name}'. {suggest(name, _COMMANDS)}" if name else _overview(),
            file=sys.stderr,
        )
        return 2
    try:
        command = import_module(f"orchestrator.cli.{name}")
        parser = _Parser(f"cachesweep {name}", description=f"{_COMMANDS[name]}.")
        command.add_arguments(parser)
        return int(command.main(parser.parse_intermixed_args(argv[1:])))
    except CachesweepError as error:
        from orchestrator.store.secrets import redacted

        print(f"cachesweep: {redacted(str(error))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED


def _complete() -> None:
    """Answers the shell, and ends the process. Only the command on its line is imported."""
    import argcomplete

    parser = argparse.ArgumentParser("cachesweep")
    commands = parser.add_subparsers()
    chosen = os.environ.get("COMP_LINE", "").split()[1:2]
    for name, text in _COMMANDS.items():
        command = commands.add_parser(name, help=text)
        if name in chosen:
            import_module(f"orchestrator.cli.{name}").add_arguments(command)
    argcomplete.autocomplete(parser, always_complete_options=False)


def stop_on_signals() -> None:
    """Treats SIGTERM, by which Slurm and Kubernetes stop a job, and a closed terminal's SIGHUP as Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)


def main(command: Callable[[], int] | None = None) -> NoReturn:
    """The program's entry point. `command` replaces the command line, for the process behind the Python API."""
    if "_ARGCOMPLETE" in os.environ and not command:
        _complete()
    gc.set_threshold(100_000)  # Imports make many objects and little garbage.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stop_on_signals()
    try:
        status = command() if command else dispatch(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # As when piped into `head`.
        status = 128 + signal.SIGPIPE
    # Everything is closed by now, and unloading Ray, pandas and MLflow would take half a second more.
    os._exit(status)
