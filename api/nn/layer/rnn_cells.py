"""Single steps of recurrent layers."""

from typing import Any

from msir.dialects.dtypes import F32, DType
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._recurrence import RECURRENCES
from msir.nn.layer._weights import linear, weight
from msir.runtime.tensor import Tensor

__all__ = ["GRUCell", "LSTMCell", "RNNCell"]


class _Step(Cell):
    _kind: str

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: DType = F32
    ) -> None:
        super().__init__()
        _checks.sizes(input_size=input_size, hidden_size=hidden_size)
        self.input_size, self.hidden_size, self.has_bias = input_size, hidden_size, has_bias
        rows = RECURRENCES[self._kind].gates * hidden_size
        self.weight_ih = weight("weight_ih", None, (rows, input_size), dtype, hidden_size)
        self.weight_hh = weight("weight_hh", None, (rows, hidden_size), dtype, hidden_size)
        self.bias_ih = weight("bias_ih", None, (rows,), dtype, hidden_size) if has_bias else None
        self.bias_hh = weight("bias_hh", None, (rows,), dtype, hidden_size) if has_bias else None

    def construct(self, x: Tensor, hx: Any) -> Any:
        recurrence = RECURRENCES[self._kind]
        state = (hx,) if isinstance(hx, Tensor) else tuple(hx)
        shape = (*x.shape[:-1], self.hidden_size)
        if [part.shape for part in state] != [shape] * recurrence.states:
            raise ValueError(
                f"{self.cls_name} needs {recurrence.states} state(s) of shape {shape}, got {[part.shape for part in state]}"
            )
        of_input = linear(x, *self._msir_cast((self.weight_ih, self.bias_ih)))
        of_hidden = linear(state[0], *self._msir_cast((self.weight_hh, self.bias_hh)))
        following = recurrence.step(of_input, of_hidden, state)
        return following if recurrence.states > 1 else following[0]


class RNNCell(_Step):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: DType = F32,
    ) -> None:
        _checks.one_of(("tanh", "relu"), nonlinearity=nonlinearity)
        self._kind = nonlinearity
        super().__init__(input_size, hidden_size, has_bias, dtype)


class GRUCell(_Step):
    _kind = "gru"


class LSTMCell(_Step):
    _kind = "lstm"
