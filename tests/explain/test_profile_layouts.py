"""Each layout of ncu's and nvprof's output gives the right values."""

import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.explain.readers.profiles import read_profile
from orchestrator.model.errors import InputError

DATA = Path(__file__).parents[1] / "data"
LONG_HEADER = '"ID","Process ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"\n'
DETAILS_PAGE = """\
Elapsed     ms     12
==PROF== Profiling "scale" - 0: 0%....50%....100% - 9 passes
[7] app@127.0.0.1
  scale(float *, int) (64, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 8.6
    Section: Speed Of Light
    ----------------- ------------- ------------
    Metric Name         Metric Unit Metric Value
    ----------------- ------------- ------------
    SM Frequency      cycle/nsecond         1.25
    Elapsed Cycles            cycle    1,203,400
    Memory Throughput             %        41.50
    Duration                usecond       962.72
    ----------------- ------------- ------------

    OPT   Each warp waits for one cycle 12

    Section: Memory Workload Analysis
    ----------------- ------------- ------------
    Metric Name         Metric Unit Metric Value
    ----------------- ------------- ------------
    Memory Throughput       Gbyte/s       310.07
    L2 Hit Rate                   %      (!) n/a
    ----------------- ------------- ------------
"""
DETAILS_VALUES = {
    "SM Frequency": 1.25e9,
    "Elapsed Cycles": 1_203_400,
    "Memory Throughput": 41.5,
    "Duration": 962_720,
    "Memory Throughput [byte/s]": 310.07e9,
    "L2 Hit Rate": None,
}


def long_csv(*rows):
    return LONG_HEADER + "".join(f'"0","7","k(int, int)","S","{n}","{unit}","{v}"\n' for n, unit, v in rows)


@pytest.fixture
def read(saved):
    def read(content, name="profile.txt"):
        return read_profile(saved(content, name))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
def test_details_page_however_saved(read, encoding, newline):
    (kernel,) = read(f"Größe: 4\n{DETAILS_PAGE}".replace("\n", newline).encode(encoding)).kernels
    assert (kernel.name, kernel.metrics) == ("scale(float *, int)", DETAILS_VALUES)


def test_details_page_with_its_spaces_collapsed(read):
    collapsed = "\n".join(" ".join(line.split()) for line in DETAILS_PAGE.splitlines())
    assert [kernel.metrics for kernel in read(collapsed).kernels] == [DETAILS_VALUES]


def test_rows_pasted_without_their_table(read):
    pasted = "I get:\nlts__t_sectors.sum sector 1 024 000\ndram__bytes.sum   Mbyte 2,5\nlts__t_sectors.sum sector 8\n"
    assert [kernel.metrics for kernel in read(pasted).kernels] == [
        {"lts__t_sectors.sum": 1_024_000, "dram__bytes.sum": 2_500_000},
        {"lts__t_sectors.sum": 8},
    ]


def test_names_and_values_that_wrap(read):
    page = """\
  k, 2021-Jan-05 10:00:00, Context 1, Stream 7
    ---------------- ------ --------
    lts__t_sectors_o sector       96
    p_read.sum
    sass__per_opcode   inst  30 (10;
                                 20)
"""
    (kernel,) = read(page).kernels
    assert (kernel.name, kernel.metrics) == ("k", {"lts__t_sectors_op_read.sum": 96, "sass__per_opcode": 30})


@pytest.mark.parametrize(
    "summary",
    [
        '"Kernel Name","Invocations","Metric Name","Metric Unit","Minimum","Maximum","Average"\n'
        '"k","12","gpu__time_duration.sum","us","1.00","4.00","2.50"\n',
        "  k (1, 1, 1)x(32, 1, 1), Device 0, CC 9.0, Invocations 12\n"
        "    ---------------------- ---- ------- ------- -------\n"
        "    gpu__time_duration.sum   us    1.00    4.00    2.50\n",
    ],
)
def test_summary_keeps_the_extremes(read, summary):
    (kernel,) = read(summary).kernels
    assert (kernel.name, kernel.invocations) == ("k", 12)
    values = [each["gpu__time_duration.sum"] for each in (kernel.minimum, kernel.metrics, kernel.maximum)]
    assert values == [1000, 2500, 4000]


def test_long_csv_among_program_output(read):
    rule = '"0","7","k(int, int)","S","","","","Rule","OPT","two\nlines"\n'
    table = long_csv(("L2 Hit Rate (lts__t_sector_hit_rate.pct)", "%", "12.50"), ("a__b.sum", "", "n/a"))
    section_table = '"GPU ID","GPU Name"\n"0","Card"\n'
    profile = read(f'a "quote, and no line break{table}{rule}{section_table}1,2,3,4,5,6,7\n{table}')
    expected = {"lts__t_sector_hit_rate.pct": 12.5, "a__b.sum": None}
    assert [(kernel.name, kernel.metrics) for kernel in profile.kernels] == [("k(int, int)", expected)] * 2


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_wide_csv_longer_than_a_batch(read, delimiter):
    rows = [["ID", "Kernel Name", "Grid Size", "a__n.sum", "a__t.sum"], ["", "", "", "sector", "ms"]]
    rows += [[str(n), "k", "(1, 1, 1)", f"{n * 50:,}", f"{n / 4:.2f}"] for n in range(600)]
    profile = read("\n".join(delimiter.join(f'"{cell}"' for cell in row) for row in rows))
    assert [k.metrics for k in profile.kernels] == [{"a__n.sum": n * 50, "a__t.sum": n * 250_000} for n in range(600)]
    assert profile.units == {"a__n.sum": "sector", "a__t.sum": "ns"}


@pytest.mark.parametrize(
    "export",
    [
        'ID,0,1\nFunction Name,a__k,b\nGrid Size,"4, 1, 1","4, 1, 1"\nx__t.sum [us],1.5,2\n'
        'group:memory,"a,b","a,b"\nx__n.sum,24 {8},3\n',
        "ID,Function Name,x__t.sum [us],x__n.sum\n0,a__k,1.5,24 {8}\n1,b,2,3\n",
    ],
)
def test_gui_export_either_way_round(read, export):
    assert [(kernel.name, kernel.metrics) for kernel in read(export).kernels] == [
        ("a__k", {"x__t.sum": 1500, "x__n.sum": 24}),
        ("b", {"x__t.sum": 2000, "x__n.sum": 3}),
    ]


def test_nested_nvtx_ranges_with_colons(read):
    stack = '7  ""d:outer:none:none:RGB:0xff:REGISTERED:outer""  ""d:ns::step:2:none:none:none:none:none:none"" '
    header = '"ID","thread Domain:Push/Pop_Range:PL_Type","Kernel Name","Metric Name","Metric Value"'
    (kernel,) = read(f'{header}\n"0","{stack}","k","a__b.sum","1"').kernels
    assert kernel.nvtx_ranges == ("outer", "ns::step:2")


@pytest.mark.parametrize(
    ("cycles", "rate"), [("505,649", "56.54"), ("505.649", "56,54"), ("505 649", "56,54"), ("505'649", "56.54")]
)
def test_a_later_value_settles_the_locale(read, cycles, rate):
    (kernel,) = read(long_csv(("Elapsed Cycles", "cycle", cycles), ("L2 Hit Rate", "%", rate))).kernels
    assert kernel.metrics == {"Elapsed Cycles": 505_649, "L2 Hit Rate": 56.54}


def test_a_count_cannot_be_a_fraction(read):
    assert read(long_csv(("a__b.sum", "sector", "32.768"))).kernels[0].metrics == {"a__b.sum": 32_768}


def test_nvprof_text_joins_events_and_metrics(read):
    profile = read("""\
==9== Event result:
Invocations   Event Name   Min   Max   Avg   Total
Device "Tesla K40c (0)"
\tKernel: k(int)
   3   active_warps   10   30   20   60
==9== Metric result:
Invocations   Metric Name   Metric Description   Min   Max   Avg
Device "Tesla K40c (0)"
\tKernel: k(int)
   3   l2_l1_read_hit_rate   L2 Hit Rate (L1 Reads)   1.00%   3.00%   2.00%
   3   dram_read_throughput   Read Throughput   1.000GB/s   2.000GB/s   1.500GB/s
   3   l2_utilization   L2 Utilization   Low (1)   Mid (5)   Low (3)
   3   inst_per_warp   Instructions   1.0e+03   3.0e+03   2.5e+03
   3   gld_transactions   Loads   <OVERFLOW>   <OVERFLOW>   <OVERFLOW>
""")
    (kernel,) = profile.kernels
    assert (profile.tool, kernel.name, kernel.invocations) == ("nvprof", "k(int)", 3)
    assert kernel.metrics == {
        "active_warps": 20,
        "l2_l1_read_hit_rate": 2,
        "dram_read_throughput": 1.5 * 2**30,
        "l2_utilization": "Low (3)",
        "inst_per_warp": 2500,
        "gld_transactions": None,
    }


@pytest.mark.parametrize(
    ("output", "metrics"),
    [
        (
            '"Device","Kernel","Invocations","Metric Name","Metric Description","Min","Max","Avg"\n'
            '"V100 (0)","k",2,"tx (2 instances)","Sent",,,"1.500KB/s,2.000KB/s"\n',
            {"tx": [1536, 2048]},
        ),
        (
            '"Device","Context","Stream","Kernel","rate","n"\n,,,,%,\n"V100","1","7","k",1.250,8\n',
            {"rate": 1.25, "n": 8},
        ),
        ("Device  Context  Stream  Kernel  rate\nTesla V100  1  7  k  1.25%\n", {"rate": 1.25}),
        (
            "Type  Time(%)  Time  Calls  Avg  Min  Max  Name\n"
            " GPU activities:  60.0%  5.000us  2  2.500us  2.000us  3.000us  k\n"
            "   40.0%  3.000us  1  3.000us  3.000us  3.000us  [CUDA memcpy HtoD]\n"
            " API calls:  99.0%  1.000ms  1  1.000ms  1.000ms  1.000ms  cudaMalloc\n",
            {"Duration": 2500},
        ),
        (
            '"Type","Time(%)","Time","Calls","Avg","Min","Max","Name"\n,%,us,,us,us,us,\n'
            '"GPU activities",60.0,5.0,2,2.5,2.0,3.0,"k"\n"API calls",9.0,1.0,1,1.0,1.0,1.0,"cudaMalloc"\n',
            {"Duration": 2500},
        ),
        ("Start  Duration  Grid Size  Device  Name\n1.0ms  2.500us  (1 1 1)  V100  k [112]\n", {"Duration": 2500}),
    ],
)
def test_other_nvprof_layouts(read, output, metrics):
    profile = read(output)
    assert (profile.tool, [(k.name, k.metrics) for k in profile.kernels]) == ("nvprof", [("k", metrics)])


def test_a_report_agrees_with_its_own_log():
    report, log = (read_profile(DATA / name).kernels for name in ("h100_read.ncu-rep", "h100_read.csv"))
    assert [(k.name, k.nvtx_ranges) for k in report] == [(k.name, k.nvtx_ranges) for k in log]
    assert log[0].nvtx_ranges == ("background-0",)
    for binary, printed in zip(report, log, strict=True):
        assert {name: binary.metrics[name] for name in printed.metrics} == pytest.approx(printed.metrics, abs=0.01)


def test_reading_loads_nothing_that_the_worker_must_avoid():
    script = (
        "import sys, pathlib; from orchestrator.explain.readers.profiles import read_profile\n"
        "for name in sys.argv[1:]: read_profile(pathlib.Path(name))\n"
        "print({'pandas', 'pyarrow', 'ncu_report'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, DATA / "h100_read.csv", DATA / "h100_read.ncu-rep"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\ufeff \n", "empty"),
        ("name,age\nAda,36\n", "not ncu or nvprof output"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        ("\tGPU0\tGPU1\nGPU0\t X \tNV2\n", "topology"),
        (LONG_HEADER, "no results"),
        ("==PROF== Report: /tmp/a.ncu-rep\n", "the .ncu-rep that it names"),
        ('"0","7","k","S","a__b.sum","","1"\n', "no header"),
        (long_csv(("a__b.sum", "", "1"), ("a__c.sum", "", "262144"))[:-4], "line 3 is cut short"),
        ("Metric Name,Metric Value\na__b.sum,262,144\n", "more cells than the header"),
        (long_csv(("Duration", "us", "1.234")), "cannot tell the locale.*1.234"),
        (long_csv(("A", "%", "1.25"), ("B", "%", "1,25")), "different locales"),
        ((DATA / "h100_read.ncu-rep").read_bytes()[:-100], "truncated"),
        (b"NVR\0\x02\0\0\0\x08\x07", "no kernels|damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_its_cause(read, content, cause):
    with pytest.raises(InputError, match=rf"profile\.txt: .*({cause})"):
        read(content)


def test_paths_that_are_not_read(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(2_100_000_000)
    for name, cause in (("huge", "limit of 2 GB"), (".", "folder"), ("absent", "No such file")):
        with pytest.raises(InputError, match=cause):
            read_profile(tmp_path / name)
