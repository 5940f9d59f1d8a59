"""Runs a command on each node of a Slurm job, for no longer than this process lives."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from typing import IO

# Every step ends by itself when its input does. This ends those that hang, and srun takes SIGTERM to its node.
_WATCHDOG = "trap '' TERM; read _; sleep 3; kill -TERM 0; sleep 3; kill -KILL 0"
_OPTIONS = (
    "--job-name=cachesweep",
    "--quiet",
    "--nodes=1",
    "--ntasks=1",
    "--overlap",  # With the shell of an salloc, or the step that cachesweep runs in.
    "--whole",  # Sysmem is placed from a CPU on the NUMA node that it should lie on.
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
)
# srun reads the others as options, and those describe the tasks of the whole job.
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTER", "SLURM_WORKING_CLUSTER", "SLURM_JWT", "SLURM_UMASK")
_LINES_QUOTED = 3


class Steps:
    """One srun step for each node, since Slurm gives up a whole step for one node that does not answer."""

    def __init__(self) -> None:
        self._input, self._lifeline = os.pipe()
        # In a process group apart, so that Ctrl-C leaves the nodes up until the sweep is written down.
        self._watchdog = self._spawn(["sh", "-c", _WATCHDOG], subprocess.DEVNULL, group=0)
        self._steps: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}

    def start(self, name: str, arguments: Sequence[str]) -> None:
        """Starts the step of the node `name`. `arguments` are srun's further options, then the command."""
        output = tempfile.TemporaryFile()  # noqa: SIM115
        self._steps[name] = self._spawn(["srun", *_OPTIONS, *arguments], output, self._watchdog.pid), output

    def has_ended(self, name: str) -> bool:
        """Whether a node's srun has exited."""
        return self._steps[name][0].poll() is not None

    def last_output(self, name: str) -> str:
        """The last lines that a node's step printed, joined for an error message."""
        output = self._steps[name][1].fileno()
        lines = os.pread(output, os.fstat(output).st_size, 0).decode(errors="replace").strip().splitlines()
        return " ".join(line.strip() for line in lines[-_LINES_QUOTED:])

    def cancel(self, name: str) -> None:
        """Ends one node's step."""
        self._steps[name][0].terminate()

    def close(self) -> None:
        """Ends every step by closing its input, and waits for them."""
        os.close(self._lifeline)
        os.close(self._input)
        for srun, output in self._steps.values():
            srun.wait()
            output.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog.wait()

    def _spawn(self, command: Sequence[str], output: IO[bytes] | int, group: int) -> "subprocess.Popen[bytes]":
        env = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_KEPT_VARIABLES) or not name.startswith(("SLURM_", "SRUN_"))
        }
        return subprocess.Popen(command, stdin=self._input, stdout=output, stderr=output, env=env, process_group=group)
