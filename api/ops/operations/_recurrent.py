"""The LSTM as one operator."""

from msir.ops import function as ops
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = ["DynamicRNN"]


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
