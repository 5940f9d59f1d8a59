"""What NVML's readings say is wrong with a GPU, its PCIe link and its NVLinks."""

from collections.abc import Iterator
from statistics import median_high

from orchestrator.experiments.acceptance.fleet import Fleet
from orchestrator.model.hardware import Gpu
from orchestrator.model.plurals import counted

_LEAST_OF_MAX_CLOCK = 0.6
_ASKED = {"ecc_uncorrected": "ECC errors", "remap_pending": "remapped rows", "pcie_width": "the PCIe link"}


class FleetVitals:
    """NVML's readings of every GPU that was measured. Each `of_` method gives a phrase for each fault."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._rows = fleet, fleet.rows_of_gpu
        self._gpus = [gpu for node in fleet.nodes for gpu in node.gpus if self._values(gpu, "time_ns")]
        self._node_of = {gpu.uuid: node for node in fleet.nodes for gpu in node.gpus}
        self._nvlinks_up = {
            gpu.uuid: int(min(up)) for gpu in self._gpus if (up := self._values(gpu, "nvml_nvlinks_up"))
        }

    def without_nvlink(self) -> int:
        """How many GPUs have NVLink ports and a neighbour, but no link up, and were not failed for it."""
        idle = (gpu for gpu in self._gpus if self._nvlinks_up.get(gpu.uuid) == 0 and self._node_of[gpu.uuid].links)
        return sum(bool(self._highest(gpu, "nvlinks")) and not any(self.of_nvlinks(gpu)) for gpu in idle)

    def not_given(self) -> list[str]:
        """The kinds of reading that NVML did not give for some GPU."""
        return [
            words for name, words in _ASKED.items() if not all(self._values(gpu, f"nvml_{name}") for gpu in self._gpus)
        ]

    def of_gpu(self, gpu: Gpu) -> Iterator[str]:
        """Faults of its memory and its clocks."""
        if errors := self._highest(gpu, "ecc_uncorrected"):
            yield f"{counted(errors, 'uncorrected ECC error')} since the driver was loaded"
        if self._highest(gpu, "remap_failed"):
            yield "a row of its memory could not be remapped"
        if self._highest(gpu, "remap_pending"):
            yield "a bad row of its memory is in use until the GPU is reset"
        if reasons := self._values(gpu, "nvml_throttled_by"):
            yield f"it was throttled ({reasons[0]})"
        clock, most = max(self._values(gpu, "sm_clock_mhz"), default=0), self._highest(gpu, "max_sm_clock_mhz")
        if 0 < clock < _LEAST_OF_MAX_CLOCK * most and not self._highest(gpu, "power_capped"):
            yield f"its SMs ran at no more than {clock:,} of {most:,} MHz"

    def of_pcie(self, gpu: Gpu) -> Iterator[str]:
        """A PCIe link that runs narrower or slower under load than it can."""
        if not gpu.pcie_peak_gbps:  # The host may be attached by NVLink.
            return
        for name, word in (("width", "x"), ("generation", "generation ")):
            now, most = self._highest(gpu, f"pcie_{name}"), self._highest(gpu, f"pcie_max_{name}")
            if 0 < now < most:
                yield f"it runs at {word}{now} under load, and can do {word}{most}"

    def of_nvlinks(self, gpu: Gpu) -> Iterator[str]:
        """NVLinks that are down, and that its switch or like GPUs show should be up."""
        if (up := self._nvlinks_up.get(gpu.uuid)) is None:
            return
        node = self._node_of[gpu.uuid]
        neighbours = [each for each in node.gpus if each.model == gpu.model]
        # Behind a switch every link is wired. A bridge may leave links unused, and a GPU may have no bridge.
        if any(self._highest(each, "nvlinks_to_switch") for each in neighbours):
            wanted = self._highest(gpu, "nvlinks")
        else:
            of_bridged = max(self._nvlinks_up.get(each.uuid, 0) for each in neighbours) if up else 0
            in_slot = median_high(self._nvlinks_up.get(each.uuid, up) for each in self._fleet.in_same_slot(node, gpu))
            wanted = max(of_bridged, in_slot)
        if (down := wanted - up) > 0:
            yield f"{down} of {wanted} {'is' if down == 1 else 'are'} down"

    def _values(self, gpu: Gpu, column: str) -> list[int]:
        return [value for row in self._rows.get(gpu.uuid, ()) if (value := row.get(column)) is not None]

    def _highest(self, gpu: Gpu, name: str) -> int:
        """The highest of a GPU's readings of this name, or 0 where it has none."""
        return int(max(self._values(gpu, f"nvml_{name}"), default=0))
