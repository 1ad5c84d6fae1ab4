"""Subtyping, and the nearest common type. A symbol stands for the same extent on both sides."""

from __future__ import annotations

import re
from typing import Any

from pyruntime.types._kinds import (
    AnyType,
    DictType,
    DTensorType,
    Extents,
    FuncType,
    ListType,
    ObjectType,
    PrimType,
    ShapeType,
    TensorType,
    TupleType,
    Type,
    UnionType,
)


def _range(prim: PrimType) -> tuple[str, int]:
    """The family of a number, and the bits of its largest value."""
    family, bits = re.findall(r"([a-z]+)(\d*)", prim.dtype)[0]
    return family, int(bits or 1) - (family == "int")


def _prim_fits(narrow: PrimType, wide: PrimType) -> bool:
    (family, bits), (wide_family, wide_bits) = _range(narrow), _range(wide)
    return bits <= wide_bits and wide_family in (family, "int" if family == "uint" else family)


def _common(a: Any, b: Any, otherwise: Any = None) -> Any:
    return a if a == b else otherwise


def _join_extents(a: Extents | None, b: Extents | None) -> Extents | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(map(_common, a, b))


def _join_tensors(a: TensorType, b: TensorType) -> TensorType:
    kinds = ((device or "").partition(":")[0] or None for device in (a.device, b.device))
    return TensorType(
        _join_extents(a.shape, b.shape),
        _common(a.dtype, b.dtype),
        _common(a.ndim, b.ndim, -1),
        _common(a.device, b.device, _common(*kinds)),
        a.dense and b.dense,
        a.writable and b.writable,
    )


def _parameter(function: FuncType, index: int) -> Type | None:
    params = function.params or ()
    return params[index] if index < len(params) else function.rest


def _takes_all_calls(function: FuncType, other: FuncType) -> bool:
    """Whether every call that is right for `other` is right for `function`."""
    if other.params is None or function.params is None:
        return other.params is None
    if len(function.params) - len(function.defaults) > len(other.params) - len(other.defaults):
        return False
    indices = range(max(len(function.params), len(other.params)) + 1)
    pairs = ((_parameter(other, index), _parameter(function, index)) for index in indices)
    return all(
        given is None or (taken is not None and is_subtype(given, taken)) for given, taken in pairs
    )


def is_subtype(a: Type, b: Type) -> bool:
    if a == b or isinstance(b, AnyType):
        return True
    if isinstance(a, UnionType):
        return all(is_subtype(member, b) for member in a.members)
    match a, b:
        case _, UnionType():
            return any(is_subtype(a, member) for member in b.members)
        case PrimType(), PrimType():
            return _prim_fits(a, b)
        case (ShapeType(), ShapeType()) | (TensorType(), TensorType()):
            return _join_alike(a, b) == b
        case DTensorType(), DTensorType():
            return (a.mesh, a.placement) == (b.mesh, b.placement) and is_subtype(a.tensor, b.tensor)
        case TupleType(), TupleType():
            return len(a.fields) == len(b.fields) and all(map(is_subtype, a.fields, b.fields))
        case TupleType(), ListType():
            return all(is_subtype(field, b.item) for field in a.fields)
        case ListType(), ListType():
            return is_subtype(a.item, b.item)
        case DictType(), DictType():
            return is_subtype(a.key, b.key) and is_subtype(a.value, b.value)
        case ObjectType(), ObjectType():
            return not b.key
        case FuncType(), FuncType():
            return a.pure >= b.pure and is_subtype(a.result, b.result) and _takes_all_calls(a, b)
    return False


def _join_items(*arrays: TupleType | ListType) -> Type:
    items = [t for a in arrays for t in (a.fields if isinstance(a, TupleType) else [a.item])]
    joined = items[0]
    for item in items:
        joined = join(joined, item)
    return ListType(joined)


def _join_functions(a: FuncType, b: FuncType) -> FuncType:
    result, pure = join(a.result, b.result), a.pure and b.pure
    for function, other in ((a, b), (b, a)):
        if _takes_all_calls(other, function):
            return function.replace(result=result, pure=pure)
    return FuncType.opaque(result, pure)


def _join_alike(a: Type, b: Type) -> Type:
    match a, b:
        case PrimType(), PrimType():
            wider = (PrimType(f"int{bits}") for bits in (8, 16, 32, 64))
            return next((w for w in wider if _prim_fits(a, w) and _prim_fits(b, w)), AnyType())
        case ShapeType(), ShapeType():
            return ShapeType(_join_extents(a.values, b.values), _common(a.ndim, b.ndim, -1))
        case TensorType(), TensorType():
            return _join_tensors(a, b)
        case DTensorType(), DTensorType() if (a.mesh, a.placement) == (b.mesh, b.placement):
            return a.replace(tensor=_join_tensors(a.tensor, b.tensor))
        case TupleType(), TupleType() if len(a.fields) == len(b.fields):
            return TupleType(map(join, a.fields, b.fields))
        case TupleType() | ListType(), TupleType() | ListType():
            return _join_items(a, b)
        case DictType(), DictType():
            return DictType(join(a.key, b.key), join(a.value, b.value))
        case ObjectType(), ObjectType():
            return ObjectType()
        case FuncType(), FuncType():
            return _join_functions(a, b)
    return AnyType()


def join(a: Type, b: Type) -> Type:
    if is_subtype(a, b):
        return b
    return a if is_subtype(b, a) else _join_alike(a, b)
