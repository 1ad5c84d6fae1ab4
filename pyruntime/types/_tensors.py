"""The types that have extents: shapes, tensors, and tensors spread over a mesh."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pyruntime._binding import lib
from pyruntime._values import DataType, Device
from pyruntime.types._base import Type
from pyruntime.types._extents import Extent, as_extent
from pyruntime.types._fields import as_flag, as_int, as_sequence, naming

Extents = tuple[Extent | None, ...]


def _read_extents(values: object, ndim: object, field: str) -> tuple[Extents | None, int]:
    """Check extents against a rank. Extents that are all unknown say no more than the rank."""
    rank = as_int(ndim)
    if rank is None:
        raise TypeError(f"ndim: expected an int, got {ndim!r}")
    if not -1 <= rank <= lib.ANYRT_MAX_RANK:
        raise ValueError(f"ndim: expected 0 to {lib.ANYRT_MAX_RANK}, or -1 for any, got {rank}")
    if values is None:
        return (() if rank == 0 else None), rank
    extents = tuple(as_extent(value, field) for value in as_sequence(values, field))
    if len(extents) > lib.ANYRT_MAX_RANK:
        raise ValueError(f"{field}: expected at most {lib.ANYRT_MAX_RANK} axes, got {len(extents)}")
    if rank not in (-1, len(extents)):
        raise ValueError(f"ndim: expected {len(extents)}, the length of {field}, got {rank}")
    return (None if set(extents) == {None} else extents), len(extents)


def _read_device(device: object) -> str:
    """A name with no index stays a kind. There is only one CPU."""
    name = str(Device(device))
    return name.partition(":")[0] if ":" not in str(device) or name == "cpu:0" else name


def _tuple_text(items: Iterable[object], unknown: str = "?") -> str:
    texts = [unknown if item is None else str(item) for item in items]
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def _bracketed(name: str, *parts: object) -> str:
    inside = ", ".join(str(part) for part in parts if part)
    return f"{name}[{inside}]" if inside else name


def _common(a: Any, b: Any, otherwise: Any = None) -> Any:
    return a if a == b else otherwise


def _common_extents(a: Extents | None, b: Extents | None) -> Extents | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(map(_common, a, b))


@dataclass(frozen=True, repr=False, init=False)
class ShapeType(Type):
    """A shape. `values` is None if its extents are unknown, and `ndim` -1 if its rank is."""

    values: Extents | None
    ndim: int

    def __init__(self, values: Iterable[Any] | None = None, ndim: int = -1) -> None:
        extents, rank = _read_extents(values, ndim, "values")
        self._set(values=extents, ndim=rank)
        self._validate("values")

    def __str__(self) -> str:
        if self.values is not None:
            return _bracketed("Shape", _tuple_text(self.values))
        return _bracketed("Shape", self.ndim >= 0 and f"ndim={self.ndim}")

    def _implied_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        return {} if changes.get("values") is None else {"ndim": -1}

    def _is_within(self, other: Type) -> bool:
        return self._join(other) == other

    def _join(self, other: Type) -> Type | None:
        if not isinstance(other, ShapeType):
            return None
        values = _common_extents(self.values, other.values)
        return ShapeType(values, _common(self.ndim, other.ndim, -1))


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
        *,
        dense: bool = False,
        writable: bool = False,
    ) -> None:
        extents, rank = _read_extents(shape, ndim, "shape")
        if any(isinstance(extent, int) and extent < 0 for extent in extents or ()):
            raise ValueError(f"shape: expected extents of 0 or more, got {extents}")
        with naming("dtype"):
            self._set(shape=extents, dtype=None if dtype is None else DataType(dtype), ndim=rank)
        with naming("device"):
            self._set(device=None if device is None else _read_device(device))
        self._set(dense=as_flag(dense, "dense"), writable=as_flag(writable, "writable"))
        self._validate("shape")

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

    def _implied_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        return {} if changes.get("shape") is None else {"ndim": -1}

    def _is_within(self, other: Type) -> bool:
        return self._join(other) == other

    def _join(self, other: Type) -> Type | None:
        if not isinstance(other, TensorType):
            return None
        kinds = ((ty.device or "").partition(":")[0] or None for ty in (self, other))
        return TensorType(
            _common_extents(self.shape, other.shape),
            _common(self.dtype, other.dtype),
            _common(self.ndim, other.ndim, -1),
            _common(self.device, other.device, _common(*kinds)),
            dense=self.dense and other.dense,
            writable=self.writable and other.writable,
        )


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
        sizes = as_sequence(mesh, "mesh")
        axes = tuple(None if a == "replicated" else a for a in as_sequence(placement, "placement"))
        if not sizes or not all((as_int(size) or 0) > 0 for size in sizes):
            raise ValueError(f"mesh: expected one or more positive ints, got {sizes}")
        if len(axes) != len(sizes):
            raise ValueError(f"placement: expected one for each axis of mesh {sizes}, got {axes}")
        rank = tensor.ndim if tensor.ndim >= 0 else lib.ANYRT_MAX_RANK
        if not all(axis is None or as_int(axis) in range(rank) for axis in axes):
            raise ValueError(f"placement: expected axes of {tensor}, or None, got {axes}")
        self._set(tensor=tensor, mesh=tuple(map(as_int, sizes)), placement=tuple(map(as_int, axes)))
        self._validate("mesh")

    def __str__(self) -> str:
        placement = _tuple_text(self.placement, "replicated")
        return f"DTensor[{self.tensor}, mesh={_tuple_text(self.mesh)}, placement={placement}]"

    def _is_within(self, other: Type) -> bool:
        return self._join(other) == other

    def _join(self, other: Type) -> Type | None:
        if not isinstance(other, DTensorType):
            return None
        alike = (self.mesh, self.placement) == (other.mesh, other.placement)
        return self.replace(tensor=self.tensor.join(other.tensor)) if alike else None


def extents_of(ty: Type) -> Extents | None:
    """Those of a tensor or a shape, with None for each unknown one; or None if the rank is."""
    if not isinstance(ty, TensorType | ShapeType) or ty.ndim < 0:
        return None
    return (ty.shape if isinstance(ty, TensorType) else ty.values) or (None,) * ty.ndim
