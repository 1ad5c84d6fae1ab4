"""What the passes work on: blocks of statements, whose operands are typed atoms."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pyruntime import types
from pyruntime._function import Function
from pyruntime._tensor import Tensor
from pyruntime._values import Array, DataType, Device, Shape
from pyruntime.types._tensors import extents_of

INT = types.PrimType("int")


@dataclass(frozen=True, eq=False)
class Atom:
    """An operand. Reading one has no effect."""

    ty: types.Type


class Var(Atom):
    """A parameter, or a statement's result."""


# The running VM, which some builtins take.
VM = Var(types.PointerType())


@dataclass(frozen=True, eq=False)
class Const(Atom):
    value: Any


@dataclass(frozen=True, eq=False)
class Symbolic(Atom):
    """An int, or for a tuple of extents a shape, that depends on symbols."""

    value: types.Extent | tuple[types.Extent, ...]


@dataclass(frozen=True, eq=False)
class Global(Atom):
    """A function that is known by name: an import, or with `own` one of the program's."""

    ty: types.FuncType
    name: str
    own: bool = False
    # What folding may run in its place.
    function: Function | None = None
    # Whether `function`, on the CPU, gives the elements that the callee gives on any device.
    portable: bool = False


@dataclass(frozen=True)
class Operation:
    """One of the builder's operations, named as in `_infer.OPERATIONS`. Legalizing removes it."""

    target: Var
    name: str
    args: tuple[Atom, ...]
    where: str = ""


@dataclass(frozen=True)
class Call:
    target: Var
    callee: Atom
    args: tuple[Atom, ...]


@dataclass(frozen=True)
class Kernel:
    """Allocates `outputs`, and calls `callee(*inputs, *outputs, *scalars)`. Lowering removes it."""

    outputs: tuple[Var, ...]
    callee: Atom
    inputs: tuple[Atom, ...]
    scalars: tuple[Atom, ...]


@dataclass(frozen=True)
class Cast:
    """Checks that `value` has the type of `target`, and gives the symbols `binds` their values.

    Lowering removes it.
    """

    target: Var
    value: Atom
    binds: frozenset[str]
    where: str = ""


@dataclass(frozen=True)
class Branch:
    target: Var
    condition: Atom
    then: Block
    otherwise: Block


Statement = Operation | Call | Kernel | Cast | Branch


@dataclass(frozen=True)
class Block:
    statements: tuple[Statement, ...]
    result: Atom

    def walk(self) -> Iterator[Statement]:
        """All statements, with those in branches."""
        for statement in self.statements:
            yield statement
            if isinstance(statement, Branch):
                yield from statement.then.walk()
                yield from statement.otherwise.walk()


@dataclass(frozen=True)
class Definition:
    """A function of the program."""

    name: str
    params: Mapping[str, Var]
    body: Block


def type_of_constant(value: object) -> types.Type | None:
    """The type of a value that an executable can hold, or None for any other."""
    if isinstance(value, Tensor):
        return types.TensorType(value.shape, value.dtype)
    if isinstance(value, Shape):
        return types.ShapeType(value)
    if isinstance(value, Array | tuple):
        fields = [field for item in value if (field := type_of_constant(item))]
        return types.TupleType(fields) if len(fields) == len(value) else None
    return _SCALARS.get(type(value))


_SCALARS: dict[type, types.Type] = {
    type(None): types.NoneType(),
    bool: types.PrimType("bool"),
    int: INT,
    float: types.PrimType("float"),
    str: types.StringType(),
    DataType: types.DTypeType(),
    Device: types.DeviceType(),
}


def const(value: object) -> Const:
    ty = type_of_constant(value)
    if ty is None:
        raise TypeError(
            "expected None, a number, a string, a dtype, a device, a shape, a tensor or a tuple of "
            f"those as a constant, got {type(value).__name__}"
        )
    return Const(ty, value)


def scalar(extent: types.Extent) -> Atom:
    return const(extent) if isinstance(extent, int) else Symbolic(INT, extent)


def shape(extents: tuple[Any, ...]) -> Atom:
    ty = types.ShapeType(extents)
    return Symbolic(ty, extents) if ty.symbols else const(Shape(extents))


def known_extents(ty: types.Type) -> tuple[types.Extent, ...] | None:
    """Those of a tensor or a shape, if each is known, be it by symbols."""
    extents = extents_of(ty)
    known = tuple(extent for extent in extents or () if extent is not None)
    return known if known == extents else None


Rule = Callable[[Any, dict[Atom, Atom]], list[Statement]]


def rewrite(block: Block, rule: Rule, replaced: dict[Atom, Atom]) -> Block:
    """Put `rule(statement, replaced)` in the place of each statement, in order.

    A rule drops a variable by entering its substitute in `replaced`, which later statements then
    have as their operand. It rewrites the arms of a branch itself.
    """

    def update(field: Any) -> Any:
        if isinstance(field, tuple):
            return tuple(map(update, field))
        return replaced.get(field, field) if isinstance(field, Atom) else field

    statements: list[Statement] = []
    for statement in block.statements:
        fields = {name: update(field) for name, field in vars(statement).items()}
        statements += rule(dataclasses.replace(statement, **fields), replaced)
    return Block(tuple(statements), update(block.result))


def rewrite_arms(branch: Branch, rule: Rule, replaced: dict[Atom, Atom]) -> Branch:
    then, otherwise = (rewrite(arm, rule, replaced) for arm in (branch.then, branch.otherwise))
    return Branch(branch.target, branch.condition, then, otherwise)
