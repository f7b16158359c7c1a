"""Recurrent layers over whole sequences."""

from typing import Any

from msir import ops
from msir.dialects.dtypes import F32, DType, Shape
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._recurrence import RECURRENCES, State
from msir.nn.layer._weights import linear, weight
from msir.ops.function._loops import scan
from msir.runtime.parameter import ParameterTuple
from msir.runtime.tensor import Tensor

__all__ = ["GRU", "LSTM", "RNN"]


class _Recurrent(Cell):
    """A state is (layers * directions, batch, hidden_size), whatever `batch_first` says."""

    _kind: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        _checks.fractions(dropout=dropout)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.has_bias, self.batch_first, self.dropout = has_bias, batch_first, dropout
        self.bidirectional, self._directions = bidirectional, 2 if bidirectional else 1
        rows = RECURRENCES[self._kind].gates * hidden_size

        def for_each_pass(name: str, first: Shape, later: Shape) -> ParameterTuple:
            shapes = [first] + [later] * (num_layers - 1)
            return ParameterTuple(
                weight(f"{name}_l{layer}{suffix}", None, shape, dtype, hidden_size)
                for layer, shape in enumerate(shapes)
                for suffix in ("", "_reverse")[: self._directions]
            )

        output_size = hidden_size * self._directions
        self.w_ih_list = for_each_pass("weight_ih", (rows, input_size), (rows, output_size))
        self.w_hh_list = for_each_pass("weight_hh", (rows, hidden_size), (rows, hidden_size))
        self.b_ih_list = self.b_hh_list = ParameterTuple(())
        if has_bias:
            self.b_ih_list = for_each_pass("bias_ih", (rows,), (rows,))
            self.b_hh_list = for_each_pass("bias_hh", (rows,), (rows,))

    def construct(
        self, x: Tensor, hx: Any = None, seq_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        _checks.rank(self, x, 3)
        x = x.swapaxes(0, 1) if self.batch_first else x
        if seq_length is not None and seq_length.shape != x.shape[1:2]:
            raise ValueError(f"seq_length must have shape {x.shape[1:2]}, got {seq_length.shape}")
        initial, finals = self._initial_state(hx, x), []
        for layer in range(self.num_layers):
            if layer and self.dropout and self.training:
                x = ops.dropout(x, self.dropout)
            numbers = range(layer * self._directions, (layer + 1) * self._directions)
            passes = [
                self._pass(number, x, [part[number] for part in initial], seq_length)
                for number in numbers
            ]
            x = ops.concat([outputs for outputs, _ in passes], -1)
            finals += [state for _, state in passes]
        final = tuple(ops.stack(parts) for parts in zip(*finals))
        output = x.swapaxes(0, 1) if self.batch_first else x
        return output, final if len(final) > 1 else final[0]

    def _initial_state(self, hx: Any, x: Tensor) -> State:
        count = RECURRENCES[self._kind].states
        shape = (self.num_layers * self._directions, x.shape[1], self.hidden_size)
        if hx is None:
            return [ops.zeros(shape, x.dtype)] * count
        state = [hx] if isinstance(hx, Tensor) else list(hx)
        if [part.shape for part in state] != [shape] * count:
            raise ValueError(
                f"{self.cls_name} needs {count} state(s) of shape {shape}, got {[part.shape for part in state]}"
            )
        return state

    def _pass(
        self, number: int, x: Tensor, state: State, lengths: Tensor | None
    ) -> tuple[Tensor, State]:
        """One layer, in one direction."""
        w_ih, w_hh = self.w_ih_list[number].astype(x.dtype), self.w_hh_list[number].astype(x.dtype)
        b_ih = self.b_ih_list[number].astype(x.dtype) if self.has_bias else None
        b_hh = self.b_hh_list[number].astype(x.dtype) if self.has_bias else None

        def step(of_input: Tensor, state: State) -> State:
            return RECURRENCES[self._kind].step(of_input, linear(state[0], w_hh, b_hh), state)

        reverse = number % self._directions == 1
        # The inputs of all steps are projected at once, which is one large product.
        return scan(step, linear(x, w_ih, b_ih), state, lengths, reverse)


class RNN(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *args: Any,
        nonlinearity: str = "tanh",
        **kwargs: Any,
    ) -> None:
        _checks.one_of(("tanh", "relu"), nonlinearity=nonlinearity)
        self._kind = nonlinearity
        super().__init__(input_size, hidden_size, *args, **kwargs)


class GRU(_Recurrent):
    _kind = "gru"


class LSTM(_Recurrent):
    _kind = "lstm"
