"""Recovers a function's type from its bytecode, by following what the builtins check and make."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyruntime import types
from pyruntime._bytecode import Call, Code, Constant, Operand, Register, Return
from pyruntime._tensor import Tensor
from pyruntime._values import Shape

_SYMBOLS = "nmkpqrstuvw"
# The codes of match_shape, and of make_shape.
_CONSTANT, _STORE, _MATCH_LOAD = 0, 1, 3
_MAKE_LOAD = 1


@dataclass
class _Value:
    """What is known of one value. Registers that hold it share this, and so learn together."""

    known: types.Type = types.AnyType()  # noqa: RUF009
    items: list[_Value] | None = None

    @property
    def type(self) -> types.Type:
        return self.known if self.items is None else types.TupleType(i.type for i in self.items)


class _Follower:
    """Has a method for each builtin that tells something, named after it."""

    def __init__(self, code: Code, parameters: Sequence[_Value]) -> None:
        self.code = code
        self.registers = {Register(index): value for index, value in enumerate(parameters)}
        self.heap: dict[int, types.Symbol] = {}

    def operand(self, operand: Operand) -> Any:
        """A register's `_Value`, or a constant itself."""
        if isinstance(operand, Register):
            return self.registers.setdefault(operand, _Value())
        return self.code.constants[operand.index] if isinstance(operand, Constant) else operand

    def follow(self, call: Call) -> None:
        prefix, _, name = self.code.routines[call.routine].name.rpartition(".")
        method = (
            getattr(self, f"on_{name}", None) if prefix in ("vm.builtin", "relax.run") else None
        )
        try:
            result = method(*map(self.operand, call.arguments)) if method else None
        except (
            TypeError,
            ValueError,
            AttributeError,
            IndexError,
        ):  # the builtin will refuse it too
            result = None
        self.registers[call.destination] = self.as_value(result)

    def as_value(self, value: Any) -> _Value:
        if isinstance(value, Tensor):
            value = types.TensorType(value.shape, value.dtype)
        elif isinstance(value, Shape):
            value = types.ShapeType(value)
        if isinstance(value, types.Type):
            return _Value(value)
        return value if isinstance(value, _Value) else _Value()

    def matched(self, code: int, value: int) -> types.Extent | None:
        if code == _STORE:
            count = len(self.heap)
            self.heap[value] = types.Symbol(
                _SYMBOLS[count] if count < len(_SYMBOLS) else f"n{count}"
            )
        if code == _CONSTANT:
            return value
        return self.heap.get(value) if code in (_STORE, _MATCH_LOAD) else None

    def on_check_tensor_info(self, value: _Value, ndim: int, *rest: Any) -> None:
        dtype = rest[0] if len(rest) == 2 and isinstance(rest[0], str) else "void"
        value.known = types.TensorType(None, None if dtype == "void" else dtype, ndim)

    def on_check_shape_info(self, value: _Value, ndim: int, _: object) -> None:
        value.known = types.ShapeType(ndim=ndim)

    def on_check_prim_value_info(self, value: _Value, dtype: str, _: object) -> None:
        value.known = types.PrimType(dtype)

    def on_check_string_info(self, value: _Value, _: object) -> None:
        value.known = types.StringType()

    def on_check_func_info(self, value: _Value, _: object) -> None:
        value.known = types.FuncType.opaque()

    def on_check_tuple_info(self, value: _Value, size: int, _: object) -> None:
        if value.items is None and size <= 4096:
            value.items = [_Value() for _ in range(size)]

    def on_match_shape(self, value: _Value, _heap: object, _ndim: int, *rest: Any) -> None:
        found = list(map(self.matched, rest[:-1:2], rest[1::2]))
        extents = [new if old is None else old for old, new in self.pairs(value.known, found)]
        if isinstance(value.known, types.TensorType):
            value.known = value.known.replace(shape=extents)
        elif isinstance(value.known, types.ShapeType):
            value.known = value.known.replace(values=extents)

    def pairs(self, known: types.Type, found: list[Any]) -> Any:
        return zip(self.extents(known) or [None] * len(found), found, strict=True)

    def extents(self, known: types.Type) -> Any:
        return getattr(known, "shape", getattr(known, "values", None))

    def on_match_prim_value(
        self, _value: object, _heap: object, code: int, slot: int, _: object
    ) -> None:
        self.matched(code, slot)

    def on_make_shape(self, _heap: object, _ndim: int, *pairs: int) -> types.Type:
        codes, values = pairs[::2], pairs[1::2]
        return types.ShapeType(
            self.heap.get(value) if code == _MAKE_LOAD else value
            for code, value in zip(codes, values, strict=True)
        )

    def tensor(self, shape: Any, dtype: object) -> types.Type:
        known = self.as_value(shape).known
        return types.TensorType(self.extents(known), dtype, getattr(known, "ndim", -1))

    def on_alloc_tensor(
        self, _storage: object, _offset: object, shape: Any, dtype: str, *_: object
    ) -> types.Type:
        return self.tensor(shape, dtype)

    def on_reshape(self, value: Any, shape: Any) -> types.Type:
        return self.tensor(shape, getattr(self.as_value(value).known, "dtype", None))

    def on_shape_of(self, value: Any) -> types.Type:
        known = self.as_value(value).known
        return types.ShapeType(self.extents(known), getattr(known, "ndim", -1))

    def on_shape_to_tensor(self, shape: Any) -> types.Type:
        ndim = getattr(self.as_value(shape).known, "ndim", -1)
        return types.TensorType([ndim if ndim >= 0 else None], "int64")

    def on_make_tuple(self, *items: Any) -> _Value:
        return _Value(items=[self.as_value(item) for item in items])

    def on_tuple_getitem(self, value: _Value, index: int) -> _Value | None:
        return value.items[index] if value.items else None

    def on_copy(self, value: Any) -> Any:
        return value


def recover_type(code: Code, name: str) -> types.FuncType:
    """Follow the function up to its first jump. What it does not show by then is `AnyType`."""
    routine = code.functions[name]
    parameters = [_Value() for _ in routine.parameters]
    follower, result = _Follower(code, parameters), _Value()
    for instruction in routine.instructions:
        if not isinstance(instruction, Call):
            if isinstance(instruction, Return):
                result = follower.operand(instruction.value)
            break
        follower.follow(instruction)
    params = [parameter.type for parameter in parameters]
    # A symbol that no parameter binds would tell a caller nothing.
    bound = {symbol for param in params for symbol in param.symbols}
    unbound = {str(symbol): None for symbol in result.type.symbols if symbol not in bound}
    names = [re.sub(r"\W|^(?=\d)", "_", name) for name in routine.parameters]
    return types.FuncType(params, result.type.substitute(unbound), names=names)
