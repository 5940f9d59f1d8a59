"""Records a file that `explain` read as one MLflow run."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from orchestrator.model.counters import is_ncu_own
from orchestrator.model.errors import CachesweepError
from orchestrator.model.finding import Finding
from orchestrator.model.journal import now_ms
from orchestrator.model.plurals import counted
from orchestrator.model.profile import Kernel, Profile
from orchestrator.model.text import as_markdown
from orchestrator.store.secrets import redacted
from orchestrator.tracking import client as tracking

EXPERIMENT = "cachesweep-imports"
# MLflow stores a few thousand values a second. The artifact holds them all.
MOST_VALUES = 20_000
_MOST_DESCRIBED = 8


@dataclass(frozen=True)
class Import:
    """An explained file. `write_json` writes what `explain --json` would print for it."""

    file: Path
    profile: Profile
    findings: Sequence[Finding]
    write_json: Callable[[BinaryIO], None]


def record_import(imported: Import, uri: str | None, output_dir: Path) -> str:
    """Makes a run of the file's counters and findings, and returns the link to it."""
    resolved = tracking.resolve_uri(uri, output_dir)
    try:
        return _record(imported, resolved)
    except CachesweepError:
        raise
    except Exception as error:  # Each kind of store fails with its own library's errors.
        message = f"{imported.file} was not recorded in MLflow at {resolved}: {error}"
        raise CachesweepError(redacted(message, resolved)) from error


def latest_import(uri: str) -> tuple[str, str] | None:
    """The ids of the experiment and the run of the file that was recorded last, if any was."""
    client = tracking.connect(uri)
    experiment = client.get_experiment_by_name(EXPERIMENT)
    runs = client.search_runs([experiment.experiment_id], max_results=1) if experiment else []
    return (runs[0].info.experiment_id, runs[0].info.run_id) if runs else None


def _record(imported: Import, uri: str) -> str:
    client = tracking.connect(uri)
    # Only now, since `connect` sets MLflow's environment first.
    from orchestrator.tracking.run_contents import DESCRIPTION_TAG
    from orchestrator.tracking.run_writer import as_stored, log_requests, send

    profile, now = imported.profile, now_ms()
    experiment = tracking.experiment_id(client, uri, EXPERIMENT)
    counts = Counter(f"findings.{finding.level}.{finding.rule}" for finding in imported.findings)
    counts.update(f"errors.{error.kind}" for error in profile.errors)
    values = [*((name, count, 0) for name, count in counts.items()), *islice(_values(profile.kernels), MOST_VALUES)]
    logged = [(tracking.metric_name(name), value, now, step) for name, value, step in values]
    described = {"file": imported.file.absolute(), "tool": profile.tool, "kernels": len(profile.kernels)}
    params = {name: str(value) for name, value in described.items()}
    with tracking.store_lock(uri), tempfile.TemporaryDirectory() as folder:
        tags = as_stored({DESCRIPTION_TAG: _description(imported)})
        run = client.create_run(experiment, tags=tags, run_name=imported.file.name).info.run_id
        for request in log_requests(run, logged, params):
            send(client, request)
        artifact = Path(folder, "explanation.json")
        with artifact.open("wb") as output:
            imported.write_json(output)
        client.log_artifact(run, str(artifact))
        client.set_terminated(run)
    return tracking.run_link(uri, experiment, run)


def _description(imported: Import) -> str:
    """The profiler's errors, then one finding of each rule with problems first. Kernels often share a finding."""
    profile, errors, by_rule = (
        imported.profile,
        {each.kind: each for each in imported.profile.errors},
        defaultdict(list),
    )
    for finding in sorted(imported.findings, key=lambda each: each.level != "problem"):
        by_rule[finding.rule].append(finding)
    items = [("Error", f"{each.message} {each.cause} {each.fix}") for each in errors.values()]
    items += [
        (first.level.capitalize(), first.summary + f" And {len(others):,} more like it." * bool(others))
        for first, *others in by_rule.values()
    ]
    counts = f"{counted(len(profile.kernels), 'kernel')} and {counted(len(imported.findings), 'finding')}"
    lead = f"{counts} in {profile.tool} output. The artifact explanation.json has every value, cause and fix."
    return "\n".join([lead, "", *(f"- **{word}.** {as_markdown(text)}" for word, text in items[:_MOST_DESCRIBED])])


def _values(kernels: Sequence[Kernel]) -> Iterator[tuple[str, float, int]]:
    """Each counter, with the kernel's place in the file as its step."""
    for step, kernel in enumerate(kernels):
        for name, value in kernel.metrics.items():
            if isinstance(value, int | float) and not is_ncu_own(name):
                yield name, value, step
