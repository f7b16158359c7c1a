"""Recurrent layers as single operators."""

from msir.common._names import refuse_options
from msir.ops import function as ops
from msir.ops.function._loops import State, scan
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = ["DynamicGRUV2", "DynamicRNN", "LSTM"]


class DynamicRNN(Primitive):
    """One LSTM layer over a sequence whose first axis is time.

    The columns of the weight are the gates i, j, f and o: input, candidate, forget and output.
    The results are y, h, c, those four and tanh(c), each for every step.
    """

    def __init__(
        self,
        cell_type: str = "LSTM",
        direction: str = "UNIDIRECTIONAL",
        cell_depth: int = 1,
        use_peephole: bool = False,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        forget_bias: float = 0.0,
        is_training: bool = True,
    ) -> None:
        layers = (cell_type, direction, cell_depth, time_major)
        gates = (use_peephole, keep_prob, cell_clip, num_proj, activation)
        if layers != ("LSTM", "UNIDIRECTIONAL", 1, True) or gates != (False, 1.0, -1.0, 0, "tanh"):
            raise ValueError(
                "DynamicRNN has only its defaults, except for forget_bias and is_training"
            )
        self.forget_bias, self.is_training = forget_bias, is_training

    def __call__(
        self, x: Tensor, w: Tensor, b: Tensor, seq_length: None, init_h: Tensor, init_c: Tensor
    ) -> tuple[Tensor, ...]:
        if seq_length is not None:
            raise ValueError("DynamicRNN needs a seq_length of None")
        h, c, steps = init_h[0], init_c[0], []
        for given in x @ w[: x.shape[-1]] + b:
            i, j, f, o = ops.chunk(given + h @ w[x.shape[-1] :], 4, -1)
            i, f, o = map(ops.sigmoid, (i, f + self.forget_bias, o))
            j = ops.tanh(j)
            c = f * c + i * j
            h = o * ops.tanh(c)
            steps.append((h, h, c, i, j, f, o, ops.tanh(c)))
        return tuple(map(ops.stack, zip(*steps)))


class DynamicGRUV2(Primitive):
    """One GRU layer over a sequence whose first axis is time.

    The results are h twice, the update and reset gates, the candidate, and the part of the
    candidate that comes from h, each for every step.
    """

    def __init__(
        self,
        direction: str = "UNIDIRECTIONAL",
        cell_depth: int = 1,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        gate_order: str = "rzh",
        reset_after: bool = True,
        is_training: bool = True,
    ) -> None:
        layers = (direction, cell_depth, time_major, reset_after)
        gates = (keep_prob, cell_clip, num_proj, activation)
        if layers != ("UNIDIRECTIONAL", 1, True, True) or gates != (1.0, -1.0, 0, "tanh"):
            raise ValueError(
                "DynamicGRUV2 has only its defaults, except for gate_order and is_training"
            )
        if gate_order not in ("rzh", "zrh"):
            raise ValueError(f"gate_order must be 'rzh' or 'zrh', got {gate_order!r}")
        self.gate_order, self.is_training = gate_order, is_training

    def __call__(
        self,
        x: Tensor,
        weight_input: Tensor,
        weight_hidden: Tensor,
        bias_input: Tensor | None,
        bias_hidden: Tensor | None,
        seq_length: None,
        init_h: Tensor,
    ) -> tuple[Tensor, ...]:
        if seq_length is not None:
            raise ValueError("DynamicGRUV2 needs a seq_length of None")

        def gates(x: Tensor, weight: Tensor, bias: Tensor | None) -> dict[str, Tensor]:
            y = x @ weight if bias is None else x @ weight + bias
            return dict(zip(self.gate_order, ops.chunk(y, 3, -1)))

        def step(row: Tensor, state: State) -> State:
            h = state[0][0]
            given, hidden = (
                gates(row, weight_input, bias_input),
                gates(h, weight_hidden, bias_hidden),
            )
            update, reset = (ops.sigmoid(given[gate] + hidden[gate]) for gate in "zr")
            new = ops.tanh(given["h"] + reset * hidden["h"])
            results = [new + update * (h - new), update, reset, new, hidden["h"]]
            return (ops.stack([result.astype(h.dtype) for result in results]),)

        like = next(given for given in (bias_input, bias_hidden, init_h) if given is not None)
        start = init_h.astype(like.dtype).broadcast_to((5, *init_h.shape))
        results = ops.unstack(scan(step, x, (start,), None, False)[0], 1)
        return results[0], results[0].copy(), *results[1:]


class LSTM(Primitive):
    """One LSTM layer whose weights are one vector: for the input, for h, and then the bias.

    The gates are in the order input, forget, candidate and output. The last two results are
    workspaces of MindSpore's kernel, and are zeros here.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        has_bias: bool,
        bidirectional: bool,
        dropout: float,
        proj_size: int = 0,
    ) -> None:
        # Dropout comes only between layers.
        refuse_options(
            "ops.LSTM, unlike nn.LSTM",
            num_layers=num_layers != 1,
            bidirectional=bidirectional,
            proj_size=proj_size != 0,
        )
        self.input_size, self.hidden_size, self.has_bias = input_size, hidden_size, has_bias

    def __call__(self, input: Tensor, h: Tensor, c: Tensor, w: Tensor) -> tuple[Tensor, ...]:
        width, w = 4 * self.hidden_size, w.flatten()
        middle, end = width * self.input_size, width * (self.input_size + self.hidden_size)
        if w.size < end + width * self.has_bias:
            raise ValueError(f"LSTM needs {end + width * self.has_bias} weights, got {w.size}")
        rows, of_hidden = input @ w[:middle].reshape(width, -1).T, w[middle:end].reshape(width, -1)

        def step(row: Tensor, state: State) -> State:
            admit, keep, candidate, show = ops.chunk(row + state[0] @ of_hidden.T, 4, -1)
            cell = ops.sigmoid(keep) * state[1] + ops.sigmoid(admit) * ops.tanh(candidate)
            return ops.sigmoid(show) * ops.tanh(cell), cell

        rows = rows + w[end : end + width] if self.has_bias else rows
        output, (h, c) = scan(step, rows, (h[0], c[0]), None, False)
        return output, h[None], c[None], ops.zeros((1, 1), h.dtype), ops.zeros((1, 1), h.dtype)
