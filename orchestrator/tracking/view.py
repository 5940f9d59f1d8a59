"""A saved MLflow view that overlays one sweep's curves, and the name and description of its parent run.

The view's format is MLflow's own and undocumented, so a test opens it in a browser.
"""

import base64
import colorsys
import json
import zlib
from collections.abc import Collection

from orchestrator.model.journal import Start
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.client import page_link
from orchestrator.tracking.run_contents import CURVE_TAG, FINDINGS_FILE, FOOTPRINT, LONGEST_NAME, PARENT_KEY, SWEEP_TAG

_CHARTS = ("latency_cycles", "bandwidth_gbps", "l1_hit_pct", "l2_hit_pct", "time_ns", "noise_pct")
_MOST_RUNS = 100


def view_tag(start: Start, metrics: Collection[str], has_curves: bool) -> tuple[str, str]:
    """An experiment tag. The filter has to be inside it, since MLflow drops a view whose link has one."""
    sections = {"curves": "Curves", "counters": "counters", "others": "Model metrics"}
    axes = [axis for axis, values in start.sweep.grid.axes.items() if len(values) > 1 and axis != "footprint"]
    ordered = [name for name in _CHARTS if name in metrics] + sorted(set(metrics) - set(_CHARTS))
    state = {
        "searchFilter": f"tags.`{SWEEP_TAG}` = '{start.id}' AND tags.`{CURVE_TAG}` != '{PARENT_KEY}'",
        # In order of date, children are folded under their parent and left out of the charts.
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": [
            *(f"params.`{name}`" for name in (*axes, "gpu_model")),
            "tags.`node`",
            *(f"metrics.`{name}`" for name in _CHARTS if name in metrics),
        ],
        "compareRunSections": [
            {"uuid": key, "name": name, "display": key == "curves", "isReordered": True, "columns": 2}
            for key, name in sections.items()
        ],
        "compareRunCharts": [_chart(name, has_curves) for name in ordered],
        "isAccordionReordered": True,
    }
    # Every page of the experiment loads all its tags, so they are kept small.
    packed = "deflate;" + base64.b64encode(zlib.compress(json.dumps(state).encode(), 9)).decode()
    view = {"name": start.id, "createdAt": start.at_ms, "state": packed}
    return f"mlflow.sharedViewState.{start.id}", json.dumps(view)


def _chart(metric: str, has_curves: bool) -> dict[str, object]:
    chart: dict[str, object] = {
        "uuid": metric,
        "type": "LINE" if has_curves else "BAR",
        "metricKey": metric,
        "metricSectionId": "curves" if metric in _CHARTS else "counters" if "/" in metric else "others",
        "runsCountToCompare": _MOST_RUNS,
        # MLflow adds a chart of its own for each metric that has no generated one.
        "isGenerated": True,
        "deleted": False,
    }
    over_footprint: dict[str, object] = {
        "xAxisKey": "metric",
        "selectedXAxisMetricKey": FOOTPRINT,
        "useGlobalXaxisKey": False,
        "xAxisScaleType": "log",
        "scaleType": "linear",
        "lineSmoothness": 0,
        "displayPoints": True,
    }
    return chart | over_footprint if has_curves else chart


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
        "mlflow.note.content": _description(summary, start.id, experiment_id, run_id),
    }


def _description(summary: str, sweep_id: str, experiment_id: str, run_id: str) -> str:
    """The links are relative, so that they hold under whatever address the server has."""
    curves = page_link(f"{experiment_id}/runs", viewStateShareKey=sweep_id, compareRunsMode="CHART")
    report = page_link(f"{experiment_id}/runs/{run_id}/artifacts/report.html")
    return f"**[Compare the curves]({curves})** | **[Open the report]({report})**\n{summary}"
