"""One vocabulary for every value and signature: C declarations, annotations and bytecode.

Types are immutable and hashable. `str` gives the text that `parse`, and C, read back.
"""

from pyruntime.types._extents import Extent, Symbol
from pyruntime.types._kinds import (
    AnyType,
    BytesType,
    DeviceType,
    DictType,
    DTensorType,
    DTypeType,
    FuncType,
    ListType,
    NoneType,
    ObjectType,
    PointerType,
    PrimType,
    ShapeType,
    StringType,
    TensorType,
    TupleType,
    Type,
    UnionType,
    union,
)
from pyruntime.types._parse import parse

__all__ = [
    "AnyType",
    "BytesType",
    "DTensorType",
    "DTypeType",
    "DeviceType",
    "DictType",
    "Extent",
    "FuncType",
    "ListType",
    "NoneType",
    "ObjectType",
    "PointerType",
    "PrimType",
    "ShapeType",
    "StringType",
    "Symbol",
    "TensorType",
    "TupleType",
    "Type",
    "UnionType",
    "parse",
    "union",
]
