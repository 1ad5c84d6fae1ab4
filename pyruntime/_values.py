"""Shapes, dtypes, devices and containers."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, SupportsIndex

from pyruntime._binding import (
    address_of,
    adopt,
    c_string,
    ffi,
    imported,
    lib,
    native,
    new_handle,
    pointer_to,
    value_in,
)

if TYPE_CHECKING:
    import numpy as np


@cache
def _parse_name(type_name: str, text: str) -> tuple[int, str]:
    """The bits and the usual spelling of a dtype or a device."""
    parsed = new_handle("AnyrtType", lib.anyrt_type_parse, c_string(type_name))
    value, out = native.hold(text), ffi.new("AnyrtAny *")
    if not lib.anyrt_try_cast(value_in(value), pointer_to(parsed, "AnyrtType"), out):
        example = "'float32'" if type_name == "dtype" else "'cpu' or 'cuda:0'"
        raise ValueError(f"expected a {type_name} such as {example}, got {text!r}")
    return getattr(out, "as").i, name_of(type_name, getattr(getattr(out, "as"), type_name))


def name_of(type_name: str, struct: Any) -> str:
    """Spell a `DLDataType` or a `DLDevice`."""
    name = (lib.anyrt_dtype_name if type_name == "dtype" else lib.anyrt_device_name)(struct)
    return str(ffi.string(name.text), "ascii")


class DataType(str):
    """An element type, such as "float32". It is made from its name or NumPy's or torch's dtype."""

    __slots__ = ()

    def __new__(cls, dtype: object) -> DataType:
        if isinstance(dtype, imported("torch", "dtype")):
            dtype = str(dtype).removeprefix("torch.")
        elif not isinstance(dtype, str):
            import numpy as np

            if not isinstance(dtype, np.dtype | type):
                raise TypeError(f"expected a dtype, got {dtype!r}")
            dtype = np.dtype(dtype).name
        return super().__new__(cls, _parse_name("dtype", str(dtype))[1])

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        try:
            return str.__eq__(self, DataType(other))
        except (TypeError, ValueError):
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def _bits(self) -> int:
        return _parse_name("dtype", str(self))[0]


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's dtype for one of ours. What NumPy itself lacks comes from ml_dtypes."""
    import numpy as np

    # NumPy's float128 is the processor's long double, which need not be DLPack's.
    if np.sctypeDict.get(name) not in (None, np.void, np.longdouble, np.clongdouble):
        return np.dtype(str(name))
    try:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))  # type: ignore[no-any-return]
    except (ImportError, AttributeError) as error:
        raise TypeError(f"NumPy has no {name}, and no ml_dtypes provides it") from error


class Device(str):
    """Where a tensor lives, such as "cpu:0" or "cuda:1". Without an index, it is the first."""

    __slots__ = ()

    def __new__(cls, device: object) -> Device:
        if not isinstance(device, (str, imported("torch", "device"))):
            raise TypeError(f"expected a device such as 'cpu' or 'cuda:0', got {device!r}")
        return super().__new__(cls, _parse_name("device", str(device))[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str(self) in (str(other), f"{other}:0")

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def _bits(self) -> int:
        return _parse_name("device", str(self))[0]

    @property
    def _pair(self) -> tuple[int, int]:
        """DLPack's device type and id."""
        return self._bits & 0xFFFFFFFF, self._bits >> 32


class Shape(tuple[int, ...]):
    """The extents of a tensor: a tuple of ints that native code sees as a shape."""

    __slots__ = ()

    def __new__(cls, extents: Iterable[SupportsIndex] = ()) -> Shape:
        values = [operator.index(extent) for extent in extents]
        for value in values:
            if not -(2**63) <= value < 2**63:
                raise OverflowError(f"expected an extent that fits in 64 bits, got {value}")
        return super().__new__(cls, values)

    def __repr__(self) -> str:
        return f"Shape({list(self)})"


class Array(native.Array, Sequence[Any]):
    """An array or tuple from native code. It equals a list or tuple of the same items."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Array | list | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return f"Array({list(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return converted, (tuple(self),)


class Map(native.Handle, Mapping[Any, Any]):
    """A map from native code, in insertion order. Unlike in a dict, 1, 1.0 and True differ."""

    __slots__ = ()

    def __new__(cls, items: Any = ()) -> Map:
        return adopt(cls, native.hold(items if isinstance(items, Map) else dict(items)))

    def _pairs(self) -> list[tuple[Any, Any]]:
        pairs, pair = [], ffi.NULL
        while pair := lib.anyrt_map_next(pointer_to(self, "AnyrtMap"), pair):
            pairs.append((native.read(address_of(pair)), native.read(address_of(pair + 1))))
        return pairs

    def __len__(self) -> int:
        return int(lib.anyrt_map_size(pointer_to(self, "AnyrtMap")))

    def __iter__(self) -> Iterator[Any]:
        return map(operator.itemgetter(0), self._pairs())

    def __getitem__(self, key: object) -> Any:
        held = native.hold(key)
        if found := lib.anyrt_map_find(pointer_to(self, "AnyrtMap"), value_in(held)):
            return native.read(address_of(found))
        # Natively these match by address, and converting `key` has made a new one.
        if held._type > lib.ANYRT_BYTES:
            for other, value in self._pairs():
                if other is key or other == key:
                    return value
        raise KeyError(key)

    def __repr__(self) -> str:
        return "Map({" + ", ".join(f"{key!r}: {value!r}" for key, value in self._pairs()) + "})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_from, ([item for pair in self._pairs() for item in pair],)


def _map_from(flat: list[Any]) -> Map:
    items = native.hold(flat)
    values = pointer_to(items, "AnyrtArray").values
    return adopt(Map, new_handle("AnyrtMap", lib.anyrt_map_new, values, len(flat) // 2))


def converted(value: object) -> Any:
    """What `value` becomes on a trip through native code."""
    held = native.hold(value)
    return native.read(held._address)
