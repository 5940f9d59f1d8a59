"""What Slurm says about the job that this process runs in."""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from functools import cached_property

from orchestrator.model.errors import CachesweepError, InputError, OutOfTimeError

_COMMAND_TIMEOUT_S = 60
_SHARE = re.compile(r"\sNodes=(\S+) CPU_IDs=\S+ Mem=\S+ GRES=(\S*)")
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)")
_TIMES = re.compile(r"\sRunTime=([\d:-]+) TimeLimit=([\d:-]+)\s")
_ASK_FOR_A_JOB = "Run cachesweep in an sbatch script, or after `salloc --nodes=2 --gpus-per-node=8 --exclusive`"


@dataclass(frozen=True)
class SlurmNode:
    """One node of the job. `obstacle` says why it cannot be used, if it cannot."""

    name: str
    address: str
    gpus: int | None  # How many the job has on it. None where Slurm is not set up to hand out GPUs.
    obstacle: str | None = None


class SlurmJob:
    """The running job in SLURM_JOB_ID: its nodes, its GPUs and its time limit. Raises InputError outside one."""

    def __init__(self, stop_early_s: float) -> None:
        self.id, self._stop_early_s = os.environ.get("SLURM_JOB_ID", ""), stop_early_s
        if not self.id:
            raise InputError(f"cluster=slurm: this is not inside a Slurm job. {_ASK_FOR_A_JOB}.")
        if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            raise InputError("cluster=slurm: each task of this srun would start a sweep. Run cachesweep without srun.")
        self._record = self._read_record()
        if " JobState=RUNNING " not in self._record:
            raise InputError(f"cluster=slurm: job {self.id} (SLURM_JOB_ID) is not running. {_ASK_FOR_A_JOB}.")
        self._stop_at = self._time_to_stop(self._record)

    def nodes(self) -> list[SlurmNode]:
        """Every node of the job, also those that have failed or of whose GPUs it has none."""
        shares = {name: gres for names, gres in _SHARE.findall(self._record) for name in _expanded(names)}
        # With --no-kill, a node that fails leaves Slurm's record of the job, but not its environment.
        names = list(dict.fromkeys([*_expanded(os.environ.get("SLURM_JOB_NODELIST", "")), *shares]))
        listing = _ask("sinfo", "--all", "--noheader", "--Node", f"--nodes={','.join(names)}", "--format=%N %o %G")
        known = {name: (address, gres) for name, address, gres in map(str.split, listing.splitlines())}
        hands_out_gpus, nodes = any(count_gpus(gres) for _, gres in known.values()), []
        for name in names:
            address, gres = known.get(name, (name, ""))
            installed, granted = count_gpus(gres), count_gpus(shares.get(name, ""))
            if name not in shares:
                nodes.append(SlurmNode(name, address, installed or None, "It failed, and Slurm took it from the job."))
            elif hands_out_gpus and not granted:
                nodes.append(SlurmNode(name, address, 0, "The job has none of its GPUs. Ask for --gpus-per-node."))
            else:
                nodes.append(SlurmNode(name, address, granted or None))
        return nodes

    def step_options(self, node: SlurmNode) -> list[str]:
        """The srun options for a step on one node, with all of the job's GPUs there.

        Unasked, srun gives none of the GPUs that came with --exclusive, and too few under --gpus-per-task.
        """
        gpus = [f"{self._gpus_option}{node.gpus}"] if node.gpus else []
        return [f"--jobid={self.id}", f"--nodelist={node.name}", *gpus]

    @cached_property
    def _gpus_option(self) -> str:
        """The srun option for GPUs. --gres is refused where nodes have unequal shares; --gpus needs cons_tres."""
        return "--gpus=" if "cons_tres" in _ask("scontrol", "show", "config").lower() else "--gres=gpu:"

    def check_time(self) -> None:
        """Raises shortly before the time limit, when Slurm would signal every process of the job at once."""
        if time.monotonic() >= self._stop_at:
            try:  # The limit may have been raised.
                self._stop_at = self._time_to_stop(self._read_record())
            except CachesweepError:
                self._stop_at = 0
        if time.monotonic() >= self._stop_at:
            raise OutOfTimeError(
                f"Slurm job {self.id} reaches its time limit within {self._stop_early_s:g} s (cluster.stop_early_s)."
            )

    def _read_record(self) -> str:
        # An array's id stands for all of its tasks.
        records = _ask("scontrol", "--details", "--oneliner", "show", "job", self.id).splitlines()
        return next((record for record in records if record.startswith(f"JobId={self.id} ")), "")

    def _time_to_stop(self, record: str) -> float:
        if not (times := _TIMES.search(record)):
            return float("inf")
        return time.monotonic() + seconds_in(times[2]) - seconds_in(times[1]) - self._stop_early_s


def count_gpus(gres: str) -> int:
    """How many GPUs a list of Slurm's generic resources has, such as `gpu:a100:2(IDX:0-1),nic:1`."""
    return sum(map(int, _GPUS.findall(gres)))


def seconds_in(duration: str) -> int:
    """The seconds in one of Slurm's durations, [DAYS-]HOURS:MINUTES:SECONDS."""
    parts = map(int, reversed(re.split("[-:]", duration)))
    return sum(part * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def _expanded(names: str) -> list[str]:
    return _ask("scontrol", "show", "hostnames", names).split() if "[" in names else re.findall("[^,]+", names)


def _ask(*command: str) -> str:
    # SINFO_PARTITION and its like would change the answer.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SINFO_", "SCONTROL_"))}
    try:
        done = subprocess.run(command, env=env, capture_output=True, errors="replace", timeout=_COMMAND_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CachesweepError(f"cluster=slurm: cannot run {command[0]} ({error}).") from None
    if done.returncode:
        raise CachesweepError(f"cluster=slurm: `{' '.join(command)}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
