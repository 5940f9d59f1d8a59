"""No input gives a traceback, and numbers survive every locale."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.cluster.topology_matrix import read_topology
from orchestrator.explain.explanation import explain
from orchestrator.explain.readers.profiles import read_profile
from orchestrator.model.errors import InputError

DATA = Path(__file__).parents[1] / "data"
SEEDS = [
    '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n"0","k","a__b_lookup_hit.sum","Kbyte","1,024.50"\n',
    '"ID","Kernel Name","a__b.sum","L2 Hit Rate"\n"","","us","%"\n"0","k","1.5","101"\n"1","k","2; 3","n/a"\n',
    "ID,0,1\nFunction Name,a,b\na__b.sum [us],1.5,2 {3}\n",
    "  k (1, 1, 1)x(1, 1, 1), Invocations 2\n  Section: S\n  -------- --- --- --- ---\n  a__b.sum  us 1,0 2,0 1,5\n",
    "  k, Context 1, Stream 7\n  ----------- --- ---\n  L2 Hit Rate   % 1.5\n==ERROR== LaunchFailed\n",
    "Invocations Event Name Min Max Avg Total\n Kernel: k\n 1 l2_l1_read_hit_rate 1% 2% Low (3) 4\n",
    '"Type","Calls","Avg","Min","Max","Name"\n,,us,us,us,\n"GPU activities",2,2.5,2.0,3.0,"k"\n',
    '"Device","Kernel","Invocations","Metric Name","Min","Max","Avg"\n"d","k",1,"m",,,"1KB/s,2KB/s"\n',
    "0: Why is a__b.sum 4?\n0: | `lts__t_bytes` | 1,0 | 2 |\n0: L2 Hit Rate: 5% # x\n0: a__c.sum (1 (+0): 2)\n",
    "\tGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\nGPU0\t X \tNV2\t0-3\t0\nGPU1\tNV2\t X \t4-7\t1\n",
]
PIECES = st.sampled_from([*'",;.\t\n\r\0 -(²', "9" * 400, "e999", "1.234.567", "__", "nan", "GPU0", *SEEDS]) | st.text(
    max_size=4
)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@st.composite
def damaged_text(draw):
    text = draw(st.sampled_from(SEEDS))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(PIECES) + text[start + draw(st.integers(0, 12)) :]
    return text.encode()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "input"


@seeded(600)
@given(content=damaged_text() | st.binary(max_size=60))
def test_any_input_gives_a_result_or_a_message(path, content):
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        result = json.loads(explain(path).to_json())
        assert result["kernels"] or result["errors"] or result["names"]
    with contextlib.suppress(InputError):
        links = read_topology(path).links
        assert all(links[other, one] == link for (one, other), link in links.items())


@seeded(6)
@given(data=st.data())
def test_a_damaged_report_gives_a_result_or_a_message(path, data):
    report = bytearray((DATA / "h100_read.ncu-rep").read_bytes())
    start = data.draw(st.integers(4, len(report) - 64))
    report[start : start + 64] = data.draw(st.binary(min_size=64, max_size=64))
    path.write_bytes(report)
    with contextlib.suppress(InputError):
        assert json.loads(explain(path).to_json())["kernels"]


@seeded(100)
@given(
    hundredths=st.lists(st.integers(0, 10**14), min_size=1, max_size=8),
    marks=st.sampled_from([",.", ".,", " ,", "\u202f,", "\xa0,", "'."]),
)
def test_numbers_survive_every_locale(path, hundredths, marks):
    printed = [f"{n // 100:,}.{n % 100:02}".translate(str.maketrans(",.", marks)) for n in hundredths]
    rows = "".join(f'"{at}","k","{text}"\n' for at, text in enumerate(printed))
    path.write_text(f'\ufeff"ID","Kernel Name","a__b.avg"\n"","","us"\n{rows}', encoding="utf-8")
    assert [kernel.metrics["a__b.avg"] for kernel in read_profile(path).kernels] == [n * 10 for n in hundredths]
