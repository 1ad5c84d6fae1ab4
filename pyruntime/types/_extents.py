"""Extents: ints, symbols, and arithmetic on them. None stands for one that is unknown."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, Union

from pyruntime._binding import lib
from pyruntime.types._fields import as_int
from pyruntime.types._tree import Node, tree_of

Extent: TypeAlias = Union[int, "Symbol", "Arithmetic"]

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}


def _forward(sign: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: combine(sign, self, as_extent(other, "an operand"))


def _backward(sign: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: combine(sign, as_extent(other, "an operand"), self)


class _Symbolic:
    """An extent that has no value yet."""

    __slots__ = ()
    __array_ufunc__ = None  # so that NumPy's integers leave `2 * n` to us
    __add__, __radd__ = _forward("+"), _backward("+")
    __sub__, __rsub__ = _forward("-"), _backward("-")
    __mul__, __rmul__ = _forward("*"), _backward("*")
    __floordiv__, __rfloordiv__ = _forward("//"), _backward("//")
    __mod__, __rmod__ = _forward("%"), _backward("%")

    def _refuse(self, *_: object) -> NoReturn:
        """Python would answer from the name, and a program would silently take one path."""
        raise TypeError(
            f"the extent {self} has no value yet, so it cannot be tested or compared; "
            "a program can use branch()"
        )

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


class Symbol(_Symbolic, str):
    """A named extent. It equals its name, and `+ - * // %` build larger extents from it."""

    __slots__ = ()

    def __new__(cls, name: str) -> Symbol:
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"expected an identifier as a symbol's name, got {name!r}")
        return super().__new__(cls, name)


@dataclass(frozen=True, repr=False)
class Arithmetic(_Symbolic):
    """One operator and its operands. `combine` makes it."""

    sign: str
    left: Extent
    right: Extent

    @property
    def _binds_tightly(self) -> bool:
        return self.sign not in "+-"

    def __repr__(self) -> str:
        left, right = str(self.left), str(self.right)
        if isinstance(self.left, Arithmetic) and self.left._binds_tightly < self._binds_tightly:
            left = f"({left})"
        if isinstance(self.right, Arithmetic) and self.right._binds_tightly <= self._binds_tightly:
            right = f"({right})"
        return f"{left} {self.sign} {right}"


def combine(sign: str, left: Extent | None, right: Extent | None) -> Extent | None:
    """Apply an operator, folding constants and dropping what changes nothing."""
    if left is None or right is None:
        return None
    if right == 0 and sign in ("//", "%"):
        raise ValueError(f"the extent {left} {sign} 0 divides by zero")
    if isinstance(left, int) and isinstance(right, int):
        return _OPERATORS[sign](left, right)
    if (sign, right) in (("+", 0), ("-", 0), ("*", 1), ("//", 1)):
        return left
    return right if (sign, left) in (("+", 0), ("*", 1)) else Arithmetic(sign, left, right)


def extent_from(tree: Any) -> Extent | None:
    node = Node(*tree)
    if node.kind == lib.NODE_OPERATION:
        return combine(node.name, *map(extent_from, node.children))
    if node.kind == lib.NODE_SYMBOL:
        return Symbol(node.name)
    return node.number if node.kind == lib.NODE_NUMBER else None


def as_extent(value: Any, field: str) -> Extent | None:
    """Accept an int, a symbol, an operation, the text of one, or None."""
    if value is None or isinstance(value, Symbol | Arithmetic):
        return value
    if isinstance(value, str):
        try:
            (extent,) = Node(*tree_of(f"Shape[({value},)]")).children
        except ValueError:
            raise ValueError(
                f"{field}: expected an extent such as 'n + 1', got {value!r}"
            ) from None
        return extent_from(extent)
    if (number := as_int(value)) is None:
        raise TypeError(f"{field}: expected an int or a symbol as an extent, got {value!r}")
    return number


def symbols_in(extent: object) -> Iterator[Symbol]:
    if isinstance(extent, Arithmetic):
        yield from symbols_in(extent.left)
        yield from symbols_in(extent.right)
    elif isinstance(extent, Symbol):
        yield extent


def substitute(extent: Extent | None, values: Mapping[str, Extent | None]) -> Extent | None:
    if isinstance(extent, Arithmetic):
        return combine(
            extent.sign, substitute(extent.left, values), substitute(extent.right, values)
        )
    return values.get(extent, extent) if isinstance(extent, Symbol) else extent
