"""Softmax, and the normalisations."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyruntime.compiler._builder import Builder, lowers
from pyruntime.compiler._ir import FLOAT32, INT64, RefusalError, Value, constant
from pyruntime.compiler._onnx_types import dtype_of
from pyruntime.compiler._operators.elementwise import log1p
from pyruntime.compiler._operators.reductions import from_the_end


def along_axis(g: Builder, vector: Value, x: Value, axis: int) -> Value:
    """A vector, in the shape that runs along an axis of `x`. A constant stays one, if it can."""
    if x.rank is None or not -x.rank <= axis < x.rank:
        return g.kernel("along", vector, x, axis)
    return g.op("Reshape", vector, [-1] + [1] * (x.rank - 1 - axis % x.rank))


def _per_channel(g: Builder, x: Value, scale: Value, bias: Value) -> Value:
    axis = 0 if x.rank == 1 else 1
    scale, bias = (along_axis(g, g.cast(vector, x.dtype), x, axis) for vector in (scale, bias))
    return g.op("Add", g.op("Mul", x, scale), bias)


@lowers("Softmax")
def softmax(g: Builder, x: Value, *, axis: int) -> Any:
    if x.dtype != FLOAT32:
        return NotImplemented
    return g.kernel("softmax", x, from_the_end(x, axis), g.node.version < 13)


@lowers("LogSoftmax")
def log_softmax(g: Builder, x: Value, *, axis: int) -> Value:
    if g.node.version < 13:  # when the later axes belonged to the row
        rows = g.op("LogSoftmax", g.op("Flatten", x, axis=axis), axis=1)
        return g.op("Reshape", rows, g.op("Shape", x), allowzero=1)
    shifted = g.op("Sub", x, g.op("ReduceMax", x, [axis]))
    # The largest term is 1. Summing the others alone keeps the digits of a small sum.
    is_largest = g.op("Equal", shifted, 0)
    others = g.op("ReduceSum", g.op("Where", is_largest, 0, g.op("Exp", shifted)), [axis])
    ties = g.op("Sub", g.op("ReduceSum", g.cast(is_largest, x.dtype), [axis]), 1)
    return g.op("Sub", shifted, log1p(g, g.op("Add", others, ties)))


def _axes_from(g: Builder, x: Value, axis: int) -> list[int] | Value:
    if axis < 0:
        return list(range(axis, 0))
    if x.rank is not None:
        return list(range(axis, x.rank))
    return g.op("Range", constant(axis, INT64), g.op("Size", g.op("Shape", x)), constant(1, INT64))


def _moments(g: Builder, x: Value, axes: list[int] | Value) -> tuple[Value, Value, Value]:
    """The mean, `x` less the mean, and the variance.

    ONNX's own definitions subtract two large squares, which loses a small variance.
    """
    mean = g.op("ReduceMean", x, axes)
    centred = g.op("Sub", x, mean)
    return mean, centred, g.op("ReduceMean", g.op("Mul", centred, centred), axes)


@lowers("LayerNormalization", "RMSNormalization")
def normalize(
    g: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> Any:
    centres = g.node.operator == "LayerNormalization"
    statistics: list[Value] = []
    if x.dtype == FLOAT32 and stash_type == 1 and not any(g.node.wanted[1:]):
        result = g.kernel("normalize", x, from_the_end(x, axis), epsilon, centres, None, None)
        result.shape = x.shape
    elif not centres:
        return NotImplemented
    else:
        stash = dtype_of(stash_type)
        wide = g.cast(x, np.promote_types(x.dtype, stash))
        mean, centred, variance = _moments(g, wide, _axes_from(g, x, axis))
        factor = g.op("Reciprocal", g.op("Sqrt", g.op("Add", variance, epsilon)))
        result = g.op("Mul", centred, factor)
        statistics = [g.cast(mean, stash), g.cast(factor, stash)]
    result = g.op("Mul", g.cast(result, scale.dtype), scale)
    return [result if bias is None else g.op("Add", result, bias), *statistics]


@lowers("MeanVarianceNormalization")
def standardize(g: Builder, x: Value, *, axes: list[int], epsilon: float = 1e-9) -> Value:
    _, centred, variance = _moments(g, x, axes)
    return g.op("Div", centred, g.op("Add", g.op("Sqrt", variance), epsilon))


@lowers("GroupNormalization")
def normalize_groups(
    g: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float, num_groups: int
) -> Value:
    size = g.op("Div", g.op("ReduceProd", g.op("Shape", x, start=1)), num_groups)
    rows = g.op("Reshape", x, g.list_of(0, num_groups, size))
    if x.dtype == FLOAT32:
        result = g.kernel("normalize", rows, 2, epsilon, True, None, None)
    else:
        _, centred, variance = _moments(g, rows, [2])
        result = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, epsilon)))
    return _per_channel(g, g.op("Reshape", result, g.op("Shape", x), allowzero=1), scale, bias)


@lowers("InstanceNormalization")
def normalize_instances(g: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Any:
    if x.dtype != FLOAT32:
        return NotImplemented
    result = g.kernel("normalize", x, 2, epsilon, True, None, None)
    result.shape = x.shape
    return _per_channel(g, result, scale, bias)


@lowers("BatchNormalization")
def normalize_batch(
    g: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
) -> Value:
    deviation = g.op("Sqrt", g.op("Add", variance, epsilon))
    factor = g.op("Div", g.cast(scale, mean.dtype), deviation)
    shift = g.op("Sub", g.cast(bias, mean.dtype), g.op("Mul", mean, factor))
    return _per_channel(g, x, factor, shift)


@lowers("LpNormalization")
def normalize_length(g: Builder, x: Value, *, axis: int, p: int) -> Value:
    if p not in (1, 2):
        raise RefusalError(f"expected p to be 1 or 2, got {p}")
    length = g.op(f"ReduceL{p}", x, [axis])
    return g.op("Where", g.op("Equal", length, 0), 0, g.op("Div", x, length))


@lowers("LRN")
def normalize_locally(
    g: Builder, x: Value, *, size: int, alpha: float, beta: float, bias: float
) -> Value:
    # As a pool over the channels, with all later axes as one.
    shape = g.list_of(0, 0, g.op("ReduceProd", g.op("Shape", x, start=2)))
    squares = g.op("Unsqueeze", g.op("Reshape", g.op("Mul", x, x), shape), [1])
    pads = [(size - 1) // 2, 0, size // 2, 0]
    mean = g.op("AveragePool", squares, kernel_shape=[size, 1], pads=pads, count_include_pad=1)
    mean = g.op("Reshape", mean, g.op("Shape", x))
    return g.op("Div", x, g.op("Pow", g.op("Add", g.op("Mul", mean, alpha), bias), beta))
