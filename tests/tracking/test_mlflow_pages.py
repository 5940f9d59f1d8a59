"""MLflow's own pages, served by `cachesweep ui`, in a fresh browser."""

import json
import re
from functools import partial
from types import SimpleNamespace

import pytest
from harness import runs_of, ui_link, wait_for
from made_sweeps import PROGRAM, READS, launched, made_folder, measured, reviewed
from playwright.sync_api import expect
from recorded import recorded_folder
from standin import make_node

from orchestrator.cli.main import dispatch
from orchestrator.tracking.client import DEFAULT_UI, resolve_uri
from orchestrator.tracking.uploader import upload_if_idle
from orchestrator.tracking.views import sweeps_view

MARKUP = "<img src=x> [a](http://a.test) **b** _c_ `d` www.e.test @f :smile: | g"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def served(browser, tmp_path_factory):
    """Several sweeps in one experiment, of which the hierarchy is the latest."""
    output_dir = tmp_path_factory.mktemp("sweeps")
    program = {"config_dir": PROGRAM, "outcome": launched("gemm")}
    one_footprint = "grid.footprint=8MiB", "grid.cache_control=[all,none]"
    folders = {
        "bars": made_folder(output_dir, *READS, *one_footprint, nodes=[make_node(MARKUP)]),
        "slower": made_folder(output_dir, *READS, *one_footprint, outcome=partial(measured, gbps=5000)),
        "sizes": made_folder(output_dir, "grid.workload=matmul", "grid.size=[256,512,1024]", **program),
        "close": made_folder(output_dir, *READS, "grid.footprint=38MiB..42MiB:200"),
        "hierarchy": recorded_folder(output_dir),
    }
    uploads = {
        name: upload_if_idle(resolve_uri(None, output_dir), "sweeps", reviewed(folder))
        for name, folder in folders.items()
    }
    with ui_link(output_dir) as link:
        links = {name: each.link.replace(DEFAULT_UI, link.partition("/#")[0]) for name, each in uploads.items()}
        yield SimpleNamespace(folders=folders, link=link, links=links)


def follow(page, text):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=text).click()
    return opened.value


def test_the_link_opens_on_the_verdict_and_one_click_overlays_the_curves(served, page):
    verdict = json.loads((served.folders["hierarchy"].path / "findings.json").read_text())["findings"][0]["summary"]
    page.goto(served.link)
    expect(page.get_by_role("heading", name=f"hierarchy (recorded): {verdict}")).to_be_in_viewport()
    lead = page.locator("p", has_text="Compare the bandwidth curves")
    expect(lead).to_contain_text(f"RECORDED, not measured here. {verdict}")
    expect(lead).to_be_in_viewport()
    cells = page.locator("tr", has_text="near L2").first.locator("td")
    assert [text[-1] for text in cells.all_text_contents()] == ["\N{EM SPACE}"] * 5

    charts = follow(page, "Compare the latency curves")
    charts.wait_for_url(re.compile("searchFilter"))
    charts.reload()
    expect(charts.get_by_role("link", name=re.compile("^(chase|read|matmul)"))).to_have_count(2)
    latency = charts.locator(".js-plotly-plot").first
    expect(latency.locator(".scatterlayer .js-line").first).to_be_attached()
    expect(charts.get_by_text(re.compile(r"\] \(latency_cycles\)"))).to_have_text([re.compile("^chase")] * 2)
    axis, traces = latency.evaluate("plot => [plot.layout.xaxis.type, plot.data.map(each => [each.x, each.y])]")
    assert axis == "log"
    curves = {(tuple(footprints), tuple(cycles)) for footprints, cycles in traces if footprints}
    assert len(curves) == 2
    for footprints, cycles in curves:
        assert (footprints[0], footprints[-1]) == (16 << 10, 256 << 20)
        assert cycles[-1] > 2 * cycles[0]


def test_the_report_works_inside_the_artifact_viewer(served, page):
    page.goto(served.link)
    artifacts = follow(page, "Open the report")
    for name in ("plots", "config.yaml", "results.parquet", "findings.json"):
        expect(artifacts.get_by_text(name, exact=True)).to_be_visible()
    report = artifacts.frame_locator("iframe")
    expect(report.locator(".chart svg").first).to_contain_text("near L2: ")
    report.get_by_role("link", name="Points").click()
    expect(report.locator("#export")).to_be_in_viewport()
    report.locator("#export").click()
    expect(report.locator("textarea")).to_have_value(re.compile('^"point","curve"'))

    artifacts.get_by_text("plots", exact=True).click()
    artifacts.get_by_text("speed.svg").click()
    expect(artifacts.locator("img[src^='blob:']").first).to_have_js_property("naturalWidth", 1072)


def test_users_text_stays_text_and_single_points_are_bars(served, page):
    page.goto(served.links["bars"])
    paragraph = page.locator("p", has_text="2 points: 2 ok")
    expect(paragraph).to_contain_text(MARKUP)
    expect(paragraph.locator("*")).to_have_count(0)
    charts = follow(page, "Compare the curves")
    expect(charts.locator(".js-plotly-plot").first.locator(".barlayer .point")).to_have_count(2)
    expect(charts.locator(".scatterlayer .trace")).to_have_count(0)


def test_compares_link_overlays_both_sweeps(served, page, capsys):
    before, after = (served.folders[name].path for name in ("bars", "slower"))
    assert dispatch(["compare", "--json", str(before), str(after)]) == 1
    link = json.loads(capsys.readouterr().out)["mlflow_link"]
    client, parent, _ = runs_of(after)
    view = f"mlflow.sharedViewState.compare-{before.name}-{after.name}"
    wait_for(lambda: view in client.get_experiment(parent.info.experiment_id).tags, "the view")
    page.goto(link.replace(DEFAULT_UI, served.link.partition("/#")[0]))
    expect(page.get_by_role("figure").first).to_contain_text(
        f"Baseline {before.name[-6:]}, candidate {after.name[-6:]}"
    )
    bars = page.locator(".js-plotly-plot").first
    expect(bars.locator(".barlayer .point")).to_have_count(4)
    gbps, colours = bars.evaluate("plot => [plot.data[0].x, plot.data[0].marker.color]")
    assert (sorted(map(round, gbps)), len(set(colours))) == ([5000, 5000, 7000, 7000], 4)


def test_the_home_page_leads_to_the_runs_and_a_view_lists_only_the_sweeps(served, page):
    page.goto(served.link.partition("#")[0])
    page.get_by_role("link", name="sweeps", exact=True).first.click()
    expect(page.get_by_role("link", name=re.compile(r"^hierarchy \(recorded\)"))).to_be_visible()
    page.goto(served.link.partition("#")[0] + sweeps_view().link(re.search(r"experiments/(\d+)", served.link)[1]))
    expect(page.get_by_text(f"{len(served.folders)} matching runs")).to_be_visible()


def first_line(page, link):
    page.goto(link)
    chart = follow(page, "Compare the curves").locator(".js-plotly-plot").first
    expect(chart.locator(".scatterlayer .js-line").first).to_be_attached()
    return chart.evaluate("plot => plot.data.filter(each => each.x?.length).map(each => [each.x, each.y])")[-1]


def test_close_footprints_are_each_drawn_at_their_own_x(served, page):
    footprints, gbps = first_line(page, served.links["close"])
    assert len(set(footprints)) == 200
    assert gbps == pytest.approx([7000 if size < 40 << 20 else 3000 for size in footprints])


def test_a_parameter_is_the_x_axis_where_footprint_does_not_vary(served, page):
    assert first_line(page, served.links["sizes"]) == [[256, 512, 1024], [256, 512, 1024]]
