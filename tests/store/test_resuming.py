import json

import pytest
from harness import ONE_CURVE, STAND_IN, assert_each_point_once, cachesweep, results_of, runs_of, sweeps_in
from standin import make_node

import cachesweep as api
from orchestrator.app.planning import load_sweep, plan_on
from orchestrator.planning.coverage import on_one_driver


def test_a_damaged_line_costs_only_its_own_points(tmp_path):
    grid = [*ONE_CURVE, "grid.aperture=[device,sysmem]", "grid.profiler=[cupti,none]", "grid.footprint=1MiB..4MiB"]
    cachesweep("run", *STAND_IN, *grid, cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    start, first, *rest = (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)
    lost = len(json.loads(first)["outcomes"])
    assert 0 < lost < 12
    (folder / "journal.jsonl").write_bytes(b"".join([start, first[:40] + b"\0\xff" * 9 + first[90:], *rest]))

    assert len(api.load(folder)) == 12 - lost
    assert f"1 damaged line, from byte {len(start):,}" in cachesweep("report", folder, cwd=tmp_path).stdout
    cachesweep("resume", folder, cwd=tmp_path)
    assert results_of(folder).point.nunique() == len(results_of(folder)) == 12
    assert json.loads((folder / "findings.json").read_text())["owed"] == 0


@pytest.mark.parametrize("line", [1, 3], ids=["an entry", "the second start"])
def test_damage_in_a_sweep_that_was_resumed_before(tmp_path, line):
    cachesweep("run", *STAND_IN, *ONE_CURVE, "grid.footprint=1MiB", cwd=tmp_path)
    (folder,) = sweeps_in(tmp_path)
    cachesweep("resume", folder, "grid.footprint=1MiB..8MiB", cwd=tmp_path)
    lines = (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)
    lines[line] = lines[line][:-20] + b"\n"
    (folder / "journal.jsonl").write_bytes(b"".join(lines))
    cachesweep("resume", folder, cwd=tmp_path)
    assert sorted(results_of(folder).footprint) == [size << 20 for size in (1, 2, 4, 8)]
    client, _, (child,) = runs_of(folder)
    assert len(client.get_metric_history(child.info.run_id, "footprint_bytes")) == 4


@pytest.mark.parametrize("topology", ["single", "each"])
def test_another_driver_cannot_add_to_a_sweep(tmp_path, topology):
    grid = [*ONE_CURVE, f"grid.topology={topology}", "grid.footprint=1MiB"]
    cachesweep("run", *STAND_IN, *grid, cwd=tmp_path, env={"STANDIN_DRIVER": "570.1"})
    (folder,) = sweeps_in(tmp_path)
    wider = ["resume", folder, "grid.footprint=[1MiB,2MiB]"]
    refused = cachesweep(*wider, cwd=tmp_path, env={"STANDIN_DRIVER": "580.2"}, status=2)
    assert "driver 570.1, and its GPUs now have 580.2" in refused.stderr
    assert_each_point_once(folder, 1)


def test_shared_work_keeps_to_one_driver():
    drivers = {"a": "570", "b": "580", "c": "580"}
    nodes = [make_node(name).model_copy(update={"software": {"driver": each}}) for name, each in drivers.items()]
    spans = plan_on(load_sweep([*ONE_CURVE, "grid.topology=any"], None)[0], nodes).spans

    def used(earlier):
        return {site.node for span in on_one_driver(spans, nodes, earlier) for site in span.sites}

    assert used({}) == {"b", "c"}
    assert used({"Stand-in GPU": "570"}) == {"a"}
