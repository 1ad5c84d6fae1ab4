"""Recurrent layers, as loops. The inputs' part of the gates is one product for all times."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pyruntime.compiler._builder import Builder, lowers
from pyruntime.compiler._ir import INT64, RefusalError, Value, constant
from pyruntime.compiler._operators.control import Turn, repeat, reverse
from pyruntime.compiler._operators.shapes import choice

_USUAL_ACTIVATIONS = {
    "RNN": ["Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
}


@dataclass
class _Cell:
    """One direction of a layer. Each method makes the next state from the inputs' part."""

    g: Builder
    weights: Value  # for the state: (hidden, gates times hidden)
    bias: Value | None  # likewise
    peepholes: Value | None
    activations: list[str]
    clip: float | None
    resets_late: bool

    def activate(self, index: int, x: Value) -> Value:
        if self.clip is not None:
            x = self.g.op("Clip", x, -self.clip, self.clip)
        return self.g.op(self.activations[index], x)

    def split(self, x: Value, count: int) -> list[Value]:
        return self.g.ops("Split", count, x, axis=-1, num_outputs=count)

    def project(self, hidden: Value, weights: Value, bias: Value | None) -> Value:
        product = self.g.op("MatMul", hidden, weights)
        return self.g.op("Add", product, bias) if bias else product

    def rnn(self, given: Value, hidden: Value) -> list[Value]:
        return [
            self.activate(0, self.g.op("Add", self.project(hidden, self.weights, self.bias), given))
        ]

    def gru(self, given: Value, hidden: Value) -> list[Value]:
        g = self.g
        inputs, weights = self.split(given, 3), self.split(self.weights, 3)
        biases = self.split(self.bias, 3) if self.bias else [None, None, None]
        update, reset = (
            self.activate(0, g.op("Add", self.project(hidden, weights[i], biases[i]), inputs[i]))
            for i in range(2)
        )
        if self.resets_late:
            recalled = g.op("Mul", reset, self.project(hidden, weights[2], biases[2]))
        else:
            recalled = self.project(g.op("Mul", reset, hidden), weights[2], biases[2])
        proposal = self.activate(1, g.op("Add", recalled, inputs[2]))
        return [
            g.op("Add", g.op("Mul", g.op("Sub", 1, update), proposal), g.op("Mul", update, hidden))
        ]

    def lstm(self, given: Value, hidden: Value, cell: Value) -> list[Value]:
        g = self.g
        sums = self.split(g.op("Add", self.project(hidden, self.weights, self.bias), given), 4)
        peepholes = self.split(self.peepholes, 3) if self.peepholes else []

        def gate(index: int, seen: Value) -> Value:
            if not peepholes:
                return self.activate(0, sums[index])
            return self.activate(0, g.op("Add", sums[index], g.op("Mul", peepholes[index], seen)))

        admitted = g.op("Mul", gate(0, cell), self.activate(1, sums[3]))
        cell = g.op("Add", g.op("Mul", gate(2, cell), cell), admitted)
        return [g.op("Mul", gate(1, cell), g.op(self.activations[2], cell)), cell]


def _run_direction(
    g: Builder,
    advance: Callable[..., list[Value]],
    given: Value,
    state: list[Value],
    lengths: Value | None,
) -> Turn:
    """`given` is (time, batch, gates times hidden). A sequence's state stops at its length."""

    def run_turn(time: Value, current: list[Value]) -> Turn:
        following = advance(g.op("Gather", given, time), *current)
        if lengths is None:
            return Turn(following, following[:1])
        is_live = g.op("Less", time, g.op("Unsqueeze", lengths, [1]))
        kept = [g.op("Where", is_live, *pair) for pair in zip(following, current, strict=True)]
        return Turn(kept, [g.op("Where", is_live, following[0], 0)])

    return repeat(g, g.extent(given, 0), state, run_turn)


@lowers("RNN", "GRU", "LSTM")
def recurrent(
    g: Builder,
    x: Value,
    input_weights: Value,
    state_weights: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    initial_hidden: Value | None = None,
    initial_cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    direction: str,
    hidden_size: int = 0,
    activations: list[str] | None = None,
    clip: float | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    operator = g.node.operator
    backward = [[False], [True], [False, True]][
        choice("direction", direction, "forward", "reverse", "bidirectional")
    ]
    each = len(_USUAL_ACTIVATIONS[operator])
    activations = [name.title() for name in activations or _USUAL_ACTIVATIONS[operator] * 2]
    if len(activations) < each * len(backward) or {*activations} - {"Sigmoid", "Tanh", "Relu"}:
        raise RefusalError(f"expected Sigmoid, Tanh or Relu for each gate, got {activations}")
    lengths = lengths and g.cast(lengths, INT64)

    def swapped(value: Value) -> Value:
        return g.op("Transpose", value, perm=[1, 0, 2]) if layout else value

    def flipped(value: Value) -> Value:
        return g.op("ReverseSequence", value, lengths) if lengths else reverse(g, value)

    x = swapped(x)
    zeros = g.op(
        "Expand", constant(0, x.dtype), g.list_of(g.extent(x, 1), g.extent(state_weights, 2))
    )
    initial = [initial_hidden, initial_cell][: 2 if operator == "LSTM" else 1]
    outputs = []
    for index, is_backward in enumerate(backward):

        def own(value: Value, index: int = index) -> Value:
            return g.op("Gather", value, constant(index, INT64))

        input_bias, state_bias = (
            g.ops("Split", 2, own(biases), num_outputs=2) if biases else (None, None)
        )
        cell = _Cell(
            g,
            g.op("Transpose", own(state_weights), perm=[1, 0]),
            state_bias,
            peepholes and own(peepholes),
            activations[index * each :],
            clip,
            bool(linear_before_reset),
        )
        given = cell.project(x, g.op("Transpose", own(input_weights), perm=[1, 0]), input_bias)
        state = [own(swapped(value)) if value else zeros for value in initial]
        advance = getattr(cell, operator.lower())
        done = _run_direction(g, advance, flipped(given) if is_backward else given, state, lengths)
        shape = g.list_of(g.extent(x, 0), g.op("Shape", zeros))  # there may have been no turn
        history = g.op("Reshape", done.items[0], shape, allowzero=1)
        history = flipped(history) if is_backward else history
        outputs.append([history, *done.state])

    histories, *states = zip(*outputs, strict=True)
    history = g.op("Concat", *(g.op("Unsqueeze", h, [1]) for h in histories), axis=1)
    finals = (
        g.op("Concat", *(g.op("Unsqueeze", s, [0]) for s in state), axis=0) for state in states
    )
    return [
        g.op("Transpose", history, perm=[2, 0, 1, 3]) if layout else history,
        *map(swapped, finals),
    ]
