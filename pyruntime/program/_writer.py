"""Writing calls of builtins, and keeping symbols in the shape heap that those read."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from pyruntime import types
from pyruntime._bytecode import MAKE_CONSTANT, MAKE_LOAD, MATCH_STORE
from pyruntime._values import Array, Device, Shape
from pyruntime.program import _ir as ir
from pyruntime.program._imports import builtin
from pyruntime.types._extents import Arithmetic


class Writer:
    """Collects the lowered statements of one function."""

    def __init__(self) -> None:
        self.statements: list[ir.Statement] = []
        # It stays None in a function with no symbols.
        self.heap = ir.Var(types.AnyType())
        self.slots: dict[types.Extent, int] = {}
        self._builtin_named = functools.cache(builtin)  # reading a function's type is slow

    def builtin(self, name: str, *args: object, target: ir.Var | None = None) -> ir.Var:
        """Call a builtin, named as for `_imports.builtin`, on atoms and Python values."""
        atoms = [arg if isinstance(arg, ir.Atom) else ir.const(arg) for arg in args]
        return self.call(target or ir.Var(types.AnyType()), self._builtin_named(name), atoms)

    def call(self, target: ir.Var, callee: ir.Atom, args: Iterable[ir.Atom]) -> ir.Var:
        if not isinstance(callee, ir.Global):
            return self.builtin("invoke_closure", ir.VM, callee, *args, target=target)
        operands = tuple(map(self.operand, args))
        self.statements.append(ir.Call(target, callee, operands))
        return target

    def operand(self, atom: ir.Atom) -> ir.Atom:
        """Compute an atom that no instruction can hold."""
        match atom:
            case ir.Symbolic(value=tuple(extents)):
                pairs = [number for extent in extents for number in self._make_pair(extent)]
                return self.builtin("make_shape", self.heap, len(extents), *pairs)
            case ir.Symbolic(value=Arithmetic(sign, left, right)):
                return self.builtin("anyrt.compute_extent", sign, ir.scalar(left), ir.scalar(right))
            case ir.Symbolic(value=types.Symbol() as symbol):
                return self.builtin("make_prim_value", self.heap, MAKE_LOAD, self.slot(symbol))
            case ir.Const(value=bool(truth)):
                return self.builtin("read_if_cond", int(truth))
            case ir.Const(value=Device() as device):
                return self.builtin("anyrt.cast", str(device), "device", "a constant")
            case ir.Const(value=Array() | tuple() as items) if not isinstance(items, Shape):
                return self.builtin("make_tuple", *items)
        return atom

    def slot(self, extent: types.Extent) -> int:
        """Where the heap has an extent. Arithmetic is done anew: a branch may have skipped it."""
        slot = self.slots.setdefault(extent, len(self.slots))
        if isinstance(extent, Arithmetic):
            self.builtin("match_prim_value", ir.scalar(extent), self.heap, MATCH_STORE, slot, None)
        return slot

    def _make_pair(self, extent: types.Extent) -> tuple[int, int]:
        return (
            (MAKE_CONSTANT, extent) if isinstance(extent, int) else (MAKE_LOAD, self.slot(extent))
        )
