"""The commands that run a sweep, or one point of it, again."""

import re
import shlex

from orchestrator.model.base import Scalar
from orchestrator.model.hardware import Site, site_label
from orchestrator.model.journal import StoredSweep
from orchestrator.model.work import Point

_PLAIN = re.compile(r"[\w.:/+-]+", re.ASCII)


def command_for_sweep(sweep: StoredSweep) -> str:
    return _command(sweep, list(sweep.overrides))


def command_for_point(sweep: StoredSweep, point: Point, site: Site | None) -> str:
    axes = point.curve.axes() | ({} if point.footprint is None else {"footprint": point.footprint})
    if site:
        axes["topology"] = site_label(site.node, site.gpu.index, site.peer and site.peer.index)
    unused = point.curve.params.keys() - set(sweep.workloads[point.curve.workload].axes)
    kept = [each for each in sweep.overrides if not each.lstrip("+~").startswith(("grid", "workload=", "refine="))]
    pinned = [f"grid.{axis}={_literal(value)}" for axis, value in axes.items() if axis not in unused]
    # The experiment's own pairs and exclusions would come back once the sweep's overrides are left out.
    cleared = [f"grid.{key}=null" for key in ("zip", "exclude") if any(each.startswith("experiment=") for each in kept)]
    return _command(sweep, kept + pinned + cleared)


def _literal(value: Scalar) -> str:
    return str(value) if _PLAIN.fullmatch(str(value)) else "'" + str(value).replace("'", "\\'") + "'"


def _command(sweep: StoredSweep, overrides: list[str]) -> str:
    folder = ["--config-dir", sweep.config_dir] if sweep.config_dir else []
    return shlex.join(["cachesweep", "run", *folder, *overrides])
