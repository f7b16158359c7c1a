"""Recurrent layers and their cells."""

from collections.abc import Callable, Sequence
from typing import Any

from msir.lowering.importers.core.loops import repeat
from msir.lowering.importers.torch.operators.products import linear
from msir.lowering.importers.torch.operators.random import dropout
from msir.lowering.importers.torch.operators.shape import chunk
from msir.lowering.importers.torch.table import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.random import Source
from msir.runtime.functions.shape import concat, stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import Tensors

Update = Callable[[Tensor, Tensor, Tensors], Tensors]
"""From the projections of the input and of the hidden state, and the state, to the next state."""


def _lstm(from_input: Tensor, from_hidden: Tensor, state: Tensors) -> Tensors:
    input_gate, forget_gate, candidate, output_gate = chunk(from_input + from_hidden, 4, -1)
    cell = f.sigmoid(forget_gate) * state[1] + f.sigmoid(input_gate) * f.tanh(candidate)
    return [f.sigmoid(output_gate) * f.tanh(cell), cell]


def _gru(from_input: Tensor, from_hidden: Tensor, state: Tensors) -> Tensors:
    x, h = chunk(from_input, 3, -1), chunk(from_hidden, 3, -1)
    reset, update = f.sigmoid(x[0] + h[0]), f.sigmoid(x[1] + h[1])
    candidate = f.tanh(x[2] + reset * h[2])
    return [(state[0] - candidate) * update + candidate]


def _direction(
    update: Update, x: Tensor, state: Tensors, weights: Tensors, has_biases: bool, is_reverse: bool
) -> Tensors:
    """The last state, and then the outputs. The weight after the biases, if any, is a projection."""
    biases, rest = (weights[2:4], weights[4:]) if has_biases else ([None, None], weights[2:])
    projected, count = linear(x, weights[0], biases[0]), x.shape[0]

    def step(iteration: Tensor, old: Tensors) -> Tensors:
        now = projected[count - 1 - iteration if is_reverse else iteration]
        hidden, *others = update(now, linear(old[0], weights[1], biases[1]), old)
        hidden = linear(hidden, rest[0]) if rest else hidden
        return [y.astype(x.dtype) for y in (hidden, *others, hidden)]

    *last, outputs = repeat(count, step, state)
    return [*last, outputs[::-1] if is_reverse else outputs]


def _register(name: str, update: Update) -> None:
    def layers(
        x: Tensor,
        initial: Tensor | Tensors,
        weights: Tensors,
        has_biases: bool,
        count: int,
        dropout_p: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
        *,
        source: Source,
    ) -> list[Tensor]:
        states, finals = [initial] if isinstance(initial, Tensor) else initial, list[Tensors]()
        y, each = x.swapaxes(0, 1) if batch_first else x, len(weights) // states[0].shape[0]
        for layer in range(count):
            y, outputs = dropout(y, dropout_p, train and layer > 0, source=source), []
            for is_reverse in (False, True)[: 1 + bidirectional]:
                at = len(finals)
                own, start = weights[at * each : (at + 1) * each], [h[at] for h in states]
                *last, output = _direction(update, y, start, own, has_biases, is_reverse)
                finals.append(last)
                outputs.append(output)
            y = concat(outputs, -1)
        return [y.swapaxes(0, 1) if batch_first else y, *map(stack, zip(*finals))]

    def cell(
        x: Tensor, old: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None
    ) -> Any:
        state: Sequence[Tensor] = [old] if isinstance(old, Tensor) else old
        new = update(linear(x, w_ih, b_ih), linear(state[0], w_hh, b_hh), state)
        return new[0] if isinstance(old, Tensor) else new

    rule(f"{name}.input")(layers)
    rule(f"{name}_cell")(cell)


_register("lstm", _lstm)
_register("gru", _gru)
_register("rnn_tanh", lambda x, h, _: [f.tanh(x + h)])
_register("rnn_relu", lambda x, h, _: [f.relu(x + h)])
