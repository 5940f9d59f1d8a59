"""MLflow's saved views: the charts of one sweep or of two, and the list of sweeps.

A view is a tag of the experiment. Its format is MLflow's own and undocumented, so a test opens each in a browser.
"""

import base64
import json
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestrator.model.journal import Start, now_ms
from orchestrator.tracking.client import SWEEP_TAG, view_link
from orchestrator.tracking.run_contents import CURVE_TAG, NAME_TAG, PARENT_KEY
from orchestrator.tracking.x_axis import XAxis

if TYPE_CHECKING:
    from orchestrator.tracking.figure_runs import FigureRuns

MOST_RUNS = 100  # That MLflow loads at a time.
# A curve's speed is the first of these that it has.
SPEEDS = {"latency_cycles": "latency", "bandwidth_gbps": "bandwidth", "time_ns": "time"}
_COUNTERS = "counters/"
_OTHER_CHARTS = ("l1_hit_pct", "l2_hit_pct", "time_ns", "noise_pct")


@dataclass(frozen=True)
class SavedView:
    """A filter, columns and charts, which a link with the view's key opens."""

    key: str
    name: str  # In MLflow's menu of views.
    title: str  # Of a link to it.
    at_ms: int
    state: dict[str, object]

    @property
    def tag(self) -> str:
        """The name of the experiment's tag that holds it."""
        return f"mlflow.sharedViewState.{self.key}"

    @property
    def value(self) -> str:
        """The tag's value. It is compressed, since every page of the experiment loads all its tags."""
        packed = "deflate;" + base64.b64encode(zlib.compress(json.dumps(self.state).encode(), 9)).decode()
        return json.dumps({"name": self.name, "createdAt": self.at_ms, "state": packed})

    def link(self, experiment_id: str) -> str:
        """Relative to the server's address."""
        return view_link(experiment_id, self.key, has_charts="compareRunCharts" in self.state)


def sweeps_view() -> SavedView:
    """A table of the experiment's sweeps, newest first, without their child runs."""
    name, created = "attributes.`Run Name`", "attributes.`Created`"
    tags = [f"tags.`{tag}`" for tag in ("gpu_model", "points_ok", "points_failed", "node", SWEEP_TAG, "command")]
    state: dict[str, object] = {
        "searchFilter": f"tags.`{CURVE_TAG}` = '{PARENT_KEY}'",
        "selectedColumns": tags,
        "columnWidths": {name: 620, tags[0]: 190, tags[-2]: 300, tags[-1]: 600},
        "columnOrder": [name, created, *tags],
    }
    return SavedView("sweeps", "All sweeps", "All sweeps", now_ms(), state)


def speeds_among(metrics: Sequence[Collection[str]]) -> list[str]:
    """The kinds of speed that these runs are charted by. `metrics` has the names of each run's."""
    firsts = {next((speed for speed in SPEEDS if speed in names), None) for names in metrics}
    return [speed for speed in SPEEDS if speed in firsts]


def curve_views(start: Start, metrics: Sequence[Collection[str]], x_axis: XAxis | None) -> list[SavedView]:
    """A view for each kind of speed, since a chart's legend names all of a view's runs, whether drawn or not."""
    has_counters = any(name.startswith(_COUNTERS) for names in metrics for name in names)
    speeds: Sequence[str | None] = speeds_among(metrics) or [None] * has_counters
    saved: list[SavedView] = []
    for speed in speeds:
        word = f"{SPEEDS[speed]} " if speed and len(speeds) > 1 else ""
        state = curve_charts(start, metrics, x_axis, speed, "Curves")
        state["searchFilter"] = _children_of(start) + (f" AND metrics.{speed} >= 0" if speed else "")
        key = start.id if not saved else f"{start.id}-{word.strip()}"
        saved.append(SavedView(key, f"{word}{start.id}", f"Compare the {word}curves", start.at_ms, state))
    return saved


def figure_views(start: Start, metrics: Sequence[Collection[str]], kind: "FigureRuns") -> list[SavedView]:
    """A view with a bar chart for each figure of the judged nodes or the atlases, once there are any."""
    names = sorted({name for each in metrics for name in each})
    state = _charts(kind.heading, names, [], [], None) | {"searchFilter": _children_of(start)}
    return [SavedView(start.id, start.id, f"Compare the {kind.noun}", start.at_ms, state)] if metrics else []


def curve_charts(
    start: Start, metrics: Sequence[Collection[str]], x_axis: XAxis | None, speed: str | None, heading: str
) -> dict[str, object]:
    """A view's state, but for its filter, for the runs that have `speed`. With no x axis, the charts are bars."""
    names = {name for each in metrics if not speed or speed in each for name in each}
    shown = [name for name in dict.fromkeys((speed, *_OTHER_CHARTS)) if name and name in names]
    along = ("footprint", x_axis and x_axis.name)
    axes = [axis for axis, values in start.sweep.grid.axes.items() if len(values) > 1 and axis not in along]
    line = _line_settings(x_axis.metric, x_axis.is_logarithmic(start.sweep)) if x_axis else None
    return _charts(heading, shown, sorted(names - set(shown)), [*axes, "gpu_model"], line)


def _children_of(start: Start) -> str:
    """The filter has to be inside a view, since MLflow drops one whose link has a filter."""
    return f"tags.`{SWEEP_TAG}` = '{start.id}' AND tags.`{CURVE_TAG}` != '{PARENT_KEY}'"


def _charts(
    heading: str, shown: Sequence[str], folded: Sequence[str], params: Sequence[str], line: dict[str, object] | None
) -> dict[str, object]:
    sections = {"curves": heading, "counters": "counters", "others": "Model metrics"}
    placed = dict.fromkeys(shown, "curves") | {
        name: "counters" if name.startswith(_COUNTERS) else "others" for name in folded
    }
    return {
        # In order of date, children are folded under their parent and left out of the charts.
        "orderByKey": f"tags.`{NAME_TAG}`",
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": [
            *(f"params.`{name}`" for name in params),
            "tags.`node`",
            *(f"metrics.`{name}`" for name in shown),
        ],
        "compareRunSections": [
            {"uuid": key, "name": name, "display": key == "curves", "isReordered": True, "columns": 1}
            for key, name in sections.items()
        ],
        "compareRunCharts": [card for name, section in placed.items() for card in _cards(name, section, line)],
        "isAccordionReordered": True,
    }


def _cards(metric: str, section: str, line: dict[str, object] | None) -> list[dict[str, object]]:
    """MLflow adds a chart for each metric that has no generated one, and turns generated bars into lines.

    So bars are not marked as generated, and come with a generated line chart that is marked as deleted.
    """
    card = {"uuid": metric, "metricKey": metric, "metricSectionId": section, "runsCountToCompare": MOST_RUNS}
    generated = card | {"type": "LINE", "isGenerated": True, "deleted": not line}
    if line:
        return [generated | line]
    return [card | {"uuid": f"{metric} bars", "type": "BAR", "isGenerated": False, "deleted": False}, generated]


def _line_settings(x_metric: str, is_logarithmic: bool) -> dict[str, object]:
    return {
        "xAxisKey": "metric",
        "selectedXAxisMetricKey": x_metric,
        "useGlobalXaxisKey": False,
        "xAxisScaleType": "log" if is_logarithmic else "linear",
        "scaleType": "linear",
        "lineSmoothness": 0,
        "displayPoints": True,
    }
