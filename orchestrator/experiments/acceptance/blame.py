"""Traces a node's symptoms to the fewest parts that explain them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.experiments.acceptance.fleet import Score
from orchestrator.model.hardware import Node
from orchestrator.model.plurals import counted

_MOST_SYMPTOMS = 3
_WHOLE_FABRIC = 0.9  # Of the pairs.
OF_GPU, OF_PCIE, OF_NVLINKS = "gpu{}", "gpu{}'s PCIe link", "gpu{}'s NVLinks"

Pair = tuple[int, int]  # The lower index first.


class Symptom(NamedTuple):
    """Something that is wrong with one GPU, with a pair, or with the node as a whole."""

    part: str  # Its name, with {} for the GPU's index.
    gpus: tuple[int, ...]
    words: str


def symptom_at(score: Score, words: str) -> Symptom:
    """Puts a bad score down to the part that its benchmark tests."""
    scope, gpu, link = score.benchmark.scope, score.target.gpu.index, score.target.link
    if link:
        return Symptom("", (gpu, link.owner), words)
    if scope in ("hub", "host"):
        return Symptom(f"gpu{gpu}'s links at once" if scope == "hub" else "the host", (), words)
    return Symptom(OF_PCIE if scope == "host_link" and score.value else OF_GPU, (gpu,), words)


def reasons_for(node: Node, symptoms: Sequence[Symptom]) -> list[str]:
    """A sentence for each part at fault. A faulty GPU explains its pairs, and any fault explains the group tests."""
    parts: dict[str, list[str]] = defaultdict(list)
    suspects = set()
    for part, gpus, words in sorted((each for each in symptoms if len(each.gpus) == 1), key=lambda each: each.gpus):
        parts[part.format(*gpus)].append(words)
        suspects.add(gpus[0])
    pairs: dict[Pair, list[str]] = defaultdict(list)
    for _, gpus, words in symptoms:
        if len(gpus) == 2 and suspects.isdisjoint(gpus):
            pairs[min(gpus), max(gpus)].append(words)
    parts.update(_links_at_fault(pairs, len(node.gpus) - len(suspects)))
    if not parts:
        for part, _, words in symptoms:
            parts[part].append(words)
    return [f"{part}: {_first_few(words)}." for part, words in parts.items()]


def reason_for_unrun(node: Node, scores: Sequence[Score]) -> tuple[int | None, str]:
    """The one GPU that all missing measurements needed, if there is one, and how many are missing, in words."""
    needed = {gpu.index for gpu in node.gpus}
    unrun = [each for each in scores if not each.row]
    for each in (each for each in unrun if each.benchmark.scope not in ("hub", "host")):
        needed &= {each.target.gpu.index, each.target.link and each.target.link.owner}
    words = f"{len(unrun):,} of the node's {counted(len(scores), 'measurement')} did not run"
    return needed.pop() if len(needed) == 1 else None, words


def _links_at_fault(pairs: dict[Pair, list[str]], gpus: int) -> Iterator[tuple[str, list[str]]]:
    every = gpus * (gpus - 1) // 2
    if gpus > 2 and len(pairs) >= _WHOLE_FABRIC * every:
        yield "the links between its GPUs", [f"{len(pairs)} of {every} pairs fall short", next(iter(pairs.values()))[0]]
        return
    while pairs:
        gpu, count = Counter(gpu for pair in pairs for gpu in pair).most_common(1)[0]
        if count < 2 or 2 * count <= gpus - 1:
            break
        own = [pair for pair in pairs if gpu in pair]
        yield f"gpu{gpu}'s links", [f"they fall short to {count} of {gpus - 1} GPUs", pairs[own[0]][0]]
        pairs = {pair: words for pair, words in pairs.items() if pair not in own}
    for (low, high), words in pairs.items():
        yield f"the link gpu{low}-gpu{high}", words


def _first_few(words: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(words))
    rest = len(distinct) - _MOST_SYMPTOMS
    return "; ".join(distinct[:_MOST_SYMPTOMS] + [f"and {rest:,} more"] * (rest > 0))
