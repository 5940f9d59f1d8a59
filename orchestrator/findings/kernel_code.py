"""A kernel's memory instructions, as findings look at them."""

from typing import NamedTuple

from orchestrator.analysis.selection import grouped
from orchestrator.gpu.opcodes import Access, access_of
from orchestrator.model.outcome import LaunchedKernel
from orchestrator.model.rows import Row


class KernelCode:
    """A kernel's memory instructions, by kind of access. It has none where its code is unknown."""

    def __init__(self, kernel: LaunchedKernel) -> None:
        self.name, self.instructions = kernel.name, kernel.instructions
        self.identity = (self.name, *sorted(self.instructions.items()))
        found = grouped(self.instructions, access_of)
        self.by_access = {
            access: {opcode: self.instructions[opcode] for opcode in found[access]}
            for access in Access
            if access in found
        }

    def opcodes(self, *accesses: Access) -> list[str]:
        """Its opcodes of these kinds, with their modifiers, such as `LDG.E.128`."""
        return [opcode for access in accesses for opcode in self.by_access.get(access, ())]

    def mnemonics(self, *accesses: Access) -> list[str]:
        """Its opcodes of these kinds, without their modifiers."""
        return list(dict.fromkeys(opcode.partition(".")[0] for opcode in self.opcodes(*accesses)))


class RowCode(NamedTuple):
    """A row, with every kernel whose time and counters it holds."""

    row: Row
    kernels: tuple[KernelCode, ...]

    def having(self, *accesses: Access) -> KernelCode | None:
        """The first of its kernels that has any of these kinds of access."""
        return next((each for each in self.kernels if not each.by_access.keys().isdisjoint(accesses)), None)
