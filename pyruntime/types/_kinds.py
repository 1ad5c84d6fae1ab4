"""The kinds of type: their fields, what makes them valid, and their text."""

from __future__ import annotations

import dataclasses
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pyruntime._binding import ffi, lib, native, new_value, pointer_to, value_in
from pyruntime._values import DataType, Device
from pyruntime.types._extents import Extent, Symbol, as_extent, substitute, symbols_in
from pyruntime.types._tree import compiled

_Self = TypeVar("_Self", bound="Type")
Extents = tuple[Extent | None, ...]
# A parameter's name, as C reads it; or nothing.
_LABEL = re.compile(r"(?![0-9])(\w|[^\0-\x7f])*", re.ASCII)


@dataclass(frozen=True, repr=False)
class Type(ABC):
    """The base of all types."""

    @abstractmethod
    def __str__(self) -> str:
        """The text that `parse` reads."""

    def accepts(self, value: object) -> bool:
        """Whether `value` casts to this type. A symbol stands for any one extent."""
        try:
            held = native.hold(value)
        except (TypeError, ValueError, OverflowError, BufferError, RecursionError):
            return False
        parsed = compiled(str(self))
        return bool(lib.anyrt_try_cast(value_in(held), pointer_to(parsed, "AnyrtType"), ffi.NULL))

    def _cast(self, value: object) -> Any:
        held, parsed = native.hold(value), compiled(str(self))
        return new_value(lib.anyrt_cast, value_in(held), pointer_to(parsed, "AnyrtType"))

    def is_subtype(self, other: Type) -> bool:
        """Whether every value of this type is one of `other`, whatever the symbols stand for."""
        from pyruntime.types._order import is_subtype

        return is_subtype(self, _checked(other, "other"))

    def join(self, other: Type) -> Type:
        """The nearest type of which both are subtypes. It makes no new union."""
        from pyruntime.types._order import join

        return join(self, _checked(other, "other"))

    def replace(self: _Self, **changes: Any) -> _Self:
        """A copy with some fields changed. New extents bring their own rank."""
        if changes.get("shape", changes.get("values")) is not None:
            changes.setdefault("ndim", -1)
        return dataclasses.replace(self, **changes)

    def substitute(self: _Self, values: Mapping[str, Any]) -> _Self:
        """Put extents in the place of symbols. None makes an extent unknown."""
        extents = {name: as_extent(value, name) for name, value in values.items()}

        def rewrite(field: str, value: Any) -> Any:
            if field in ("shape", "values") and value is not None:
                return tuple(substitute(extent, extents) for extent in value)
            if isinstance(value, tuple):
                return tuple(rewrite("", item) for item in value)
            return value.substitute(extents) if isinstance(value, Type) else value

        changes = {field: rewrite(field, value) for field, value in vars(self).items()}
        if isinstance(self, UnionType):  # its members may have become equal
            return union(*changes["members"])  # type: ignore[return-value]
        return self.replace(**changes)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The symbols that it mentions, in order of appearance."""
        found: list[Symbol] = []
        for field, value in vars(self).items():
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Type):
                    found += item.symbols
                elif field in ("shape", "values"):
                    found += symbols_in(item)
        return tuple(dict.fromkeys(found))

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from pyruntime.types._parse import parse

        return parse, (str(self),)

    def _set(self, **fields: object) -> None:
        vars(self).update(fields)

    def _validate(self, fields: str) -> None:
        """Have C read the text, so that every type also meets its limits."""
        try:
            compiled(str(self))
        except ValueError as error:
            raise ValueError(f"{fields}: {error}") from None


def _checked(value: object, field: str) -> Type:
    if not isinstance(value, Type):
        raise TypeError(f"{field}: expected a Type, got {value!r}")
    return value


def _sequence(value: Any, field: str) -> tuple[Any, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(f"{field}: expected a sequence, got {value!r}")
    return tuple(value)


def _all_checked(values: Any, field: str) -> tuple[Type, ...]:
    return tuple(_checked(item, f"{field}[{i}]") for i, item in enumerate(_sequence(values, field)))


def _extents(values: Any, ndim: int, field: str) -> tuple[Extents | None, int]:
    """Check extents against a rank. Extents that are all unknown say no more than the rank."""
    if isinstance(ndim, bool) or not isinstance(ndim, int):
        raise TypeError(f"ndim: expected an int, got {ndim!r}")
    if ndim < -1:
        raise ValueError(f"ndim: expected a rank, or -1 for any, got {ndim}")
    if values is None:
        return (() if ndim == 0 else None), ndim
    extents = tuple(as_extent(value, field) for value in _sequence(values, field))
    if ndim not in (-1, len(extents)):
        raise ValueError(f"ndim: expected {len(extents)}, the length of {field}, got {ndim}")
    return (None if set(extents) == {None} else extents), len(extents)


def _tuple_text(items: Iterable[object], unknown: str = "?") -> str:
    texts = [unknown if item is None else str(item) for item in items]
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def _bracketed(name: str, *parts: object) -> str:
    inside = ", ".join(str(part) for part in parts if part)
    return f"{name}[{inside}]" if inside else name


@dataclass(frozen=True, repr=False)
class AnyType(Type):
    """Every value."""

    def __str__(self) -> str:
        return "Any"


@dataclass(frozen=True, repr=False)
class NoneType(Type):
    """None."""

    def __str__(self) -> str:
        return "None"


@dataclass(frozen=True, repr=False)
class StringType(Type):
    """Text."""

    def __str__(self) -> str:
        return "str"


@dataclass(frozen=True, repr=False)
class BytesType(Type):
    """Bytes."""

    def __str__(self) -> str:
        return "bytes"


@dataclass(frozen=True, repr=False)
class DTypeType(Type):
    """A dtype, as a value."""

    def __str__(self) -> str:
        return "dtype"


@dataclass(frozen=True, repr=False)
class DeviceType(Type):
    """A device, as a value."""

    def __str__(self) -> str:
        return "device"


@dataclass(frozen=True, repr=False)
class PointerType(Type):
    """A raw address."""

    def __str__(self) -> str:
        return "pointer"


def _dtype(value: object) -> DataType:
    try:
        return DataType(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"dtype: {error}") from None


@dataclass(frozen=True, repr=False, init=False)
class PrimType(Type):
    """A bool, an integer of up to 64 bits, a float32 or a float64."""

    dtype: DataType

    def __init__(self, dtype: object) -> None:
        wide = (
            {"int": "int64", "float": "float64"}.get(dtype, dtype)
            if isinstance(dtype, str)
            else dtype
        )
        self._set(dtype=_dtype(wide))
        self._validate("dtype")

    def __str__(self) -> str:
        return {"int64": "int", "float64": "float"}.get(self.dtype, str(self.dtype))


@dataclass(frozen=True, repr=False, init=False)
class ShapeType(Type):
    """A shape. `values` is None if its extents are unknown, and `ndim` -1 if its rank is."""

    values: Extents | None
    ndim: int

    def __init__(self, values: Iterable[Any] | None = None, ndim: int = -1) -> None:
        extents, rank = _extents(values, ndim, "values")
        self._set(values=extents, ndim=rank)
        self._validate("values or ndim")

    def __str__(self) -> str:
        if self.values is not None:
            return _bracketed("Shape", _tuple_text(self.values))
        return _bracketed("Shape", self.ndim >= 0 and f"ndim={self.ndim}")


@dataclass(frozen=True, repr=False, init=False)
class TensorType(Type):
    """A tensor. What is None, or -1 for `ndim`, may be anything.

    `device` is a kind such as "cuda", or one device such as "cuda:1". `dense` and `writable` are
    demands that a parameter makes of its argument.
    """

    shape: Extents | None
    dtype: DataType | None
    ndim: int
    device: str | None
    dense: bool
    writable: bool

    def __init__(
        self,
        shape: Iterable[Any] | None = None,
        dtype: object = None,
        ndim: int = -1,
        device: object = None,
        dense: bool = False,
        writable: bool = False,
    ) -> None:
        extents, rank = _extents(shape, ndim, "shape")
        if any(isinstance(extent, int) and extent < 0 for extent in extents or ()):
            raise ValueError(f"shape: expected extents of 0 or more, got {extents}")
        try:
            place = None if device is None else str(Device(device))
        except (TypeError, ValueError) as error:
            raise type(error)(f"device: {error}") from None
        if place and (":" not in str(device) or place == "cpu:0"):
            place = place.partition(":")[0]
        self._set(shape=extents, dtype=None if dtype is None else _dtype(dtype), ndim=rank)
        self._set(device=place, dense=bool(dense), writable=bool(writable))
        self._validate("shape or ndim")

    def __str__(self) -> str:
        return _bracketed(
            "Tensor",
            self.shape is not None and _tuple_text(self.shape),
            self.dtype,
            self.shape is None and self.ndim >= 0 and f"ndim={self.ndim}",
            self.device and f"device={self.device}",
            self.dense and "dense",
            self.writable and "writable",
        )


def extents_of(ty: Type) -> Extents | None:
    """Those of a tensor or a shape, with None for each unknown one; or None if the rank is."""
    if not isinstance(ty, TensorType | ShapeType) or ty.ndim < 0:
        return None
    return (ty.shape if isinstance(ty, TensorType) else ty.values) or (None,) * ty.ndim


def forget(ty: Type, known: Collection[str]) -> Type:
    """The type as it is seen where only the symbols `known` have values."""
    return ty.substitute({symbol: None for symbol in ty.symbols if symbol not in known})


@dataclass(frozen=True, repr=False, init=False)
class DTensorType(Type):
    """A tensor spread over a mesh of workers, whose extents `mesh` gives.

    For each axis of the mesh, `placement` has the tensor's axis that is split along it, or None
    (or "replicated") if every worker along it gets the whole.
    """

    tensor: TensorType
    mesh: tuple[int, ...]
    placement: tuple[int | None, ...]

    def __init__(self, tensor: TensorType, mesh: Iterable[int], placement: Iterable[Any]) -> None:
        if not isinstance(tensor, TensorType):
            raise TypeError(f"tensor: expected a TensorType, got {tensor!r}")
        sizes = _sequence(mesh, "mesh")
        axes = tuple(None if a == "replicated" else a for a in _sequence(placement, "placement"))
        if not sizes or not all(type(size) is int and size > 0 for size in sizes):
            raise ValueError(f"mesh: expected one or more positive ints, got {sizes}")
        if len(axes) != len(sizes):
            raise ValueError(f"placement: expected one for each axis of mesh {sizes}, got {axes}")
        rank = tensor.ndim if tensor.ndim >= 0 else lib.ANYRT_MAX_RANK
        if not all(axis is None or (type(axis) is int and 0 <= axis < rank) for axis in axes):
            raise ValueError(f"placement: expected axes of {tensor}, or None, got {axes}")
        self._set(tensor=tensor, mesh=sizes, placement=axes)
        self._validate("mesh")

    def __str__(self) -> str:
        placement = _tuple_text(self.placement, "replicated")
        return f"DTensor[{self.tensor}, mesh={_tuple_text(self.mesh)}, placement={placement}]"


@dataclass(frozen=True, repr=False, init=False)
class TupleType(Type):
    """An array of a fixed length, with a type for each item."""

    fields: tuple[Type, ...]

    def __init__(self, fields: Iterable[Type]) -> None:
        self._set(fields=_all_checked(fields, "fields"))
        self._validate("fields")

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.fields))}]"


@dataclass(frozen=True, repr=False)
class ListType(Type):
    """An array of any length."""

    item: Type = AnyType()

    def __post_init__(self) -> None:
        _checked(self.item, "item")
        self._validate("item")

    def __str__(self) -> str:
        return "list" if self.item == AnyType() else f"list[{self.item}]"


@dataclass(frozen=True, repr=False)
class DictType(Type):
    """A map."""

    key: Type = AnyType()
    value: Type = AnyType()

    def __post_init__(self) -> None:
        _checked(self.key, "key")
        _checked(self.value, "value")
        self._validate("key or value")

    def __str__(self) -> str:
        return "dict" if self.key == self.value == AnyType() else f"dict[{self.key}, {self.value}]"


@dataclass(frozen=True, repr=False)
class ObjectType(Type):
    """An instance of the class with this key, or of a descendant. With no key, any object."""

    key: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.key, str) or not f"_{self.key}".replace(".", "_").isidentifier():
            raise ValueError(f"key: expected a dotted name, got {self.key!r}")
        self._validate("key")

    def __str__(self) -> str:
        return _bracketed("Object", self.key)


@dataclass(frozen=True, repr=False, init=False)
class UnionType(Type):
    """A value of any of several types. `union` makes one."""

    members: tuple[Type, ...]

    def __init__(self, members: Iterable[Type]) -> None:
        found = _all_checked(members, "members")
        if len(set(found)) < max(2, len(found)) or any(
            isinstance(member, UnionType | AnyType) for member in found
        ):
            raise ValueError(f"members: expected two or more distinct plain types, got {found}")
        self._set(members=found)
        self._validate("members")

    def __str__(self) -> str:
        texts = (
            f"({m})" if isinstance(m, FuncType) and "->" in str(m) else m for m in self.members
        )
        return " | ".join(map(str, texts))


def union(*members: Type) -> Type:
    """The type of the values of any of `members`."""
    flat: list[Type] = []
    for member in _all_checked(members, "members"):
        flat += member.members if isinstance(member, UnionType) else [member]
    flat = list(dict.fromkeys(flat))
    if AnyType() in flat:
        return AnyType()
    return flat[0] if len(flat) == 1 else UnionType(flat)


def _literal(value: object) -> str:
    if isinstance(value, str):
        escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r", "\0": "\\0"}
        return '"' + "".join(escapes.get(character, character) for character in value) + '"'
    if value is ... or value is None or isinstance(value, int | float):
        return "..." if value is ... else repr(value)
    raise TypeError(f"defaults: expected None, a number, a string or ..., got {value!r}")


def _as_passed(param: Type, default: object) -> object:
    """A default as the parameter gets it, so that types with the same meaning are equal."""
    passed = default if default is None or default is ... else param._cast(default)
    return math.nan if passed != passed else passed  # only this very NaN equals itself in a tuple


@dataclass(frozen=True, repr=False, init=False)
class FuncType(Type):
    """A function. If it is opaque, `params` is None and it may take anything.

    `names` has one for each parameter, "" if it has none. `defaults` are those of the last
    parameters; `...` is one that only the function knows. `rest` is the type of further arguments.
    """

    params: tuple[Type, ...] | None
    result: Type
    pure: bool
    names: tuple[str, ...]
    defaults: tuple[Any, ...]
    rest: Type | None
    rest_name: str

    def __init__(
        self,
        params: Iterable[Type] | None,
        result: Type,
        pure: bool = False,
        names: Iterable[str] = (),
        defaults: Iterable[Any] = (),
        rest: Type | None = None,
        rest_name: str = "",
    ) -> None:
        checked = None if params is None else _all_checked(params, "params")
        count = len(checked or ())
        labels = _sequence(names, "names") or ("",) * count
        if len(labels) != count or not all(isinstance(label, str) for label in labels):
            raise ValueError(f"names: expected one for each of {count} parameters, got {labels}")
        for label in (*labels, rest_name):
            if not _LABEL.fullmatch(label):
                raise ValueError(f"names: expected identifiers, got {label!r}")
        values = _sequence(defaults, "defaults")
        if len(values) > count:
            raise ValueError(f"defaults: expected at most {count}, got {len(values)}")
        if rest is not None and checked is None:
            raise ValueError("rest: an opaque function has no known parameters")
        self._set(params=checked, result=_checked(result, "result"), pure=bool(pure), names=labels)
        self._set(defaults=values, rest=rest if rest is None else _checked(rest, "rest"))
        self._set(rest_name=rest_name if rest else "")
        self._validate("params, names or defaults")
        self._set(defaults=tuple(map(_as_passed, (checked or ())[count - len(values) :], values)))

    @classmethod
    def opaque(cls, result: Type = AnyType(), pure: bool = False) -> FuncType:
        """A function whose parameters are unknown."""
        return cls(None, result, pure)

    @property
    def is_opaque(self) -> bool:
        """Whether the parameters are unknown."""
        return self.params is None

    def _signature_text(self) -> str:
        if self.params is None:
            return f"(...) -> {self.result}"
        parts = [f"{n}: {p}" if n else str(p) for n, p in zip(self.names, self.params, strict=True)]
        for index, default in enumerate(self.defaults, len(parts) - len(self.defaults)):
            parts[index] += f" = {_literal(default)}"
        if self.rest is not None:
            parts.append(f"*{self.rest_name}: {self.rest}" if self.rest_name else f"*{self.rest}")
        return f"({', '.join(parts)}) -> {self.result}"

    def __str__(self) -> str:
        text = ("pure " if self.pure else "") + self._signature_text()
        return "Function" if text == "(...) -> Any" else text
