"""Run a sweep, load its results, or explain a profiler's file."""

from orchestrator import __version__
from orchestrator.app.api import SweepResult, load, run
from orchestrator.explain.explanation import Explanation, explain
from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.model.finding import Finding

__all__ = [
    "CachesweepError",
    "Explanation",
    "Finding",
    "InputError",
    "SweepResult",
    "__version__",
    "explain",
    "load",
    "run",
]
