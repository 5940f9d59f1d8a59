"""Several sweeps as one record. No number here was measured."""

from functools import partial

import pytest
from fleets import Faults, MadeNode
from made_sweeps import READS, made_folder, measured
from standin import make_node

from orchestrator.app.report import review_of
from orchestrator.experiments.acceptance import judge
from orchestrator.findings.summary import findings_of
from orchestrator.report.lines import LINE, lines_of
from orchestrator.store.combining import combined, why_not_pooled
from orchestrator.store.results import read_record

SIZES = "grid.footprint=64MiB..256MiB"


@pytest.fixture
def made(tmp_path):
    return lambda *overrides, **options: read_record(made_folder(tmp_path, *overrides, **options))


def test_one_sweep_from_each_node_reads_as_one_sweep_over_all(made):
    speeds = {"a": 3000, "b": 3000, "c": 2400, "d": 3000}
    parts = [made(*READS, SIZES, nodes=[make_node(n)], outcome=partial(measured, gbps=s)) for n, s in speeds.items()]
    record = combined(parts)
    assert (record.is_pooled, record.results.point.nunique(), len(record.results)) == (True, 12, 12)
    assert sorted(lines_of(record).labels) == [f"read {name}:gpu0" for name in speeds]
    assert any("c:gpu0" in each.summary and "(-20.0%)" in each.summary for each in findings_of(record))


def test_sweeps_of_one_gpu_join_into_its_curves(made):
    parts = made(*READS, SIZES), made(*READS, "grid.footprint=1MiB"), made(*READS, SIZES, "grid.aperture=sysmem")
    lines = lines_of(combined(parts))
    assert {lines.labels[line]: len(rows) for line, rows in lines.rows.groupby(LINE)} == {
        "read device": 4,
        "read sysmem": 3,
    }


def test_nodes_that_share_a_host_name_stay_apart(made):
    other = make_node("other").model_copy(update={"name": "node"})
    record = combined([made(*READS, SIZES), made(*READS, SIZES, nodes=[other])])
    assert record.results.groupby("node").gpu_uuid.nunique().to_dict() == {"node": 1, "node#2": 1}


def test_the_same_points_on_the_same_gpu_are_never_pooled(made):
    parts = [made(*READS, SIZES, f"tags.build={name}", f"name=n{name}") for name in ("old", "new")]
    assert why_not_pooled(parts) == f"{parts[0].id} and {parts[1].id} measured the same points on the same GPU"
    assert "the same points" in why_not_pooled([parts[0], made(*READS, "grid.footprint=64MiB", "grid.topology=each")])
    record = combined(parts)
    assert sorted(lines_of(record).labels) == ["read sweep=new", "read sweep=old"]
    assert (record.is_pooled, record.results.point.nunique()) == (False, 6)


def test_one_gpu_under_two_drivers_is_never_pooled(made):
    upgraded = make_node().model_copy(update={"software": {"driver": "590"}})
    parts = [
        made(*READS, SIZES),
        made(*READS, "grid.footprint=1MiB", nodes=[upgraded]),
        made(*READS, "grid.footprint=2MiB"),
    ]
    assert why_not_pooled(parts) == "one GPU had different drivers in them"
    assert combined(parts).nodes[0].driver == "none and 590"


def test_acceptance_judges_each_node_against_the_others_and_misses_what_a_part_missed(made):
    def accepted(name, *overrides, **faults):
        node = MadeNode(name, Faults(gpus=(0,), **faults))
        outcome = lambda _, site, point: node.run(site, [point]).outcomes[0]  # noqa: E731
        return made("experiment=acceptance", *overrides, nodes=[node.node], outcome=outcome)

    parts = [accepted("a"), accepted("b"), accepted("c", "expect.nodes=2"), accepted("d", slow_gpus={0: 0.85})]
    assert judge(parts[3]).passed
    assert "FAIL: 1 missing node" in review_of(combined([parts[0], accepted("a"), parts[2]])).findings[0].summary
    assert [node.name for node in judge(combined(parts)).failed] == ["1 missing node", "d"]
