"""A CUDA kernel with its launch. Only `workload` is imported up front, since the others load CUDA."""

from orchestrator.operations.kernel.workload import KernelWorkload

__all__ = ["KernelWorkload"]
