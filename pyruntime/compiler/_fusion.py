"""Replacing several steps with one kernel's."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from pyruntime.compiler._ir import FLOAT32, Block, Step, Value, constant, remove_unused

# The kernels that have an ending. Their weights are a matrix for each group, with a column for
# each output channel.
_PRODUCTS = ("dense", "convolve", "convolve_depthwise")
_WEIGHTS = 1
_BIAS, _RESIDUAL, _LOW, _HIGH = range(-4, 0)
_NORM_SCALE, _NORM_BIAS = 4, 5


def _changed(step: Step, changes: dict[int, Any]) -> Step:
    inputs = list(step.inputs)
    for index, value in changes.items():
        inputs[index] = value
    return replace(step, inputs=inputs)


def _either_way(step: Step) -> Iterator[tuple[Value, Value]]:
    first, second = step.inputs
    yield first, second
    if step.name in ("Add", "Mul", "Max", "Min"):
        yield second, first


def _number(value: Value, beside: Value) -> float | None:
    """The one number of a constant that adds no axis to a result."""
    return value.number if (value.rank or 0) <= (beside.rank or 0) else None


def _per_channel(value: Value, product: Step) -> npt.NDArray[Any] | None:
    """A constant as one number for each of a product's channels, if that is all it is."""
    weights = product.inputs[_WEIGHTS].array
    rank = 1 if product.name == "dense" and not product.output.rank else product.output.rank
    if value.array is None or weights is None or rank is None or value.array.ndim > rank:
        return None
    count = weights.shape[0] * weights.shape[2]
    shape = [1] * rank
    shape[-1 if product.name == "dense" else 1] = count
    try:
        return np.broadcast_to(value.array, shape).ravel()
    except ValueError:
        return None


class _Fuser:
    """Each `as_` method gives a step that does the work of `step` and some before it, or None."""

    def __init__(self, block: Block) -> None:
        self._uses = Counter(block.values_read())
        self._makers: dict[Value, Step] = {}
        for index, step in enumerate(block.steps):
            if len(step.outputs) == 1 and step.output.dtype == FLOAT32:
                fused = (
                    self.as_product(step) or self.as_normalization(step) or self.as_attention(step)
                )
                if fused:
                    self._uses.update(fused.values_read())
                    self._forget(step)
                    block.steps[index] = replace(fused, outputs=step.outputs)
            self._makers.update(dict.fromkeys(step.outputs, block.steps[index]))

    def _forget(self, step: Step) -> None:
        for value in step.values_read():
            self._uses[value] -= 1
            if not self._uses[value] and value in self._makers and not self._makers[value].blocks:
                self._forget(self._makers[value])

    def maker(self, value: Value, *names: str) -> Step | None:
        step = self._makers.get(value)
        return step if step and step.name in names else None

    def sole_maker(self, value: Value, *names: str) -> Step | None:
        """Only one step reads its result, so nothing is computed twice if the two are fused."""
        return self.maker(value, *names) if self._uses[value] == 1 else None

    def as_product(self, step: Step) -> Step | None:
        if step.name not in ("Add", "Mul", "Max", "Min"):
            return None
        for result, other in _either_way(step):
            product = self.sole_maker(result, *_PRODUCTS)
            changes = product and self._ending_with(product, step.name, other)
            if product and changes:
                return _changed(product, changes)
        return None

    def _ending_with(self, product: Step, operator: str, other: Value) -> dict[int, Any] | None:
        """An ending adds its bias, adds its residual, and applies its bounds, in that order."""
        bias, residual, low, high = product.inputs[_BIAS:]
        bound = _number(other, product.output)
        if high != math.inf or (operator != "Min" and low != -math.inf):
            return None
        if operator in ("Max", "Min"):
            is_number = bound is not None and not math.isnan(bound)
            return {_LOW if operator == "Max" else _HIGH: bound} if is_number else None
        if residual is not None:
            return None
        numbers = _per_channel(other, product)
        if numbers is None:
            return {_RESIDUAL: other} if operator == "Add" else None
        if operator == "Add":
            return {_BIAS: constant(numbers + bias.array if bias else numbers)}
        weights = product.inputs[_WEIGHTS].array
        scaled = constant(weights * numbers.reshape(len(weights), 1, -1))
        return {_WEIGHTS: scaled, _BIAS: bias and constant(bias.array * numbers)}

    def _averaged(self, mean: Value) -> Value | None:
        """What this is the mean of, over the last axis; see `reduce_by_sum`."""
        quotient = self.maker(mean, "Div")
        total = quotient and self.maker(quotient.inputs[0], "reduce")
        cast = quotient and self.maker(quotient.inputs[1], "Cast")
        count = cast and self.maker(cast.inputs[0], "count")
        if not total or not count or count.inputs[0] is not total.inputs[0]:
            return None
        x: Value = total.inputs[0]
        return x if total.inputs[1] == count.inputs[1] == (-1,) and total.inputs[3] else None

    def _is_square(self, square: Value | None, x: Value) -> bool:
        step = square and self.maker(square, "Mul", "Pow")
        if not step or step.inputs[0] is not x:
            return False
        return step.inputs[1] is x if step.name == "Mul" else _number(step.inputs[1], x) == 2

    def _spelled_out_normalization(self, step: Step) -> Step | None:
        """x / sqrt(mean(x * x) + epsilon), where x may have had its mean taken off."""
        root = self.maker(step.inputs[1], "Sqrt")
        padded = root and self.maker(root.inputs[0], "Add")
        x = step.inputs[0]
        for variance, padding in _either_way(padded) if padded else ():
            epsilon = _number(padding, x)
            if epsilon is None or not self._is_square(self._averaged(variance), x):
                continue
            centred = self.maker(x, "Sub")
            centres = bool(centred and self._averaged(centred.inputs[1]) is centred.inputs[0])
            source = centred.inputs[0] if centred and centres else x
            return Step("normalize", [source, -1, epsilon, centres, None, None], [], step.label)
        return None

    def as_normalization(self, step: Step) -> Step | None:
        if step.name == "Div":
            return self._spelled_out_normalization(step)
        for result, other in _either_way(step) if step.name in ("Mul", "Add") else ():
            norm = self.sole_maker(result, "normalize")
            if not norm or norm.inputs[1] != -1 or other.rank != 1 or norm.inputs[_NORM_BIAS]:
                continue
            if step.name == "Add":
                return _changed(norm, {_NORM_BIAS: other})
            if norm.inputs[_NORM_SCALE] is None:
                return _changed(norm, {_NORM_SCALE: other})
        return None

    def _scaled_product(self, scores: Value) -> tuple[Step, float] | None:
        scaling = self.sole_maker(scores, "Mul", "Div")
        for result, other in _either_way(scaling) if scaling else [(scores, constant(1.0))]:
            product, factor = self.sole_maker(result, "matmul"), _number(other, result)
            if product and factor:
                return product, 1 / factor if scaling and scaling.name == "Div" else factor
        return None

    def as_attention(self, step: Step) -> Step | None:
        softmax = self.sole_maker(step.inputs[0], "softmax") if step.name == "matmul" else None
        if not softmax or softmax.inputs[1] != -1:
            return None
        masked = self.sole_maker(softmax.inputs[0], "Add")
        for scores, mask in _either_way(masked) if masked else [(softmax.inputs[0], None)]:
            found = self._scaled_product(scores)
            operands = [*found[0].inputs, step.inputs[1]] if found else []
            if found and all((operand.rank or 0) >= 2 for operand in operands):
                return Step("attention", [*operands, mask, found[1]], [], step.label)
        return None


def fuse(outermost: Block) -> None:
    remove_unused(outermost)
    for block in outermost.with_inner_blocks():
        _Fuser(block)
    remove_unused(outermost)
