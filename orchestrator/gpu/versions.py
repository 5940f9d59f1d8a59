"""Which driver is loaded."""

import pynvml as nvml


def driver_version() -> str:
    """The NVIDIA driver's version, as nvidia-smi gives it. NVML must have been started."""
    return str(nvml.nvmlSystemGetDriverVersion())
