"""What is said of a kernel by default, on synthetic rows. No number here was measured."""

import pytest
from counted_rows import CEILINGS, moving, own_record, own_row
from synthetic import MIB

from orchestrator.analysis.kernel_names import short_kernel_name
from orchestrator.findings.summary import findings_of

GEMM = {"nvjet_tst_128x256_64x4_2x1_v_bz_coopA_NNN": 0.9, "relu": 0.1}
STREAM = moving(150, 150, dram=(150, 150))


def summaries(rows, **options):
    return [finding.summary for finding in findings_of(own_record(rows, **options))]


def streaming(n, us_a_mib=0.4, **columns):
    """n MiB, which leave L2 above 32."""
    counts = moving(n, dram=(n if n > 32 else 0, 0))
    return own_row(2 + n * (us_a_mib if n > 32 else 0.15), counts, n=n, allocated_bytes=n * MIB, **columns)


@pytest.mark.parametrize(
    ("counts", "us", "level", "limit", "column", "pct"),
    [
        (moving(1, l1_hits=2999), 120, "L1", "L1", "l1", 87),
        (moving(800), 120, "L2", "L2", "l2", 87),
        (moving(0, 400), 120, "L2", "L2", "l2", 87),  # Stores have a lower ceiling.
        (moving(350, 350), 120, "L2", "L2", "l2", 87),
        (STREAM, 120, "DRAM", "DRAM", "dram", 87),
        (moving(10, 5, sysmem=5), 120, "sysmem", "sysmem", "sysmem", 87),
        (moving(8, 4, sysmem=8, misses=4), 120, "sysmem", "sysmem", "sysmem", 87),  # Too fast for one way.
        (moving(300, l1_hits=2000, dram=(300, 0)), 120, "L1", "DRAM", "dram", 87),
        (STREAM, 1200, "DRAM", "other", "dram", 9),
        (moving(1), 2, "L2", "launch", "l2", 7),
    ],
)
def test_the_serving_level_its_share_and_the_limit(counts, us, level, limit, column, pct):
    row = own_row(us, counts)
    assert (row["serving_level"], row["limited_by"], round(row[f"{column}_ceiling_pct"])) == (level, limit, pct)


@pytest.mark.parametrize(
    ("kernels", "tflops", "limit", "pct"),
    [
        ({"polynomial": 1}, 54, "FP32", 90),
        ({"stencil<double>": 1}, 27, "FP64", 90),
        ({"my_triton_kernel": 1}, 700, "tensor", 70),  # Too fast for FP32.
        ({"matmul_kernel": 1}, 54, "other", 5.4),  # A slow tensor kernel is not at FP32's ceiling.
        (GEMM, 580, "tensor", 58),
        (GEMM, 1400, "arithmetic", None),  # Only 8-bit types are that fast.
        ({"sm90_xmma_gemm_f64f64_f64f64_f64_nn_n": 1}, 60, "arithmetic", None),
        ({"sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n": 1}, 380, "arithmetic", None),
    ],
)
def test_flops_are_held_against_the_ceiling_of_their_unit_or_none(kernels, tflops, limit, pct):
    row = own_row(1000, STREAM, kernels, declared_flops=tflops * 1e9)
    assert (row["limited_by"], row["flops_ceiling_pct"]) == (limit, pct and pytest.approx(pct))


def test_a_matmul_with_no_declared_flops_is_not_blamed_on_memory():
    (finding,) = findings_of(own_record([own_row(1000, moving(5000, 100, dram=(400, 100), tma=True), GEMM)]))
    assert finding.summary.startswith("mine is probably bound by its matrix arithmetic")
    assert "TMA" in finding.detail
    assert "flops" in finding.fix


def test_a_matrix_times_a_vector_is_bound_by_dram():
    assert own_row(120, moving(300, dram=(300, 0), tma=True), GEMM, declared_flops=3e8)["limited_by"] == "DRAM"


def test_without_ceilings_only_the_bus_is_quoted():
    on_the_bus, in_l2 = (own_row(120, counts, ceilings={}) for counts in (STREAM, moving(800)))
    assert (on_the_bus["dram_ceiling_pct"], in_l2["limited_by"]) == (None, None)
    assert "of its bus's rated peak" in summaries([on_the_bus], ceilings={})[0]
    assert summaries([in_l2], ceilings={}) == ["mine is served by L2 at 6.99 TB/s."]


def test_without_counters_no_level_is_named():
    (summary,) = summaries([own_row(100, {}, bytes_moved=2.5e8, bandwidth_gbps=2500.0)])
    assert summary == "mine reaches 2.5 TB/s, where DRAM can read 3 TB/s; no counters show which level serves it."


def test_peer_traffic_that_no_counter_saw_is_not_put_down_to_l2():
    unseen = moving() | {"l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": 1e6}
    assert own_row(100, unseen, link="NV18")["serving_level"] is None
    assert own_row(100, unseen | {"nvlrx__bytes_data_user.sum": 3.2e7}, link="NV18")["serving_level"] == "peer"


def test_the_counters_of_a_warm_kernel_replay_name_no_level():
    assert own_row(120, STREAM, profiler="ncu_kernel_replay")["serving_level"] is None


def test_undeclared_bytes_are_judged_by_the_counters_alone():
    (summary,) = summaries([own_row(250, moving(300, dram=(600, 0), misses=300))])
    assert summary.endswith("DRAM reads 2 times the sectors that it asked for.")
    assert "asked" not in summaries([own_row(120, STREAM)])[0]


def test_copies_are_named_as_such():
    (summary,) = summaries([own_row(900, moving(1, dram=(0, 40)), {"memcpy HtoD": 0.9, "k": 0.1})])
    assert "90% of its 900 us in copies" in summary


def test_many_points_and_variants_give_two_findings():
    rows = [streaming(n, 0.4 + block / 10_000, block=block) for block in (64, 128, 512) for n in range(1, 101)]
    limit, fastest = summaries(rows, axes=("block", "n"))
    assert limit.startswith("mine block=64 at n=100 is bound by DRAM")
    assert "L2 serves it up to n=32" in limit
    assert "DRAM from n=33" in limit
    assert fastest.startswith("block=64 is the fastest of 3 variants of mine at n=100")
    assert "the slowest, block=512" in fastest


def test_a_size_is_not_taken_for_a_variant():
    rows = [streaming(n * m, m=m) | {"n": n} for m in (1, 2) for n in (8, 64, 256)]
    (summary,) = summaries(rows, axes=("m", "n"))
    assert summary.startswith("mine m=2 at n=256")


def test_variants_within_the_noise_tie():
    assert "equally fast" in summaries([streaming(64, 0.4 + b / 1000, b=b) for b in (1, 2)], axes=("b",))[-1]


def test_a_variant_with_another_limit_gets_its_own_finding():
    rows = [streaming(256, us_a_mib, impl=impl) for impl, us_a_mib in (("naive", 4), ("tiled", 0.4), ("same", 0.5))]
    tiled, naive, _ = summaries(rows, axes=("impl",))
    assert tiled.startswith("mine impl=tiled is bound by DRAM")
    assert naive.startswith("mine impl=naive is near no ceiling")


def test_of_many_kernels_the_longest_are_described():
    found = summaries([own_row(120 + us, STREAM, kernel=f"k{us}", launch=us) for us in range(20)])
    assert [summary.split()[1] for summary in found[:5]] == ["[k19]", "[k18]", "[k17]", "[k16]", "[k15]"]
    assert found[5].startswith("15 more kernels")


def test_a_kernel_above_a_ceiling_gets_no_share_of_it():
    low = CEILINGS | {"l2_read_gbps": 3000, "l2_copy_gbps": 3000}
    assert "above the ceiling measured" in summaries([own_row(120, moving(800), ceilings=low)], ceilings=low)[0]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("vectorized_elementwise_kernel<4, CUDAFunctor_add<float>, array<char*, 3ul> >", "CUDAFunctor_add"),
        (
            "elementwise_kernel<128, 2, gpu_kernel_impl_nocast<BinaryFunctor<float, float, float, MulFunctor<float>",
            "MulFunctor",
        ),
        (
            "void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float, float>(float*, int)",
            "cunn_SoftMaxForward<4, float, float>",
        ),
        ("scale<float, 4>", "scale<float, 4>"),
        ("void mine::scale<float, 8>(float const*, float*, unsigned long, void (*)(int))", "scale<float, 8>"),
        ("saxpy(float*, float*, int)", "saxpy"),
        (
            "sm90_xmma_gemm_f16f16_f16f32_f32_tn_n_tilesize256x128x64_warpgroupsize2x1x1_execute_kernel__5x_cublas",
            "sm90_xmma_gemm_f16f16_f16f32_f32_tn_n_tilesize256x128x64",
        ),
        ("x" * 100 + "_12", "x" * 29 + ".." + "x" * 26 + "_12"),
    ],
)
def test_a_long_name_is_cut_to_its_telling_part(name, short):
    assert short_kernel_name(name) == short


def test_variants_that_tie_at_the_largest_size_are_compared_where_they_differ():
    rows = [streaming(n, b=b) for b in (1, 2) for n in (8, 64)]
    rows[0]["time_ns"] *= 3
    assert "differ most at n=8: 3.2 us for b=2, against 9.6 us for b=1" in summaries(rows, axes=("b", "n"))[-1]


@pytest.mark.parametrize(
    ("declared", "rest"), [(None, ""), (1024, "; the bytes that it asked for are only 12% of its 32-byte sectors")]
)
def test_background_traffic_is_not_put_down_to_a_tiny_launch(declared, rest):
    counts = moving(4 / 1024, 4 / 1024, misses=4 / 1024, dram=(48 / 1024, 0))
    row = own_row(1.4, counts, allocated_bytes=8192, bytes_moved=declared)
    (finding,) = findings_of(own_record([row]))
    assert finding.summary == f"mine is too short to reach a ceiling, at 1.4 us: DRAM serves 50% of its bytes{rest}."
    assert "DRAM carries" not in finding.detail


def test_memory_that_dram_moves_many_times_is_named():
    (summary,) = summaries([own_row(250, moving(600, dram=(600, 0)), allocated_bytes=100 * MIB)])
    assert summary.endswith("DRAM moves 6 times its 100 MiB of memory.")


@pytest.mark.parametrize(
    ("us", "words"),
    [
        (12, "is bound by DRAM, which serves 67% of its bytes: 2.8 TB/s, 93% of its ceiling"),
        (24, "is near no ceiling: DRAM serves 67% of its bytes at 1.4 TB/s, 47% of its ceiling"),
    ],
)
def test_a_level_that_serves_only_a_part_is_not_said_to_serve_all(us, words):
    assert summaries([own_row(us, moving(32, 16, dram=(32, 0)))]) == [f"mine {words}."]


@pytest.mark.parametrize(("asked_mib", "first"), [(300, ""), (30, "scattered accesses, ")])
def test_a_kernel_that_uses_all_its_sectors_is_not_suspected_of_scattering(asked_mib, first):
    (finding,) = findings_of(own_record([own_row(1200, STREAM, bytes_moved=asked_mib * MIB, declared_flops=1e6)]))
    assert finding.detail.endswith(f"suspect {first}too few bytes in flight, small blocks or shared memory.")
