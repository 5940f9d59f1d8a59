"""The commands that run a sweep, or one point of it, again."""

import re
import shlex

from orchestrator.model.base import Scalar
from orchestrator.model.sweep import Sweep
from orchestrator.model.work import Point

_PLAIN = re.compile(r"[\w.:/+-]+", re.ASCII)


def command_for_sweep(sweep: Sweep) -> str:
    return _command(sweep, list(sweep.overrides))


def command_for_point(sweep: Sweep, point: Point) -> str:
    axes = point.curve.axes() | ({} if point.footprint is None else {"footprint": point.footprint})
    unused = point.curve.params.keys() - set(sweep.workload_axes[point.curve.workload])
    kept = [each for each in sweep.overrides if not each.lstrip("+~").startswith(("grid", "workload=", "refine="))]
    pinned = [f"grid.{axis}={_literal(value)}" for axis, value in axes.items() if axis not in unused]
    return _command(sweep, kept + pinned + ["grid.zip=null"] * bool(sweep.grid.zip))


def _literal(value: Scalar) -> str:
    return str(value) if _PLAIN.fullmatch(str(value)) else "'" + str(value).replace("'", "\\'") + "'"


def _command(sweep: Sweep, overrides: list[str]) -> str:
    folder = ["--config-dir", sweep.config_dir] if sweep.config_dir else []
    return shlex.join(["cachesweep", "run", *folder, *overrides])
