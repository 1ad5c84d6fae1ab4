"""Operators that reduce or accumulate along axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyruntime.compiler._builder import Builder, lowers
from pyruntime.compiler._ir import BOOL, INT64, Value, constant
from pyruntime.compiler._operators.elementwise import binary_formula
from pyruntime.compiler._operators.shapes import Ints, iota, positions_along

_COMBINED_BY = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min"}


def _identity(operator: str, dtype: np.dtype[Any]) -> Value:
    """The result for no elements."""
    if operator in ("Add", "Mul"):
        return constant(operator == "Mul", dtype)
    if dtype.kind in "iu":
        return constant(np.iinfo(dtype).min if operator == "Max" else np.iinfo(dtype).max, dtype)
    lowest = False if dtype == BOOL else -np.inf
    return constant(lowest if operator == "Max" else np.inf, dtype)


def from_the_end(x: Value, axis: int) -> int:
    """The last axis is -1 wherever that can be known, since fusion looks for it."""
    return -1 if axis + 1 == x.rank else axis


def _plain_axes(x: Value, axes: Ints | None) -> Ints | None:
    if isinstance(axes, Value) and axes.array is not None:
        axes = axes.array.ravel().tolist()
    return [from_the_end(x, axis) for axis in axes] if isinstance(axes, list) else axes


@lowers(*_COMBINED_BY)
def reduce(
    g: Builder, x: Value, axes: Ints | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    operator = _COMBINED_BY[g.node.operator]
    how = binary_formula(operator, x.dtype), _identity(operator, x.dtype)
    return g.kernel("reduce", x, _plain_axes(x, axes), noop_with_empty_axes, keepdims, *how)


@lowers("ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def reduce_by_sum(
    g: Builder, x: Value, axes: Ints | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    name = g.node.operator.removeprefix("Reduce")
    real = x.dtype if x.dtype.kind == "f" else np.dtype("float64")

    def over_axes(operator: str, terms: Value, keep: int = keepdims) -> Value:
        return g.op(operator, terms, axes, keepdims=keep, noop_with_empty_axes=noop_with_empty_axes)

    if name == "Mean":
        count = g.kernel("count", x, _plain_axes(x, axes), noop_with_empty_axes, dtype=INT64)
        count.shape = ()
        terms = g.cast(x, INT64) if x.dtype.kind != "f" and x.dtype.itemsize < 8 else x
        mean = g.op("Div", over_axes("ReduceSum", terms), g.cast(count, terms.dtype))
        return g.cast(mean, x.dtype)
    if name == "LogSumExp":
        terms = g.cast(x, real)
        largest = over_axes("ReduceMax", terms, keep=1)
        shift = g.op("Where", g.op("IsInf", largest), 0, largest)
        total = over_axes("ReduceSum", g.op("Exp", g.op("Sub", terms, shift)))
        return g.cast(g.op("Add", g.op("Log", total), over_axes("ReduceSum", shift)), x.dtype)
    y = g.cast(x, real) if name in ("L2", "LogSum") else x
    terms = y if name == "LogSum" else g.op("Abs", y) if name == "L1" else g.op("Mul", y, y)
    total = over_axes("ReduceSum", terms)
    if name in ("L1", "SumSquare"):
        return total
    return g.cast(g.op("Sqrt" if name == "L2" else "Log", total), x.dtype)


@lowers("ArgMax", "ArgMin")
def position_of_extreme(
    g: Builder, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Value:
    is_extreme = g.op("Equal", x, g.op(g.node.operator.replace("Arg", "Reduce"), x, [axis]))
    if x.dtype.kind == "f":
        is_extreme = g.op("Or", is_extreme, g.op("IsNaN", x))
    never = -1 if select_last_index else np.iinfo(INT64).max
    positions = g.op("Where", is_extreme, positions_along(g, x, axis), never)
    return g.op(
        "ReduceMax" if select_last_index else "ReduceMin", positions, [axis], keepdims=keepdims
    )


@lowers("Hardmax")
def hardmax(g: Builder, x: Value, *, axis: int) -> Value:
    rows, along = (x, axis) if g.node.version >= 13 else (g.op("Flatten", x, axis=axis), 1)
    is_first = g.op("Equal", positions_along(g, rows, along), g.op("ArgMax", rows, axis=along))
    return g.op("Reshape", g.cast(is_first, x.dtype), g.op("Shape", x), allowzero=1)


@lowers("CumSum", "CumProd")
def accumulate(g: Builder, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    operator = "Add" if g.node.operator == "CumSum" else "Mul"
    how = binary_formula(operator, x.dtype), _identity(operator, x.dtype)
    return g.kernel("accumulate", x, axis, exclusive, reverse, *how)


@lowers("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(g: Builder, x: Value, *, p: float = 2) -> Value:
    if x.rank is None:
        rank = g.op("Size", g.op("Shape", x))
        axes: Ints = g.op("Add", iota(g, g.op("Sub", rank, 2)), 2)
    else:
        axes = list(range(2, x.rank))
    if g.node.operator == "GlobalLpPool":
        return g.op("Pow", g.op("ReduceSum", g.op("Pow", g.op("Abs", x), p), axes), 1 / p)
    operator = "ReduceMax" if g.node.operator == "GlobalMaxPool" else "ReduceMean"
    return g.op(operator, x, axes, noop_with_empty_axes=1)
