"""The commands that run a sweep, or one point of it, again."""

import re
import shlex

from orchestrator.model.base import Scalar
from orchestrator.model.hardware import Site, site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.work import Point

# Text that Hydra reads as text without quotes.
_PLAIN = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w.:/+-]*", re.ASCII | re.IGNORECASE)


def command_for_sweep(sweep: StoredSweep) -> str:
    """The `cachesweep run` line that repeats a whole sweep."""
    return _command(sweep, list(sweep.overrides))


def command_for_point(sweep: StoredSweep, point: Point, site: Site | None) -> str:
    """The `cachesweep run` line that measures one point again, on the GPU or pair that it ran on."""
    axes = point.curve.axes() | ({} if point.footprint is None else {"footprint": point.footprint})
    if site and not site.routes:
        axes["topology"] = site_label(site.node, site.gpu.index, site.peer and site.peer.index)
    workload = sweep.workloads.get(point.curve.workload)
    unused = point.curve.params.keys() - set(workload.axes) if workload else ()
    kept = [each for each in sweep.overrides if not each.lstrip("+~").startswith(("grid", "workload=", "refine="))]
    pinned = [f"grid.{axis}={hydra_literal(value)}" for axis, value in axes.items() if axis not in unused]
    # The experiment's own pairs and exclusions would come back once the sweep's overrides are left out.
    cleared = [f"grid.{key}=null" for key in ("zip", "exclude") if any(each.startswith("experiment=") for each in kept)]
    # One point answers no question.
    return _command(sweep, kept + pinned + cleared + ["questions=[]"] * bool(sweep.questions))


def hydra_literal(value: Scalar) -> str:
    """A value as an override spells it."""
    if not isinstance(value, str) or _PLAIN.fullmatch(value):
        return str(value)
    # Backslashes are escapes only before an interpolation, for OmegaConf, and before a quote, for Hydra.
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda match: 2 * match[1] + "\\'" * len(match[2]), text) + "'"


def _command(sweep: StoredSweep, overrides: list[str]) -> str:
    folder = ["--config-dir", sweep.config_dir] if sweep.config_dir else []
    # An address whose credentials were not stored would not work.
    usable = [each for each in overrides if not (each.lstrip("+").startswith("tracking.uri=") and "***" in each)]
    return shlex.join(["cachesweep", "run", *folder, *usable])
