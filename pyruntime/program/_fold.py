"""Folding: a call runs at build time if its callee is declared pure and every input is constant."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyruntime import types
from pyruntime._binding import native
from pyruntime._tensor import Tensor
from pyruntime._values import Array, Shape
from pyruntime.program import _infer as infer
from pyruntime.program import _ir as ir
from pyruntime.program._imports import builtin
from pyruntime.types._base import parts_of

_HOST = -1  # as the device of alloc_storage


def _demands_writing(ty: types.Type) -> bool:
    return any(isinstance(part, types.TensorType) and part.writable for part in parts_of(ty))


def _demands(statement: ir.Statement) -> Sequence[types.Type]:
    """The types that a statement casts its inputs to."""
    if isinstance(statement, ir.Cast):
        return [statement.target.ty]
    if isinstance(statement, ir.Call | ir.Kernel) and isinstance(
        statement.callee.ty, types.FuncType
    ):
        inputs = statement.args if isinstance(statement, ir.Call) else statement.inputs
        return infer.parameters(statement.callee.ty, len(inputs))
    return []


def writes_in_place(bodies: Iterable[ir.Block]) -> bool:
    """Whether a tensor other than a kernel's fresh output is declared to be written to."""
    statements = (statement for body in bodies for statement in body.walk())
    return any(_demands_writing(ty) for statement in statements for ty in _demands(statement))


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Array | tuple):
        for item in value:
            yield from _tensors_in(item)


def _allocate(output: ir.Var) -> Any:
    assert isinstance(output.ty, types.TensorType)
    extents: Any = output.ty.shape
    allocate = native.get_function("vm.builtin.alloc_storage")
    return allocate(None, Shape(extents), _HOST, output.ty.dtype, "global")


@dataclass(frozen=True)
class _Folder:
    on_cpu: bool
    make_tensors: bool

    def run(
        self,
        callee: ir.Atom,
        inputs: Sequence[ir.Atom],
        outputs: Sequence[ir.Var] = (),
        scalars: Sequence[ir.Atom] = (),
    ) -> list[ir.Const] | None:
        """The outputs of a call, or its result if it has none; or None if it must wait."""
        if not (isinstance(callee, ir.Global) and callee.ty.pure and callee.function):
            return None
        # Symbols are inputs too, be they scalars or the extents of an output.
        values = [atom.value for atom in (*inputs, *scalars) if isinstance(atom, ir.Const)]
        if len(values) < len(inputs) + len(scalars) or any(out.ty.symbols for out in outputs):
            return None
        # Here all tensors are on the CPU, where another device's function cannot use them.
        may_use_tensors = self.on_cpu or callee.portable
        given = list(_tensors_in(tuple(values)))
        if not may_use_tensors and (outputs or given):
            return None
        try:
            written = [_allocate(output) for output in outputs]
            returned = callee.function(*values[: len(inputs)], *written, *values[len(inputs) :])
            results = [ir.const(value) for value in written or [returned]]
        except Exception:  # It fails at run time, if it is reached; or no file can hold the result.
            return None
        made = [tensor for result in results for tensor in _tensors_in(result.value)]
        keeps = may_use_tensors and self.make_tensors and all(t.device == "cpu" for t in made)
        return results if keeps or not made else None

    def branch(self, branch: ir.Branch, replaced: dict[ir.Atom, ir.Atom]) -> list[ir.Statement]:
        truth = self.run(builtin("read_if_cond"), [branch.condition])
        if truth is None:
            return [ir.rewrite_arms(branch, self.rule, replaced)]
        arm = ir.rewrite(branch.then if truth[0].value else branch.otherwise, self.rule, replaced)
        if isinstance(arm.result, ir.Symbolic):  # read now, as its symbols may be bound anew
            return [*arm.statements, ir.Call(branch.target, builtin("copy"), (arm.result,))]
        replaced[branch.target] = arm.result
        return list(arm.statements)

    def rule(self, statement: ir.Statement, replaced: dict[ir.Atom, ir.Atom]) -> list[ir.Statement]:
        match statement:
            case ir.Branch():
                return self.branch(statement, replaced)
            case ir.Call(target, callee, args) if results := self.run(callee, args):
                replaced[target] = results[0]
            case ir.Kernel(outputs, callee, inputs, scalars) if results := self.run(
                callee, inputs, outputs, scalars
            ):
                replaced.update(zip(outputs, results, strict=False))
            case _:
                return [statement]
        return []


def fold(body: ir.Block, *, on_cpu: bool = True, make_tensors: bool = True) -> ir.Block:
    """Constants are read-only, so a program that writes in place must not `make_tensors`."""
    return ir.rewrite(body, _Folder(on_cpu, make_tensors).rule, {})
