"""Loops for operators that are algorithms. A compiled one stays a loop in the graph."""

from collections.abc import Callable, Sequence

from msir.dialects import ge
from msir.dialects.dtypes import I32, I64
from msir.dialects.symbolic import identical, is_static
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import zeros
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import current_graph

State = Sequence[Tensor]

LONGEST_UNROLLED = 8


def repeat(count: Tensor | int, step: Callable[..., State], *state: Tensor) -> State:
    """`for k in range(count): state = step(k, *state)`, where `k` is an int64 Tensor."""
    if isinstance(count, int) and identical(count, 0):
        return state
    return control.while_loop(
        lambda carried: carried[0] < count,
        lambda carried: (carried[0] + 1, *step(*carried)),
        (zeros((), I64), *state),
    )[1:]


def scan(
    step: Callable[[Tensor, State], State],
    rows: Tensor,
    state: State,
    lengths: Tensor | None,
    reverse: bool,
) -> tuple[Tensor, State]:
    """The first Tensor of the state after each of `rows`, and the last state.

    Past its length, a sequence of the batch keeps its state and gives zeros.
    """
    count = rows.shape[0]

    def advance(time: Tensor | int, state: State) -> tuple[Tensor, State]:
        following = step(rows[time], state)
        if lengths is None:
            return following[0], following
        running = (lengths > time).expand_dims(1)
        kept = [f.where(running, new, old) for new, old in zip(following, state)]
        return f.where(running, following[0], 0), kept

    if current_graph() is None or (is_static((count,)) and count <= LONGEST_UNROLLED):
        direction = -1 if reverse else 1
        outputs = []
        for time in range(count)[::direction]:
            output, state = advance(time, state)
            outputs.append(output)
        return stack(outputs[::direction]), state

    def step_once(carried: State) -> State:
        done, history, *state = carried
        time = count - 1 - done if reverse else done
        output, following = advance(time, state)
        # Scatter-add is used because the gradient of an update would copy all rows per iteration.
        history = apply(ge.TensorScatterAdd, history, time.reshape(1, 1), output.expand_dims(0))
        return done + 1, history, *following

    empty = zeros((count, *state[0].shape), state[0].dtype)
    _, history, *state = control.while_loop(
        lambda carried: carried[0] < count, step_once, (Tensor(0, I32), empty, *state)
    )
    return history, state
