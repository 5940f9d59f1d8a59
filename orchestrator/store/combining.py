"""Makes one record of several sweeps: pooled where they are parts of one measurement, and else side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from orchestrator.model.base import Scalar, digest
from orchestrator.model.errors import InputError
from orchestrator.model.finding import RowKey
from orchestrator.model.hardware import Node
from orchestrator.model.journal import StoredGrid, StoredSweep, StoredWorkload
from orchestrator.model.outcome import FORMAT_1_METHODS
from orchestrator.model.record import Record
from orchestrator.model.rows import AXIS_COLUMNS
from orchestrator.model.sweep import Expectation
from orchestrator.model.topology import GROUP_APERTURES

# The topology that names the place, for each that leaves it open.
_PLACED = {"single": "each", "any": "each", "nvlink": "all_pairs", "pcie": "all_pairs"}
_PLACE = ["gpu_uuid", "peer_gpu"]


def why_not_pooled(records: Sequence[Record]) -> str | None:
    """None where one sweep over all their GPUs and points would have given the same rows."""
    sweeps = [record.sweep for record in records]
    fingerprints = {(name, each.fingerprint) for sweep in sweeps for name, each in sweep.workloads.items()}
    differences: dict[str, list[object]] = {
        "some are recorded and some measured": [record.source for record in records],
        "they ask different questions": [sweep.questions for sweep in sweeps],
        "they were timed in different ways": [_timing_method(record) for record in records],
        "they expect different things": [(each.baseline, each.sweep.expect.get("gpus_per_node")) for each in records],
    }
    if reason := next((why for why, values in differences.items() if any(each != values[0] for each in values)), None):
        return reason
    if len(fingerprints) > len(dict(fingerprints)):
        return "a workload differs between them"
    drivers = {(gpu.uuid, node.driver) for record in records for node in record.nodes for gpu in node.gpus}
    if len(drivers) > len(dict(drivers)):
        return "one GPU had different drivers in them"
    measured = pd.concat(map(_points_measured, records), keys=range(len(records)))
    if (is_repeated := measured.duplicated(keep=False)).any():
        alike = measured[is_repeated].groupby(list(measured), dropna=False, sort=False).ngroup()
        first, second, *_ = (records[number].id for number, _ in alike.index[alike == 0])
        return f"{first} and {second} measured the same points on the same GPU"
    return None


def _points_measured(record: Record) -> pd.DataFrame:
    """What tells one measurement from another. The word that chose a GPU does not, so a point's id will not do."""
    rows = record.results[record.results["status"] != "skipped"].drop_duplicates("point")
    parameters = _union(*(workload.parameters for workload in record.sweep.workloads.values()))
    points = rows[[*AXIS_COLUMNS, *parameters, *_PLACE]].drop(columns="profiler").astype(object)
    points["topology"] = rows["topology"].where(rows["topology"].isin(GROUP_APERTURES))
    return points.drop_duplicates()


def _timing_method(record: Record) -> tuple[bool, object]:
    return bool(record.results["timed"].isin(FORMAT_1_METHODS).any()), record.sweep.profiler["clock_control"]


def combined(records: Sequence[Record]) -> Record:
    """Sweeps that cannot be pooled are told apart by one more axis, and ask no question together."""
    if len(records) == 1:
        return records[0]
    if len({record.source for record in records}) > 1:
        raise InputError("Some of these sweeps are recorded and some measured. They cannot share a report.")
    reason = why_not_pooled(records)
    parts = _with_distinct_nodes(records)
    if reason:
        parts = _with_sweep_axis(parts)
    results = _joined_rows(parts)
    remaining = [part.remaining for part in parts]
    ceilings: dict[str, dict[str, float]] = {}
    for model, own in (each for part in parts for each in part.ceilings.items()):
        best = ceilings.setdefault(model, {})
        best |= {name: max(rate, best.get(name, 0)) for name, rate in own.items()}
    nodes = _joined_nodes(node for part in parts for node in part.nodes)
    present = {node.name for node in nodes}
    return Record(
        id=f"combined-{digest(*(part.id for part in records))}",
        source=parts[0].source,
        sweep=_joined_sweep(parts, results, is_pooled=not reason),
        nodes=nodes,
        started_ms=min(part.started_ms for part in parts),
        remaining=None if None in remaining else sum(filter(None, remaining)),
        results=results,
        damaged_at=tuple(offset for part in parts for offset in part.damaged_at),
        most_gpus=sum(len(node.gpus) for node in nodes),
        ceilings=dict(ceilings),
        absent={name: why for part in parts for name, why in part.absent.items() if name not in present},
        baseline=parts[0].baseline,
        parts=tuple(records),
        why_not_pooled=reason,
    )


def _with_distinct_nodes(records: Sequence[Record]) -> list[Record]:
    """Containers and virtual machines often share a host name. One with other GPUs in the same slots is numbered."""
    slots: dict[str, dict[int, str]] = {}
    renamed = []
    for record in records:
        names = {}
        for name in dict.fromkeys(node.name for node in record.nodes):
            own = {gpu.index: gpu.uuid for node in record.nodes if node.name == name for gpu in node.gpus}
            candidates = (name, *(f"{name}#{number}" for number in range(2, len(records) + 1)))
            names[name] = next(each for each in candidates if own | slots.get(each, {}) == slots.get(each, {}) | own)
            slots.setdefault(names[name], {}).update(own)
        nodes = tuple(node.model_copy(update={"name": names[node.name]}) for node in record.nodes)
        results = record.results.assign(node=record.results["node"].replace(names))
        renamed.append(replace(record, nodes=nodes, results=results))
    return renamed


def _with_sweep_axis(parts: Sequence[Record]) -> list[Record]:
    axis = "sweep"
    while any(axis in part.results for part in parts):
        axis += "_"
    kinds: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for name, workload in (each for part in parts for each in part.sweep.workloads.items()):
        kinds[name].add(workload.axes)
    labelled: list[Record] = []
    for part, label in zip(parts, labels_of(parts), strict=True):
        # Workloads of one name and with other axes are no versions of each other.
        names = {name: f"{name} ({label})" if len(kinds[name]) > 1 else name for name in part.sweep.workloads}
        workloads = {
            names[name]: each.model_copy(
                update={"axes": (*each.axes, axis), "parameters": each.parameters | {axis: (label,)}}
            )
            for name, each in part.sweep.workloads.items()
        }
        grid = StoredGrid(axes={axis: (label,), **part.sweep.grid.axes, "workload": tuple(names.values())})
        results = part.results.assign(curve=part.results["curve"] + f".{len(labelled)}", **{axis: label})
        results["workload"] = results["workload"].replace(names)
        sweep = part.sweep.model_copy(update={"workloads": workloads, "grid": grid})
        labelled.append(replace(part, sweep=sweep, results=results))
    return labelled


def keys_in_combined(key: RowKey, part: int, curves: Iterable[str]) -> list[RowKey]:
    """Where a row of the sweep at place `part` is among the `curves` of sweeps that stand side by side."""
    own = (curve for curve in curves if f"{curve}.".startswith(f"{key.curve}.{part}."))
    return [replace(key, curve=curve, point=curve + key.point.removeprefix(key.curve)) for curve in own]


def labels_of(records: Sequence[Record]) -> list[str]:
    """A tag's values, or else their names or the ends of their ids: the first that tells them all apart."""
    tags = [record.sweep.tags for record in records]
    differing = [name for name in tags[0] if len({each.get(name) for each in tags}) == len(tags)]
    candidates = (
        *([each.get(name, "") for each in tags] for name in differing),
        [record.sweep.name for record in records],
        [record.id.rpartition("-")[2] for record in records],
    )
    numbered = [f"{record.id} #{number}" for number, record in enumerate(records, start=1)]
    return next((labels for labels in candidates if all(labels) and len(set(labels)) == len(labels)), numbered)


def _joined_rows(parts: Sequence[Record]) -> pd.DataFrame:
    """A curve that named no GPU, and that the sweeps ran on different ones, becomes a curve for each."""
    rows = pd.concat([part.results for part in parts], ignore_index=True)
    has_run = rows["status"] != "skipped"
    is_open = rows["topology"].isin(_PLACED)
    places = (rows["gpu_uuid"].fillna("") + "/" + rows["peer_gpu"].astype("string").fillna("")).astype(str)
    has_like_gpus = (places[has_run].groupby(rows["gpu_model"]).nunique() > 1).any()
    if (has_like_gpus and _differ_in(parts, "gpu_uuid")) or _differ_in(parts, "topology"):
        topology = rows["topology"].replace(_PLACED).mask(rows["peer_gpu"].notna(), "all_pairs")
        number = pd.Series(pd.factorize(places)[0], rows.index).astype(str)
        rows["topology"] = rows["topology"].mask(is_open, topology)
        rows["curve"] = rows["curve"].mask(is_open, rows["curve"] + "." + number)
    rows["point"] = (rows["curve"] + ("-" + rows["footprint"].astype("string")).fillna("")).astype(rows["curve"].dtype)
    # A point that one sweep skipped and another ran, or that several skipped, counts once.
    is_spare = ~has_run & (rows["point"].isin(rows["point"][has_run]) | rows["point"].duplicated())
    return rows[~is_spare].sort_values(["workload", "curve", "footprint"], kind="stable", ignore_index=True)


def _differ_in(parts: Sequence[Record], column: str) -> bool:
    return len({frozenset(part.results[column].dropna()) for part in parts}) > 1


def _joined_nodes(nodes: Iterable[Node]) -> tuple[Node, ...]:
    joined: dict[tuple[str, str], Node] = {}
    versions: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for node in nodes:
        known = joined.setdefault((node.name, node.gpus[0].model), node)
        gpus = {gpu.index: gpu for gpu in (*known.gpus, *node.gpus)}
        links = {(link.accessor, link.owner): link for link in (*known.links, *node.links)}
        for name, version in node.software.items():
            versions[node.name, name][version] = None
        whole = {
            "gpus": tuple(gpus[index] for index in sorted(gpus)),
            "links": tuple(links.values()),
            "software": {name: " and ".join(versions[node.name, name]) for name in known.software | node.software},
            "unusable_gpus": known.unusable_gpus | node.unusable_gpus,
        }
        joined[node.name, node.gpus[0].model] = known.model_copy(update=whole)
    return tuple(joined.values())


def _joined_sweep(parts: Sequence[Record], results: pd.DataFrame, is_pooled: bool) -> StoredSweep:
    sweeps = [part.sweep for part in parts]
    workloads: dict[str, StoredWorkload] = {}
    for name, each in (item for sweep in sweeps for item in sweep.workloads.items()):
        known = workloads.setdefault(name, each)
        both = {"axes": _union(known.axes, each.axes), "parameters": each.parameters | known.parameters}
        workloads[name] = known.model_copy(update=both)
    axes: dict[str, tuple[Scalar, ...]] = {}
    for axis in _union(*(sweep.grid.axes for sweep in sweeps)):
        # The rows also have the default that a sweep took for an axis that it did not name.
        is_named = all(axis in sweep.grid.axes for sweep in sweeps) and axis != "topology"
        listed = _union(*(sweep.grid.axes.get(axis, ()) for sweep in sweeps))
        axes[axis] = listed if is_named or axis not in results else tuple(results[axis].dropna().unique().tolist())
    update: dict[str, Any] = {
        "name": " + ".join(_union(sweep.name for sweep in sweeps)),
        "tags": {
            name: value for name, value in sweeps[0].tags.items() if all(s.tags.get(name) == value for s in sweeps)
        },
        "questions": sweeps[0].questions if is_pooled else (),
        "grid": StoredGrid(axes=axes),
        "workloads": workloads,
        "counters": {name: label for sweep in sweeps for name, label in sweep.counters.items()},
        "peer_counters": {name: label for sweep in sweeps for name, label in sweep.peer_counters.items()},
        "expect": sweeps[0].expect | {"nodes": _expected_nodes(parts)},
    }
    return sweeps[0].model_copy(update=update)


def _expected_nodes(parts: Sequence[Record]) -> int | tuple[str, ...] | None:
    """A node that one sweep missed is still missed, unless another has it by name."""
    expected = [Expectation.model_validate(part.sweep.expect) for part in parts]
    if not any(isinstance(each.nodes, int) for each in expected):
        return _union(*(each.nodes for each in expected if isinstance(each.nodes, tuple))) or None
    found = [{*(node.name for node in part.nodes), *part.absent} for part in parts]
    missed = (max(0, (each.node_count or 0) - len(names)) for each, names in zip(expected, found, strict=True))
    return len(set().union(*found)) + sum(missed)


def _union(*groups: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(each for group in groups for each in group))
