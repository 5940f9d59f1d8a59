"""A line that looks like a metric is read or reported, whatever stands around it."""

import json

import pytest

from orchestrator.model.errors import InputError

TEX = "lts__t_sectors_srcunit_tex"
TOTAL, HITS, MISSES = f"{TEX}.sum", f"{TEX}_lookup_hit.sum", f"{TEX}_lookup_miss.sum"
RATE, READ = "lts__t_sector_hit_rate.pct", "dram__bytes_read.sum"
RULE = f"    {'-' * 46} {'-' * 11} {'-' * 12}\n"


def table(*rows):
    lines = [f"    {name:46} {unit:>11} {value:>12}\n" for name, unit, value in rows]
    return f"{RULE}    {'Metric Name':46} Metric Unit Metric Value\n{RULE}{''.join(lines)}{RULE}"


def page(*rows, kernel="copy"):
    launch = f"  {kernel} (8, 1, 1)x(32, 1, 1), Context 1, Stream 7, Device 0, CC 9.0\n"
    return f"{launch}    Section: Command line profiler metrics\n{table(*rows)}"


def csv(*rows, kernel="copy"):
    header = '"ID","Process ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'
    return header + "".join(f'"0","7","{kernel}","{name}","{unit}","{value}"\n' for name, unit, value in rows)


def values(explanation):
    assert explanation.errors == []
    return [kernel.metrics for kernel in explanation.kernels]


ROWS = (READ, "Mbyte", "2.50"), (RATE, "%", "40.25")
EXPECTED = {READ: 2_500_000, RATE: 40.25}
NVPROF = """\
==9== Metric result:
Invocations   Metric Name   Metric Description   Min   Max   Avg
Device "Tesla K40c (0)"
    Kernel: copy
   3   l2_l1_read_hit_rate   L2 Hit Rate (L1 Reads)   1.00%   3.00%   2.00%
"""


@pytest.mark.parametrize(
    ("output", "expected"), [(page(*ROWS), EXPECTED), (csv(*ROWS), EXPECTED), (NVPROF, {"l2_l1_read_hit_rate": 2})]
)
@pytest.mark.parametrize(
    "prefix",
    [
        *("0: ", " 12: ", "[1,0]<stdout>:", "[rank3]: ", "node-a: ", "trainer-1  | ", "(Worker pid=81) "),
        *("> ", ">> ", "# ", "// ", "+", "{n:6}\t", "run.log:{n}:", "2025-03-01T10:00:{n:02}.123Z "),
        "2025-03-01 10:00:{n:02},120 - INFO - ",
    ],
)
def test_a_prefix_on_every_line(explained, output, expected, prefix):
    lines = (prefix.format(n=n) + line for n, line in enumerate(output.splitlines(), start=8))
    result = explained("Here is my log:\n" + "\n".join(lines))
    assert values(result) == [expected]
    assert (result.kernels[0].name, result.kernels[0].id in ("0", None)) == ("copy", True)


@pytest.mark.parametrize("layout", [page, csv, lambda *rows, kernel: "\n".join(map(" ".join, rows))])
def test_ranks_that_write_at_once(explained, layout):
    ranks = layout(*ROWS, kernel="a"), layout((READ, "byte", "8"), (RATE, "%", "1.50"), kernel="b")
    pairs = zip(*(rank.splitlines() for rank in ranks), strict=True)
    log = "".join(f"[10:00:{n:02}] 0: {a}\n[10:00:{n:02}] 1: {b}\n" for n, (a, b) in enumerate(pairs))
    assert values(explained(log)) == [EXPECTED, {READ: 8, RATE: 1.5}]


@pytest.mark.parametrize(
    "remark", ["  # short", " <-- why, though?", " (too high)", " why?", " // 2 runs", " \u2190", "!"]
)
@pytest.mark.parametrize("output", [page(*ROWS), csv(*ROWS), f"{READ} Mbyte 2.50\n{RATE} % 40.25\n"])
def test_a_remark_after_a_value(explained, output, remark):
    lines = (line + remark * ("__" in line) for line in output.splitlines())
    assert values(explained("\n".join(lines))) == [EXPECTED]


@pytest.mark.parametrize(
    "pasted",
    [
        f"| Metric Name | Unit | Metric Value |\n|:--|---|--:|\n| `{READ}` | Mbyte | **2.50** |\n|{RATE}|%|40.25|",
        f"| Counter | Value |\n| --- | --- |\n| {READ} | 2.50 MB |\n| {RATE} | 40.25% |",
        f"| Metric | Value | Unit |\n|---|---|---|\n| {READ} | 2.50 | Mbyte |\n| {RATE} | 40.25 | % |",
        f"- `{READ}`: 2,500,000\n- **{RATE}** = 40.25 %",
        f"1. {READ} (Mbyte): 2.50\n2. {RATE} [%] -> 40.25",
        f"\u2502 {READ} \u2502 2.50 MB \u2502\n{RATE} (L2 hits) = 40.25 \u2190 ?",
        f"<tr><td>{READ}</td><td>Mbyte</td><td>2.50</td></tr><tr><td>{RATE}</td><td>40.25</td></tr>",
        " ".join(page(*ROWS).split()),
        f"{READ} 2500000\n{RATE} 40.25\n1. {READ} (2,500,000) is low. Is {RATE} 2 times that?",
        f"{READ},Mbyte,2.50\n{RATE},%,40.25",
        f'{{"{READ}": 2500000, "{RATE}": 40.25}}',
        f"On 2 GPUs I see that {READ} is 2.5 MB, and {RATE} is only 40.25%. Why?",
        f"{READ}\nMbyte\n2.50\n{RATE}\n40.25",
        f"{READ} Mbyte 2.50\n{RATE} % (!) 40.25".replace("_", "\\_"),
        f"{READ} Mbyte 2.50\n{RATE} % 40.25".replace("__", ""),
        f"Hi, all\n```text\n{page(*ROWS)}```\nWhy is {RATE} 40.25? I launch with block 256\nThanks, Ada",
        f"```{csv(*ROWS).strip()}```\nWell, is it right, or not, and why, then, Ada",
        csv(*ROWS).replace(',"', ",\u201c").replace('",', "\u201d,"),
        f"Kernel Name,Metric Name,Metric Unit,Metric Value\nk,{READ},Mbyte,2.50\nk,{RATE},%,40.25\nHi, so, what, now",
        page(*ROWS).replace("2.50\n", f"2.50\n{' ' * 54}^^^^^^^^^ this\n"),
    ],
)
def test_as_people_write_it(explained, pasted):
    assert values(explained(pasted)) == [EXPECTED]


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ("My L2 hit rate is 140%, on 2 GPUs.", {"L2 Hit Rate": 140}),
        ("L2 Hit Rate: 40.25%\nDuration: 1.5 us", {"L2 Hit Rate": 40.25, "Duration": 1500}),
        ("l2_hit_rate   %   140.25", {"l2_hit_rate": 140.25}),
        ("Section: Launch\nGrid Size 1,024\nWaves Per SM 0.25", {"Grid Size": 1024, "Waves Per SM": 0.25}),
        ("1 l2_l1_read_hit_rate L2 Hit Rate (L1 Reads) 1.00% 3.00% 2.00% <-- 2 low", {"l2_l1_read_hit_rate": 2}),
        ("l2_l1_read_hit_rate = 11.5%", {"l2_l1_read_hit_rate": 11.5}),
        (f"Metric Name Metric Unit Minimum Maximum Average\n{HITS} sector 1.00 4.00 2.50 # odd", {HITS: 2.5}),
        (f"Why is {HITS} always zero?", {HITS: 0}),
    ],
)
def test_labels_summaries_and_nvprof_rows_out_of_their_tables(explained, pasted, expected):
    assert values(explained(pasted)) == [expected]


def test_a_programs_own_numbers_do_not_set_the_locale(explained):
    assert values(explained("Time: 1.5 ms\n" + page((RATE, "%", "40,25")))) == [{RATE: 40.25}]


def test_a_question_that_quotes_its_own_table(explained):
    result = explained(f"Why is {HITS} 900?\n{TOTAL} sector 1000\n{HITS} sector 900 <-- why?\n{MISSES} sector 600\n")
    assert values(result) == [{TOTAL: 1000, HITS: 900, MISSES: 600}]
    assert [finding.rule for finding in result.kernels[0].findings] == ["hits-plus-misses"]


@pytest.mark.parametrize(
    "pasted",
    [
        page((TOTAL, "", "8"), (HITS, "", "1")) + "and then:\n" + table((TOTAL, "", "8"), (HITS, "", "2")),
        csv((TOTAL, "", "8"), (HITS, "", "1")) + f"and then:\n{TOTAL} 8\n{HITS} 2\n",
        f"| | cold | warm |\n|-|-|-|\n| {TOTAL} | 8 | 8 |\n| {HITS} | 1 | 2 |\n",
    ],
)
def test_two_runs_in_one_question(explained, pasted):
    assert values(explained(pasted)) == [{TOTAL: 8, HITS: 1}, {TOTAL: 8, HITS: 2}]


@pytest.mark.parametrize("value", ["1,2000,000", "12O0", "4.2M", "4.2 million", "900 -> 500", "#VALUE!", "lots", "1 2"])
@pytest.mark.parametrize("layout", [page, csv, lambda *rows: "\n".join(map(" ".join, rows))])
def test_a_value_that_is_no_number_is_reported(explained, layout, value):
    result = explained(layout((TOTAL, "sector", value), (HITS, "sector", "9")))
    assert [kernel.metrics for kernel in result.kernels] == [{TOTAL: None, HITS: 9}]
    ((kind, message),) = [(error.kind, " ".join(error.message.split())) for error in result.errors]
    assert (kind, message.startswith(TOTAL), message.endswith(value)) == ("unreadable-line", True, True)
    assert result.missing == []


def test_a_label_with_no_number_is_reported(explained):
    result = explained("L2 Hit Rate % 4O.5\nMem Busy % lots\nL1/TEX Hit Rate % 2")
    assert [error.message for error in result.errors] == ["L2 Hit Rate 4O.5", "Mem Busy lots"]


def test_an_unread_value_is_no_clean_bill(shown):
    out = shown(f"{TOTAL} 1,2000,000\n{HITS} 9,000,000\n")
    assert f"{TOTAL} 1,2000,000" in out
    assert "the counters that could be read" in out


@pytest.mark.parametrize(
    "line", ["   3   gld_transactions   Global Load Transactions   12", f'"0","7","k","{HITS}","sector","1"']
)
def test_a_broken_row_is_reported(explained, line):
    result = explained(NVPROF + line)
    assert [error.message for error in result.errors] == [" ".join(line.split())]


@pytest.mark.parametrize("sentence", [f"I collected {HITS} on 2 GPUs", f"{MISSES} + {HITS} = 1500", f"{HITS} is odd"])
def test_a_number_near_a_name_is_not_its_value(explained, sentence):
    result = explained(sentence)
    assert (result.kernels, result.named[-1].name) == ([], HITS)


def test_names_alone_are_spelt_out_with_why_they_read_zero(explained, shown):
    question = "Both are 0 for me:\nlts__t_sectors_aperture_peer\nlts__t_requests_op_atom\n"
    peer, atomics = json.loads(explained(question).to_json())["names"]
    assert (peer["name"], atomics["name"]) == ("lts__t_sectors_aperture_peer", "lts__t_requests_op_atom")
    assert "op_red" in atomics["why_zero"][0]
    assert "Why it can read zero: NVIDIA's forum" in shown(question)


def test_a_sentence_after_a_markdown_table_is_no_row(explained):
    rows = f"| Metric Name | Metric Value |\n|-|-|\n| {TOTAL} | 8 |\n| {HITS} | 2 |\nI ran: ncu app | tee log\n"
    assert values(explained(rows)) == [{TOTAL: 8, HITS: 2}]


@pytest.mark.parametrize("collapse", [False, True])
def test_the_tables_in_ncus_advice_are_no_results(explained, collapse):
    advice = f"""
    OPT   See {TOTAL} 12 and
          {MISSES} 3

          ------------------------------ ------------ --------
          Metric Name                    Value        Guidance
          ------------------------------ ------------ --------
          l1tex__t_sector_hit_rate.pct   7.500000     Raise it

    Section: Next
{table((HITS, "sector", "4"))}"""
    lines = (page(*ROWS) + advice).splitlines()
    result = explained("\n".join(" ".join(line.split()) if collapse else line for line in lines))
    assert (values(result), result.named) == ([EXPECTED | {HITS: 4}], [])


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("(1000 (+0): 0; 2000 (+1000): 55.5)", [0, 55.5]),
        ("(1000 (+0): 7)", [7]),
        ("(1; 2.5)  # rising", [1, 2.5]),
        ("3 (FADD: 1; FMUL: 2)", 3),
        ("n/a <-- why?", None),
    ],
)
@pytest.mark.parametrize("layout", [page, csv, lambda *rows: "\n".join(map(" ".join, rows))])
def test_instances(explained, layout, printed, value):
    names = "pmsampling:dram__read_throughput.avg.pct", "pmsampling:dram__write_throughput.avg.pct"
    assert values(explained(layout(*((name, "%", printed) for name in names)))) == [dict.fromkeys(names, value)]


@pytest.mark.parametrize(
    "source", ['"Kernel Name","a__k",\n"Address","Source","inst_executed"\n"0x10","EXIT","3"\n', "#  Address  Source\n"]
)
def test_the_source_page_is_named(explained, source):
    with pytest.raises(InputError, match="source page"):
        explained(source)
