"""Finds the memory instructions in nvdisasm's listing of one kernel."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.gpu.opcodes import Access, access_of

Instructions = dict[str, int]  # How often each opcode, with its modifiers, stands in the code.
SassLine = tuple[str, str, str]  # The predicate, the opcode and the operands.

_LINE = re.compile(r"^\s*/\*[0-9a-f]+\*/\s+(?:@(\S+)\s+)?([^\s;]+)([^;\n]*)", re.MULTILINE)
_REGISTER = re.compile(r"\bU?[RP]\d+")
_NEVER = ("!PT", "!UPT")  # The compiler pads with such loads.
_USERS_CONSTANTS = "c[0x3]"  # The other banks hold the arguments, and the compiler's own values.
_ATOMICS = (Access.ATOMIC, Access.REDUCTION, Access.GENERIC_ATOMIC)
# A merged atomic is run by one lane: vote for the active lanes, find the last of them, and compare it with one's own.
_ELECTION = (("FLO", "UFLO"), ("ISETP.EQ",))


def lines_in(listing: str) -> list[SassLine]:
    """The predicate, opcode and operands of each instruction in a listing."""
    return _LINE.findall(listing)


def memory_instructions(lines: Sequence[SassLine]) -> Instructions:
    """Counts the opcodes that reach memory, and the votes that pick one lane to run a warp's atomic."""
    accesses = {opcode: access_of(opcode) for opcode in {opcode for _, opcode, _ in lines}}
    found = Counter(
        opcode
        for predicate, opcode, operands in lines
        if (access := accesses[opcode])
        and access is not Access.MERGING_VOTE
        and predicate not in _NEVER
        and (access is not Access.CONSTANT_LOAD or _USERS_CONSTANTS in operands)
    )
    if any(access in _ATOMICS for access in accesses.values()):
        found.update(lines[place][1] for place in set(_merging_votes(lines, accesses)))
    return dict(sorted(found.items()))


def _merging_votes(lines: Sequence[SassLine], accesses: dict[str, Access | None]) -> Iterator[int]:
    """For each atomic that only an elected lane runs, the index in `lines` of the vote behind it."""
    elections: dict[str, tuple[int, int]] = {}  # By register: the vote that it comes from, and the steps since.
    for place, (predicate, opcode, operands) in enumerate(lines):
        vote, steps = elections.get(predicate, (0, 0))
        if accesses[opcode] in _ATOMICS and steps == len(_ELECTION):
            yield vote
        target, _, rest = (part.strip() for part in operands.partition(","))
        sources = [elections[name] for name in _REGISTER.findall(rest) if name in elections] if elections else []
        elections.pop(target, None)
        if accesses[opcode] is Access.MERGING_VOTE and rest.endswith(" PT"):
            elections[target] = place, 0
        for vote, steps in sources:
            if steps < len(_ELECTION) and opcode.startswith(_ELECTION[steps]):
                elections[target] = vote, steps + 1
