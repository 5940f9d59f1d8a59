"""Describes the link between each two of a node's GPUs."""

from collections import Counter
from itertools import permutations
from typing import Any

import pynvml as nvml
from cuda.bindings import driver as cu

from orchestrator.gpu.driver import CudaError, checked
from orchestrator.gpu.health import NvmlHandle, handles_of, optional
from orchestrator.model.hardware import Gpu, Link

_PCIE_PATHS = {
    nvml.NVML_TOPOLOGY_INTERNAL: "PIX",
    nvml.NVML_TOPOLOGY_SINGLE: "PIX",
    nvml.NVML_TOPOLOGY_MULTIPLE: "PXB",
    nvml.NVML_TOPOLOGY_HOSTBRIDGE: "PHB",
    nvml.NVML_TOPOLOGY_NODE: "NODE",
}
_SWITCH = "switch"
_NATIVE_ATOMICS = cu.CUdevice_P2PAttribute.CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED


def links_between(devices: dict[Gpu, cu.CUdevice]) -> tuple[Link, ...]:
    """A link for each ordered pair of these GPUs, of the kind that `nvidia-smi topo -m` would show."""
    if len(devices) < 2:
        return ()
    cards = {gpu: handles_of(gpu.uuid)[1] for gpu in devices}
    ends = {gpu: _nvlink_ends(card) for gpu, card in cards.items()}
    links = []
    for accessor, owner in permutations(devices, 2):
        address = optional(nvml.nvmlDeviceGetPciInfo, cards[owner])
        direct = ends[accessor][address.busId] if address else 0
        if lanes := direct or min(ends[accessor][_SWITCH], ends[owner][_SWITCH]):
            kind, lane_gbps = f"NV{lanes}", _nvlink_gbps(cards[accessor])
            peak = lanes * lane_gbps if lane_gbps else None
        else:
            ancestor = optional(nvml.nvmlDeviceGetTopologyCommonAncestor, cards[accessor], cards[owner])
            kind, peak = _PCIE_PATHS.get(ancestor, "SYS"), accessor.pcie_peak_gbps
        pair = devices[accessor], devices[owner]
        links.append(
            Link(
                accessor=accessor.index,
                owner=owner.index,
                kind=kind,
                # A link in the matrix does not mean that the driver allows access over it.
                peer_access=bool(_answer(cu.cuDeviceCanAccessPeer(*pair))),
                native_atomics=_answer(cu.cuDeviceGetP2PAttribute(_NATIVE_ATOMICS, *pair)),
                peak_gbps=peak,
            )
        )
    return tuple(links)


def _answer(returned: tuple[Any, ...]) -> bool | None:
    """A driver call's yes or no. None for an error, which must not cost the node its other pairs."""
    try:
        return bool(checked(returned))
    except CudaError:
        return None


def _nvlink_ends(card: NvmlHandle) -> Counter[str]:
    """How many active NVLinks lead to each PCI address, and to switches."""
    ends: Counter[str] = Counter()
    for link in range(nvml.NVML_NVLINK_MAX_LINKS):
        if not optional(nvml.nvmlDeviceGetNvLinkState, card, link):  # An idle link may be asleep, and still counts.
            continue
        if optional(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, card, link) == nvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
            ends[_SWITCH] += 1
        elif remote := optional(nvml.nvmlDeviceGetNvLinkRemotePciInfo, card, link):
            ends[remote.busId] += 1
    return ends


def _nvlink_gbps(card: NvmlHandle) -> float | None:
    fields = [nvml.NVML_FI_DEV_NVLINK_GET_SPEED, nvml.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON]
    answers = optional(nvml.nvmlDeviceGetFieldValues, card, fields) or ()
    return next((each.value.uiVal / 1000 for each in answers if each.nvmlReturn == nvml.NVML_SUCCESS), None)
