"""The private and experimental parts of Ray that orchestrator/cluster relies on. No Ray is started.

Most would fail silently in the product: a start only gets slower, or an autoscaler's launches go unseen.
"""

import ast
import dataclasses
import inspect
import mmap
import pkgutil
import re
from pathlib import Path

import pytest
from harness import ROOT

from orchestrator.cluster.lean_ray import _UNUSED_PORTS

NODE = "ray._private.node:Node"
# Each function or class, with the arguments that we pass by position (`self` among them) and by name.
CALLS = {
    NODE: (1, ["shutdown_at_exit"]),
    f"{NODE}.get_gcs_client": (1, []),
    "ray._private.parameter:RayParams": (
        0,
        ["gcs_address", "node_ip_address", "node_name", "num_cpus", "num_gpus", "object_store_memory", "temp_dir"],
    ),
    "ray._private.state:available_resources_per_node": (0, []),
    "ray._private.utils:get_dashboard_dependency_error": (0, []),
    "ray._raylet:persist_port": (4, []),
    "ray._raylet:InnerGcsClient.get_all_node_info": (1, []),
    "ray.autoscaler.v2.sdk:get_cluster_status": (1, []),
    "ray.autoscaler.v2.utils:is_autoscaler_v2": (0, []),
    "ray.experimental.internal_kv:_internal_kv_get": (1, []),
}
# What we replace, read or set, and the code of Ray's that has to go on using it for that to have its effect.
USES = [
    (NODE, "self.start_api_server("),
    (NODE, "self.start_monitor("),
    (NODE, "self.start_log_monitor("),
    (NODE, "self.start_raylet("),
    (NODE, "self._session_dir = "),
    (NODE, "self._node_id = "),
    (f"{NODE}.start_raylet", "self._ray_params.runtime_env_agent_port"),
    (f"{NODE}.start_raylet", "self.all_processes[ray_constants.PROCESS_TYPE_RAYLET] = ["),
    ("ray._private.services:start_raylet", "ray._private.utils.get_dashboard_dependency_error()"),
    ("ray._private.worker", 'kwargs.pop("_temp_dir"'),
    ("ray._private.worker", 'kwargs.pop("_node_ip_address"'),
    ("ray._private.ray_constants", '"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"'),
    ("ray._private.ray_constants", '"RAY_ENABLE_UV_RUN_RUNTIME_ENV"'),
    ("ray._private.accelerators.nvidia_gpu", '"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"'),
    ("ray._common.usage.usage_lib", '"RAY_USAGE_STATS_REPORT_URL"'),
    ("ray._common.usage.usage_constants", '"RAY_USAGE_STATS_ENABLED"'),
    ("ray.autoscaler._private.monitor", "ray_constants.DEBUG_AUTOSCALING_STATUS"),
    ("ray.autoscaler._private.monitor", 'status["autoscaler_report"] = '),
]


def ray_file(path):
    return Path(pkgutil.resolve_name("ray").__file__).parent / path


@pytest.mark.parametrize("name", CALLS)
def test_it_takes_the_arguments_that_we_pass(name):
    positional, named = CALLS[name]
    inspect.signature(pkgutil.resolve_name(name)).bind(*[None] * positional, **dict.fromkeys(named))


@pytest.mark.parametrize(("name", "text"), USES)
def test_ray_still_uses_it(name, text):
    assert text in inspect.getsource(pkgutil.resolve_name(name))


def test_ports_are_reported_as_we_report_them(tmp_path):
    raylet = pkgutil.resolve_name("ray._raylet")
    assert [getattr(raylet, f"{name.upper()}_NAME") for name in _UNUSED_PORTS] == list(_UNUSED_PORTS)
    node_id = raylet.NodeID.from_random().hex()
    raylet.persist_port(str(tmp_path), node_id, _UNUSED_PORTS[0], -1)
    assert raylet.wait_for_persisted_port(str(tmp_path), node_id, _UNUSED_PORTS[0]) == -1


def test_a_nodes_raylet_is_where_we_look_for_it():
    assert pkgutil.resolve_name("ray._private.ray_constants:PROCESS_TYPE_RAYLET") == "raylet"
    assert "process" in pkgutil.resolve_name("ray._private.services:ProcessInfo")._fields


@pytest.mark.parametrize(
    "name", ["ray.autoscaler.v2.schema:ClusterStatus", "ray.autoscaler._private.autoscaler:AutoscalerSummary"]
)
def test_both_autoscalers_report_what_they_are_starting(name):
    fields = {field.name for field in dataclasses.fields(pkgutil.resolve_name(name))}
    assert fields >= {"pending_launches", "pending_nodes"}


def test_task_events_can_still_be_switched_off():
    with ray_file("_raylet.so").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
        assert code.find(b"RAY_task_events_report_interval_ms") >= 0


def test_a_bootstrap_config_in_home_still_keeps_ray_from_asking_for_cloud_metadata():
    """By Ray's source alone: the only request is made where that file is not found."""
    assert "~/ray_bootstrap_config.yaml" in ray_file("dashboard/modules/usage_stats/usage_stats_head.py").read_text()
    source = ray_file("_common/usage/usage_lib.py").read_text()
    handlers = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ExceptHandler))
    if_missing = "".join(
        text for each in handlers if (text := ast.unparse(each)).startswith("except FileNotFoundError")
    )
    call = re.compile(r"(?<!def )get_cloud_from_metadata_requests\(")
    assert len(call.findall(if_missing)) == len(call.findall(source)) > 0


def test_every_private_name_that_the_package_imports_is_listed_here():
    watched = " ".join([*CALLS, *(text for _, text in USES)])
    used = set()
    for path in (ROOT / "orchestrator" / "cluster").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                used |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Attribute):
                used.add(ast.unparse(node))
    private = {name for name in used if re.fullmatch(r"ray\.(_|autoscaler|experimental)[\w.]*", name)}
    assert len(private) > 8
    assert [name for name in private if not re.search(rf"\b{name.rpartition('.')[2]}\b", watched)] == []
