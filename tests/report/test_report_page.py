"""report.html in a browser."""

import csv
import json
import re
from functools import partial
from pathlib import Path

import pytest
from made_sweeps import PROGRAM, READS, launched, made_folder, measured, reviewed
from playwright.sync_api import expect
from recorded import recorded_folder
from standin import make_node

from orchestrator.app.report import review_of, write_report
from orchestrator.model.outcome import SHARED_GPU, Outcome
from orchestrator.model.sizes import format_size
from orchestrator.store.combining import combined
from orchestrator.store.folder import SweepFolder
from orchestrator.store.results import read_record

MARKUP = '</script><!--<img src=x onerror="document.title=1"><b id="planted">'


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def show(tab):
    """Opens a sweep's report, which must load nothing else, raise nothing and draw nothing at NaN."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "request": lambda request: "report.html" in request.url or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(folder, width=1440, view=""):
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto((folder if folder.report.exists() else reviewed(folder)).report.as_uri() + view)
        assert not re.search(r"\b(NaN|nan|undefined|null|None(?! was))\b|<NA>", tab.inner_text("body"))
        assert not tab.evaluate("document.querySelector('main').innerHTML.includes('NaN')")
        return tab

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture(scope="module")
def hierarchy(tmp_path_factory):
    return recorded_folder(tmp_path_factory.mktemp("hierarchy"))


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Two curves in the same place. The first fails to run at 12 points, and the second fails checks from 128 MiB."""

    def outcome(sweep, site, point):
        is_first = point.curve.params["load"] == "ca"
        if is_first and 5 << 20 < point.footprint < 20 << 20:
            return Outcome.of(point, "failed", "It faulted.")
        is_wrong = not is_first and point.footprint >= 128 << 20
        expected = {"lts__t_sectors_srcunit_tex.sum": point.footprint // 64} if is_wrong else {}
        return measured(sweep, site, point).model_copy(update={"expected": expected})

    grid = "grid.workload=read", "grid.load=[ca,cg]", "grid.footprint=1MiB..256MiB:50", "questions=[]", "refine=false"
    return made_folder(tmp_path_factory.mktemp("troubled"), *grid, outcome=outcome)


def plot(page, number=0):
    return page.locator(".chart .plot").nth(number)


def rows_of(chart, dataset):
    """As the Vega view has them."""
    return json.loads(
        chart.evaluate(
            "(each, name) => JSON.stringify(each.plot.vega.data(name).map((row) => [row.label, row.point ?? row]))",
            dataset,
        )
    )


def drawn(chart):
    """The points of each curve, by its name."""
    curves = {}
    for name, point in rows_of(chart, "joined"):
        curves.setdefault(name, []).append(point)
    return curves


def place_of(chart, point):
    """In the window, after scrolling there."""
    return chart.evaluate(
        """(element, point) => {
          element.scrollIntoView({block: "center"});
          const {e: x, f: y} = element.querySelector("svg > g").getScreenCTM();
          const along = (scale, value) => scale(value) + (scale.bandwidth?.() ?? 0) / 2;
          return [x + along(element.plot.vega.scale("x"), point[0]), y + along(element.plot.vega.scale("y"), point[1])];
        }""",
        point[:2],
    )


def pair_hint(page, gpu, peer):
    chart = page.locator("#pairs .plot").first
    expect(chart.locator("svg")).to_be_attached()
    page.mouse.move(*place_of(chart, [peer, gpu]))
    return page.locator("#tip")


def clipped_texts(page):
    return page.evaluate(
        """[...document.querySelectorAll(".plot text, .picker b, #diagram *")].filter((each) => {
          const [own, box] = [each, each.closest("svg, .card")].map((element) => element.getBoundingClientRect());
          const margins = [own.left - box.left, box.right - own.right, own.top - box.top, box.bottom - own.bottom];
          return own.width && Math.min(...margins) < 0;
        }).map((each) => each.textContent)"""
    )


def exported(page):
    with page.expect_download() as download:
        page.click("#export")
    with Path(download.value.path()).open(newline="") as file:
        return list(csv.DictReader(file))


def test_hierarchy_leads_with_its_verdict_and_marks_the_levels(show, hierarchy):
    page = show(hierarchy)
    verdict = json.loads((hierarchy.path / "findings.json").read_text())["findings"][0]["summary"]
    expect(page.locator(".verdict")).to_contain_text(verdict)
    expect(page.locator(".verdict")).to_be_in_viewport()
    expect(page.locator("#recorded")).to_contain_text("RECORDED")
    expect(page.locator("#reproduce pre")).to_have_text("cachesweep run cluster=recorded")
    assert list(drawn(plot(page))) == ["chase load=ca", "chase load=cg"]
    expect(plot(page).locator("text")).to_contain_text(["L1: ", "near L2: ", "far L2: "])
    ticks = (plot(page).get_by_text(size, exact=True).bounding_box() for size in ("64 KiB", "1 MiB", "16 MiB"))
    first, second, third = (box["x"] + box["width"] / 2 for box in ticks)
    assert second - first == pytest.approx(third - second, abs=1)
    assert clipped_texts(page) == []
    assert re.search(r"script-src( 'sha256-\S+')+;", page.get_attribute("meta[http-equiv]", "content"))
    assert all(words in hierarchy.report.read_text() for words in ("Interactive Data Lab", "Redistributions in binary"))


def test_a_wide_range_gets_a_log_axis_and_pointing_at_a_name_picks_out_its_curve(show, hierarchy):
    page = show(hierarchy)
    latency, bandwidth = page.locator(".chart input").all()[:2]
    expect(latency).not_to_be_checked()
    expect(plot(page, 1).get_by_text("100", exact=True)).to_be_visible()
    bandwidth.uncheck()
    expect(plot(page, 1).get_by_text("0", exact=True)).to_be_visible()
    page.locator("#legend button", has_text="chase load=cg").hover()
    expect(plot(page).locator(".curve path[opacity='1']")).to_have_attribute("stroke", "#ea580c")


def test_the_table_the_csv_and_the_diagram_follow_the_filters_the_legend_and_the_zoom(show, hierarchy):
    page = show(hierarchy)
    page.select_option("select[name=workload]", "read")
    expect(page.get_by_text("Not measured").first).to_be_visible()
    page.locator("#legend button", has_text="load=ca").click()
    bandwidth = plot(page, 1)
    ((name, points),) = drawn(bandwidth).items()
    assert name == page.inner_text("#point-label") == "read load=cg"

    x, y = place_of(bandwidth, points[-1])
    page.mouse.click(x - 1, y)
    expect(page.locator("#tip")).to_contain_text(re.compile(r"load=cg\s+256 MiB: [\d,]+ GB/s"))
    expect(page.locator("[data-edge=dram]")).to_contain_text(re.compile(r"76\d MiB read"))
    expect(page.locator("#diagram")).to_be_in_viewport(ratio=1)

    page.mouse.move(place_of(bandwidth, [1 << 20, 1000])[0] - 2, y)
    page.mouse.down()
    page.mouse.move(place_of(bandwidth, [8 << 20, 1000])[0] + 2, y, steps=3)
    page.mouse.up()
    inside = [size for size, *_ in points if 1 << 20 <= size <= 8 << 20]
    expect(page.locator("#page")).to_contain_text(f"of the {len(inside)} in view")
    assert [size for size, *_ in drawn(bandwidth)[name]] == inside
    assert [(row["load"], int(row["footprint"])) for row in exported(page)] == [("cg", size) for size in inside]
    assert page.inner_text("#point-name") in map(format_size, inside)
    page.get_by_text("Show all").click()
    expect(page.locator("#page")).to_contain_text(f"of the {len(read_record(hierarchy).results)} in view")


def test_a_reload_keeps_the_view_and_a_bad_address_is_ignored(show, hierarchy):
    page = show(hierarchy, view="#only.load=none&from=7&hide=x&chart1=none&sort=none&row=1e9&show=none")
    expect(page.locator("#page")).to_contain_text(f"of the {len(read_record(hierarchy).results)} in view")
    page.select_option("select[name=load]", "cg")
    page.select_option("#from", label="64 MiB")
    page.locator("#legend button", has_text="chase").click()
    page.locator(".chart select").first.select_option("dram__bytes_read.sum")
    page.locator("#table th button", has_text="Bandwidth").click()
    page.locator("#table tbody tr").nth(1).click()
    before = page.inner_text("#curves"), drawn(plot(page))
    assert list(before[1]) == ["read load=cg"]
    page.reload()
    assert (page.inner_text("#curves"), drawn(plot(page))) == before
    page.select_option("#to", label="64 MiB")
    expect(plot(page, 1)).to_contain_text("read load=cg, 64 MiB")
    expect(page.locator("#table tbody tr")).to_have_count(1)


def test_the_table_works_by_keyboard(show, hierarchy):
    page = show(hierarchy)
    page.focus("#export")
    for key in ("Tab", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("th[aria-sort=descending]")).to_have_text("footprint")
    for key in ["Tab"] * page.locator("#table th button").count() + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#point-name")).to_have_text("256 MiB")
    page.locator("#table tbody button").last.press("ArrowDown")
    expect(page.locator("#page")).to_contain_text("16 to 30")
    expect(page.locator("tr[aria-current] button")).to_be_focused()
    expect(page.locator("tr[aria-current]")).to_contain_text(page.inner_text("#point-name"))


def test_in_a_narrow_window_the_diagram_comes_to_the_chart(show, hierarchy):
    page = show(hierarchy, width=420)
    x, y = place_of(plot(page), drawn(plot(page))["chase load=ca"][1])
    page.mouse.click(x, y)
    expect(page.locator("#point-label")).to_have_text("chase load=ca")
    expect(page.locator("#diagram")).to_be_in_viewport(ratio=1)
    expect(plot(page)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 420
    assert clipped_texts(page) == []


def test_a_cross_leads_to_its_own_point_and_bars_mark_it_too(show, troubled):
    page = show(troubled)
    crosses = [cross for _, cross in rows_of(plot(page), "crosses")]
    assert len(crosses) == 7
    for cross in crosses:
        x, y = place_of(plot(page), cross)
        page.mouse.click(x - 1, y + 2)
        assert page.inner_text("#point-name") == format_size(cross[0])
        assert "expected-count" in page.inner_text("#point-checks")
    expect(page.locator(".trouble", has_text="expected-count")).to_contain_text("+100.0%")
    page.select_option("#from", label="256 MiB")
    expect(plot(page).locator("text", has_text="GB/s")).to_have_text(["3,000 GB/s", "✕ failed a check 3,000 GB/s"])


def test_every_failed_point_is_listed_and_breaks_its_curve(show, troubled):
    page = show(troubled)
    expect(page.locator(".trouble", has_text="It faulted.").locator("pre")).to_have_count(12)
    gaps = {name: [y for _, y, *_ in points].count(None) for name, points in drawn(plot(page)).items()}
    assert gaps == {"read load=ca": 12, "read load=cg": 0}
    assert plot(page).locator(".curve path[stroke='#2563eb']").get_attribute("d").count("M") == 2


def test_many_short_curves_open_as_bars_and_the_diagram_has_sysmem_and_atomics(show, tmp_path):
    page = show(recorded_folder(tmp_path, "experiment=sysmem_caching"))

    def click(label):
        plot(page, 1).get_by_text(label, exact=True).click(force=True)

    assert plot(page, 1).locator("text[font-weight=bold]", has_text="read sysmem").count() >= 2
    click("read sysmem load=cg, 4 MiB")
    expect(page.locator("[data-edge=sysmem]")).to_contain_text("8 MiB")
    expect(page.locator("[data-edge=peer]")).to_have_class("idle")
    click("atomic device, 64 KiB")
    for edge in ("l1", "l2"):
        expect(page.locator(f"[data-edge={edge}]")).to_have_text(re.compile(r"^[1-9][\d.]* [KM]iB atomics$"))
    page.select_option("#form", "curves")
    assert len(drawn(plot(page, 1))["read sysmem load=cg"]) == 2


def test_store_hits_opens_on_what_went_to_dram(show, tmp_path):
    page = show(recorded_folder(tmp_path, "experiment=store_hits"))
    expect(plot(page)).to_have_attribute("aria-label", "dram__bytes_write.sum over footprint")
    written = [y for _, y, _ in drawn(plot(page))["write"]]
    assert written[-1] > 100 * written[0]


def test_long_names_and_nvlinks_lines_are_whole_and_a_billion_is_no_byte(show, tmp_path):
    name = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum.pct_of_peak_sustained_elapsed"
    counters = {name: 1e9, "nvlrx__bytes_data_user.sum": 2**30, "nvltx__bytes_data_user.sum": 2**20}
    grid = "grid.topology=all_pairs", "grid.footprint=[1MiB,8MiB]"
    nodes = [make_node("a-node-with-a-long-name." * 3, indexes=range(2))]
    page = show(made_folder(tmp_path, *READS, *grid, nodes=nodes, outcome=partial(measured, counters=counters)), 800)
    page.locator(".chart select").first.select_option(name)
    expect(page.locator(".chart .picker b").first).to_have_text(name)
    expect(plot(page).get_by_text("1 G", exact=True)).to_be_visible()
    expect(page.locator("[data-edge=peer]")).to_have_text("1 GiB NVLink in1 MiB NVLink out")
    expect(page.locator("#pairs svg")).to_contain_text("better")
    assert clipped_texts(page) == []


def test_the_diagram_adds_up_blackwells_two_caches(show, tmp_path):
    tex = "lts__t_sectors_srcunit_tex"
    counters = {f"{tex}.sum": 3 << 15, f"sys{tex}.sum": 1 << 15, f"sys{tex}_aperture_sysmem.sum": 1 << 15}
    page = show(made_folder(tmp_path, *READS, "grid.footprint=4MiB", outcome=partial(measured, counters=counters)))
    expect(page.locator("[data-edge=l2]")).to_contain_text("4 MiB in all")
    expect(page.locator("[data-edge=sysmem]")).to_contain_text("1 MiB by aperture")


def test_failures_and_a_shared_gpu_come_before_any_answer(show, tmp_path):
    def outcome(sweep, site, point):
        pair, is_small = (site.gpu.index, site.peer.index), point.footprint == 1 << 20
        if pair == (0, 1) and is_small:
            return Outcome.of(point, "failed", "The link fell over.")
        warnings = (SHARED_GPU,) * (pair == (1, 2) and is_small)
        return measured(sweep, site, point, gbps=200).model_copy(update={"warnings": warnings})

    grid = "grid.topology=all_pairs", "grid.footprint=[1MiB,8MiB]"
    folder = made_folder(tmp_path, *READS, *grid, nodes=[make_node(indexes=range(3))], outcome=outcome)
    page = show(folder)
    expect(page.locator(".verdict")).to_contain_text("1 of 12 points failed: The link fell over.")
    expect(pair_hint(page, 0, 1)).to_contain_text("a point failed")
    expect(pair_hint(page, 1, 2)).to_contain_text("another process")
    expect(page.locator("#pairs text", has_text="!")).to_have_count(2)
    findings = json.loads((folder.path / "findings.json").read_text())["findings"]
    assert [each["rule"] for each in findings[:2]] == ["failed-points", "shared-gpu"]
    assert all(words in folder.summary.read_text() for words in ("points failed", "Another process was on"))


def test_pairs_get_a_heat_map_and_the_slow_one_stands_out(show, tmp_path):
    def outcome(sweep, site, point):
        pair = site.gpu.index, site.peer.index
        if pair == (3, 0):
            return Outcome.of(point, "failed", "The link fell over.")
        return measured(sweep, site, point, gbps=120 if pair == (1, 2) else 200)

    grid = "grid.topology=all_pairs", "grid.footprint=[1MiB,8MiB,64MiB]"
    page = show(made_folder(tmp_path, *READS, *grid, nodes=[make_node(indexes=range(4))], outcome=outcome))
    expect(page.locator("#pairs text", has_text="NV18")).to_have_count(12)
    expect(pair_hint(page, 1, 2)).to_contain_text("120 GB/s")
    expect(pair_hint(page, 2, 1)).to_contain_text("200 GB/s")
    expect(pair_hint(page, 3, 0)).to_contain_text("The link fell over.")
    expect(page.locator("#outliers tr:has(td)")).to_have_text([re.compile(r"node:gpu1-gpu2.*-40\.0%")])
    expect(page.locator(".trouble", has_text="The link fell over.")).to_contain_text("grid.footprint=1048576")


def test_a_programs_kernels_are_lines_over_its_parameter(show, tmp_path):
    grid = "grid.workload=matmul", "grid.size=[256,512,1024]"
    page = show(made_folder(tmp_path, *grid, config_dir=PROGRAM, outcome=launched("gemm", "relu", "relu")))
    expect(page.locator("#legend button")).to_have_text(["matmul: gemm", "matmul: relu"])
    expect(plot(page)).to_have_attribute("aria-label", "time_ns over size")
    assert sorted(float(row["time_ns"]) for row in exported(page) if row["size"] == "256") == [256, 512, 768]


def test_users_text_stays_text_in_the_page_and_the_csv(show, tmp_path):
    kernels = MARKUP, '=HYPERLINK("x","y")', "@SUM(1)", "-1+2", "two\nlines"
    nodes = [make_node(MARKUP, model=MARKUP)]
    page = show(
        made_folder(tmp_path, "grid.workload=matmul", config_dir=PROGRAM, nodes=nodes, outcome=launched(*kernels))
    )
    expect(page.locator("#planted, img")).to_have_count(0)
    expect(page.locator("header")).to_contain_text(MARKUP)
    assert [row["kernel"] for row in exported(page)] == [MARKUP, *(f"'{name}" for name in kernels[1:4]), kernels[4]]


def test_what_was_not_counted_is_missing_and_not_zero(show, tmp_path):
    def outcome(sweep, site, point):
        return measured(sweep, site, point, counters={} if point.footprint == 8 << 20 else None)

    folder = made_folder(tmp_path, *READS, "grid.footprint=[1MiB,2MiB,8MiB,16MiB,32MiB]", outcome=outcome)
    page = show(folder)
    assert [y for _, y, _ in drawn(plot(page, 1))["read"]] == [100, 100, None, 100, 100]
    page.locator("#table tr", has_text="8 MiB").click()
    expect(page.locator("#diagram .unknown")).to_have_count(5)
    rows = exported(page)
    assert [row["l2_hit_pct"] for row in rows] == ["100", "100", "", "100", "100"]
    assert [float(row["time_ns"]) for row in rows] == pytest.approx(list(read_record(folder).results.time_ns))


def test_one_timed_point_of_an_unfinished_sweep(show, tmp_path):
    def outcome(sweep, site, point):
        return measured(sweep, site, point, gbps=1234, counters={})

    folder = made_folder(tmp_path, *READS, "grid.footprint=1MiB", "profiler=none", outcome=outcome, remaining=7)
    page = show(folder)
    expect(plot(page)).to_contain_text("1,234 GB/s")
    expect(page.locator("#unfinished")).to_contain_text(f"7 points still to run. To finish it: {folder.resume_command}")
    expect(page.locator("#recorded")).to_have_count(0)


def test_a_cut_off_sweep_with_no_result_gives_its_reasons(show, tmp_path):
    def outcome(sweep, site, point):
        return Outcome.of(point, "failed", MARKUP)

    grid = "grid.footprint=1MiB", "grid.topology=[single,nvlink]"
    page = show(made_folder(tmp_path, *READS, *grid, outcome=outcome, remaining=None))
    expect(page.locator(".trouble .tag")).to_have_text(["failed", "skipped"])
    expect(page.locator(".cause").first).to_have_text(MARKUP)
    expect(page.locator("#unfinished")).to_contain_text("cut off")
    expect(page.locator(".chart, #planted")).to_have_count(0)


def combined_page(show, tmp_path, *folders):
    record, target = combined(list(map(read_record, folders))), SweepFolder.for_report(tmp_path / "both")
    review = write_report(target, record)
    assert review == review_of(record)
    return show(target), record, review


def test_pooled_sweeps_each_have_their_command_and_the_unfinished_one_is_named(show, tmp_path):
    first, second = (
        made_folder(tmp_path, *READS, "grid.footprint=1MiB..8MiB", *tags, nodes=[make_node(name)], remaining=left)
        for name, tags, left in (
            ("a", ["+tags.rack=r1", "+tags.team=x"], 0),
            ("b", ["+tags.rack=r2", "+tags.team=x"], None),
        )
    )
    page, _, _ = combined_page(show, tmp_path, first, second)
    expect(page.locator("#parts")).to_have_text("2 sweeps, pooled as one: r1, r2")
    expect(page.locator("#tags")).to_have_text("team=x")
    for sweep, folder, rack in zip(page.locator("#reproduce .sweep").all(), (first, second), ("r1", "r2"), strict=True):
        expect(sweep.locator("pre")).to_contain_text(f"tags.rack={rack}")
        expect(sweep.locator("dd")).to_contain_text([folder.path.name, "2027-01-15", f"rack={rack}"])
    expect(page.locator("#unfinished")).to_contain_text(f"report again: {second.path.name}")
    assert "cachesweep resume" not in page.inner_text("body")
    assert len(drawn(plot(page))) == 2


def test_sweeps_side_by_side_keep_their_own_findings_and_curves(show, tmp_path):
    folders = [
        made_folder(
            tmp_path, *READS, "grid.footprint=1MiB..8MiB", f"+tags.build={build}", outcome=partial(measured, gbps=gbps)
        )
        for build, gbps in (("old", 1000), ("new", 2000))
    ]
    page, record, review = combined_page(show, tmp_path, *folders)
    old, new = (review_of(part).findings for part in record.parts)
    expect(page.locator(".verdict .summary")).to_have_text([f"old: {old[0].summary}", f"new: {new[0].summary}"])
    assert len(review.findings) == len(old) + len(new)
    quoted = record.results.set_index("point").loc[[key.point for key in review.findings[1].quoted]]
    assert set(quoted["sweep"]) == {"new"}
    expect(page.locator("#unfinished, #tags")).to_have_count(0)
    page.select_option("select[name=sweep]", "new")
    assert {y for _, y, _ in drawn(plot(page))["read sweep=new"]} == {2000}


def test_10_000_points_are_all_drawn(show, tmp_path):
    page = show(made_folder(tmp_path, *READS, "grid.footprint=1MiB..256MiB:10000"))
    assert len(drawn(plot(page))["read"]) == 10_000
    expect(page.locator("#thinned")).to_have_count(0)


def test_a_sweep_too_large_to_draw_is_thinned_and_says_so(show, tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.report.page.MOST_ROWS", 2500)
    strides = f"grid.stride=[{','.join(map(str, range(1, 151)))}]"
    page = show(made_folder(tmp_path, *READS, strides, "grid.footprint=1MiB..256MiB:30"))
    expect(page.locator("#thinned")).to_contain_text("of 4,500 rows")
    expect(page.locator("#drawn")).to_contain_text("120 of 150 curves")
    page.select_option("select[name=stride]", "77")
    expect(page.locator("#legend button")).to_have_text(["read stride=77"])
    sizes = [int(row["footprint"]) for row in exported(page)]
    assert (len(sizes), sizes[0], sizes[-1]) == (2500 // 150, 1 << 20, 256 << 20)
