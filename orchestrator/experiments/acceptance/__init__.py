"""Is each node fit for use? docs/acceptance.md has the rules."""

from collections.abc import Iterator, Sequence

from orchestrator.analysis.selection import grouped
from orchestrator.analysis.wording import listed, some_of
from orchestrator.experiments.acceptance import blame
from orchestrator.experiments.acceptance.benchmarks import BENCHMARKS
from orchestrator.experiments.acceptance.blame import Symptom
from orchestrator.experiments.acceptance.bounds import bounds_of, symptom_of
from orchestrator.experiments.acceptance.fleet import Fleet, Score
from orchestrator.experiments.acceptance.roll_call import missing_gpus, missing_nodes
from orchestrator.experiments.acceptance.vitals import FleetVitals
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import Node
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.verdict import FigureRange, NodeVerdict, Verdict

X_AXIS = "footprint"
_MOST_NAMED = 5
_RECORDED = "These figures are a recording of another GPU, and nothing was measured here."
_UNFINISHED = "The sweep is unfinished, or other jobs hold some of the cluster's GPUs. `cachesweep resume` goes on."


def judge(record: Record) -> Verdict:
    """Passes or fails each node, with a reason for each part at fault."""
    fleet = Fleet(record)
    vitals = FleetVitals(fleet)
    nodes = [
        NodeVerdict(node.name, list(_reasons(record, fleet, vitals, node, scores)), _worst(scores))
        for node, scores in zip(fleet.nodes, fleet.scores, strict=True)
    ]
    nodes += missing_nodes(record)
    if record.remaining != 0 and all(node.passed for node in nodes):
        nodes.append(NodeVerdict("the rest", [_UNFINISHED]))
    nodes.sort(key=lambda node: (node.passed, node.name))
    figures = list(_ranges(record, fleet))
    return Verdict(nodes, figures, [_summed_up(nodes, fleet), *_unjudged(figures, vitals)])


def baseline_from(record: Record) -> dict[str, float]:
    """A sweep's typical scores, as `expect.baseline` stores them with a later sweep."""
    fleet = Fleet(record)
    return {scores[0].baseline_key: fleet.typical[like] for like, scores in fleet.alike.items()}


def _reasons(record: Record, fleet: Fleet, vitals: FleetVitals, node: Node, scores: Sequence[Score]) -> Iterator[str]:
    if record.source == "recorded":
        yield _RECORDED
        return
    yield from missing_gpus(record, node, fleet.most_gpus_of_like(node))
    rules = {blame.OF_GPU: vitals.of_gpu, blame.OF_PCIE: vitals.of_pcie, blame.OF_NVLINKS: vitals.of_nvlinks}
    symptoms = [
        Symptom(part, (gpu.index,), words) for gpu in node.gpus for part, rule in rules.items() for words in rule(gpu)
    ]
    symptoms += _of_links(fleet, node)
    for score in scores:
        if score.row and (words := symptom_of(score, fleet, record.baseline)):
            symptoms.append(blame.symptom_at(score, words))
    if not all(each.row for each in scores):
        gpu, words = blame.reason_for_unrun(node, scores)
        if gpu is None:
            yield f"It could not be measured: {words}."
        else:
            symptoms.append(Symptom(blame.OF_GPU, (gpu,), f"it could not be measured, so {words}"))
    yield from blame.reasons_for(node, symptoms)


def _of_links(fleet: Fleet, node: Node) -> Iterator[Symptom]:
    for link in node.links:
        usual, pair = fleet.usual_link(node, link), (link.accessor, link.owner)
        if not link.peer_access and (usual.peer_access or link.is_nvlink):
            yield Symptom("", pair, "the driver allows no peer access")
        elif link.lanes < usual.lanes:
            yield Symptom("", pair, f"it is {link.kind}, and {usual.kind} on like nodes")


def _worst(scores: Sequence[Score]) -> dict[str, float]:
    worst: dict[str, float] = {}
    for each in scores:
        if (value := each.value) and each.benchmark.sign * (value - worst.get(each.benchmark.key, value)) <= 0:
            worst[each.benchmark.key] = value
    return worst


def _ranges(record: Record, fleet: Fleet) -> Iterator[FigureRange]:
    by_benchmark = grouped(fleet.alike, lambda like: fleet.alike[like][0].benchmark)
    for like, scores in sorted(fleet.alike.items(), key=lambda item: BENCHMARKS.index(item[1][0].benchmark)):
        benchmark = scores[0].benchmark
        # Only the words that tell it from the benchmark's other groups.
        words = zip(like, *by_benchmark[benchmark], strict=True)
        telling = [own for own, *others in words if set(others) != {own}]
        bounds = (benchmark.sign * bound.needed for bound in bounds_of(scores[0], fleet, record.baseline))
        needed = max(bounds, default=None)
        yield FigureRange(
            ", ".join([benchmark.title, *telling]),
            benchmark.metric,
            len(scores),
            _worst(scores)[benchmark.key],
            fleet.typical[like],
            needed and abs(needed),
        )


def _summed_up(nodes: Sequence[NodeVerdict], fleet: Fleet) -> Finding:
    failed = [node for node in nodes if not node.passed]
    evidence = {"nodes": float(len(nodes)), "failed": float(len(failed))}
    if not failed:
        gpus = counted(sum(len(node.gpus) for node in fleet.nodes), "GPU")
        who = nodes[0].name if len(nodes) == 1 else f"all {len(nodes):,} nodes"
        return Finding("acceptance", "answer", f"PASS: {who}, with {gpus}.", evidence=evidence)
    names = some_of([node.name for node in failed], _MOST_NAMED)
    others = f" {counted(len(nodes) - len(failed), 'other node')} passed." * (len(nodes) > len(failed))
    return Finding("acceptance", "problem", f"FAIL: {names}.{others}", evidence=evidence)


def _unjudged(figures: Sequence[FigureRange], vitals: FleetVitals) -> Iterator[Finding]:
    if titles := [each.title for each in figures if each.needed is None]:
        summary = f"Not judged, with no known peak, like GPU or baseline to compare with: {listed(titles)}."
        yield Finding("not-judged", "note", summary, fix="Give a saved acceptance sweep as expect.baseline.")
    if count := vitals.without_nvlink():
        summary = (
            f"{counted(count, 'GPU has', 'GPUs have')} no NVLink up: right for a card with no bridge, and else a fault."
        )
        yield Finding("no-nvlink", "note", summary)
    if unread := vitals.not_given():
        yield Finding("no-vitals", "note", f"Not judged, since NVML gave no reading on some GPUs: {listed(unread)}.")
