"""One step of each kind of recurrent layer, and the scan that repeats it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msir import ops
from msir.dialects import ge
from msir.dialects.dtypes import I32
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import current_graph

State = Sequence[Tensor]
"""The hidden vector, followed in an LSTM by the cell's."""

LONGEST_UNROLLED = 8


class Recurrence(NamedTuple):
    gates: int
    states: int
    step: Callable[[Tensor, Tensor, State], State]
    """The next state, from the projected input, the projected hidden vector and the state."""


def _lstm(of_input: Tensor, of_hidden: Tensor, state: State) -> State:
    admit, keep, candidate, show = ops.chunk(of_input + of_hidden, 4, -1)
    cell = ops.sigmoid(keep) * state[1] + ops.sigmoid(admit) * ops.tanh(candidate)
    return ops.sigmoid(show) * ops.tanh(cell), cell


def _gru(of_input: Tensor, of_hidden: Tensor, state: State) -> State:
    inputs, hiddens = ops.chunk(of_input, 3, -1), ops.chunk(of_hidden, 3, -1)
    reset, keep = (ops.sigmoid(inputs[gate] + hiddens[gate]) for gate in (0, 1))
    candidate = ops.tanh(inputs[2] + reset * hiddens[2])
    return (candidate + keep * (state[0] - candidate),)


RECURRENCES = {
    "lstm": Recurrence(4, 2, _lstm),
    "gru": Recurrence(3, 1, _gru),
    "tanh": Recurrence(1, 1, lambda of_input, of_hidden, _: (ops.tanh(of_input + of_hidden),)),
    "relu": Recurrence(1, 1, lambda of_input, of_hidden, _: (ops.relu(of_input + of_hidden),)),
}


def scan(
    step: Callable[[Tensor, State], State],
    rows: Tensor,
    state: State,
    lengths: Tensor | None,
    reverse: bool,
) -> tuple[Tensor, State]:
    """The hidden vector after each of `rows`, and the last state.

    Past its length, a sequence of the batch keeps its state and gives zeros.
    """
    count = len(rows)

    def advance(time: Tensor | int, state: State) -> tuple[Tensor, State]:
        following = step(rows[time], state)
        if lengths is None:
            return following[0], following
        running = (lengths > time).expand_dims(1)
        kept = [ops.where(running, new, old) for new, old in zip(following, state)]
        return ops.where(running, following[0], 0), kept

    if current_graph() is None or count <= LONGEST_UNROLLED:
        direction = -1 if reverse else 1
        outputs = []
        for time in range(count)[::direction]:
            output, state = advance(time, state)
            outputs.append(output)
        return ops.stack(outputs[::direction]), state

    def step_once(carried: State) -> State:
        done, history, *state = carried
        time = count - 1 - done if reverse else done
        output, following = advance(time, state)
        # Scatter-add is used because the gradient of an update would copy all rows per iteration.
        history = apply(ge.TensorScatterAdd, history, time.reshape(1, 1), output.expand_dims(0))
        return done + 1, history, *following

    empty = ops.zeros((count, *state[0].shape), state[0].dtype)
    _, history, *state = control.while_loop(
        lambda carried: carried[0] < count, step_once, (Tensor(0, I32), empty, *state)
    )
    return history, state
