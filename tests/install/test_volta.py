"""The V100, as far as it can be checked without one. .ci/run runs this on the CUDA 12 wheels."""

import pytest
from operations.test_kernels import VARIANTS, cubins
from standin import make_node

from orchestrator.app.planning import load_sweep, plan_on
from orchestrator.config.compose import shipped_counters
from orchestrator.gpu import toolkit
from orchestrator.gpu.compiler import compiled, nvrtc_version
from orchestrator.gpu.device import harness_source
from orchestrator.measure.chips import Chip, collectable_groups, schedule

if toolkit.cuda_major() != 12:
    pytest.skip("needs the CUDA 12 wheels", allow_module_level=True)

ELF_FLAGS_AT = 48  # They begin with the architecture.


def test_every_shipped_kernel_compiles_for_sm_70():
    found = cubins(70, *VARIANTS) | {compiled(harness_source(70)).cubin}
    assert len(found) >= 15
    assert {cubin[ELF_FLAGS_AT] for cubin in found} == {70}


def test_the_default_sweep_skips_nothing_and_its_counters_can_be_scheduled_on_gv100():
    node = make_node(compute_capability=70, sms=80, l2_bytes=6 << 20)
    node.software["nvrtc"] = nvrtc_version()
    sweep, _ = load_sweep([], None)
    plan = plan_on(sweep, [node])
    assert plan.spans
    assert not plan.skips
    resolved = Chip("gv100").resolve(sweep.counters)
    assert all("ltcfabric" in name for name, found in resolved.items() if not found)
    for group in collectable_groups([name for needs in resolved.values() for name in needs]):
        with Chip("gv100").host() as host:
            assert schedule(host, group)[1] >= 1


def test_gv100_lacks_only_the_counters_of_later_hardware():
    absent = [name for name, found in Chip("gv100").resolve(shipped_counters()).items() if not found]
    assert [name for name in absent if not any(each in name for each in ("ltcfabric", "evict", "dshared"))] == []
