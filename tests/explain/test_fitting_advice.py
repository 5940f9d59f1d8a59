"""Advice fits the file that it is given for."""

from pathlib import Path

import pyarrow as pa
import pytest

from orchestrator.explain.readers.profiles import read_profile
from orchestrator.explain.rules import apply_rules
from orchestrator.model.errors import InputError
from orchestrator.model.profile import Replay

REPORT = Path(__file__).parents[1] / "data" / "h100_read.ncu-rep"
TEX = "lts__t_sectors_srcunit_tex"
GAP = f"{TEX}.sum 1000\n{TEX}_lookup_hit.sum 0\n{TEX}_lookup_miss.sum 0\nlts__t_sector_hit_rate.pct 140\n"


@pytest.mark.parametrize(
    ("command", "blamed"),
    [
        ("", True),
        ("$ ncu --cache-control none ./app", True),
        ("ncu --set full \\\n  --cache-control=none ./app", True),
        ("ncu --import run.ncu-rep", True),
        ("ncu --set full ./app\n==WARNING== Note: Running with uncontrolled GPU caches.", True),
        ("$ sudo /opt/ncu --set full ./app", False),
        ("ncu -k copy --cache-control all ./app", False),
        ("ncu --cache-control none --replay-mode application ./app", False),
    ],
)
def test_a_cold_first_pass_is_blamed_only_where_the_command_allows_one(explained, command, blamed):
    findings = explained(f"{command}\n{GAP}").kernels[0].findings
    assert [finding.level for finding in findings] == ["problem", "problem"]
    assert ["--cache-control none" in finding.detail + finding.fix for finding in findings] == [blamed] * 2


def test_a_report_holds_its_command_line():
    assert read_profile(REPORT).replay == Replay(flushes=False, restarts_program=True)


def test_a_compressed_report_whole_and_cut(explained):
    packed = pa.compress(REPORT.read_bytes(), "zstd", asbytes=True)
    assert explained(packed, "run.ncu-repz").kernels == explained(REPORT.read_bytes(), "run.ncu-rep").kernels
    with pytest.raises(InputError, match="truncated"):
        explained(packed[:-100], "run.ncu-repz")


@pytest.mark.parametrize(
    ("text", "misspelt"),
    [
        ("nvlink__bandwidth n/a\nnuma__id_cpu n/a\nc2clink__present n/a", False),
        ("L2 Hit Rate % n/a", False),
        ("==ERROR== LaunchFailed\nlts__t_sectors.sum nan", False),
        ("lts__t_sectros.sum n/a", True),
    ],
)
def test_only_a_name_that_the_user_typed_can_be_misspelt(shown, text, misspelt):
    assert ("misspelt" in shown(f"{text}\ndram__bytes.sum 8")) == misspelt


@pytest.mark.parametrize(("links", "suspected"), [(0, False), (18, True)])
def test_nvlink_is_not_suspected_on_a_gpu_without_it(explained, links, suspected):
    result = explained(f"lts__t_sectors_aperture_peer.sum 0\nnvlink__count_physical {links}")
    assert [finding.rule for finding in result.kernels[0].findings] == ["peer-counters-zero"] * suspected
    assert any("NVLink" in each.question for each in result.collect) == suspected


@pytest.mark.parametrize(
    ("metrics", "rule"),
    [
        ({f"{TEX}_aperture_sysmem_op_atom_lookup_miss": 64}, "sysmem-not-in-l2"),
        ({TEX: 100, f"{TEX}_lookup_hit.sum": 0, f"{TEX}_lookup_miss": 0}, "hits-plus-misses"),
        ({"lts__t_requests_aperture_peer": 0}, "peer-counters-zero"),
        ({"lts__t_sector_hit_rate": 140}, "hit-rate-over-100"),
    ],
)
def test_names_without_their_rollup(metrics, rule):
    assert [(finding.rule, finding.evidence) for finding in apply_rules(metrics)] == [(rule, metrics)]


DONE = '==PROF== Profiling "fill" - 0: 0%....50%....100% - 2 passes\n'


@pytest.mark.parametrize(
    "ending",
    [
        '==PROF== Profiling "reduce" - 1: ',
        '==PROF== Profiling "reduce": 0%....50%.\n==ERROR== The application returned an error code (2).\n',
        '==PROF== Profiling "reduce" - 1: Application replay pass 1\n',
    ],
)
def test_a_log_that_ends_in_a_kernel_names_it(explained, ending):
    hang, *others = explained(DONE + ending).errors
    assert (hang.kind, "reduce" in hang.message, "may hang" in hang.cause) == ("may-hang", True, True)
    assert "may-hang" not in [error.kind for error in others]


def test_a_kernel_that_ended_or_failed_does_not_hang(explained):
    failed = explained('==PROF== Profiling "reduce": 0%\n==ERROR== LaunchFailed\n')
    assert [error.kind for error in failed.errors] == ["launch-failed"]
    with pytest.raises(InputError, match="truncated"):
        explained(DONE)
