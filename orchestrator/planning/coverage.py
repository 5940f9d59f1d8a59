"""Counts the work of GPUs that are missing from a plan, and keeps shared work to one driver version."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.model.hardware import Node, Site
from orchestrator.model.topology import FLOATING_WORDS, places_on
from orchestrator.planning.planner import Plan, Span


def points_of_unseen_gpus(plan: Plan, gpu_counts: Sequence[int]) -> int:
    """Estimates the points left for GPUs that the cluster has but the sweep was not granted.

    Each is taken to have as many as a GPU in the plan.
    """
    points: Counter[str] = Counter()
    places: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for span in plan.spans:
        points[span.curve.topology] += len(span.footprints)
        places[span.curve.topology].update(site.uuids for site in span.sites[:1])
    for skip in plan.skips:
        points[skip.point.curve.topology] += 1
        places[skip.point.curve.topology].update([skip.site.uuids] if skip.site else [])
    unseen = 0
    for topology, seen in places.items():
        # A topology may have rows of lone GPUs and of pairs, and its own kind decides how many it should have.
        pairs = {each for each in seen if len(each) > 1} if topology == "all_pairs" else set()
        found = len(pairs) or len({each[0] for each in seen})
        wanted = sum(places_on(topology, count, as_pairs=bool(pairs) or not seen) for count in gpu_counts)
        unseen += max(0, wanted - found) * max(1, points[topology] // max(found, 1))
    return unseen


def on_one_driver(spans: Sequence[Span], nodes: Sequence[Node], earlier: Mapping[str, str]) -> list[Span]:
    """Keeps work that like GPUs share to one driver version for each model: the `earlier` one, or the commonest.

    A span may be left with no site.
    """
    drivers = {node.name: node.driver for node in nodes}
    kept: dict[int, tuple[Site, ...]] = {}
    chosen = dict(earlier)
    for span in spans:
        if span.curve.topology in FLOATING_WORDS and id(span.sites) not in kept:
            commonest = Counter(drivers[site.node] for site in span.sites).most_common(1)[0][0]
            wanted = chosen.setdefault(span.sites[0].gpu.model, commonest)
            kept[id(span.sites)] = tuple(site for site in span.sites if drivers[site.node] == wanted)
    return [replace(span, sites=kept[id(span.sites)]) if id(span.sites) in kept else span for span in spans]
