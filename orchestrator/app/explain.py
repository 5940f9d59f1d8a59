"""`explain --track`: records an explained file in MLflow."""

from functools import partial
from pathlib import Path

from orchestrator.explain.explanation import Explanation, write_json
from orchestrator.model.profile import Profile


def track(explanation: Explanation, tracking_uri: str | None, output_dir: Path) -> str:
    """Records an explained file in MLflow, and returns the link to its run."""
    from orchestrator.tracking.imports import Import, record_import  # Most calls never need its libraries.

    profile = Profile(list(explanation.kernels), explanation.errors, explanation.units, explanation.tool)
    findings = [finding for kernel in explanation.kernels for finding in kernel.findings]
    imported = Import(Path(explanation.source), profile, findings, partial(write_json, [explanation]))
    return record_import(imported, tracking_uri, output_dir)
