"""Operators that make constants, or rearrange elements."""

from __future__ import annotations

import numpy as np

from pyruntime.compiler._builder import Builder, lowers
from pyruntime.compiler._ir import FLOAT32, INT64, MOST_RANK, RefusalError, Value, constant
from pyruntime.compiler._onnx_types import dtype_of

Ints = Value | list[int]  # an input, which was an attribute in an older opset


def choice(attribute: str, given: str, *options: str) -> int:
    """The index of an attribute's value, which is how kernels know it."""
    if given not in options:
        raise RefusalError(f"expected its {attribute} to be one of {options}, got {given!r}")
    return options.index(given)


@lowers("Constant")
def literal(
    g: Builder,
    *,
    value: Value | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Value:
    floats = value_floats if value_float is None else value_float
    if floats is not None:
        return constant(floats, FLOAT32)
    return value or constant(value_ints if value_int is None else value_int, INT64)


@lowers("ConstantOfShape")
def filled(g: Builder, shape: Value, *, value: Value | None = None) -> Value:
    return g.op("Expand", g.op("Reshape", value or constant(0, FLOAT32), []), shape)


@lowers("Shape")
def shape_of(g: Builder, x: Value, *, start: int = 0, end: int = MOST_RANK) -> Value:
    return g.kernel("shape", x, start, end, dtype=INT64)


@lowers("Size")
def size_of(g: Builder, x: Value) -> Value:
    return g.kernel("count", x, None, False, dtype=INT64)


@lowers("Reshape")
def reshape(g: Builder, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    result = g.kernel("reshape", x, shape, allowzero)
    if shape.array is None and shape.shape and shape.shape[0] is not None:
        result.shape = (None,) * min(shape.shape[0], MOST_RANK + 1)
    return result


@lowers("Flatten")
def flatten(g: Builder, x: Value, *, axis: int) -> Value:
    return g.kernel("flatten", x, axis)


@lowers("Squeeze", "Unsqueeze")
def squeeze(g: Builder, x: Value, axes: Ints | None = None) -> Value:
    return g.kernel(g.node.operator.lower(), x, axes)


@lowers("Transpose")
def transpose(g: Builder, x: Value, *, perm: list[int] | None = None) -> Value:
    result = g.kernel("transpose", x, perm)
    if perm and x.shape is None:
        result.shape = (None,) * len(perm)
    return result


@lowers("Expand", "Tile")
def repeat(g: Builder, x: Value, counts: Value) -> Value:
    return g.kernel(g.node.operator.lower(), x, counts)


@lowers("Slice")
def slice_of(
    g: Builder,
    x: Value,
    starts: Ints,
    ends: Ints,
    axes: Ints | None = None,
    steps: Ints | None = None,
) -> Value:
    return g.kernel("slice", x, starts, ends, axes, steps)


@lowers("Split")
def split_up(
    g: Builder, x: Value, split: Ints | None = None, *, axis: int, num_outputs: int | None = None
) -> list[Value]:
    sizes = constant(split, INT64) if isinstance(split, list) else split
    count = num_outputs or len(g.node.wanted)
    return [g.kernel("split", x, axis, sizes, count, index) for index in range(len(g.node.wanted))]


@lowers("Concat")
def concat(g: Builder, *parts: Value, axis: int) -> Value:
    return g.kernel("concat", axis, *parts)


@lowers("Pad")
def pad(
    g: Builder,
    x: Value,
    pads: Ints,
    value: Value | float | None = None,
    axes: Value | None = None,
    *,
    mode: str,
) -> Value:
    filler = value if isinstance(value, Value) else constant(value or 0, x.dtype)
    how = choice("mode", mode, "constant", "reflect", "edge", "wrap")
    return g.kernel("pad", x, pads, filler, axes, how)


def iota(g: Builder, count: Value) -> Value:
    """The int64s below `count`."""
    result = g.kernel("iota", count, dtype=INT64)
    result.shape = (None,)
    return result


def positions_along(g: Builder, x: Value, axis: int) -> Value:
    """Each element's index along an axis, in a shape that broadcasts against `x`."""
    return g.kernel("along", iota(g, g.extent(x, axis)), x, axis)


@lowers("Range")
def range_of(g: Builder, start: Value, limit: Value, delta: Value) -> Value:
    wide = np.dtype("float64") if start.dtype.kind == "f" else INT64
    span, step = g.op("Sub", g.cast(limit, wide), g.cast(start, wide)), g.cast(delta, wide)
    if start.dtype.kind == "f":
        count = g.op("Ceil", g.op("Div", span, step))
    else:
        count = g.op("Div", g.op("Add", span, g.op("Sub", step, g.op("Sign", step))), step)
    steps = g.cast(iota(g, g.cast(count, INT64)), start.dtype)
    return g.op("Add", start, g.op("Mul", steps, delta))


def _diagonals(g: Builder, x: Value) -> Value:
    """Each element's column less its row."""
    return g.op("Sub", positions_along(g, x, -1), positions_along(g, x, -2))


@lowers("Trilu")
def triangle(g: Builder, x: Value, k: Value | None = None, *, upper: int) -> Value:
    kept = g.op("GreaterOrEqual" if upper else "LessOrEqual", _diagonals(g, x), k or 0)
    return g.op("Where", kept, x, constant(0, x.dtype))


@lowers("EyeLike")
def eye(g: Builder, x: Value, *, k: int, dtype: int | None = None) -> Value:
    return g.cast(g.op("Equal", _diagonals(g, x), k), x.dtype if dtype is None else dtype_of(dtype))


@lowers("DepthToSpace")
def depth_to_space(g: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = (g.extent(x, axis) for axis in range(4))
    depth = g.op("Div", channels, blocksize**2)
    is_channel_first = choice("mode", mode, "DCR", "CRD")
    parts: list[Value | int] = [blocksize, blocksize]
    parts.insert(0 if is_channel_first else 2, depth)
    blocks = g.op("Reshape", x, g.list_of(batch, *parts, height, width), allowzero=1)
    order = [0, 1, 4, 2, 5, 3] if is_channel_first else [0, 3, 4, 1, 5, 2]
    shape = g.list_of(batch, depth, *(g.op("Mul", side, blocksize) for side in (height, width)))
    return g.op("Reshape", g.op("Transpose", blocks, perm=order), shape, allowzero=1)


@lowers("SpaceToDepth")
def space_to_depth(g: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels = g.extent(x, 0), g.extent(x, 1)
    height, width = (g.op("Div", g.extent(x, axis), blocksize) for axis in (2, 3))
    shape = g.list_of(batch, channels, height, blocksize, width, blocksize)
    blocks = g.op("Reshape", x, shape, allowzero=1)
    order = [0, 1, 3, 5, 2, 4] if choice("mode", mode, "DCR", "CRD") else [0, 3, 5, 1, 2, 4]
    shape = g.list_of(batch, g.op("Mul", channels, blocksize**2), height, width)
    return g.op("Reshape", g.op("Transpose", blocks, perm=order), shape, allowzero=1)
