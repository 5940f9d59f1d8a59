"""The SASS opcodes that reach memory, from Volta to Blackwell."""

from enum import Enum

from orchestrator.model.plurals import counted


class Access(Enum):
    """What an instruction does. Each value is its name in a sentence, then any irregular plural."""

    LOAD = "global load"
    STORE = "global store"
    ASYNC_COPY = "asynchronous copy to shared memory|asynchronous copies to shared memory"
    TMA_LOAD = "TMA load"
    TMA_STORE = "TMA store"
    TMA_REDUCTION = "TMA reduction"
    ATOMIC = "atomic"
    REDUCTION = "reduction"
    MULTICAST_LOAD = "multicast load"
    GENERIC_LOAD = "generic load"
    GENERIC_STORE = "generic store"
    GENERIC_ATOMIC = "generic atomic"
    TEXTURE = "texture fetch|texture fetches"
    SURFACE_LOAD = "surface load"
    SURFACE_STORE = "surface store"
    SURFACE_ATOMIC = "surface atomic"
    PREFETCH = "prefetch|prefetches"
    LOCAL_LOAD = "local load"
    LOCAL_STORE = "local store"
    CONSTANT_LOAD = "constant load"
    SHARED_LOAD = "shared load"
    SHARED_STORE = "shared store"
    SHARED_ATOMIC = "shared atomic"
    SHARED_COPY = "copy between blocks' shared memory|copies between blocks' shared memory"
    TENSOR_MEMORY = "tensor memory access|tensor memory accesses"
    MERGING_VOTE = "vote that merges a warp's atomics|votes that merge a warp's atomics"

    def counted(self, count: int) -> str:
        """A count with this access's name, such as `2 global loads`."""
        return counted(count, *self.value.split("|"))


_OPCODES = {
    Access.LOAD: "LDG",
    Access.STORE: "STG",
    Access.ASYNC_COPY: "LDGSTS",
    Access.TMA_LOAD: "UTMALDG UBLKCP.S.G",
    Access.TMA_STORE: "UTMASTG UBLKCP.G.S",
    Access.TMA_REDUCTION: "UTMAREDG UBLKRED.G.S",
    Access.ATOMIC: "ATOMG",
    Access.REDUCTION: "RED REDG",
    Access.MULTICAST_LOAD: "LDGMC",
    Access.GENERIC_LOAD: "LD",
    Access.GENERIC_STORE: "ST",
    Access.GENERIC_ATOMIC: "ATOM",
    Access.TEXTURE: "TEX TLD TLD4 TXD",
    Access.SURFACE_LOAD: "SULD",
    Access.SURFACE_STORE: "SUST",
    Access.SURFACE_ATOMIC: "SUATOM SURED",
    Access.PREFETCH: "UTMAPF UBLKPF CCTL.E.PF1 CCTL.E.PF2",
    Access.LOCAL_LOAD: "LDL",
    Access.LOCAL_STORE: "STL",
    Access.CONSTANT_LOAD: "LDC ULDC LDCU",
    Access.SHARED_LOAD: "LDS LDSM",
    Access.SHARED_STORE: "STS STSM STAS",
    Access.SHARED_ATOMIC: "ATOMS REDAS",
    Access.SHARED_COPY: "UBLKCP.S.S UBLKRED.S.S",
    Access.TENSOR_MEMORY: "LDTM STTM UTCCP",
    Access.MERGING_VOTE: "VOTE VOTEU",
}
ACCESSES = {start: access for access, starts in _OPCODES.items() for start in starts.split()}
_BITS = {"U8": 8, "S8": 8, "U16": 16, "S16": 16, "64": 64, "128": 128, "256": 256}


def access_of(opcode: str) -> Access | None:
    """What an opcode with its modifiers, such as LDG.E.128.CONSTANT, does to memory. None if nothing."""
    parts = opcode.split(".")
    return ACCESSES.get(parts[0]) or ACCESSES.get(".".join(parts[:3]))


def bits_of(opcode: str) -> int:
    """How many bits one thread moves with a plain load or store."""
    return next((_BITS[part] for part in opcode.split(".") if part in _BITS), 32)
