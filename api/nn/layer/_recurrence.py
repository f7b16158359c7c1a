"""One step of each kind of recurrent layer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msir import ops
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.fusion import fused

State = Sequence[Tensor]
"""The hidden vector, followed in an LSTM by the cell's."""


class Recurrence(NamedTuple):
    gates: int
    states: int
    step: Callable[[Tensor, Tensor, State], State]
    """The next state, from the projected input, the projected hidden vector and the state."""


@fused
def _lstm(of_input: Tensor, of_hidden: Tensor, state: State) -> State:
    admit, keep, candidate, show = ops.chunk(of_input + of_hidden, 4, -1)
    cell = ops.sigmoid(keep) * state[1] + ops.sigmoid(admit) * ops.tanh(candidate)
    return ops.sigmoid(show) * ops.tanh(cell), cell


@fused
def _gru(of_input: Tensor, of_hidden: Tensor, hidden: Tensor) -> Tensor:
    inputs, hiddens = ops.chunk(of_input, 3, -1), ops.chunk(of_hidden, 3, -1)
    reset, keep = (ops.sigmoid(inputs[gate] + hiddens[gate]) for gate in (0, 1))
    candidate = ops.tanh(inputs[2] + reset * hiddens[2])
    return candidate + keep * (hidden - candidate)


RECURRENCES = {
    "lstm": Recurrence(4, 2, _lstm),
    "gru": Recurrence(3, 1, lambda of_input, of_hidden, old: (_gru(of_input, of_hidden, *old),)),
    "tanh": Recurrence(1, 1, lambda of_input, of_hidden, _: (ops.tanh(of_input + of_hidden),)),
    "relu": Recurrence(1, 1, lambda of_input, of_hidden, _: (ops.relu(of_input + of_hidden),)),
}
