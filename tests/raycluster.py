"""A real Ray cluster on loopback, with token auth and a head that has no GPU."""

import contextlib
import os
import secrets
import signal
from unittest import mock

import psutil

from orchestrator.cluster.connection import LOOPBACK, QUIET, private_home
from orchestrator.cluster.lean_ray import leave_out_dashboards

# One token a process, since Ray reads it once.
RAY_ENV = QUIET | LOOPBACK | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
# Ray notices a killed node in 3 s instead of 15. A frozen one still takes it most of a minute.
_QUICK_TO_NOTICE = {"RAY_health_check_period_ms": "600"}


class LoopbackCluster:
    def __init__(self, cluster, home):
        self._cluster, self._home, self._nodes = cluster, home, {}
        self.mark = str(home)
        self.env = RAY_ENV | {"MARK": self.mark}
        self.overrides = ["cluster=ray", f"cluster.address={cluster.address}"]

    def add(self, name, gpus, **env):
        env = {"STANDIN_NODE": name, "MARK": self.mark} | {key: str(value) for key, value in env.items()}
        with mock.patch.dict(os.environ, env):
            node = self._cluster.add_node(num_cpus=0, num_gpus=gpus, object_store_memory=80 << 20, wait=False)
        self._nodes[name] = node, gpus, env

    @property
    def names(self):
        return sorted(self._nodes)

    def processes(self, name):
        raylet = psutil.Process(self._nodes[name][0].all_processes["raylet"][0].process.pid)
        return [raylet, *raylet.children(recursive=True)]

    def signal(self, processes, number):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self, name):
        """Only the raylet, so that what it started has to end by itself. Returns how to add the node again."""
        self.signal(self.processes(name)[:1], signal.SIGKILL)
        node, gpus, env = self._nodes.pop(name)
        self._cluster.remove_node(node, allow_graceful=False)
        return lambda: self.add(name, gpus, **env)


@contextlib.contextmanager
def loopback_cluster():
    with private_home() as home, mock.patch.dict(os.environ, RAY_ENV, RAY_TMPDIR=str(home)):
        from ray.cluster_utils import Cluster

        leave_out_dashboards()
        head = {"num_cpus": 0, "num_gpus": 0, "include_dashboard": False}
        with mock.patch.dict(os.environ, _QUICK_TO_NOTICE, HOME=str(home)):
            cluster = Cluster(initialize_head=True, head_node_args=head | {"object_store_memory": 80 << 20})
        try:
            yield LoopbackCluster(cluster, home)
        finally:
            cluster.shutdown()
