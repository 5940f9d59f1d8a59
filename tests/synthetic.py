"""Synthetic records, for hardware and faults that the recording does not have. No number here was measured."""

import dataclasses

import pandas as pd
from recorded import recorded_record

from orchestrator.findings.summary import findings_of
from orchestrator.model.journal import StoredGrid
from orchestrator.model.rows import FIXED_COLUMNS

KIB, MIB = 2**10, 2**20
MODEL = "synthetic GPU"
L2_BYTES = 40 * MIB
_PARAMETERS = {
    "read": {"load": "cg", "eviction": "normal", "stride": 1, "loops": 1},
    "write": {"stride": 1, "loops": 1},
    "chase": {"load": "ca", "access": "load"},
}


def row(workload, footprint, gbps=None, cycles=None, **columns):
    """A row that is ok, from its bandwidth or from its latency at 1 GHz."""
    made = dict.fromkeys(FIXED_COLUMNS) | _PARAMETERS.get(workload, {})
    made |= {"workload": workload, "footprint": footprint, "topology": "single", "aperture": "device"}
    made |= {"cache_control": "none", "profiler": "cupti", "status": "ok", "noise_pct": 0.3}
    made |= {"timed": "timestamps", "cache_state": "settled"}
    made |= {"node": "n0", "gpu": 0, "gpu_model": MODEL}
    if gbps:
        moved = footprint * columns.get("loops", 1)
        made |= {"bandwidth_gbps": gbps, "bytes_moved": moved, "time_ns": moved / gbps}
    if cycles:
        made |= {"latency_cycles": cycles, "latency_ns": cycles, "time_ns": 1024 * cycles}
    return made | columns


def record_of(rows, *questions, l2_bytes=L2_BYTES, **fields):
    like = recorded_record("experiment=peer_caching")
    models = dict.fromkeys(each["gpu_model"] for each in rows)
    changes = {"l2_bytes": l2_bytes, "sms": 100, "shared_bytes_per_sm": 160 * KIB}
    gpus = tuple(like.nodes[0].gpus[0].model_copy(update=changes | {"model": model}) for model in models)
    numbered = [each | {"point": each["point"] or f"p{number}"} for number, each in enumerate(rows)]
    frame = pd.DataFrame(numbered, columns=None if rows else list(FIXED_COLUMNS))
    made = {
        "source": "measured",
        "sweep": like.sweep.model_copy(update={"questions": questions, "grid": StoredGrid(axes={})}),
        "nodes": (like.nodes[0].model_copy(update={"gpus": gpus}),),
        "results": frame.astype(dict.fromkeys(("footprint", "gpu", "peer_gpu"), "Int64")),
    }
    return dataclasses.replace(like, **made | fields)


def geometric(first, last, points):
    return [round(first * (last / first) ** (step / (points - 1))) for step in range(points)]


def altered(record, query, columns):
    """A copy in which the rows of `query` get other values: constants, or functions of the table."""
    frame = record.results.copy()
    chosen = frame.query(query, engine="python").index
    assert len(chosen)
    for column, value in columns.items():
        frame.loc[chosen, column] = value(frame.loc[chosen]) if callable(value) else value
    return dataclasses.replace(record, results=frame)


def only(record, query):
    return dataclasses.replace(record, results=record.results.query(query, engine="python"))


def by_rule(record):
    """The first finding of each rule."""
    return {finding.rule: finding for finding in reversed(findings_of(record))}
