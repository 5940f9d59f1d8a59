"""What resuming someone else's sweep would do, for the user to agree to."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.cluster.nodes import resolve_kind
from orchestrator.model.sweep import Sweep, TrackingSettings
from orchestrator.store.secrets import public_address
from orchestrator.tracking.client import resolve_uri


def what_would_run(sweep: Sweep, cwd: str) -> Iterator[str]:
    """Each step, as words that follow "it would"."""
    for name, workload in sweep.workloads.items():
        yield f"run workload {name}: {workload.summary()}"
    if sweep.config_dir:
        yield f"take config and sources from {sweep.config_dir}"
    if any(workload.IS_PROGRAM for workload in sweep.workloads.values()):
        yield f"start programs in {cwd}"
    if sweep.cluster.worker:
        yield f"run the Python module {sweep.cluster.worker}"
    yield f"run {sweep.profiler.ncu_path} as ncu" + " and let it lock the clocks" * (
        sweep.profiler.clock_control != "none"
    )
    kind = resolve_kind(sweep.cluster)
    where = {
        "ray": f"the Ray cluster at {sweep.cluster.address or 'RAY_ADDRESS'}, with your Ray token",
        "slurm": "the nodes of this Slurm job",
    }
    yield f"use {where.get(kind, 'the recording' if kind == 'recorded' else 'this machine')}"
    yield f"send its results {destination(sweep.tracking, Path(sweep.output_dir))}"


def destination(tracking: TrackingSettings, output_dir: Path) -> str:
    """Where the results would be sent, in words and without credentials."""
    return f"to {public_address(resolve_uri(tracking.uri, output_dir))}" if tracking.enabled else "nowhere"
