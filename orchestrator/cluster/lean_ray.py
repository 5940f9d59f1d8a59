"""Makes a private Ray start in a third of its usual time. tests/cluster/test_ray_internals.py watches what it uses."""

import contextlib
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OBJECT_STORE_BYTES = 256 * 2**20
_REGISTRATION_POLL_S, _REGISTRATION_WAIT_S = 0.005, 10
_UNUSED_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")


def leave_out_dashboards() -> None:
    """Keeps Ray from starting its API server, monitor and log monitor, which double its start and stop times."""
    from ray._private.node import Node

    for unneeded in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(Node, unneeded, lambda *_, **__: None)


@contextlib.contextmanager
def without_waiting_for_agents() -> Iterator[None]:
    """Spares a starting raylet two waits.

    It waits until two Python helpers have started and reported their ports, so we report ports for them first. Ray then
    sleeps a whole second if its first look does not find the raylet, so we look more often.
    """
    from ray import _raylet
    from ray._private import node, utils

    usual = node.Node.start_raylet

    def start_raylet(self: Any, *arguments: Any, **options: Any) -> None:
        # With a Ray that has moved any of this, the start is only slower.
        with contextlib.suppress(AttributeError, TypeError):
            for name in _UNUSED_PORTS:
                getattr(_raylet, "persist_port")(self._session_dir, self._node_id, name, -1)  # noqa: B009
            self._ray_params.runtime_env_agent_port = reserved.getsockname()[1]
        usual(self, *arguments, **options)
        deadline = time.monotonic() + _REGISTRATION_WAIT_S
        with contextlib.suppress(AttributeError, TypeError):
            while not self.get_gcs_client().get_all_node_info() and time.monotonic() < deadline:
                time.sleep(_REGISTRATION_POLL_S)

    # Bound but not listening: no other program is given this port, and the helper can still take it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        node.Node.start_raylet = start_raylet  # type: ignore[method-assign]
        # Ray then starts its helper as a plain `pip install ray` would, with no metrics to load or serve.
        utils.get_dashboard_dependency_error = lambda: ImportError("not needed")
        try:
            yield
        finally:
            node.Node.start_raylet = usual  # type: ignore[method-assign]


def start_joining_node(head: str, address: str, name: str, folder: Path) -> "subprocess.Popen[bytes]":
    """Joins this machine to the Ray at `head`, and gives its raylet's process.

    Unlike `ray start`, it takes no fixed port and writes no address file for other programs to find.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    leave_out_dashboards()
    settings = RayParams(
        gcs_address=head,
        node_ip_address=address,
        node_name=name,
        num_cpus=0,
        num_gpus=0,
        object_store_memory=OBJECT_STORE_BYTES,
        temp_dir=str(folder),
    )
    with without_waiting_for_agents():
        raylet: subprocess.Popen[bytes] = Node(settings, shutdown_at_exit=False).all_processes["raylet"][0].process
    return raylet
