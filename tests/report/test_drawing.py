"""The processes that run Vega, and the cache of its script."""

import os
import re
import subprocess

import pytest
from harness import COMMAND
from made_sweeps import READS, made_folder

from orchestrator.app.report import review_of
from orchestrator.model.errors import CachesweepError
from orchestrator.report import drawing
from orchestrator.report.charts import BYTES, Axis, Bar, BarChart, LineChart, Series
from orchestrator.report.plots import PlotFile, start_files, svg_of
from orchestrator.store.results import read_record


def bars(title):
    return PlotFile([BarChart(title, [Bar("a", 1, "1")])])


def test_many_files_drawn_by_several_engines_keep_their_names():
    files = start_files({f"chart {number}": bars(f"chart {number}") for number in range(24)})()
    assert len(files) == 24
    assert all(f">{name}<" in svg for name, svg in files.items())


def test_a_chart_that_vega_cannot_draw_is_an_error_and_the_next_is_drawn():
    with pytest.raises(CachesweepError, match="Vega could not draw"):
        svg_of(PlotFile([BarChart("Not bars", [1, 2])]))
    assert ">Next<" in svg_of(bars("Next"))


def test_the_script_comes_from_the_cache_and_a_review_needs_no_engine(tmp_path, monkeypatch):
    bundle = drawing.vega_bundle()
    monkeypatch.setattr(drawing, "_engines", lambda _: pytest.fail("An engine was asked for."))
    assert drawing.vega_bundle() == bundle
    folder = made_folder(tmp_path, *READS, "grid.footprint=1MiB")
    record, before = read_record(folder), set(folder.path.iterdir())
    assert "7 TB/s" in review_of(record).findings[0].summary
    assert set(folder.path.iterdir()) == before


def test_under_a_limit_on_addresses_the_page_is_written_and_the_plots_are_not(tmp_path):
    folder = made_folder(tmp_path, *READS, "grid.footprint=1MiB")
    limited = ["sh", "-c", f'ulimit -v {16 << 20} && exec "$@"', "sh", *COMMAND, "report", folder.path]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "empty")}
    done = subprocess.run(limited, env=env, capture_output=True, text=True, check=True)
    assert re.search(r"plots/ was not drawn.*`ulimit -v`", done.stderr)
    assert "window.vegaEmbed" in folder.report.read_text()


@pytest.mark.parametrize(
    ("axis", "xs", "ticks"),
    [
        (Axis("", 2, units=BYTES), [1 << 19, 1 << 22], ["512 KiB", "1 MiB", "2 MiB", "4 MiB"]),
        (Axis("", 2, units=BYTES), [20 << 20, 50 << 20], ["24 MiB", "32 MiB", "40 MiB", "48 MiB"]),
        (Axis("", 2, units=BYTES), [1024], ["512 B", "1 KiB", "2 KiB"]),
        (Axis("", 10, 0.01, 1), [0.5], ["0.01", "0.02", "0.05", "0.1", "0.2", "0.5", "1"]),
        (Axis("", 2), [0, 3], ["0", "0.5", "1", "1.5", "2", "2.5", "3"]),
        (Axis(is_whole=True), [0, 2], ["0", "1", "2"]),
    ],
)
def test_ticks_are_round_in_their_unit(axis, xs, ticks):
    svg = svg_of(PlotFile([LineChart("", axis, Axis(), [Series("", 0, [(x, 1) for x in xs])], [])]))
    labels = re.search(r"role-axis-label.*?</g>", svg)[0]
    assert re.findall(r">([^<]+)</text>", labels) == ticks
