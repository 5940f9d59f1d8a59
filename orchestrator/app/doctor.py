"""`doctor`: every node's checks, and the tracking store's."""

import os
import tempfile
from pathlib import Path

from orchestrator.cluster.nodes import open_cluster, resolve_kind
from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.model.hardware import Diagnosis
from orchestrator.model.sweep import Sweep
from orchestrator.store.secrets import public_address
from orchestrator.tracking.client import connect, resolve_uri, sqlite_path

_HERE = "this machine"


def diagnose(sweep: Sweep) -> dict[str, list[Diagnosis]]:
    """The checks of each node by its name, with those of the output folder and MLflow under "this machine"."""
    kind = resolve_kind(sweep.cluster)
    if kind == "declared":
        raise InputError("cluster=declared has no nodes to check.")
    try:
        with open_cluster(sweep, kind) as cluster:
            found = {_HERE if kind == "recorded" else name: checks for name, checks in cluster.diagnose().items()}
            for name, why in cluster.absent.items():
                found[name] = [
                    Diagnosis(check="agent", ok=False, found=why, fix="Sweeps leave it out until that is fixed.")
                ]
    except CachesweepError as error:
        found = {
            _HERE: [Diagnosis(check="cluster" if kind in ("ray", "slurm") else "driver", ok=False, found=str(error))]
        }
    found.setdefault(_HERE, []).append(_output_dir(Path(sweep.output_dir)))
    if sweep.tracking.enabled:
        found[_HERE].append(_tracking(resolve_uri(sweep.tracking.uri, Path(sweep.output_dir))))
    return found


def _output_dir(path: Path) -> Diagnosis:
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        return Diagnosis(check="output_dir", ok=False, found=f"{existing}: {error.strerror}", fix="Set output_dir.")
    disk = os.statvfs(existing)
    return Diagnosis(check="output_dir", ok=True, found=f"{path}, {disk.f_bavail * disk.f_frsize / 1e9:.1f} GB free")


def _tracking(uri: str) -> Diagnosis:
    if (path := sqlite_path(uri)) and not path.exists():
        return Diagnosis(check="MLflow", ok=True, found=f"{uri} will be created")
    try:
        connect(uri).search_experiments(max_results=1)
    except Exception as error:  # Whatever MLflow or its database raises.
        from orchestrator.tracking.uploader import cause_of

        fix = "Start the server or correct tracking.uri. One that answers 403 needs --allowed-hosts."
        return Diagnosis(check="MLflow", ok=False, found=f"{public_address(uri)}: {cause_of(error, uri)}", fix=fix)
    return Diagnosis(check="MLflow", ok=True, found=f"{public_address(uri)} answers")
