"""Legalizing: each of the builder's operations becomes a call, a kernel call or a plain atom."""

from __future__ import annotations

import dataclasses

from pyruntime import types
from pyruntime._devices import shape_kernel
from pyruntime.program import _ir as ir
from pyruntime.program._algebra import element_count, equal
from pyruntime.program._imports import builtin
from pyruntime.types._tensors import extents_of

_BUILTINS = {"tuple": "make_tuple", "item": "tuple_getitem"}


def _known_result(operation: ir.Operation) -> ir.Atom | None:
    """The result, if the operand's extents already tell it."""
    if operation.name in ("shape", "shape_of"):
        extents = ir.known_extents(operation.target.ty)
        return None if extents is None else ir.shape(extents)
    if operation.name == "item":
        sequence, index = operation.args
        assert isinstance(index, ir.Const)
        stated = extents_of(sequence.ty)
        extent = stated[index.value] if stated else None
        return None if extent is None else ir.scalar(extent)
    return None


def _legalize_operation(operation: ir.Operation, device_kind: str) -> list[ir.Statement]:
    target, name, args = operation.target, operation.name, operation.args
    if name == "shape_to_tensor" and (extents := ir.known_extents(args[0].ty)) is not None:
        # The CPU's kernel stands in for folding, so building needs no device.
        on_cpu = builtin(shape_kernel("cpu"))
        kernel = dataclasses.replace(on_cpu, name=shape_kernel(device_kind))
        return [ir.Kernel((target,), kernel, (), tuple(map(ir.scalar, extents)))]
    where = ir.const(operation.where)
    if name == "shape":
        items = ir.Call(ir.Var(types.ListType()), builtin("make_tuple"), args)
        cast = builtin("anyrt.cast")
        return [items, ir.Call(target, cast, (items.target, ir.const("Shape"), where))]
    call = ir.Call(target, builtin(_BUILTINS.get(name, name)), args)
    if name == "reshape" and not equal(*(element_count(arg.ty) for arg in args)):
        check = builtin("anyrt.check_reshape")
        return [ir.Call(ir.Var(check.ty.result), check, (*args, where)), call]
    return [call]


def legalize(body: ir.Block, device_kind: str) -> ir.Block:
    def rule(statement: ir.Statement, replaced: dict[ir.Atom, ir.Atom]) -> list[ir.Statement]:
        if isinstance(statement, ir.Branch):
            return [ir.rewrite_arms(statement, rule, replaced)]
        if not isinstance(statement, ir.Operation):
            return [statement]
        if known := _known_result(statement):
            replaced[statement.target] = known
            return []
        return _legalize_operation(statement, device_kind)

    return ir.rewrite(body, rule, {})
