"""All rows here are synthetic."""

import random
from itertools import permutations

import pytest
from synthetic import MIB, by_rule, record_of, row

from orchestrator.compare.outliers import outliers
from orchestrator.findings.summary import findings_of

SIZES = {MIB: 6000, 2 * MIB: 6000, 4 * MIB: 6000, 8 * MIB: 6000, 256 * MIB: 3000, 512 * MIB: 3000}


def cluster(speeds, **columns):
    """A GPU for each speed, which is a factor or a function of the footprint."""
    scatter = random.Random(0)
    return [
        row("read", size, gbps=gbps * factor * scatter.gauss(1, 0.003), **{"topology": "each", "gpu": gpu} | columns)
        for gpu, speed in enumerate(speeds)
        for size, gbps in SIZES.items()
        for factor in [speed(size) if callable(speed) else speed]
    ]


def test_a_slow_gpu_stands_out():
    record = record_of(cluster([1, 1, 0.9, 1, 1]))
    (found,) = outliers(record)
    assert (found.node, found.gpu, found.peer_gpu, found.metric) == ("n0", 2, None, "bandwidth_gbps")
    assert found.difference_pct == pytest.approx(-10, abs=1)
    assert found.value / found.typical == pytest.approx(0.9, abs=0.01)
    assert by_rule(record)["outlier"].summary.startswith("n0:gpu2 stands out")


def test_slow_dram_alone_is_enough():
    (found,) = outliers(record_of(cluster([1, 1, 1, lambda size: 0.93 if size > 100 * MIB else 1])))
    assert found.gpu == 3
    assert found.typical == pytest.approx(3000, rel=0.01)


@pytest.mark.parametrize(
    "rows",
    [
        cluster([1] * 16),
        cluster([1, 0.5]),
        cluster([0.9, 0.95, 1, 1.05, 1.1]),
        cluster([1, 1, 0.95, 1], noise_pct=4),
        cluster([1, 1, 1]) + cluster([0.5], gpu_model="another", node="n1"),
        cluster([1, 1, 0.5], topology="single"),
    ],
    ids=["alike", "only two", "all differ", "noisy", "another model", "not pinned"],
)
def test_nothing_stands_out(rows):
    assert outliers(record_of(rows)) == []
    assert "outlier" not in by_rule(record_of(rows))


def test_pairs_are_judged_among_their_own_kind_of_link():
    rows = []
    for gpu, peer in permutations(range(4), 2):
        link, gbps = ("NV12", 240) if gpu ^ peer == 1 else ("SYS", 20)
        site = {"topology": "all_pairs", "aperture": "peer", "gpu": gpu, "peer_gpu": peer, "link": link}
        rows.append(row("read", 256 * MIB, gbps=200 if (gpu, peer) == (3, 2) else gbps, **site))
    assert [(found.gpu, found.peer_gpu) for found in outliers(record_of(rows))] == [(3, 2)]


def test_many_outliers_give_few_findings():
    record = record_of(cluster([0.8] * 12 + [1] * 40))
    assert len(outliers(record)) == 12
    from_findings = [each.summary for each in findings_of(record) if each.rule == "outlier"]
    assert len(from_findings) == 9
    assert from_findings[-1].startswith("4 more")
