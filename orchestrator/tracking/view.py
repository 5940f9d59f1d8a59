"""A saved MLflow view that overlays one sweep's curves, and the name and description of its parent run.

The view's format is MLflow's own and undocumented, so a test opens it in a browser.
"""

import base64
import colorsys
import json
import zlib
from collections.abc import Collection

from orchestrator.model.atlas import ATLAS_FILE
from orchestrator.model.journal import Start
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.client import page_link
from orchestrator.tracking.run_contents import CURVE_TAG, FINDINGS_FILE, LONGEST_NAME, PARENT_KEY, SWEEP_TAG
from orchestrator.tracking.x_axis import XAxis

_CHARTS = ("latency_cycles", "bandwidth_gbps", "l1_hit_pct", "l2_hit_pct", "time_ns", "noise_pct")
_MOST_RUNS = 100


def view_tag(
    start: Start, metrics: Collection[str], x_axis: XAxis | None, summaries: str | None = None
) -> tuple[str, str]:
    """An experiment tag, whose charts are bars where there is no x axis. `summaries` heads runs that are no curves.

    The filter has to be inside it, since MLflow drops a view whose link has one.
    """
    sections = {
        "curves": summaries or "Curves",
        "counters": "counters",
        "others": "Model metrics",
    }
    along = ("footprint", x_axis and x_axis.name)
    axes = [axis for axis, values in start.sweep.grid.axes.items() if len(values) > 1 and axis not in along]
    line = _line_settings(x_axis.metric, x_axis.is_logarithmic(start.sweep)) if x_axis else {}
    shown = sorted(metrics) if summaries else [name for name in _CHARTS if name in metrics]
    ordered = shown + sorted(set(metrics) - set(shown))
    state = {
        "searchFilter": f"tags.`{SWEEP_TAG}` = '{start.id}' AND tags.`{CURVE_TAG}` != '{PARENT_KEY}'",
        # In order of date, children are folded under their parent and left out of the charts.
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": [
            *(f"params.`{name}`" for name in (() if summaries else (*axes, "gpu_model"))),
            "tags.`node`",
            *(f"metrics.`{name}`" for name in shown),
        ],
        "compareRunSections": [
            {"uuid": key, "name": name, "display": key == "curves", "isReordered": True, "columns": 2}
            for key, name in sections.items()
        ],
        "compareRunCharts": [_chart(name, name in shown) | line for name in ordered],
        "isAccordionReordered": True,
    }
    # Every page of the experiment loads all its tags, so they are kept small.
    packed = "deflate;" + base64.b64encode(zlib.compress(json.dumps(state).encode(), 9)).decode()
    view = {"name": start.id, "createdAt": start.at_ms, "state": packed}
    return f"mlflow.sharedViewState.{start.id}", json.dumps(view)


def _chart(metric: str, is_shown: bool) -> dict[str, object]:
    return {
        "uuid": metric,
        "type": "BAR",
        "metricKey": metric,
        "metricSectionId": "curves" if is_shown else "counters" if metric.startswith("counters/") else "others",
        "runsCountToCompare": _MOST_RUNS,
        # MLflow adds a chart of its own for each metric that has no generated one.
        "isGenerated": True,
        "deleted": False,
    }


def _line_settings(x_metric: str, is_logarithmic: bool) -> dict[str, object]:
    return {
        "type": "LINE",
        "xAxisKey": "metric",
        "selectedXAxisMetricKey": x_metric,
        "useGlobalXaxisKey": False,
        "xAxisScaleType": "log" if is_logarithmic else "linear",
        "scaleType": "linear",
        "lineSmoothness": 0,
        "displayPoints": True,
    }


def colour_tag(place: int) -> dict[str, str]:
    """MLflow would pick by the run's id, and often gives two curves one colour. Golden steps of hue never do."""
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb((0.6 + 0.382 * place) % 1, 0.45, 0.75))
    return {"mlflow.runColor": f"#{red:02x}{green:02x}{blue:02x}"}


def review_tags(folder: SweepFolder, start: Start, experiment_id: str, run_id: str) -> dict[str, str]:
    """The verdict is the run's name too, since a narrow window pushes the description off the first screen."""
    if not (folder.summary.exists() and (findings := folder.path / FINDINGS_FILE).exists()):
        return {}
    review = json.loads(findings.read_bytes())
    flags = " (recorded)" * (start.source == "recorded") + " (unfinished)" * (review["owed"] != 0)
    name = f"{start.sweep.name}{flags}: {review['findings'][0]['summary']}"
    summary = folder.summary.read_text(encoding="utf-8")
    return {
        "mlflow.runName": name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}...",
        "mlflow.note.content": _description(
            summary,
            start.id,
            experiment_id,
            run_id,
            "nodes" if "nodes" in review else "figures" if (folder.path / ATLAS_FILE).exists() else "curves",
        ),
    }


def _description(summary: str, sweep_id: str, experiment_id: str, run_id: str, children: str) -> str:
    """The links are relative, so that they hold under whatever address the server has."""
    curves = page_link(f"{experiment_id}/runs", viewStateShareKey=sweep_id, compareRunsMode="CHART")
    report = page_link(f"{experiment_id}/runs/{run_id}/artifacts/report.html")
    return f"**[Compare the {children}]({curves})** | **[Open the report]({report})**\n{summary}"
