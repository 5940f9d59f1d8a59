"""Which drivers and GPUs each release of NVIDIA's wheels suits, and what to install where it does not."""

LEAST_COMPUTE_CAPABILITY = 70
LEAST_DRIVER = {12: 525, 13: 580}  # By CUDA's major version.
INSTALL_CUDA_12 = "run scripts/setup in a clone, or pip install '.[cu12]' (beside PyTorch, with a CUDA 12 build of it)"
_LEAST_FOR_CUDA_13 = 75
# The first CUDA that compiles for a GPU, where that is later than the oldest wheels that we admit.
_FIRST_CUDA = {100: (12, 8), 120: (12, 8), 103: (12, 9), 121: (12, 9), 110: (13, 0)}


def why_unsuited_gpu(compute_capability: int, cuda: str | None = None) -> str | None:
    """Why a GPU cannot be compiled for, and what to install. None if it can.

    `cuda` is a compiler's version, such as 13.0. Without one, only a GPU that no wheels suit is refused.
    """
    if compute_capability < LEAST_COMPUTE_CAPABILITY:
        return f"sm_{compute_capability} is too old: a Volta GPU (sm_70) or later is needed"
    if not cuda:
        return None
    version = tuple(map(int, cuda.split(".")))
    if compute_capability < _LEAST_FOR_CUDA_13 and version >= (13,):
        return f"CUDA 13 has no sm_{compute_capability}. For the CUDA 12 wheels, {INSTALL_CUDA_12}"
    if version < (first := _FIRST_CUDA.get(compute_capability, ())):
        wanted = ".".join(map(str, first))
        return (
            f"CUDA {cuda} has no sm_{compute_capability}. Install without the cu12 extra, "
            f"and beside PyTorch, with a build of it for CUDA {wanted} or later"
        )
    return None


def why_unsuited_driver(driver: str, driver_major: int, wheels_major: int) -> str | None:
    """Why the driver is too old for the installed wheels, and what to do. None if it is new enough.

    `driver` is as nvidia-smi gives it. The majors are of the CUDA that it runs, and that the wheels need.
    """
    if driver_major >= wheels_major:
        return None
    if driver_major < 12:
        return f"NVIDIA driver {driver} is too old. Install driver {LEAST_DRIVER[12]} or later."
    return (
        f"NVIDIA driver {driver} is too old for the CUDA 13 wheels, which need driver {LEAST_DRIVER[13]}. "
        f"For the CUDA 12 wheels, {INSTALL_CUDA_12}."
    )
