"""Records a file that `explain` read as one MLflow run."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from orchestrator.model.counters import is_ncu_own
from orchestrator.model.errors import CachesweepError
from orchestrator.model.finding import Finding
from orchestrator.model.journal import now_ms
from orchestrator.model.profile import Kernel, Profile
from orchestrator.store.secrets import redacted
from orchestrator.tracking import client as tracking

EXPERIMENT = "cachesweep-imports"
# MLflow stores a few thousand values a second. The artifact holds them all.
MOST_VALUES = 20_000


@dataclass(frozen=True)
class Import:
    file: Path
    profile: Profile
    findings: Sequence[Finding]
    write_json: Callable[[BinaryIO], None]


def record_import(imported: Import, uri: str | None, output_dir: Path) -> str:
    """Returns the link to the run."""
    resolved = tracking.resolve_uri(uri, output_dir)
    try:
        return _record(imported, resolved)
    except CachesweepError:
        raise
    except Exception as error:  # Each kind of store fails with its own library's errors.
        message = f"{imported.file} was not recorded in MLflow at {resolved}: {error}"
        raise CachesweepError(redacted(message, resolved)) from error


def _record(imported: Import, uri: str) -> str:
    client = tracking.connect(uri)
    # Only now, since `connect` sets MLflow's environment first.
    from orchestrator.tracking.run_writer import batches, log_batch

    profile, now = imported.profile, now_ms()
    experiment = tracking.experiment_id(client, uri, EXPERIMENT)
    counts = Counter(f"findings.{finding.level}.{finding.rule}" for finding in imported.findings)
    counts.update(f"errors.{error.kind}" for error in profile.errors)
    values = [*((name, count, 0) for name, count in counts.items()), *islice(_values(profile.kernels), MOST_VALUES)]
    samples = [(tracking.metric_name(name), value, now, step) for name, value, step in values]
    described = {"file": imported.file.absolute(), "tool": profile.tool, "kernels": len(profile.kernels)}
    params = {name: str(value) for name, value in described.items()}
    with tracking.taking_turns(uri), tempfile.TemporaryDirectory() as folder:
        run = client.create_run(experiment, run_name=imported.file.name).info.run_id
        for batch in batches(run, samples, params):
            log_batch(client, batch)
        artifact = Path(folder, "explanation.json")
        with artifact.open("wb") as output:
            imported.write_json(output)
        client.log_artifact(run, str(artifact))
        client.set_terminated(run)
    return tracking.run_link(uri, experiment, run)


def _values(kernels: Sequence[Kernel]) -> Iterator[tuple[str, float, int]]:
    """Each counter, with the kernel's place in the file as its step."""
    for step, kernel in enumerate(kernels):
        for name, value in kernel.metrics.items():
            if isinstance(value, int | float) and not is_ncu_own(name):
                yield name, value, step
