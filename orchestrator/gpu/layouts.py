"""The types of a kernel's parameters and of variables, as the compiler laid them out. Needs no GPU."""

import io
from functools import lru_cache
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.elf.elffile import ELFFile

from orchestrator.gpu.c_types import POINTER, SCALARS, CType, StructMember
from orchestrator.gpu.compiler import KernelSource, compiled_for_types
from orchestrator.gpu.symbols import kernel_name

_TRANSPARENT = {"DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type"}
_RECORDS = {"DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"}
_FLOATS_IN_STRUCTS = {"__half": "e", "__nv_bfloat16": "E"}
# By DWARF's encoding: bool, float, signed, signed char, unsigned and unsigned char.
_CODES = {2: "?", 4: "efd", 5: "bhiq", 6: "b", 7: "BHIQ", 8: "B"}


@lru_cache(maxsize=64)
def types_in(source: KernelSource) -> dict[str, list[CType]]:
    """For each kernel the types of its parameters, and for each variable its one type."""
    elf: Any = ELFFile(io.BytesIO(compiled_for_types(source)))
    wanted = {f"cachesweep_type_{at}": name for at, name in enumerate(source.names)}
    found = {}
    for unit in elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
        for entry in unit.get_top_DIE().iter_children():
            if entry.tag == "DW_TAG_variable" and (name := wanted.get(_name(entry))):
                pointee = _type_entry(_type_entry(entry))
                if name in source.kernels:
                    found[name] = [_type(_type_entry(each)) for each in _children(pointee, "DW_TAG_formal_parameter")]
                else:
                    found[name] = [_type(pointee)._replace(is_const=_is_const(_type_entry(entry)))]
    return found


def _is_const(pointer: Any) -> bool:
    entry = pointer.get_DIE_from_attribute("DW_AT_type")
    return entry.tag == "DW_TAG_const_type" or (entry.tag in {*_TRANSPARENT, "DW_TAG_array_type"} and _is_const(entry))


def _type(entry: Any) -> CType:
    name, size = _name(entry), _value(entry, "byte_size", 0)
    if entry.tag == "DW_TAG_pointer_type":
        # A struct is not followed, since it may point to itself.
        pointee = _type_entry(entry) if "DW_AT_type" in entry.attributes else None
        return POINTER._replace(element=pointee and _scalar(pointee))
    if scalar := _scalar(entry):
        return scalar
    if entry.tag == "DW_TAG_enumeration_type":
        values = {_enumerator(each): _value(each, "const_value") for each in _children(entry, "DW_TAG_enumerator")}
        return CType(name, size, enumerators=values)
    if entry.tag == "DW_TAG_array_type":
        array = _type(_type_entry(entry))
        for dimension in reversed(_children(entry, "DW_TAG_subrange_type")):
            count = _value(dimension, "count", _value(dimension, "upper_bound", -1) + 1)
            array = CType(f"array of {count}", count * array.size, element=array, length=count)
        return array
    return CType(name, size, members=tuple(_members(entry)) if entry.tag in _RECORDS else ())


def _scalar(entry: Any) -> CType | None:
    if entry.tag in _RECORDS:
        return SCALARS.get(_FLOATS_IN_STRUCTS.get(_name(entry), ""))
    codes = _CODES.get(_value(entry, "encoding"), "")
    return next((SCALARS[code] for code in codes if SCALARS[code].size == _value(entry, "byte_size")), None)


def _members(record: Any) -> list[StructMember]:
    """A struct's members, with those of its bases and of its anonymous structs and unions."""
    members = []
    for entry in _children(record, "DW_TAG_inheritance", "DW_TAG_member"):
        if "DW_AT_external" in entry.attributes or "DW_AT_declaration" in entry.attributes:  # A static member.
            continue
        own, location = _type(_type_entry(entry)), _value(entry, "data_member_location", 0)
        if not isinstance(location, int):
            location = DWARFExprParser(entry.cu.structs).parse_expr(location)[0].args[0]
        start, bits = _value(entry, "data_bit_offset", 8 * location), _value(entry, "bit_size", 8 * own.size)
        if "DW_AT_bit_offset" in entry.attributes:  # It counts from the word's top bit.
            start += 8 * _value(entry, "byte_size", own.size) - _value(entry, "bit_offset") - bits
        # Older compilers make a base a member with a made-up name.
        if (name := _name(entry)) and not name.startswith("__b_"):
            members.append(StructMember(name, start, bits, own))
        else:
            members += [each._replace(start_bit=start + each.start_bit) for each in own.members]
    return members


def _type_entry(entry: Any) -> Any:
    entry = entry.get_DIE_from_attribute("DW_AT_type")
    return _type_entry(entry) if entry.tag in _TRANSPARENT and "DW_AT_type" in entry.attributes else entry


def _children(entry: Any, *tags: str) -> list[Any]:
    return [child for child in entry.iter_children() if child.tag in tags]


def _enumerator(entry: Any) -> str:
    return kernel_name(_name(entry)).rpartition("::")[2]


def _name(entry: Any) -> str:
    return str(_value(entry, "name", b"").decode(errors="replace"))


def _value(entry: Any, attribute: str, default: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return default if found is None else found.value
