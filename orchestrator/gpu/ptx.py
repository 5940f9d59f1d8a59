"""What a kernel's PTX says about how it must be launched."""

import re
from typing import NamedTuple

_FUNCTION = re.compile(
    r"^(?:\.\w+ +)*\.(entry|func)\s+(?:\.attribute\(.*?\)\)\s*)?(?:\([^)]*\)\s*)?([\w$]+)([^{;]*)\{(.*?)^\}$",
    re.MULTILINE | re.DOTALL,
)
_ZERO_CONSTANT = re.compile(r"^(?:\.\w+ +)*\.const [^=;\n]*?([\w$]+)(?:\[\d*\])?;", re.MULTILINE)
# The driver passes the grid's barrier in these registers, and only to a cooperative launch.
_GRID_BARRIER = re.compile(r"%envreg[12]\b")

_ATOMIC_BEYOND_SHARED = re.compile(r"(?<![\w$.])(?:atom|red)\.(?![\w.:]*shared)")


class KernelTraits(NamedTuple):
    """What a kernel's PTX demands of its launch, and what it uses. A bound that it does not have is empty."""

    syncs_grid: bool
    uses_warpgroups: bool
    most_threads: list[int]  # From __launch_bounds__.
    cluster: list[int]  # From __cluster_dims__.
    zero_constants: list[str]  # The symbols of `__constant__` variables that it reads and that have no initialiser.
    has_atomics: bool  # On global or generic addresses.


def traits_of(ptx: str, symbols: list[str]) -> list[KernelTraits | None]:
    """The traits of each symbol, with those of the functions that it calls. None for one that is no kernel."""
    functions = {name: (kind, head, body) for kind, name, head, body in _FUNCTION.findall(ptx)}
    constants = _ZERO_CONSTANT.findall(ptx)

    def traits(symbol: str) -> KernelTraits | None:
        kind, head, code = functions.get(symbol, ("", "", ""))
        if kind != "entry":
            return None
        others = {name: body for name, (kind, _, body) in functions.items() if kind == "func"}
        while called := [name for name in others if name in code]:
            code += "".join(others.pop(name) for name in called)
        read = [name for name in constants if re.search(rf"(?<![\w$.]){re.escape(name)}(?![\w$])", code)]
        bounds = (_numbers(head, directive) for directive in ("maxntid", "reqnctapercluster"))
        syncs_grid, has_atomics = bool(_GRID_BARRIER.search(code)), bool(_ATOMIC_BEYOND_SHARED.search(code))
        return KernelTraits(syncs_grid, "wgmma." in code, next(bounds), next(bounds), read, has_atomics)

    return list(map(traits, symbols))


def variables_in(ptx: str) -> set[str]:
    """The symbols in global and constant memory."""
    return set(re.findall(r"^(?:\.\w+ +)*\.(?:const|global) [^=;\n]*?([\w$]+)(?:\[\d*\])? ?[=;]", ptx, re.MULTILINE))


def source_lines(ptx: str) -> dict[int, list[tuple[str, int]]]:
    """For each line of the PTX, the file and line that it came from, then those that it was inlined into."""
    files = dict(re.findall(r'\.file\s+(\d+)\s+"(.*?)"', ptx))
    chains: dict[tuple[str, ...], list[tuple[str, int]]] = {}
    lines, current = {}, list[tuple[str, int]]()
    for number, line in enumerate(ptx.split("\n"), start=1):
        if found := re.match(r"\s*\.loc\s+(\d+) (\d+) (\d+)(?:.*inlined_at (\d+) (\d+) (\d+))?", line):
            current = [(files.get(found[1], ""), int(found[2])), *chains.get(found.groups()[3:], [])]
            chains[found.groups()[:3]] = current
        lines[number] = current
    return lines


def _numbers(head: str, directive: str) -> list[int]:
    found = re.search(rf"\.{directive} +([\d, ]+)", head)
    return [int(each) for each in found[1].split(",")] if found else []
