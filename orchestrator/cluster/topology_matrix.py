"""A saved `nvidia-smi topo -m`."""

import re
from dataclasses import dataclass
from pathlib import Path

from orchestrator.explain.readers.files import decode, read_bytes
from orchestrator.model.errors import InputError

_GPU = re.compile(r"GPU(\d{1,4})")
_LINK = re.compile(r"NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C")
_PEER_STATUS = {"OK", "CNS", "GNS", "TNS", "NS", "U", "DR"}
_NUMBER_LIST = re.compile(r"\d{1,6}(?:-\d{1,6})?(?:,\d{1,6}(?:-\d{1,6})?)*")
# What Markdown, a quoted mail or a spreadsheet puts around cells. A comma between digits is a CPU list's.
_DECORATION = re.compile(r'[|;">*`]|(?<!\d),|,(?!\d)')
_SAVE_AGAIN = "Save it again with: nvidia-smi topo -m > FILE"


@dataclass(frozen=True)
class Matrix:
    links: dict[tuple[int, int], str]  # Ordered pairs of GPUs, with no diagonal.
    numa: dict[int, int | None]
    cpus: dict[int, str | None]


def read_topology(path: Path) -> Matrix:
    data = read_bytes(path)
    try:
        return _parse(decode(data))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _parse(text: str) -> Matrix:
    lines = [_DECORATION.sub("\t", line) for line in re.sub(r"GPU (?=\d)", "GPU", text.upper()).splitlines()]
    header = next((line for line in lines if _is_header(line.split())), None)
    if header is None:
        raise InputError(f"no line of column titles (GPU0 GPU1 ...), so not a whole matrix. {_SAVE_AGAIN}")
    gpus = [int(match[1]) for word in header.split() if (match := _GPU.fullmatch(word))]
    rows = _gpu_rows(lines[lines.index(header) + 1 :])
    if len(set(gpus)) < len(gpus):
        raise InputError(f"a GPU has two columns. {_SAVE_AGAIN}")
    if unmatched := sorted(set(gpus) ^ set(rows)):
        lacking = "row" if unmatched[0] in gpus else "column"
        raise InputError(f"the matrix is truncated: GPU{unmatched[0]} has no {lacking}. {_SAVE_AGAIN}")
    links = {pair: link for gpu in gpus for pair, link in _links(gpu, gpus, rows[gpu]).items()}
    for (one, other), link in links.items():
        if links[other, one] != link:
            raise InputError(
                f"the matrix is asymmetric: GPU{one} to GPU{other} is {link}, "
                f"but GPU{other} to GPU{one} is {links[other, one]}. {_SAVE_AGAIN}"
            )
    affinity = {gpu: _affinity(rows[gpu], " ".join(header.split())) for gpu in gpus}
    return Matrix(links, {gpu: affinity[gpu][1] for gpu in gpus}, {gpu: affinity[gpu][0] for gpu in gpus})


def _is_link(word: str) -> bool:
    return word == "X" or bool(_LINK.fullmatch(word))


def _is_header(words: list[str]) -> bool:
    starts_with_gpu = bool(words and _GPU.fullmatch(words[0]))
    return starts_with_gpu and not any(_is_link(word) or word in _PEER_STATUS for word in words)


def _gpu_rows(lines: list[str]) -> dict[int, list[str]]:
    rows: dict[int, list[str]] = {}
    for words in map(str.split, lines):
        if rows and len(words) > 1 and _is_header(words) and (_GPU.fullmatch(words[1]) or "AFFINITY" in words):
            break  # Another matrix follows, often that of `topo -p2p`.
        match = _GPU.fullmatch(words[0]) if words else None
        if match and rows.setdefault(int(match[1]), words[1:]) != words[1:]:
            raise InputError(f"{words[0]} has two rows that differ. {_SAVE_AGAIN}")
    return rows


def _links(gpu: int, gpus: list[int], cells: list[str]) -> dict[tuple[int, int], str]:
    if len(cells) < len(gpus):
        raise InputError(f"the matrix is truncated: GPU{gpu} has {len(cells)} of {len(gpus)} links. {_SAVE_AGAIN}")
    links = {}
    for other, cell in zip(gpus, cells, strict=False):
        if cell in _PEER_STATUS:
            raise InputError(f"this is the output of `topo -p2p`, which names no links. {_SAVE_AGAIN}")
        if not _is_link(cell) or (cell == "X") != (other == gpu):
            expected = "X" if other == gpu else "a link such as NV18, PIX or SYS"
            raise InputError(f"GPU{gpu} to GPU{other} is '{cell}', and should be {expected}. {_SAVE_AGAIN}")
        if other != gpu:
            links[gpu, other] = "SYS" if cell == "SOC" else cell  # Old drivers' word for it.
    return links


def _affinity(cells: list[str], header: str) -> tuple[str | None, int | None]:
    """The CPUs and the NUMA node. Pasting loses empty cells, so the values are told apart by their form."""
    values = [cell for cell in cells if _NUMBER_LIST.fullmatch(cell) or cell == "N/A"]
    columns = sum(title in header for title in ("CPU AFFINITY", "NUMA AFFINITY", "GPU NUMA ID"))
    cpus_left_empty = len(values) < columns and bool(values) and values[0].isdecimal()
    cpus, numa, *_ = [*(["N/A"] if cpus_left_empty else []), *values, "N/A", "N/A"]
    # A GPU may list several nodes, of which the first has the CPUs.
    return (None if cpus == "N/A" else cpus), (None if numa == "N/A" else int(re.split("[-,]", numa)[0]))
