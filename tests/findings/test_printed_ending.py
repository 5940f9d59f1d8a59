"""What a sweep prints at its end: from the H100 recording, and from made-up numbers for several GPUs."""

import json
import re
from dataclasses import asdict

import pytest
from made_sweeps import PROGRAM, READS, launched, made_folder, measured
from recorded import recorded_record
from standin import make_node
from synthetic import MIB, by_rule, record_of, row

from orchestrator.analysis.asked_counters import asked_counters
from orchestrator.analysis.programs import launches_summed
from orchestrator.app.planning import load_sweep
from orchestrator.findings.summary import findings_of
from orchestrator.model import numbers
from orchestrator.model.counters import DRAM_READ_BYTES, L2_HITS, L2_SECTORS
from orchestrator.model.finding import Finding, RowKey
from orchestrator.model.journal import StoredSweep
from orchestrator.model.rows import FailedCheck, check_columns, checks_of
from orchestrator.report.counter_table import counter_table
from orchestrator.report.lines import lines_of
from orchestrator.report.quantities import HIT_RATES
from orchestrator.report.summary import render_summary
from orchestrator.report.tables import TextTable, short_table
from orchestrator.store.results import read_record
from orchestrator.terminal.ending import print_ending
from orchestrator.terminal.table_layout import laid_out

INSTRUCTIONS = "sm__inst_executed.sum"


def verdict_and_table(record):
    findings = findings_of(record)
    return findings[0].summary, short_table(lines_of(record, findings), {})


def cell(table, label, heading):
    return next(each for each in table.rows if each[0] == label)[table.header.index(heading)]


def test_a_cut_table_keeps_the_rates_of_the_verdict_in_its_unit():
    verdict, table = verdict_and_table(recorded_record("experiment=sysmem_caching"))
    assert (len(table.rows), table.left_out) == (10, "10 of 18 curves; the report has more.")
    in_table = [cell(table, f"read sysmem load={load}", "4 MiB") for load in ("nc", "volatile")]
    assert re.findall(r"[\d,.]+ [GT]B/s", verdict) == in_table


@pytest.mark.parametrize(
    ("topology", "slow", "place"),
    [("each", (11, None), "on n:gpu11"), ("all_pairs", (3, 5), "on n:gpu3-gpu5 over NV18")],
)
def test_the_verdict_and_the_table_name_the_slow_gpu_or_pair(tmp_path, topology, slow, place):
    def outcome(sweep, site, point):
        is_slow = (site.gpu.index, site.peer and site.peer.index) == slow
        return measured(sweep, site, point, gbps=150 if is_slow else 3000, counters={})

    grid = [*READS, f"grid.topology={topology}", "grid.footprint=256MiB"]
    folder = made_folder(tmp_path, *grid, nodes=[make_node("n", range(16))], outcome=outcome)
    verdict, table = verdict_and_table(read_record(folder))
    assert verdict.startswith(
        f"Bandwidth runs from 150 GB/s (read at 256 MiB {place}) to 3,000 GB/s (read at 256 MiB on"
    )
    assert [each[-1] for each in table.rows].count("150 GB/s") == 1


def test_launches_of_one_kernel_and_kernels_of_one_short_name_are_told_apart(tmp_path):
    def program(*kernels):
        grid = ["grid.workload=matmul", "grid.size=512"]
        return read_record(made_folder(tmp_path, *grid, config_dir=PROGRAM, outcome=launched(*kernels)))

    verdict, _ = verdict_and_table(program("k", "k"))
    assert verdict.endswith("from 512 ns (matmul [k], launch 0) to 1,024 ns (matmul [k], launch 1).")
    _, table = verdict_and_table(program("k(float*)", "k(int*)"))
    assert [each[0] for each in table.rows] == ["matmul: k", "matmul: k #2"]


def test_a_workload_with_no_footprint_keeps_its_row_beside_curves():
    rows = [row(name, MIB << power, gbps=100, curve=name) for name in ("read", "write") for power in range(6)]
    record = record_of([*rows, row("chase", None, time_ns=270_000, curve="chase", gpu_uuid="a")])
    assert cell(verdict_and_table(record)[1], "chase", "no footprint") == "270 us"


def test_a_narrow_terminal_wraps_labels_and_splits_columns_but_cuts_nothing():
    labels = [f"read device cache_control={state} load=cg eviction=first stride=1" for state in ("all", "none")]
    rows = [[label, "1 MiB", "1", "2"] for label in labels]
    table = TextTable(["", "footprint", "a" * 20, "b" * 20], rows, naming_columns=2)
    first, second = laid_out(table, 60)
    assert (first[0].split(), second[0].split()) == (["footprint", "a" * 20], ["footprint", "b" * 20])
    assert max(len(line) for text in (*first, *second) for line in text.splitlines()) < 60
    for label, text in zip(labels, second[1:], strict=True):
        assert sorted(text.split()) == sorted([*label.split(), "1", "MiB", "2"])
    (piped,) = laid_out(table, None)
    assert piped[2].split() == [*labels[1].split(), "1", "MiB", "1", "2"]


@pytest.mark.parametrize(
    ("overrides", "asked"),
    [
        ([], []),
        (["experiment=store_hits"], []),
        (["counters=[default]"], []),
        ([f"counters=[default,{INSTRUCTIONS}]"], [INSTRUCTIONS]),
        ([f"counters=[default,'{DRAM_READ_BYTES}']"], [DRAM_READ_BYTES]),
        ([r"counters=[default,regex:^dram__bytes_(read|none)\.sum$]"], [DRAM_READ_BYTES]),
        (["counters=default,atomics"], [f"lts__t_sectors_srcunit_tex_op_{op}.sum" for op in ("atom", "red")]),
        (["experiment=mine"], [INSTRUCTIONS]),
    ],
)
def test_the_asked_counters_are_found_from_the_stored_sweep(tmp_path, overrides, asked):
    for name, text in (
        ("experiment/mine", "counters: [default, own]\ngrid: {footprint: 1MiB}"),
        ("counters/own", f"n: {INSTRUCTIONS}"),
    ):
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(text)
    assert asked_counters(StoredSweep.of(load_sweep(overrides, tmp_path)[0])) == asked


def test_asked_counters_are_printed_and_in_the_summary(tmp_path, capsys):
    folder = made_folder(tmp_path, *READS, "grid.footprint=[1MiB,4MiB]", f"counters=[default,{INSTRUCTIONS}]")
    record = read_record(folder)
    findings = findings_of(record)
    print_ending(folder, record, findings, None, None, None)
    assert re.search(
        rf"footprint +{INSTRUCTIONS}\nread +1 MiB +32,768\nread +4 MiB +131,072\n", capsys.readouterr().out
    )
    assert "131,072&emsp; |" in render_summary(record, findings, None)


def test_many_counters_get_a_row_each():
    record = recorded_record("experiment=store_hits", "counters=[default,stores,peaks]")
    table = counter_table(record, findings_of(record))
    assert (len(table.rows), table.left_out) == (12, "3 of 10 rows; the report has more.")
    assert cell(table, "l2_writes", "write at 400 MiB") == f"{400 * MIB // 32:,}"
    assert cell(table, "dram_pct_peak", "write at 400 MiB").endswith("%")


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (HIT_RATES[0].written(3.28e-05), "<0.01%"),
        (HIT_RATES[0].written(0.0593), "0.06%"),
        (HIT_RATES[0].written(76.947), "76.9%"),
        (HIT_RATES[0].written(0), "0%"),
        (numbers.format_number(3.28e-05), "0.0000328"),
        (numbers.rate(999.7), "1 TB/s"),
        (numbers.rate(27_933, among=[50.5]), "27,933 GB/s"),
        (numbers.rate(27_933, among=[0, 3000]), "27.9 TB/s"),
        (numbers.duration(277_000, among=[2144]), "277 us"),
        (numbers.duration(1062, among=[189]), "1,062 ns"),
    ],
)
def test_numbers_have_no_exponent_and_share_a_unit(written, text):
    assert written == text


def test_a_programs_launches_add_up_with_its_memsets_in_the_time_alone():
    check = FailedCheck("link-limit", "too fast", 4)
    launches = [
        row("app", None, kernel="memset", launch=0, time_ns=5),
        row("app", None, kernel="a", launch=1, time_ns=10, bandwidth_gbps=1, **{L2_SECTORS: 100, L2_HITS: 100}),
        row("app", None, kernel="b", launch=2, time_ns=30, **{L2_SECTORS: 300, L2_HITS: 0}, **check_columns([check])),
    ]
    total = launches_summed(launches)
    assert [total[name] for name in ("time_ns", L2_SECTORS, "l2_hit_pct", "kernel", "bandwidth_gbps")] == [
        45,
        400,
        25,
        None,
        None,
    ]
    assert checks_of(total) == [check]
    assert launches_summed([*launches, row("app", None, kernel="c")])["time_ns"] is None


def test_a_finding_comes_back_from_its_json_with_its_rows():
    finding = by_rule(record_of([row("read", MIB << power, gbps=10 + power, curve="c") for power in range(3)]))[
        "bandwidth-range"
    ]
    assert finding.quoted == (RowKey("c", "p0"), RowKey("c", "p2"))
    assert Finding.from_json(json.loads(json.dumps(asdict(finding)))) == finding
