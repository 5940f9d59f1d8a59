"""Counters named as for ncu's --metrics, against CUPTI's own lists."""

import pytest

from orchestrator.app.listing import choices_of
from orchestrator.app.planning import load_sweep
from orchestrator.measure import counter_names
from orchestrator.measure.chips import Chip, schedule
from orchestrator.model.counters import DRAM_READ_BYTES, DRAM_WRITE_BYTES
from orchestrator.model.errors import InputError

PEAKS = ("active", "elapsed")


def sweep_with(counters, config_dir=None):
    return load_sweep([f"counters={counters}"], config_dir)[0]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("DRAM__bytes_read", [f"dram__bytes_read.{end}" for end in ("sum", "avg", "max", "min")]),
        ("lts__t_sector_hit_rate", [f"lts__t_sector_hit_rate.{end}" for end in ("pct", "max_rate", "ratio")]),
        ("sm__throughput.avg", [f"sm__throughput.avg.pct_of_peak_sustained_{end}" for end in PEAKS]),
        (f"[{DRAM_READ_BYTES},launch__grid_size]", [DRAM_READ_BYTES, "launch__grid_size"]),
        (r"regex:^dram__bytes_(read|write)\.sum$", [DRAM_READ_BYTES, DRAM_WRITE_BYTES]),
        (r"[regex:ram__bytes_[r]\w+\.sum$, regex:^dram__bytes_w\D+\.sum$]", [DRAM_READ_BYTES, DRAM_WRITE_BYTES]),
        ("['regex:^dram__bytes_re[a-d]{1,2}.sum$']", [DRAM_READ_BYTES]),
    ],
)
def test_an_entry_expands_to_names_that_the_h100_can_collect(given, names):
    assert list(sweep_with(given).counters) == names
    of_cupti = [name for name in names if "launch__" not in name]
    with Chip("gh100").host(of_cupti) as host:
        assert schedule(host, of_cupti)[1] >= 1


def test_only_a_regex_may_match_what_the_gpu_lacks():
    sweep = sweep_with(r"[sm__inst_executed,regex:^dram__bytes_(op_)?read\.sum$]")
    assert set(sweep.optional_counters) & set(sweep.counters) == {DRAM_READ_BYTES, "dram__bytes_op_read.sum"}


def test_sets_keep_their_labels(tmp_path):
    (tmp_path / "counters").mkdir()
    (tmp_path / "counters" / "own.yaml").write_text("issued: sm__inst_issued")
    labels = sweep_with("[dram__bytes_read,default,own]", tmp_path).counters
    names = (DRAM_READ_BYTES, "dram__bytes_read.max", "sm__inst_issued.max")
    assert [labels[name] for name in names] == ["dram_read_bytes", "dram__bytes_read.max", "issued.max"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("dram__bytes_red", "Did you mean dram__bytes_read"),
        ("regex:launch__", "need their full names"),
        ("regex:lts__t_sectors", "the limit is 256"),
        ("regex:dram__(", "not a regular expression"),
        ("group:memory__chart", "group: is not supported"),
        ("breakdown:sm__throughput.avg.pct_of_peak_sustained_elapsed", "breakdown: is not supported"),
        ("pmsampling:dram__bytes.sum", "pmsampling: is not supported"),
    ],
)
def test_what_cannot_be_expanded_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        sweep_with(given)


def test_without_cupti_only_full_names_are_taken(monkeypatch):
    monkeypatch.setattr(counter_names, "known_chips", list)
    assert list(sweep_with("sm__inst_executed.sum").counters) == ["sm__inst_executed.sum"]
    with pytest.raises(InputError, match="Give full names"):
        sweep_with("sm__inst_executed")


def test_list_finds_the_counters_of_every_chip_by_parts_of_their_names():
    found = {each.name: each.description for each in choices_of("counters", None, ["DRAM__bytes", "read"])}
    assert found.keys() >= {"default", "dram__bytes_read", "dram__bytes_op_read"}
    assert "dram__bytes_write" not in found
    assert "bytes read from DRAM" in found["dram__bytes_read"]
