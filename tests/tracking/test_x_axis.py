"""A child run goes along the sweep's x axis, and each of its points has a step of its own."""

from itertools import pairwise

import pytest
from harness import assert_each_point_once, runs_of
from made_sweeps import READS, made_folder, reviewed
from standin import make_node

from orchestrator.tracking.client import resolve_uri
from orchestrator.tracking.mirror import Mirror
from orchestrator.tracking.x_axis import XAxis


def label_of(run):
    return run.info.run_name.rpartition(" [")[0]


def mirrored(output_dir, *overrides, **options):
    folder = reviewed(made_folder(output_dir, *READS, *overrides, **options))
    Mirror(resolve_uri(None, output_dir), "sweeps", folder).finish()
    client, _, children = runs_of(folder.path)

    def history(run, name):
        return {each.step: each.value for each in client.get_metric_history(run.info.run_id, name)}

    return folder.path, children, history


def test_close_footprints_keep_every_value(tmp_path):
    _, (run,), history = mirrored(tmp_path, "grid.footprint=38MiB..42MiB:200")
    footprints = history(run, "footprint_bytes")
    assert len(footprints) == 200
    expected = {step: 7000 if size < 40 << 20 else 3000 for step, size in footprints.items()}
    assert history(run, "bandwidth_gbps") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        (XAxis(), [1, 2, 1 << 30, (1 << 30) + 1, (1 << 40) - 1, 1 << 40, 1 << 50]),
        (XAxis("offset", "value"), [-1, 0, 1, 2**53 - 1, 2**53]),
        (XAxis("fraction", "float_bits"), [-1e300, -0.5, 0, 1e-300, 0.1, 0.10000000001, 1, 1e300]),
    ],
)
def test_steps_rise_with_x_and_fit_a_browser(axis, values):
    steps = list(map(axis.step, values))
    assert all(low < high for low, high in pairwise(steps))
    assert max(map(abs, steps)) <= 2**53


def test_one_footprint_makes_a_run_along_the_parameter_for_each_setting_and_gpu(tmp_path):
    grid = "grid.stride=range(1,31)", "grid.loops=[1,2]", "grid.footprint=1MiB", "grid.topology=each"
    folder, children, history = mirrored(tmp_path, *grid, nodes=[make_node("a"), make_node("b")])
    assert_each_point_once(folder, 120)
    assert sorted(map(label_of, children)) == [f"read loops={n} {at}:gpu0" for n in "12" for at in "ab"]
    for run in children:
        assert history(run, "params/stride") == {stride: stride for stride in range(1, 31)}
        assert history(run, "time_ns").keys() == set(range(1, 31))
        assert (run.data.params["footprint"], run.data.params.get("stride")) == (str(1 << 20), None)


def test_a_workload_without_the_parameter_has_a_run_of_its_own(tmp_path):
    _, children, _ = mirrored(
        tmp_path, "grid.workload=[read,chase]", "grid.load=cg", "grid.loops=[1,2,3]", "grid.footprint=1MiB"
    )
    assert {label_of(run): (run.data.tags["x_axis"], run.data.tags["points"]) for run in children} == {
        "read": ("loops", "3"),
        "chase": ("footprint", "1"),
    }
