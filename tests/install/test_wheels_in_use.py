"""What must hold for whichever of NVIDIA's wheels are in use. .ci/run repeats these on those of CUDA 12."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cupti_layout
import pytest
from cuda.bindings import nvrtc

from orchestrator.gpu import toolkit
from orchestrator.gpu.compiler import KernelSource, compiled, nvrtc_version
from orchestrator.measure import cupti_api
from orchestrator.measure.chips import check_spelling
from orchestrator.model.errors import InputError
from orchestrator.model.wheels import why_unsuited_gpu

HEADERS = ("cuda_fp16.h", "cuda_bf16.h", "cooperative_groups.h", "cuda/atomic", "cub/block/block_reduce.cuh")


def loaded(pattern):
    return set(map(Path, re.findall(rf"/\S*/{pattern}\S*", Path("/proc/self/maps").read_text())))


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_our_structs_and_the_kernel_record_are_laid_out_as_in_cuptis_headers(tmp_path):
    cupti_api.version()
    (library,) = loaded("libcupti.so")
    assert cupti_layout.theirs(library.parent.parent / "include", tmp_path) == cupti_layout.ours()


def test_the_process_has_one_nvrtc_and_one_cupti_with_its_own_helpers():
    with pytest.raises(InputError, match=r"Did you mean lts__t_bytes\.sum"):
        check_spelling(["lts__t_byts.sum"])
    assert nvrtc_version().startswith(f"{toolkit.cuda_major()}.")
    assert len(loaded("libnvrtc.so")) == 1
    assert len({path.parent for path in loaded("lib(?:cupti|nvperf)")}) == 1


@pytest.mark.parametrize("architecture", [70, 75, 80, 86, 89, 90, 100, 103, 110, 120, 121])
def test_a_gpu_is_refused_just_where_nvrtc_does_not_know_it(architecture):
    is_known = architecture in nvrtc.nvrtcGetSupportedArchs()[1]
    assert (why_unsuited_gpu(architecture, nvrtc_version()) is None) == is_known


def test_a_kernel_compiles_with_cudas_headers():
    text = "".join(f"#include <{name}>\n" for name in HEADERS) + "__global__ void fill(__half* to) { *to = 1.f; }"
    assert compiled(KernelSource("fill.cu", {"fill.cu": text}, ("fill",), (), 80)).cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize("first", ["", "import ctypes, sys; ctypes.CDLL(sys.argv[1])"])
def test_cupti_keeps_its_own_helpers_when_pytorch_loaded_it_and_a_toolkit_is_on_the_path(tmp_path, first):
    cupti_api.version()
    (library,) = loaded("libcupti.so")
    shutil.copy(library.with_name("libnvperf_host.so"), tmp_path)
    script = f"{first}\nfrom orchestrator.measure.chips import Chip\nChip('gh100').resolve(['lts__t_bytes.sum'])\n"
    command = [sys.executable, "-c", script + "print(open('/proc/self/maps').read())", library]
    maps = subprocess.check_output(command, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}, text=True)
    assert set(re.findall(r"/\S*/libnvperf_host.so", maps)) == {str(library.with_name("libnvperf_host.so"))}
