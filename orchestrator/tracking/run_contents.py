"""What goes into each MLflow run: its name, params, tags and metrics."""

import colorsys
import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from orchestrator.analysis.programs import launches_summed
from orchestrator.analysis.rates import derived_rates
from orchestrator.model.commands import command_for_sweep
from orchestrator.model.counters import lookup
from orchestrator.model.journal import Start, StoredSweep
from orchestrator.model.rows import Row, part_rates
from orchestrator.model.sizes import format_size
from orchestrator.model.work import curve_label, placed_label
from orchestrator.tracking.child_curve import ChildCurve
from orchestrator.tracking.client import SWEEP_TAG, metric_name
from orchestrator.tracking.x_axis import FOOTPRINT, XAxis, varies_footprint

NAME_TAG, DESCRIPTION_TAG = "mlflow.runName", "mlflow.note.content"
PARENT_TAG, COLOUR_TAG = "mlflow.parentRunId", "mlflow.runColor"
POINTS_TAG = "points"
NUMBER_TAG = "cachesweep.number"  # Of a parent: how many sweeps came into the experiment before it.
CURVE_TAG = "cachesweep.curve"  # Which of its sweep's runs this is.
PARENT_KEY = "sweep"  # The parent's CURVE_TAG.
LONGEST_NAME = 250
_LONGEST_MARK = 12
# The names that cachesweep or MLflow sets. A user's tag of such a name gets a prefix, so that neither is lost.
_TAKEN_TAG = re.compile(
    r"(mlflow|cachesweep|version|grid|user)\..*|points(_.*)?|gpu(s|_model|_uuid)?"
    r"|source|experiment|command|node|peer_gpu|x_axis|verdict"
)
_HEADLINES = ("bandwidth_gbps", "latency_cycles", "time_ns", "noise_pct")


def common_tags(start: Start, key: str) -> dict[str, str]:
    """The tags of every run of a sweep, parent or child. `key` tells its runs apart."""
    users = {"user." * bool(_TAKEN_TAG.fullmatch(name)) + name: value for name, value in start.sweep.tags.items()}
    return users | {SWEEP_TAG: start.id, CURVE_TAG: key, "source": start.source}


def sweep_mark(sweep_id: str) -> str:
    """The random end of a sweep's id, which is enough to tell it from another."""
    return sweep_id.rpartition("-")[2][-_LONGEST_MARK:]


def with_sweep_mark(name: str, sweep_id: str) -> str:
    """A curve's name with its sweep's mark, since MLflow's legends show nothing else of a run."""
    mark = f" [{sweep_mark(sweep_id)}]"
    return name[: LONGEST_NAME - len(mark)] + mark


def colour_tag(parent_tags: Mapping[str, str], place: int) -> dict[str, str]:
    """A colour for the curve at `place`, unlike its neighbours' and unlike its own in the next few sweeps.

    MLflow would pick by the run's id, and often gives two curves one colour. These steps of hue seldom do.
    """
    sweep = int(number) if (number := parent_tags.get(NUMBER_TAG, "")).isdecimal() else 0
    hue, lightness = (0.22 + 0.382 * place + 0.57 * sweep) % 1, (0.45, 0.28, 0.55)[sweep % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue, lightness, 0.75))
    return {COLOUR_TAG: f"#{red:02x}{green:02x}{blue:02x}"}


def sweep_params(start: Start) -> dict[str, str]:
    """The parent's params. A param cannot change, so whatever a resume may widen is a tag."""
    sweep = start.sweep
    timing = {f"timing.{name}": str(value) for name, value in sweep.timing.items()}
    return timing | {"counters": ",".join(sweep.counters), "clock_control": sweep.profiler["clock_control"]}


def sweep_tags(start: Start) -> dict[str, str]:
    """The parent's own tags: what was run, and on which GPUs."""
    gpus = [gpu for node in start.nodes for gpu in node.gpus]
    return {
        "experiment": start.sweep.name,
        "command": command_for_sweep(start.sweep),
        "node": ", ".join(node.name for node in start.nodes),
        "gpu_model": ", ".join(sorted({gpu.model for gpu in gpus})),
        "gpus": str(len(gpus)),
        **{f"grid.{axis}": ", ".join(map(str, values)) for axis, values in start.sweep.grid.axes.items()},
        **software_tags(start, {node.name for node in start.nodes}),
    }


def software_tags(start: Start, nodes: Collection[str]) -> dict[str, str]:
    """A `version.NAME` tag for each piece of software on these nodes."""
    versions: dict[str, set[str]] = {}
    for node in start.nodes:
        for name, version in node.software.items() if node.name in nodes else ():
            versions.setdefault(f"version.{name}", set()).add(version)
    return {name: ", ".join(sorted(each)) for name, each in versions.items()}


def curve_name(sweep: StoredSweep, curve: ChildCurve, row: Row, names_model: bool) -> str:
    """As in `read load=cg`: the workload, the axes that vary, and the GPU where that tells curves apart."""
    label = curve_label(sweep, curve.axes)
    if isinstance(footprint := curve.axes.get("footprint"), int) and varies_footprint(sweep):
        label += f" {format_size(footprint)}"
    return placed_label(label, row, names_model)


def curve_params(curve: ChildCurve, row: Row) -> dict[str, str]:
    """A child's params: every axis but x, the GPU's model and the link."""
    fixed = {"gpu_model": row["gpu_model"], "link": row["link"]}
    return {name: str(value) for name, value in (curve.axes | fixed).items() if value is not None}


def point_metrics(sweep: StoredSweep, x_axis: XAxis, rows: Sequence[Row]) -> dict[str, float]:
    """A point's metrics under short names. A program's kernels are added up."""
    row = rows[0] if len(rows) == 1 else launches_summed(rows)
    values = {name: row.get(name) for name in _HEADLINES} | derived_rates(row)
    if (workload := sweep.workloads.get(rows[0]["workload"])) and workload.pattern == "transfer":
        values |= {f"parts/{name}": rate for name, rate in part_rates(row).items()}
    for name, label in (sweep.counters | sweep.peer_counters).items():
        values[_counter_metric(label)] = lookup(row, name)
    values |= {FOOTPRINT: rows[0]["footprint"], x_axis.metric: x_axis.number(rows[0][x_axis.name])}
    numbers = {name: float(value) for name, value in values.items() if isinstance(value, int | float)}
    # MLflow would store infinity as a large number.
    return {name: value for name, value in numbers.items() if math.isfinite(value)}


@cache
def _counter_metric(label: str) -> str:
    return f"counters/{metric_name(label)}"[:LONGEST_NAME]
