"""Connects to Ray: a private instance, or an existing cluster."""

import contextlib
import logging
import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.cluster.lean_ray import OBJECT_STORE_BYTES, leave_out_dashboards, without_waiting_for_agents
from orchestrator.model.errors import CachesweepError, InputError

_CONNECT_TIMEOUT_S = 10
# Ray's socket paths must fit in 107 bytes, of which it uses about 70.
_LONGEST_TEMPORARY_PATH = 24
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://none",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Despite its name, this keeps Ray on loopback and stops it asking a route to a public DNS server.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def import_ray(private: bool) -> None:
    """Imports Ray with usage reports off. A `private` one also keeps to loopback, behind a new token."""
    os.environ.update(QUIET)
    if private:
        # Loopback is shared with the machine's other users, and Ray runs code for whoever connects.
        os.environ.update(LOOPBACK, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
        # Only a dashboard reads these, and sending the last ones adds a quarter of a second to the end.
        os.environ["RAY_task_events_report_interval_ms"] = "0"  # noqa: SIM112
    import ray  # noqa: F401


def _init(**options: Any) -> None:
    import ray

    # Ray's own handler would exit at once, before the sweep is written down.
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(**options)
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGTERM, handler)


@contextlib.contextmanager
def private_home() -> Iterator[Path]:
    """A HOME in which Ray's head does not probe cloud metadata addresses. It has no setting for that."""
    parent = tempfile.gettempdir()
    fits = len(os.fsencode(parent)) <= _LONGEST_TEMPORARY_PATH and parent.isascii()
    with tempfile.TemporaryDirectory(prefix="cs", dir=parent if fits else "/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield Path(home)


@contextlib.contextmanager
def private_ray(address: str | None = None) -> Iterator[str]:
    """Starts a Ray for this sweep alone, and gives its HOST:PORT. It listens on loopback, or else on `address`."""
    import ray

    leave_out_dashboards()
    with private_home() as home, without_waiting_for_agents():
        own_home, os.environ["HOME"] = os.environ.get("HOME"), str(home)
        try:
            # No GPUs are declared: nothing else uses this instance, and discovery has yet to count them.
            _init(
                address="local",
                num_cpus=1,
                num_gpus=0,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(home / "r"),  # Ray opens its folder to every user, so it goes inside ours.
                **({"_node_ip_address": address} if address else {}),
            )
        finally:
            os.environ["HOME"] = own_home or ""
            if own_home is None:
                del os.environ["HOME"]
        try:
            yield ray.get_runtime_context().gcs_address
        finally:
            ray.shutdown()


def own_address_towards(host: str) -> str:
    """This machine's IP address on the route to `host`. It only asks the routing table, and sends nothing."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, 1))
        return str(probe.getsockname()[0])


@contextlib.contextmanager
def existing_ray(address: str | None) -> Iterator[None]:
    """Joins the running cluster at `address` or RAY_ADDRESS, and leaves it running afterwards."""
    import ray

    address = address or os.environ.get("RAY_ADDRESS")
    if not address or address == "local" or "://" in address:
        raise InputError("cluster.address: give the head's HOST:PORT, as in head:6379, or auto on one of its nodes.")
    if address != "auto":
        _refuse_unreachable(address)
    try:
        _init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # Ray raises many kinds here: versions, tokens, no local node.
        advice = "Run cachesweep on one of the cluster's nodes, with the same RAY_AUTH_MODE and token."
        raise CachesweepError(f"Cannot join the Ray cluster at {address}: {str(error).strip()}\n{advice}") from None
    try:
        yield
    finally:
        ray.shutdown()


def _refuse_unreachable(address: str) -> None:
    """Fails at once where nothing listens, since Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"cluster.address: '{address}' is not HOST:PORT, as in head:6379.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
    except OSError as error:
        raise InputError(
            f"cluster.address: nothing answers at {address} ({error}). Is `ray start --head` running?"
        ) from None
