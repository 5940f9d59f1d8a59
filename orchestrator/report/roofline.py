"""A roofline by level: each point's flop rate over its flops a byte at each level, under that level's roof."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from orchestrator.analysis.limit_wording import UNIT_NAMES
from orchestrator.analysis.limits import ARITHMETIC
from orchestrator.analysis.row_views import views_of
from orchestrator.analysis.selection import gpus_by_model
from orchestrator.analysis.traffic import DRAM_BACKGROUND_BYTES, LEVELS, sound_traffic_of
from orchestrator.model.numbers import flop_rate, rate
from orchestrator.model.record import Record
from orchestrator.report.charts import Axis, LineChart, Series
from orchestrator.report.lines import LINE, Lines, evenly

_MOST_PANELS, _MOST_POINTS = 3, 40
_DECLARED = "declared"
_ORDER = (*LEVELS, _DECLARED)
# Of the height of the y axis: a roof this near under another has its name below it.
_LABEL_SHARE = 0.06


def rooflines_of(record: Record, lines: Lines) -> list[LineChart]:
    """One for each of the lines with the highest flop rates. Empty where no row declares flops."""
    if record.results["declared_flops"].isna().all():
        return []
    results, index = record.results, lines.rows.index
    gflops = (results["declared_flops"].astype(float) / results["time_ns"]).loc[index]
    best = gflops[(gflops > 0) & np.isfinite(gflops)].groupby(lines.rows[LINE]).max()
    note = f"Among the {_MOST_PANELS} fastest of {len(best):,} curves" if len(best) > _MOST_PANELS else ""
    charts = []
    for line in sorted(best.nlargest(_MOST_PANELS).index):
        own = index[(lines.rows[LINE] == line) & (gflops > 0) & np.isfinite(gflops)]
        charts.append(_roofline(record, results.loc[own[evenly(len(own), _MOST_POINTS)]], lines.labels[line], note))
    return list(filter(None, charts))


def _roofline(record: Record, rows: pd.DataFrame, label: str, note: str) -> LineChart | None:
    if not (points := _points(rows)):
        return None
    slopes, flats = _roofs(record, rows["gpu_model"].iloc[0], set(points))
    intensities, rates = np.concatenate(list(points.values())).T
    top = highest if (highest := max(flats.values(), default=0)) >= rates.max() else 2 * rates.max()
    ridges = [top / gbps for gbps, _ in slopes.values()]
    left, right = _decades(min([intensities.min(), *ridges]) / 2, max([intensities.max(), *ridges]) * 2)
    floor, ceiling = min(rates.min(), top / 100) / 2, 2 * top

    def in_tflops(*path: tuple[float, float]) -> list[tuple[float, float]]:
        return [(intensity, gflops / 1000) for intensity, gflops in path]

    series = []
    for level, each in points.items():
        name = f"by its {_DECLARED} bytes" if level == _DECLARED else f"at {level}{slopes.get(level, (0, ''))[1]}"
        series.append(Series(name, _ORDER.index(level), in_tflops(*each)))
    for level, (gbps, _) in slopes.items():
        start = max(left, floor / gbps)
        series.append(Series("", _ORDER.index(level), in_tflops((start, start * gbps), (top / gbps, top)), "roof"))
    steepest = max((gbps for gbps, _ in slopes.values()), default=np.inf)
    above = math.inf
    for name, flat in sorted(flats.items(), key=lambda each: -each[1]):
        if flat >= floor:
            path = in_tflops((max(left, flat / steepest), flat), (right, flat))
            series.append(Series(name, None, path, "roof", above / flat < (ceiling / floor) ** _LABEL_SHARE))
        above = flat
    across, up = Axis("flops a byte", 10, left, right), Axis("", 10, floor / 1000, ceiling / 1000)
    return LineChart(f"{label} (TFLOP/s)", across, up, series, [], note)


def _decades(low: float, high: float) -> tuple[float, float]:
    return 10.0 ** math.floor(math.log10(low)), 10.0 ** math.ceil(math.log10(high))


def _points(rows: pd.DataFrame) -> dict[str, list[tuple[float, float]]]:
    """Flops a byte and GFLOP/s, by level."""
    points = defaultdict(list)
    for row in views_of(rows):
        traffic = sound_traffic_of(row)
        sizes = traffic.carried() if traffic else {_DECLARED: row["bytes_moved"] or 0}
        if traffic and traffic.dram < DRAM_BACKGROUND_BYTES and row["serving_level"] != "DRAM":
            del sizes["DRAM"]  # It need not be the kernel's.
        for level, size in sizes.items():
            if size > 0:
                points[level].append((row["declared_flops"] / size, row["declared_flops"] / row["time_ns"]))
    return {level: points[level] for level in _ORDER if level in points}


def _roofs(record: Record, model: str, levels: set[str]) -> tuple[dict[str, tuple[float, str]], dict[str, float]]:
    """Each level's best rate with its words, and each arithmetic ceiling by its label."""
    ceilings, slopes = record.ceilings.get(model, {}), {}
    for level in levels - {_DECLARED} or {"DRAM"}:
        if rates := [gbps for name, gbps in ceilings.items() if name.startswith(f"{level.lower()}_")]:
            slopes[level] = max(rates), f", under a roof of {rate(max(rates))}"
        elif level == "DRAM" and (peak := gpus_by_model(record)[model].dram_peak_gbps):
            slopes[level] = peak, f", under its bus's rated {rate(peak)}"
    flats = {
        f"{UNIT_NAMES[unit]} {flop_rate(ceilings[name])}": ceilings[name]
        for unit, name in ARITHMETIC.items()
        if name in ceilings
    }
    return dict(sorted(slopes.items())), flats
