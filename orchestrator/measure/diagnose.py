"""The checks of `doctor` that run on a node."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from orchestrator.explain.readers.ncu_errors import problem_of
from orchestrator.gpu import toolkit
from orchestrator.gpu.compiler import compiled, nvrtc_version
from orchestrator.gpu.device import harness_source
from orchestrator.gpu.health import Health
from orchestrator.measure.batch import Measurer
from orchestrator.measure.ncu import find_ncu, missing_ncu, ncu_version
from orchestrator.model.counters import L2_SECTORS
from orchestrator.model.errors import InputError
from orchestrator.model.hardware import Diagnosis, Gpu, Node
from orchestrator.model.sweep import ProfilerSettings
from orchestrator.model.wheels import why_unsuited_gpu


def diagnose_node(node: Node, settings: ProfilerSettings) -> list[Diagnosis]:
    """Checks the driver, CUPTI, ncu and peer access, and looks for broken GPUs, DCGM and MPS."""
    software = node.software
    blocked = [f"gpu{link.accessor}-gpu{link.owner}" for link in node.links if not link.peer_access]
    return [
        Diagnosis(check="driver", ok=True, found=f"{software['driver']}, CUDA {software['cuda']}"),
        Diagnosis(check="CUPTI", ok=True, found=f"API version {software['cupti']}, of CUDA {toolkit.cuda_major()}"),
        *(
            Diagnosis(check=label, ok=False, found=why, fix="Sweeps leave it out. Look for an Xid in dmesg.")
            for label, why in node.unusable_gpus.items()
        ),
        *_ncu_checks(settings),
        *_services(node),
        Diagnosis(
            check="peer access",
            ok=not blocked,
            found=f"off for {', '.join(blocked)}"
            if blocked
            else "on for every pair"
            if node.links
            else "one GPU, so no pairs",
            fix="GeForce cards have none. Elsewhere, check ACS and the IOMMU (nvidia-smi topo -p2p r).",
            required=False,
        ),
    ]


def diagnose_gpu(gpu: Gpu, measurer_for: Callable[[str], Measurer]) -> Iterator[Diagnosis]:
    """Checks that kernels compile for a GPU, that its counters can be read, and that it is idle."""
    name = f"gpu{gpu.index}"
    try:
        compiled(harness_source(gpu.compute_capability))
    except InputError as error:
        unsuited = why_unsuited_gpu(gpu.compute_capability, nvrtc_version())
        fix = f"{unsuited}." if unsuited else f"Reinstall nvidia-cuda-nvrtc{'-cu12' * (toolkit.cuda_major() == 12)}."
        yield Diagnosis(check=f"{name} NVRTC", ok=False, found=str(error), fix=fix)
        return
    yield Diagnosis(check=f"{name} NVRTC", ok=True, found=f"compiles for {gpu.model} (sm_{gpu.compute_capability})")
    yield from _programs(name, gpu)
    denied = measurer_for(gpu.uuid).counting.warm_up([L2_SECTORS], 1)
    found, fix = (denied.problem.cause, denied.problem.fix) if denied else ("readable", "")
    yield Diagnosis(check=f"{name} counters", ok=not denied, found=found, fix=fix)
    # MPS's clients count as one process.
    is_exclusive = gpu.exclusive and not gpu.mps
    yield Diagnosis(
        check=f"{name} mode",
        ok=not is_exclusive,
        found="one process at a time" if is_exclusive else "several processes at a time",
        fix="Peer points need a second process on the owner. Ask for the default compute mode, or leave them out.",
        required=False,
    )
    others = Health(gpu.uuid).processes() - 1
    yield Diagnosis(
        check=f"{name} idle",
        ok=others <= 0,
        found=f"{others} other compute processes" if others > 0 else "no other compute process",
        fix="Wait for them (nvidia-smi lists them), or leave this GPU out with CUDA_VISIBLE_DEVICES.",
    )


def _programs(gpu_name: str, gpu: Gpu) -> Iterator[Diagnosis]:
    for name, job in (("nvcc", "compiles files with host code"), ("nvdisasm", "shows a kernel's instructions")):
        path = toolkit.program(name, gpu.compute_capability)
        found, fix = path or f"none for this GPU; it {job}", toolkit.how_to_install(name)
        yield Diagnosis(check=f"{gpu_name} {name}", ok=bool(path), found=found, fix=fix, required=False)


def _ncu_checks(settings: ProfilerSettings) -> Iterator[Diagnosis]:
    if ncu := find_ncu(settings):
        yield Diagnosis(check="ncu", ok=True, found=f"{ncu_version(ncu)} at {ncu}")
    else:
        problem = missing_ncu(settings)
        yield Diagnosis(check="ncu", ok=False, found=problem.cause, fix=problem.fix, required=False)
    temporary = Path(tempfile.gettempdir())
    locks = [*temporary.glob("nsight-compute-lock*"), *temporary.glob("nvidia/nsight_compute/*lock*")]
    foreign = [f"{lock} belongs to user {lock.stat().st_uid}" for lock in locks if not os.access(lock, os.W_OK)]
    yield Diagnosis(
        check="ncu lock",
        ok=not foreign,
        found="; ".join(foreign) or f"can be taken in {temporary}",
        fix=problem_of("lock-file", "").fix,
        required=False,
    )


def _services(node: Node) -> Iterator[Diagnosis]:
    running = {process.info["name"] for process in psutil.process_iter(["name"])}
    for check, found, state, problem in (
        ("DCGM", sorted(running & {"nv-hostengine", "dcgm-exporter"}), "{} is running", "counters-busy"),
        ("MPS", [f"gpu{gpu.index}" for gpu in node.gpus if gpu.mps], "on for {}", "mps"),
    ):
        seen = state.format(", ".join(found)) if found else "not seen"
        yield Diagnosis(check=check, ok=not found, found=seen, fix=problem_of(problem, "").fix, required=False)
