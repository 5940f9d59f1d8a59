"""What NVML says of a GPU's memory, links and clocks."""

from collections.abc import Iterable

import pynvml as nvml

from orchestrator.gpu.health import Health, handles_of, optional
from orchestrator.model.outcome import Vitals

_POWER_CAP = "power cap"


def read_vitals(uuid: str, uses_host_link: bool, earlier_throttles: Iterable[str] = ()) -> Vitals:
    """Reads a GPU's ECC counts, link states and throttling.

    Call it while the GPU works: an idle PCIe link drops to a lower generation, so that is read first.
    """
    _, card = handles_of(uuid)
    generation, width = (
        optional(query, card) if uses_host_link else None
        for query in (nvml.nvmlDeviceGetCurrPcieLinkGeneration, nvml.nvmlDeviceGetCurrPcieLinkWidth)
    )
    throttles = sorted({*earlier_throttles, *Health(uuid).throttles()})
    corrected, uncorrected = (
        optional(nvml.nvmlDeviceGetTotalEccErrors, card, kind, nvml.NVML_VOLATILE_ECC)
        for kind in (nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
    )
    rows = optional(nvml.nvmlDeviceGetRemappedRows, card)
    # Before Ampere, a GPU retires pages instead.
    is_pending = rows[2] if rows else optional(nvml.nvmlDeviceGetRetiredPagesPendingStatus, card)
    states = {link: optional(nvml.nvmlDeviceGetNvLinkState, card, link) for link in range(nvml.NVML_NVLINK_MAX_LINKS)}
    up = [link for link, state in states.items() if state]  # An idle link may be asleep, and still counts.
    ends = (optional(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, card, link) for link in up)
    return Vitals(
        ecc_corrected=corrected,
        ecc_uncorrected=uncorrected,
        remapped_rows=rows and rows[0] + rows[1],
        remap_pending=is_pending,
        remap_failed=rows and rows[3],
        pcie_generation=generation,
        pcie_width=width,
        pcie_max_generation=optional(nvml.nvmlDeviceGetMaxPcieLinkGeneration, card),
        pcie_max_width=optional(nvml.nvmlDeviceGetMaxPcieLinkWidth, card),
        nvlinks=sum(state is not None for state in states.values()),
        nvlinks_up=len(up),
        nvlinks_to_switch=sum(end == nvml.NVML_NVLINK_DEVICE_TYPE_SWITCH for end in ends),
        max_sm_clock_mhz=optional(nvml.nvmlDeviceGetMaxClockInfo, card, nvml.NVML_CLOCK_SM),
        power_capped=int(_POWER_CAP in throttles),
        throttled_by=", ".join(each for each in throttles if each != _POWER_CAP) or None,
    )
