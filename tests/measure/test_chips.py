"""Counters on chips that have never been measured: CUPTI's own lists of names, and a simulated GPU's made-up counts."""

import json
import re

import pytest
from fake_chips import NVLINK, PCIE, FakeChip
from fake_driver import MIB, TEX
from harness import cachesweep, results_of, runs_of, sweeps_in
from measure.test_measuring import measure
from measure.test_profilers import FAKE_NCU

from orchestrator.config.compose import shipped_counters
from orchestrator.config.files import ConfigFiles, load_mapping
from orchestrator.explain.nvprof_names import NVPROF_NAMES
from orchestrator.gpu import toolkit
from orchestrator.measure import cupti_api, trace
from orchestrator.measure.chips import Chip, check_spelling, collectable_groups, schedule
from orchestrator.model.counters import DRAM_READ_BYTES, L2_DEVICE, L2_SECTORS, L2_SYSMEM, lookup

FABRIC = "lts__t_sectors_srcunit_ltcfabric.sum"
# Each kind of counter that some chips lack, and those chips.
LACKING = {
    "ltcfabric": r"(?!ga100|gh100|gb1\d\d).*",
    "dshared": r"(?!gh|gb).*",
    "evict": r"gv.*|tu.*",
    "dram__|pcie__": r".*b",
    "nvl": r".*b|tu11.|ad.*|gb2.*",
}
# Reads device memory three times and sysmem once.
FROM_BOTH = """
source: read.cu
kernel: read
defines: {LOAD: "'cg'", STRIDE: 1, HINTED: 0}
buffers: {near: {size: footprint, aperture: device}, far: {size: footprint, aperture: sysmem}}
args: [near, footprint // 16, 3, false, errors]
blocks: 1
threads: 1024
then: [{kernel: read, args: [far, footprint // 16, 1, false, errors]}]
bytes_moved: 4 * footprint
expect:
  lts__t_sectors_srcunit_tex_op_read.sum: 4 * footprint // 32
  lts__t_sectors_srcunit_tex_aperture_device.sum: 3 * footprint // 32
"""


@pytest.fixture(scope="module")
def chips():
    listed = cupti_api.call("ProfilerHostGetSupportedChips")
    names = {name.decode().lower() for name in listed.chips[: listed.count]}
    assert names > {"gh100", "gb100", "gb202", "ga10b"}
    # CUPTI lists Xavier but cannot load it, and CUDA 12's knows little of Spark.
    return [Chip(name) for name in sorted(names - {"gv11b", toolkit.cuda_major() == 12 and "gb20b"})]


@pytest.fixture
def simulate(monkeypatch):
    yield lambda *chip: FakeChip(*chip).install(monkeypatch.setattr)
    cupti_api._binding.cache_clear()
    trace.kernel_trace.cache_clear()


def is_lacking(chip, name):
    return any(re.search(kind, name) and re.fullmatch(chips, chip.name) for kind, chips in LACKING.items())


@pytest.mark.parametrize("path", ConfigFiles(None).options("counters").values(), ids=lambda path: path.stem)
def test_every_chip_can_collect_all_that_it_has_of_a_shipped_set(chips, path):
    names = list(load_mapping(path).values())
    for chip in chips:
        resolved = chip.resolve(names)
        assert [name for name in names if bool(resolved[name]) == is_lacking(chip, name)] == [], chip.name
        counts = {each: 1.0 for needs in resolved.values() for each in needs}
        assert [name for name in names if (lookup(counts, name) is None) != is_lacking(chip, name)] == [], chip.name
        for group in collectable_groups(list(counts)):
            with chip.host(group) as host:
                assert schedule(host, group)[1] >= 1


def test_every_equivalent_of_an_nvprof_name_is_on_every_chip_that_has_its_unit(chips):
    names = {name for each in NVPROF_NAMES.values() for name in re.findall(r"\w+__[\w.]+", each.today)}
    assert len(names) > 60
    for chip in chips:
        absent = [name for name, needs in chip.resolve(names).items() if not needs and not is_lacking(chip, name)]
        assert absent == [], chip.name


@pytest.mark.parametrize(
    ("chip", "name", "collected"),
    [
        ("gh100", L2_SECTORS, {L2_SECTORS}),
        ("gh100", L2_DEVICE, {L2_DEVICE}),
        ("gb100", L2_SECTORS, {L2_SECTORS, f"sys{L2_SECTORS}"}),
        ("gb100", L2_DEVICE, {L2_SECTORS, f"sys{L2_SECTORS}"}),
        ("gb100", L2_SYSMEM, {f"sys{L2_SYSMEM}"}),
        ("gb100", "lts__t_sector_hit_rate.pct", {"lts__t_sector_hit_rate.pct"}),
        ("gb202", DRAM_READ_BYTES, {"dram__bytes_op_read.sum"}),
    ],
)
def test_a_name_resolves_to_the_chips_own_counters(chip, name, collected):
    assert set(Chip(chip).resolve([name])[name]) == collected


def test_spark_lacks_dram_counters_by_a_cupti_that_knows_it():
    spark = Chip("gb20b")
    assert (spark.lacks(DRAM_READ_BYTES), spark.lacks(L2_SECTORS)) == (toolkit.cuda_major() > 12, False)


def test_no_shipped_counter_is_misspelt():
    check_spelling(shipped_counters())


@pytest.mark.parametrize("chip", ["gh100", "gb100", "gb202", "ad102", "ga10b"])
def test_the_default_counters_give_no_warning_and_fail_no_check(simulate, chip):
    simulate(chip)
    outcomes, failed = measure("grid.footprint=1MiB", "grid.loops=1", "grid.aperture=[device,sysmem]")
    assert [(lookup(each.counters, L2_SECTORS), each.warnings) for each in outcomes] == [(MIB / 32, ())] * 2
    assert sorted(lookup(each.counters, L2_DEVICE) for each in outcomes) == [0, MIB / 32]
    assert not failed


@pytest.mark.parametrize(
    ("gpu", "counters", "absent"),
    [
        (["ad102"], f"[default,{FABRIC}]", FABRIC),
        (["ad102"], "[mine,default]", FABRIC),
        (["gh100", ["dram__bytes_read", "dram__bytes_op_read"]], "[default]", DRAM_READ_BYTES),  # As under MIG.
        (["tu102"], "[eviction]", f"{TEX}_evict_first.sum"),  # Nothing is left to collect.
    ],
)
def test_a_counter_that_was_named_or_is_hidden_still_warns(simulate, tmp_path, gpu, counters, absent):
    simulate(*gpu)
    (tmp_path / "counters").mkdir()
    (tmp_path / "counters" / "mine.yaml").write_text(f"halves: {FABRIC}")
    (outcome,), _ = measure(
        "grid.workload=read", "grid.load=cg", "grid.footprint=1MiB", f"counters={counters}", config_dir=tmp_path
    )
    (warning,) = outcome.warnings
    assert warning.startswith(f"This GPU does not offer {absent}")


def test_a_program_is_warned_of_a_named_counter_too(simulate, tmp_path):
    simulate("ad102")
    (tmp_path / "workload").mkdir()
    (tmp_path / "workload" / "app.yaml").write_text("command: [echo, '{footprint}']")
    (tmp_path / "ncu").write_text(FAKE_NCU)
    (tmp_path / "ncu").chmod(0o700)
    grid = ["grid.workload=app", "grid.footprint=1MiB", f"profiler.ncu_path={tmp_path}/ncu"]
    (outcome,), _ = measure(*grid, f"counters=[default,peer,{FABRIC}]", config_dir=tmp_path)
    assert (outcome.status, outcome.warnings) == ("ok", (f"This GPU does not offer {FABRIC}.",))


@pytest.mark.parametrize(
    ("named", "warnings"), [("", ()), (f",{NVLINK}", (f"The profiler gave no value for {NVLINK}.",))]
)
def test_link_counters_need_no_availability_image_and_lose_their_background(simulate, named, warnings):
    simulate("gh100")
    grid = ["grid.footprint=1MiB", "grid.loops=1", "grid.aperture=sysmem"]
    (outcome,), failed = measure(*grid, f"counters=[default,peer{named}]")
    assert [outcome.counters[name] for name in (PCIE, NVLINK, L2_SYSMEM)] == [MIB, None, MIB / 32]
    assert (outcome.warnings, failed) == (warnings, set())


def test_a_blackwell_sweep_of_device_memory_and_sysmem_at_once(tmp_path):
    (tmp_path / "conf" / "workload").mkdir(parents=True)
    (tmp_path / "conf" / "workload" / "both.yaml").write_text(FROM_BOTH)
    grid = ["grid.workload=both", "grid.footprint=1MiB", "grid.cache_control=none", "questions=[load_paths]"]
    cachesweep("run", "--config-dir=conf", "cluster=local", "cluster.worker=fake_chips", *grid, cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    (row,) = results_of(folder).to_dict("records")
    assert (row[L2_SECTORS], row[f"sys{L2_SECTORS}"]) == (3 * MIB / 32, MIB / 32)
    assert (row["l2_hit_pct"], row["serving_level"], row["limited_by"]) == (75, "L2", "sysmem")
    assert results_of(folder)[["warnings", "failed_checks"]].isna().all(axis=None)
    verdict = json.loads((folder / "findings.json").read_text())["findings"][0]["summary"]
    assert verdict.endswith("are served 75% by L2 and 25% by sysmem.")
    (curve,) = runs_of(folder)[2]
    assert [curve.data.metrics[f"counters/l2_{name}"] * 32 / MIB for name in ("sectors", "device", "sysmem")] == [
        4,
        3,
        1,
    ]
