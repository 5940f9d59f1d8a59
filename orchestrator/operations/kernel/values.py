"""Turns a value of the YAML into the bytes of a C++ type."""

import struct
from collections.abc import Collection, Mapping
from typing import NamedTuple

from orchestrator.gpu.c_types import CType, StructMember
from orchestrator.gpu.tensor_maps import TENSOR_MAP_BYTES
from orchestrator.model.errors import suggest
from orchestrator.model.expressions import Evaluator
from orchestrator.operations.kernel.keys import Value


class Reference(NamedTuple):
    """A place in a value for the address of a buffer or a tensor map, or for a tensor map or a texture itself."""

    offset: int
    name: str
    type: CType


class Packed(NamedTuple):
    """A value in which buffers, tensor maps and textures are still their names."""

    data: bytes
    references: tuple[Reference, ...] = ()
    left_zero: tuple[str, ...] = ()  # The members that were given no value.

    def at(self, addresses: Mapping[str, int], descriptors: Mapping[str, bytes]) -> bytes:
        """The value's bytes, with its buffers' addresses, tensor maps and textures filled in."""
        data = self.data
        for offset, name, own in self.references:
            part = struct.pack("P", addresses[name]) if own.code == "P" else descriptors[name]
            data = data[:offset] + part + data[offset + len(part) :]
        return data


class Packer:
    """Packs one point's values, and knows which names are its buffers, tensor maps and textures."""

    def __init__(
        self, evaluator: Evaluator, buffers: Collection[str], tensor_maps: Collection[str], textures: Collection[str]
    ) -> None:
        self._evaluator, self._buffers, self._tensor_maps, self._textures = evaluator, buffers, tensor_maps, textures

    def pack(self, value: Value, own: CType) -> Packed:
        """A value as the type `own`. A ValueError's text completes a sentence that begins with the value's name."""
        if isinstance(value, str) and value in self._textures:
            if own.code == "Q":
                return Packed(bytes(own.size), (Reference(0, value, own),))
            raise ValueError(f"is a texture, but the kernel takes {own.name} there, and not a cudaTextureObject_t")
        if isinstance(value, str) and (value in self._buffers or value in self._tensor_maps):
            is_map = value in self._tensor_maps
            if own.code == "P" or (is_map and own.size == TENSOR_MAP_BYTES):
                return Packed(bytes(own.size), (Reference(0, value, own),))
            raise ValueError(f"is a {'tensor map' if is_map else 'buffer'}, but the kernel takes {own.name} there")
        if own.code == "P":
            if value is None:
                return Packed(bytes(own.size))
            raise ValueError(
                f"is not a buffer or null, but the kernel takes a pointer there. Buffers: {', '.join(self._buffers)}"
            )
        if not own.code and own.enumerators is None:
            return self._aggregate(value, own)
        if value is None or isinstance(value, list | dict):
            raise ValueError(f"is not one number, but the kernel takes {own.name} there")
        if own.enumerators is None:
            return Packed(own.packed(self._evaluator.number(value)))
        if isinstance(number := self._evaluator.value(value), str):
            if (word := number.rpartition("::")[2]) not in own.enumerators:
                raise ValueError(f"is no value of {own.name}. {suggest(word, own.enumerators)}".rstrip(". "))
            number = own.enumerators[word]
        if number != int(number) or not -(256**own.size) // 2 <= number < 256**own.size:
            raise ValueError(f"is {number}, which does not fit the kernel's {own.name}")
        return Packed((int(number) % 256**own.size).to_bytes(own.size, "little"))

    def _aggregate(self, value: Value, own: CType) -> Packed:
        if own.name.startswith("CUtensorMap"):
            raise ValueError("must name one of tensor_maps, since the kernel takes a CUtensorMap there")
        if not own.size:
            raise ValueError(f"is for {own.name}, whose layout the compiler does not give")
        members = _members_of(own)
        given = _matched(value, own, members)
        data, references, left_zero = bytearray(own.size), list[Reference](), list[str]()
        for member, each in given:
            try:
                part = self.pack(each, member.type)
                _put(data, member, part.data)
            except ValueError as error:
                raise ValueError(f"has {member.name}, which {error}") from None
            references += [inner._replace(offset=member.start_bit // 8 + inner.offset) for inner in part.references]
            left_zero += [f"{member.name}{'.' * (not name.startswith('['))}{name}" for name in part.left_zero]
        if own.length:
            left_zero += [f"[{len(given)}] onwards"] * (len(given) < own.length)
        else:
            left_zero += [each.name for each in _in_order(members) if not any(_overlap(each, g) for g, _ in given)]
        return Packed(bytes(data), tuple(references), tuple(left_zero))


def _members_of(own: CType) -> list[StructMember]:
    if own.element:
        bits = 8 * own.element.size
        return [StructMember(f"[{at}]", at * bits, bits, own.element) for at in range(own.length)]
    return list(own.members)


def _matched(value: Value, own: CType, members: list[StructMember]) -> list[tuple[StructMember, Value]]:
    """Pairs values with members as C++'s braces would: by name or in order, and a single value with the first."""
    if isinstance(value, dict):
        by_name = {member.name: member for member in members}
        for name in value.keys() - by_name.keys():
            raise ValueError(f"names {name}, which is no member of {own.name}. {suggest(name, by_name)}".rstrip(". "))
        return [(by_name[name], each) for name, each in value.items()]
    if not isinstance(value, list):
        # The 8-bit floats, and libraries' own halves, would take a number for their bits.
        if len(own.members) == 1 and members[0].type.code in ("B", "H"):
            raise ValueError(f"is for {own.name}, which holds raw bits. Give them as {{{members[0].name}: BITS}}")
        value = [value]
    if len(value) > len(ordered := _in_order(members)):
        raise ValueError(f"has {len(value):,} values, but the kernel's {own.name} takes {len(ordered):,}")
    return list(zip(ordered, value, strict=False))


def _in_order(members: list[StructMember]) -> list[StructMember]:
    """The members that a list of values fills. Of a union, that is only the first."""
    kept: list[StructMember] = []
    for member in members:
        if not kept or member.start_bit >= kept[-1].start_bit + kept[-1].bits:
            kept.append(member)
    return kept


def _overlap(one: StructMember, other: StructMember) -> bool:
    return one.start_bit < other.start_bit + other.bits and other.start_bit < one.start_bit + one.bits


def _put(data: bytearray, member: StructMember, part: bytes) -> None:
    start, shift = divmod(member.start_bit, 8)
    if member.bits == 8 * len(part) and not shift:
        data[start : start + len(part)] = part
        return
    is_signed = member.type.code.islower()
    number = int.from_bytes(part, "little", signed=is_signed)
    if (number + (is_signed << member.bits - 1)) >> member.bits:
        raise ValueError(f"is {number}, which does not fit {member.bits} bits")
    word = (number % 2**member.bits << shift).to_bytes((shift + member.bits + 7) // 8, "little")
    for at, byte in enumerate(word, start):
        data[at] |= byte
