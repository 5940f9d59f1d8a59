from pathlib import Path

import pytest

from orchestrator.explain.readers.ncu_errors import errors_in_log, inaccessible_metrics, problem_of
from orchestrator.explain.readers.profiles import read_profile

INACCESSIBLE = Path(__file__).parents[1] / "data" / "h100_inaccessible.log"


@pytest.mark.parametrize(
    ("line", "kind", "fix"),
    [
        ("==ERROR== a driver resource was unavailable or ... ERR_NVGPUCTRPERM", "counters-busy", "dcgmi"),
        ("==ERROR== Failed to create counter availability image (error = 20)", "counters-busy", "dcgmi"),
        ("Failed to get counter availability image (error = ResourceUnavailable)", "counters-busy", "dcgmi"),
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", "no-permission", "SYS_ADMIN"),
        ("==41== Warning: ERR_NVGPUCTRPERM - no permission", "no-permission", "NVreg_Restrict"),
        ("==ERROR== Failed to open/create lock file /tmp/nsight-compute-lock", "lock-file", "TMPDIR"),
        ("==ERROR== Cannot lock GPU clock frequencies on MIG!", "mig", "--clock-control none"),
        ("==WARNING== No kernels were profiled.", "no-kernels", "--kernel-name"),
        ("step 3 ==ERROR== LaunchFailed", "launch-failed", "compute-sanitizer"),
        ("==ERROR== The application returned an error code (1).", "application-failed", "alone"),
        ("======== Warning: nvprof is not supported on devices with compute capability 8.0", "unsupported-gpu", "ncu"),
        ('==ERROR== Failed to profile "MIG" in process 4', "other", "one kernel"),
    ],
)
def test_each_failure_has_its_fix(line, kind, fix):
    (problem,) = errors_in_log(f"program output\n{line}\n{line}\n")
    assert problem == problem_of(kind, problem.message)
    assert line.endswith(problem.message)
    assert fix in problem.fix


def test_harmless_lines_are_no_errors():
    assert errors_in_log("==WARNING== Note: Running with unmodified GPU clocks.\nerror = 0.01 on MIG\n") == []


def test_a_log_of_errors_puts_the_root_cause_first():
    profile = read_profile(INACCESSIBLE)
    assert profile.kernels == []
    assert [error.kind for error in profile.errors] == ["inaccessible-metrics", "application-failed"]


def test_names_of_inaccessible_metrics():
    assert inaccessible_metrics(INACCESSIBLE.read_text()) == [f"nvlrx__bytes.{r}" for r in ("avg", "max", "min", "sum")]
    assert inaccessible_metrics(
        "==ERROR== Failed to access the following 2 metrics: a__b.sum, a__c.sum. If profiling on MIG, then\n"
        "==ERROR== Failed to find metric regex:^x__y\\.(sum|min|max|avg|pct|ratio|max_rate)$\n"
        "==ERROR== Failed to find metric x__z.sum\n"
    ) == ["a__b.sum", "a__c.sum", "x__y", "x__z.sum"]
