"""A saved `nvidia-smi topo -m`, with any `topo -p2p` that was saved beside it."""

import re
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

from orchestrator.explain.readers.files import UnreadableFileError, decode, read_bytes
from orchestrator.explain.readers.margins import bare_lines
from orchestrator.model.errors import InputError

_GPU = re.compile(r"GPU(\d{1,4})")
_LINK = re.compile(r"NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C")
_PEER_STATUS = {"OK", "CNS", "GNS", "TNS", "NS", "U", "DR"}
_ALLOWS_ACCESS = {"OK", "U"}  # U is unknown, which does not rule access out.
_P2P_COMMAND = re.compile(r"-P2P[ =]+([RWNAP]+)\b")
_TITLE = re.compile(r"\S*\d\S*|CPU|NUMA|AFFINITY|GPU|ID|\S+_\S+")
_NUMBER_LIST = re.compile(r"\d{1,6}(?:-\d{1,6})?(?:,\d{1,6}(?:-\d{1,6})?)*")
# What Markdown, a quoted mail or a spreadsheet puts around cells. A comma between digits is a CPU list's.
_DECORATION = re.compile(r'[|;">*`]|(?<!\d),|,(?!\d)')
_SAVE_AGAIN = "Save it again with: nvidia-smi topo -m > FILE"


@dataclass(frozen=True)
class TopologyMatrix:
    """What a saved topology says of one node: the link of each pair, and each GPU's NUMA node and CPUs."""

    links: dict[tuple[int, int], str]  # Ordered pairs of GPUs, with no diagonal.
    numa: dict[int, int | None]
    cpus: dict[int, str | None]
    no_peer_access: frozenset[tuple[int, int]] = frozenset()
    native_atomics: dict[tuple[int, int], bool] = field(default_factory=dict)  # Where `topo -p2p a` knows.


@dataclass
class _Table:
    titles: list[str]
    capability: str  # The letters after `-p2p` in the command above it, if that was saved.
    rows: dict[int, list[str]] = field(default_factory=dict)

    @property
    def gpus(self) -> list[int]:
        return [int(match[1]) for word in self.titles if (match := _GPU.fullmatch(word))]

    @property
    def is_peer_status(self) -> bool:
        return any(cell in _PEER_STATUS for cells in self.rows.values() for cell in cells[: len(self.gpus)])


def read_topology(path: Path) -> TopologyMatrix:
    """Reads a saved or pasted `nvidia-smi topo -m`. Raises InputError where it is cut or inconsistent."""
    data = read_bytes(path)
    try:
        return _parse(decode(data))
    except InputError as error:
        raise UnreadableFileError(path, str(error)) from error


def _parse(text: str) -> TopologyMatrix:
    tables = _tables(bare_lines(re.sub(r"GPU (?=\d)", "GPU", text.upper())))
    if not tables:
        raise InputError(f"no line of column titles (GPU0 GPU1 ...), so not a whole matrix. {_SAVE_AGAIN}")
    filled = [table for table in tables if table.rows] or tables
    of_links = [table for table in filled if not table.is_peer_status]
    if not of_links:
        raise InputError(f"this is the output of `topo -p2p`, which names no links. {_SAVE_AGAIN}")
    table = of_links[0]
    links = _pairs(table)
    if any(_pairs(other) != links for other in of_links[1:]):
        raise InputError("the file holds two matrices that differ. Keep the one of the node to plan for.")
    for (one, other), link in links.items():
        if links[other, one] != link:
            raise InputError(
                f"the matrix is asymmetric: GPU{one} to GPU{other} is {link}, "
                f"but GPU{other} to GPU{one} is {links[other, one]}. {_SAVE_AGAIN}"
            )
    affinity = {gpu: _affinity(table.rows[gpu], " ".join(table.titles)) for gpu in table.gpus}
    of_atomics = [each for each in filled if each.is_peer_status and each.capability == "A"]
    return TopologyMatrix(
        links,
        {gpu: numa for gpu, (_, numa) in affinity.items()},
        {gpu: cpus for gpu, (cpus, _) in affinity.items()},
        _refused_pairs([each for each in filled if each.is_peer_status]),
        {pair: status == "OK" for each in of_atomics for pair, status in _pairs(each).items() if status != "U"},
    )


def _refused_pairs(tables: list[_Table]) -> frozenset[tuple[int, int]]:
    """The pairs without peer access, by the `topo -p2p` matrices for reads and writes.

    A matrix saved without its command may be about NVLink or atomics, so among those all must refuse a pair.
    """
    refusals: dict[str, list[set[tuple[int, int]]]] = {}
    for table in tables:
        refused = {pair for pair, status in _pairs(table).items() if status not in _ALLOWS_ACCESS}
        refusals.setdefault(table.capability, []).append(refused)
    deciding = [each for letters, group in refusals.items() if set(letters) & set("RW") for each in group]
    if deciding:
        return frozenset(set.union(*deciding))
    return frozenset(set.intersection(*refusals.get("", [set()])))


def _is_cell(word: str) -> bool:
    return word == "X" or bool(_LINK.fullmatch(word)) or word in _PEER_STATUS


def _tables(lines: list[str]) -> list[_Table]:
    tables: list[_Table] = []
    capability = ""
    for line in lines:
        if command := _P2P_COMMAND.search(line):
            capability = command[1]
        # A prompt or a prefix may stand before the first GPU.
        words = list(dropwhile(lambda word: not _GPU.fullmatch(word), _DECORATION.sub(" ", line).split()))
        if not words:
            continue
        if "X" in words or any(map(_is_cell, words[1:2])):
            if tables and tables[-1].rows.setdefault(int(words[0][3:]), words[1:]) != words[1:]:
                raise InputError(f"{words[0]} has two rows that differ. {_SAVE_AGAIN}")
        elif len(words) > 1 and (all(map(_TITLE.fullmatch, words)) or _GPU.fullmatch(words[1]) or "AFFINITY" in words):
            tables.append(_Table(words, capability))
            capability = ""
    return tables


def _pairs(table: _Table) -> dict[tuple[int, int], str]:
    gpus = table.gpus
    if len(set(gpus)) < len(gpus):
        raise InputError(f"a GPU has two columns. {_SAVE_AGAIN}")
    if unmatched := sorted(set(gpus) ^ set(table.rows)):
        lacking = "row" if unmatched[0] in gpus else "column"
        raise InputError(f"the matrix is truncated: GPU{unmatched[0]} has no {lacking}. {_SAVE_AGAIN}")
    of_peers = table.is_peer_status
    pairs = {}
    for gpu in gpus:
        cells = table.rows[gpu]
        if len(cells) < len(gpus):
            raise InputError(f"the matrix is truncated: GPU{gpu} has {len(cells)} of {len(gpus)} links. {_SAVE_AGAIN}")
        for other, cell in zip(gpus, cells, strict=False):
            if other == gpu:
                fits, expected = cell == "X", "X"
            elif of_peers:
                fits, expected = cell in _PEER_STATUS, "a status such as OK or CNS"
            else:
                fits, expected = bool(_LINK.fullmatch(cell)), "a link such as NV18, PIX or SYS"
            if not fits:
                raise InputError(f"GPU{gpu} to GPU{other} is '{cell}', and should be {expected}. {_SAVE_AGAIN}")
            if other != gpu:
                pairs[gpu, other] = "SYS" if cell == "SOC" else cell  # Old drivers' word for it.
    return pairs


def _affinity(cells: list[str], header: str) -> tuple[str | None, int | None]:
    """The CPUs and the NUMA node. Pasting loses empty cells, so the values are told apart by their form."""
    values = [cell for cell in cells if _NUMBER_LIST.fullmatch(cell) or cell == "N/A"]
    columns = sum(title in header for title in ("CPU AFFINITY", "NUMA AFFINITY", "GPU NUMA ID"))
    cpus_left_empty = len(values) < columns and bool(values) and values[0].isdecimal()
    cpus, numa, *_ = [*(["N/A"] if cpus_left_empty else []), *values, "N/A", "N/A"]
    # A GPU may list several nodes, of which the first has the CPUs.
    return (None if cpus == "N/A" else cpus), (None if numa == "N/A" else int(re.split("[-,]", numa)[0]))
