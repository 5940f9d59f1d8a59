"""A roofline by level: each point's flop rate over its flops a byte at each level, under that level's roof."""

from collections import defaultdict

import numpy as np
import pandas as pd

from orchestrator.analysis.limit_wording import UNIT_NAMES
from orchestrator.analysis.limits import ARITHMETIC
from orchestrator.analysis.row_views import views_of
from orchestrator.analysis.selection import gpus_by_model
from orchestrator.analysis.traffic import DRAM_BACKGROUND_BYTES, LEVELS, sound_traffic_of
from orchestrator.model.numbers import flop_rate, format_number, rate
from orchestrator.model.record import Record
from orchestrator.model.text import shortened
from orchestrator.report.lines import COLOURS, LINE, Lines, evenly
from orchestrator.report.plots import Panel, render_panels
from orchestrator.report.scales import log_scale

_MOST_PANELS, _MOST_POINTS = 3, 40
_DECLARED = "declared"
_COLOURS = dict(zip((*LEVELS, _DECLARED), COLOURS, strict=False))
_GREY = "#64748b"


def roofline_of(record: Record, lines: Lines, caption: str) -> str | None:
    """A panel for each of the lines with the highest flop rates. None where no row declares flops."""
    results, index = record.results, lines.rows.index
    gflops = (results["declared_flops"].astype(float) / results["time_ns"]).loc[index]
    best = gflops[(gflops > 0) & np.isfinite(gflops)].groupby(lines.rows[LINE]).max()
    panels = []
    for line in sorted(best.nlargest(_MOST_PANELS).index):
        own = index[(lines.rows[LINE] == line) & (gflops > 0)]
        if panel := _panel(record, results.loc[own[evenly(len(own), _MOST_POINTS)]], lines.labels[line]):
            panels.append(panel)
    if panels and len(panels) < len(best):
        caption += f". The {len(panels)} fastest of {len(best):,} curves"
    return render_panels(panels, caption)


def _panel(record: Record, rows: pd.DataFrame, label: str) -> Panel | None:
    if not (points := _points(rows)):
        return None
    slopes, flats = _roofs(record, rows["gpu_model"].iloc[0], set(points))
    intensities, rates = np.concatenate(list(points.values())).T
    top = highest if (highest := max(flats.values(), default=0)) >= rates.max() else 2 * rates.max()
    ridges = [top / gbps for gbps, _ in slopes.values()]
    across = log_scale(min([intensities.min(), *ridges]) / 2, max([intensities.max(), *ridges]) * 2, 10)
    up = log_scale(rates.min() / 1000, top / 1000, 10)
    panel = Panel(f"{shortened(label, 44)} (TFLOP/s)", "", "flops a byte")
    panel.set_axes(across, up, format_number)

    def path(xs: list[float], gflops: list[float]) -> str:
        return panel.points(across, up, xs, np.divide(gflops, 1000))

    for level, each in points.items():
        gbps, words = slopes.get(level, (0, ""))
        name = f"by its {_DECLARED} bytes" if level == _DECLARED else f"at {level}{words}"
        panel.lines.append((name, _COLOURS[level], path(*map(list, zip(*each, strict=True))), True))
    for level, (gbps, _) in slopes.items():
        start = max(across.low, 1000 * up.low / gbps)
        panel.roofs.append(("", _COLOURS[level], path([start, top / gbps], [start * gbps, top])))
    steepest = max((gbps for gbps, _ in slopes.values()), default=np.inf)
    for name, flat in flats.items():
        if flat >= 1000 * up.low:
            panel.roofs.append((name, _GREY, path([max(across.low, flat / steepest), across.high], [flat, flat])))
    return panel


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
    return {level: points[level] for level in _COLOURS if level in points}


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
