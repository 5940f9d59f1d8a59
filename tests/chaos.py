"""Kills parts of running sweeps at seeded moments, and checks that `resume` loses and repeats nothing.

PYTHONPATH=tests scripts/offline .venv/bin/python tests/chaos.py 100
"""

import contextlib
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import (
    MlflowServer,
    assert_each_point_once,
    finish,
    marked_processes,
    start,
    sweeps_in,
    wait_for,
)
from raycluster import loopback_cluster

FAULTS = ("worker", "agent", "node", "freeze", "driver", "uploader", "mlflow")
# Pinned and floating work, on both apertures: 2 x (1 + 4) x 8 curves of 6 points.
GRID = [
    "grid.workload=write",
    "grid.topology=[any,each]",
    "grid.aperture=[device,sysmem]",
    "grid.stride=range(1,9)",
    "grid.footprint=1MiB..32MiB",
    "counters=[dram__bytes_write.sum]",
]
POINTS = 480
OURS = ("-m standin", "orchestrator.", "ray::Agent")


class Chaos:
    def __init__(self, cluster, server):
        self.cluster, self.server = cluster, server

    def sweep_through(self, faults, seed, cwd):
        """Applies each fault to a running sweep or resume. Returns those that struck one that was still running."""
        dice, struck, pending = random.Random(seed), [], list(faults)
        settings = ["cluster.worker=standin", "cluster.node_timeout_s=5", f"tracking.uri={self.server.uri}"]
        arguments = ["run", *self.cluster.overrides, *settings, *GRID]
        for _ in range(len(faults) + 3):
            size = self._journal_size(cwd)
            driver = start(*arguments, cwd=cwd, env=self.cluster.env)
            wait_for(lambda: self._journal_size(cwd) > size or driver.poll() is not None, "the sweep")  # noqa: B023
            with contextlib.ExitStack() as repairs:
                while pending and driver.poll() is None:
                    time.sleep(dice.uniform(0, 1.5))
                    if driver.poll() is None and self._strike(pending[0], driver, dice, repairs):
                        struck.append(pending.pop(0))
                done = finish(driver)
            (folder,) = sweeps_in(cwd)
            arguments = ["resume", folder]
            if done.returncode == 0 and "MLflow: " in done.stdout:
                break
        assert done.returncode == 0, done.stdout + done.stderr
        assert_each_point_once(folder, POINTS, self.server.uri)
        assert " 0 failed" in done.stdout
        wait_for(lambda: not marked_processes(self.cluster.mark, *OURS) and not self._on_nodes("ray::Agent"), "an end")
        return struck

    def _journal_size(self, cwd):
        return sum((folder / "journal.jsonl").stat().st_size for folder in sweeps_in(cwd))

    def _on_nodes(self, word):
        found = []
        for process in (each for name in self.cluster.names for each in self.cluster.processes(name)):
            with contextlib.suppress(Exception):
                found += [process] * (word in " ".join(process.cmdline()))
        return found

    def _strike(self, fault, driver, dice, repairs):
        cluster = self.cluster
        if fault == "driver":
            driver.kill()
            return driver.wait()
        if fault == "mlflow":
            was_up = bool(self.server.process)
            self.server.stop()
            return was_up and repairs.callback(self.server.start)
        if fault in ("node", "freeze"):
            name = cluster.names[0 if fault == "node" else -1]
            if fault == "node":
                return repairs.callback(cluster.kill(name))
            frozen = cluster.processes(name)
            cluster.signal(frozen, signal.SIGSTOP)
            return repairs.callback(cluster.signal, frozen, signal.SIGCONT)
        word = {"worker": "-m standin", "agent": "ray::Agent", "uploader": "tracking.uploader"}[fault]
        victims = marked_processes(cluster.mark, word) if fault == "uploader" else self._on_nodes(word)
        cluster.signal(dice.sample(victims, min(1, len(victims))), signal.SIGKILL)
        return victims


@contextlib.contextmanager
def chaos(folder):
    with loopback_cluster() as cluster:
        for name in ("a", "b"):
            cluster.add(name, gpus=2, STANDIN_POINT_MS=25)
        server = MlflowServer(folder).start()
        try:
            yield Chaos(cluster, server)
        finally:
            server.stop()


def main(kills):
    struck = Counter()
    with tempfile.TemporaryDirectory() as scratch, chaos(Path(scratch)) as running:
        for seed in range(kills):
            cwd = Path(scratch, str(seed))
            cwd.mkdir()
            struck.update(running.sweep_through(random.Random(seed).sample(FAULTS, 4), seed, cwd))
            print(f"sweep {seed + 1} is whole; {struck.total()} kills: {dict(struck)}", flush=True)
            if struck.total() >= kills:
                return


if __name__ == "__main__":
    main(int(sys.argv[1]))
