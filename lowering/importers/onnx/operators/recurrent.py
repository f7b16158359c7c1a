"""RNN, GRU and LSTM, each a loop over time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from msir.dialects import ge
from msir.lowering.importers.core.loops import repeat
from msir.lowering.importers.core.rules import chosen, constant
from msir.lowering.importers.onnx.operators.activations import Activation, activation_of
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import matmul, where
from msir.runtime.functions.indexing import read
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import Tensors
from msir.runtime.tensor.dispatch import apply, apply_all

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
SHARED = (
    "activations",
    "activation_alpha",
    "activation_beta",
    "clip",
    "direction",
    "hidden_size",
    "layout",
)


Product = Callable[[Tensor, Tensor, int], Tensor]
"""From rows, a matrix and the number of its direction to their product."""


def _float_product(rows: Tensor, matrix: Tensor, number: int) -> Tensor:
    return matmul(rows, matrix)


class _RecurrentWeights(NamedTuple):
    """What one direction applies to its hidden state. The columns run over the gates."""

    number: int
    weight: Tensor
    bias: Tensor
    activations: Sequence[Activation]
    multiply: Product

    def recur(self, hidden: Tensor) -> Tensor:
        return self.multiply(hidden, self.weight, self.number) + self.bias


Update = Callable[[_RecurrentWeights, Tensor, Tensors], Tensors]
"""From the projected input and the state to the next state, the hidden one first."""


def _activate(function: Activation, x: Tensor, clip: float | None) -> Tensor:
    if clip is not None:
        x = apply(ge.ClipByValue, x, constant(-clip, x.dtype), constant(clip, x.dtype))
    return function(x)


def _gates(x: Tensor, count: int) -> Tensors:
    return apply_all(ge.Split, -1, x, num_split=count)


def _over_time(
    update: Callable[[Tensor, Tensors], Tensors],
    inputs: Tensor,
    state: Tensors,
    lengths: Tensor | None,
    backward: bool,
) -> list[Tensor]:
    """Every hidden state, then the last state. A sequence that has ended gives zeros."""
    count = inputs.shape[0]

    def step(iteration: Tensor, state: Tensors) -> Tensors:
        time = count - 1 - iteration if backward else iteration
        following = update(apply(ge.GatherV2, inputs, time, 0), state)
        if lengths is None:
            return [*following, following[0]]
        running = (time < lengths).expand_dims(1)
        return [*map(partial(where, running), following, state), where(running, following[0], 0)]

    *last, hidden = repeat(count, step, state)
    if lengths is not None:
        last = [where((lengths > 0).expand_dims(1), part, 0) for part in last]
    return [apply(ge.ReverseV2, hidden, (0,)) if backward else hidden, *last]


def _recurrence(
    update: Update,
    defaults: tuple[str, ...],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    activations: tuple[str, ...] = (),
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    input_product: Product = _float_product,
    state_product: Product = _float_product,
) -> Iterator[Tensor]:
    if hidden_size not in (None, r.shape[-1]):
        raise ValueError(f"hidden_size is {hidden_size}, but R has shape {r.shape}")
    x, zero, runs = x.swapaxes(0, layout), constant(0, x.dtype), []
    alphas, betas = iter(activation_alpha), iter(activation_beta)
    for number, backward in enumerate(chosen("direction", direction, _DIRECTIONS)):
        names = activations[number * len(defaults) :][: len(defaults)] or defaults
        # As in ONNX Runtime, the third activation, that of an LSTM's cell state, is not clipped.
        activate = [
            partial(_activate, activation_of(name, alphas, betas), clip=clip if at < 2 else None)
            for at, name in enumerate(names)
        ]
        input_bias, bias = (zero, zero) if b is None else _gates(read(b, number), 2)
        weights = _RecurrentWeights(
            number, read(r, number).T, bias.broadcast_to(r.shape[1:2]), activate, state_product
        )
        state = [
            zero.broadcast_to((x.shape[1], r.shape[-1]))
            if part is None
            else read(part.swapaxes(0, layout), number)
            for part in initial
        ]
        given = input_product(x, read(w, number).T, number) + input_bias
        runs.append(_over_time(partial(update, weights), given, state, lengths, backward))
    hidden, *last = zip(*runs)
    yield stack(hidden, 1).transpose((2, 0, 1, 3) if layout else (0, 1, 2, 3))
    yield from (stack(parts, layout) for parts in last)


@rule("RNN", also=SHARED)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    **options: Any,
) -> Iterator[Tensor]:
    def update(weights: _RecurrentWeights, given: Tensor, state: Tensors) -> Tensors:
        return [weights.activations[0](given + weights.recur(state[0]))]

    return _recurrence(update, ("Tanh",), x, w, r, b, lengths, [h], **options)


@rule("GRU", also=SHARED)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    linear_before_reset: int = 0,
    **options: Any,
) -> Iterator[Tensor]:
    def update(weights: _RecurrentWeights, given: Tensor, state: Tensors) -> Tensors:
        (hidden,), (gate, candidate) = state, weights.activations
        inputs, recurrent = _gates(given, 3), _gates(weights.recur(hidden), 3)
        keep, reset = gate(inputs[0] + recurrent[0]), gate(inputs[1] + recurrent[1])
        if linear_before_reset:
            projected = reset * recurrent[2]
        else:
            projected = (reset * hidden) @ _gates(weights.weight, 3)[2] + _gates(weights.bias, 3)[2]
        return [(1 - keep) * candidate(inputs[2] + projected) + keep * hidden]

    return _recurrence(update, ("Sigmoid", "Tanh"), x, w, r, b, lengths, [h], **options)


@rule("LSTM", also=SHARED)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    p: Tensor | None = None,
    input_forget: int = 0,
    **options: Any,
) -> Iterator[Tensor]:
    def update(weights: _RecurrentWeights, given: Tensor, state: Tensors) -> Tensors:
        (hidden, cell), (gate, candidate, cell_activation) = state, weights.activations
        gates = _gates(given + weights.recur(hidden), 4)

        def gate_at(at: int, cell: Tensor) -> Tensor:
            if p is None:
                return gate(gates[at])
            return gate(gates[at] + _gates(read(p, weights.number), 3)[at] * cell)

        input_gate = gate_at(0, cell)
        cell = (
            1 - input_gate if input_forget else gate_at(2, cell)
        ) * cell + input_gate * candidate(gates[3])
        return [gate_at(1, cell) * cell_activation(cell), cell]

    return _recurrence(update, ("Sigmoid", "Tanh", "Tanh"), x, w, r, b, lengths, [h, c], **options)
