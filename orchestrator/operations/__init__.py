"""The kinds of workload. A module here, or a package's `workload` module, adds one by subclassing Workload."""

import pkgutil
from functools import cache
from importlib import import_module

from orchestrator.model.workload import Workload


@cache
def kinds() -> dict[str, type[Workload]]:
    """Every subclass of Workload in this package, by the YAML key that marks it."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}" + ".workload" * module.ispkg)
    return {kind.KEY: kind for kind in Workload.__subclasses__()}
