"""Branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx

from pyruntime.compiler._builder import Builder, lowers
from pyruntime.compiler._ir import BOOL, INT64, RefusalError, Step, Value, constant


def _check_alike(these: Sequence[Value], those: Sequence[Value], what: str) -> None:
    ours, theirs = ([value.dtype.name for value in values] for values in (these, those))
    if ours != theirs:
        raise RefusalError(f"expected {what} to have the same dtypes, got {ours} and {theirs}")


def _run(g: Builder, graph: onnx.GraphProto, inputs: Sequence[Value] = ()) -> list[Value]:
    names = [info.name for info in graph.input]
    constants = {tensor.name for tensor in graph.initializer}
    while len(names) > len(inputs) and names[-1] in constants:  # IR 3 lists these as inputs too
        names.pop()
    if len(names) != len(inputs):
        raise RefusalError(f"expected a subgraph of {len(inputs)} inputs, got {len(names)}")
    return g.graph(graph, dict(zip(names, inputs, strict=True)))


@lowers("If")
def branch(
    g: Builder, condition: Value, *, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto
) -> list[Value]:
    if condition.dtype != BOOL:
        raise RefusalError(f"expected a condition of bool, got {condition.dtype}")
    if condition.number is not None:
        return _run(g, then_branch if condition.number else else_branch)
    yes, no = (g.inner_block([], partial(_run, g, graph)) for graph in (then_branch, else_branch))
    _check_alike(yes.outputs, no.outputs, "its branches' outputs")
    outputs = [
        Value(a.dtype, (None,) * a.rank if a.rank is not None and a.rank == b.rank else None)
        for a, b in zip(yes.outputs, no.outputs, strict=True)
    ]
    return g.step(Step("If", [condition], outputs, "", blocks=[yes, no]))


class Turn(NamedTuple):
    """What one turn of a loop gives."""

    state: list[Value]
    items: list[Value]  # each is stacked with those of the other turns
    goes_on: Value | None = None


def repeat(
    g: Builder,
    count: Value,
    state: list[Value],
    body: Callable[[Value, list[Value]], Turn],
    condition: Value | None = None,
    declared: Sequence[onnx.ValueInfoProto] = (),
) -> Turn:
    """Run `body(turn, state)` `count` times, or until a condition is false.

    `declared` describes the items, whose shapes no turn shows if there is none.
    """
    starts = g.op("Less", 0, count)
    initial = [g.op("And", starts, condition) if condition else starts, constant(0, INT64), *state]
    parameters = [Value(BOOL), Value(INT64, ()), *(Value(value.dtype) for value in state)]
    items: list[Value] = []

    def lower_body() -> list[Value]:
        turn = body(parameters[1], parameters[2:])
        _check_alike(state, turn.state, "its state in each turn")
        items.extend(turn.items)
        stacks = [Value(item.dtype) for item in items]
        parameters.extend(stacks)
        pushed = [g.kernel("stack_push", *pair) for pair in zip(stacks, items, strict=True)]
        following = g.op("Add", parameters[1], 1)
        goes_on = g.op("Less", following, count)
        if turn.goes_on:
            goes_on = g.op("And", goes_on, turn.goes_on)
        return [goes_on, following, *turn.state, *pushed]

    block = g.inner_block(parameters, lower_body)
    initial += [g.kernel("stack_new", dtype=item.dtype) for item in items]
    final = g.step(Step("Loop", initial, [Value(p.dtype) for p in parameters], "", blocks=[block]))
    stacked = []
    for index, (stack, item) in enumerate(zip(final[2 + len(state) :], items, strict=True)):
        dims = declared[index].type.tensor_type.shape.dim if declared else ()
        shape = [max(dim.dim_value, 0) for dim in dims] or item.shape or ()
        empty = np.empty([0, *(extent or 0 for extent in shape)], item.dtype)
        stacked.append(g.kernel("stack_end", stack, constant(empty)))
    return Turn(final[2 : 2 + len(state)], stacked)


@lowers("Loop")
def loop(
    g: Builder,
    count: Value | None = None,
    condition: Value | None = None,
    *state: Value,
    body: onnx.GraphProto,
) -> list[Value]:
    if (count and count.dtype != INT64) or None in state or len(body.output) <= len(state):
        raise RefusalError("expected a count of int64, and a first and a next value for each state")

    def run_turn(index: Value, current: list[Value]) -> Turn:
        goes_on, *outputs = _run(g, body, [index, constant(True), *current])
        return Turn(outputs[: len(state)], outputs[len(state) :], goes_on)

    limit = g.op("Reshape", count, []) if count else constant(np.iinfo(INT64).max)
    done = repeat(g, limit, list(state), run_turn, condition, body.output[1 + len(state) :])
    return done.state + done.items


def reverse(g: Builder, x: Value, axis: int = 0) -> Value:
    return g.op("Slice", x, [-1], [np.iinfo(INT64).min], [axis], [-1])


@lowers("Scan")
def scan(
    g: Builder,
    *inputs: Value,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Value]:
    if g.node.version < 9 or any(scan_output_axes) or not 0 < num_scan_inputs <= len(inputs):
        raise RefusalError("expected opset 9 or later, an input to scan, and outputs along axis 0")
    state, scanned = list(inputs[:-num_scan_inputs]), list(inputs[-num_scan_inputs:])
    axes = [*scan_input_axes, *[0] * num_scan_inputs]
    for index, backward in enumerate(scan_input_directions[:num_scan_inputs]):
        scanned[index] = reverse(g, scanned[index], axes[index]) if backward else scanned[index]

    def run_turn(index: Value, current: list[Value]) -> Turn:
        items = [g.op("Gather", x, index, axis=a) for x, a in zip(scanned, axes, strict=False)]
        outputs = _run(g, body, current + items)
        return Turn(outputs[: len(state)], outputs[len(state) :])

    done = repeat(
        g, g.extent(scanned[0], axes[0]), state, run_turn, None, body.output[len(state) :]
    )
    directions = [*scan_output_directions, *[0] * len(done.items)]
    stacked = zip(done.items, directions, strict=False)
    return done.state + [reverse(g, x) if backward else x for x, backward in stacked]
