"""An ONNX model as a Cell."""

from typing import Any

from msir.common.api import jit
from msir.dialects.dtypes import Array
from msir.lowering.importers.onnx.reading import Source, read
from msir.lowering.importers.onnx.staging import stage, until_specialised
from msir.nn.cell import Cell
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.graph import current_graph


class _StaticInputs:
    """The positions of the inputs that decide a shape. Finding one invalidates no compilation."""

    __slots__ = ("positions",)

    def __init__(self) -> None:
        self.positions: set[int] = set()


class Model(Cell):
    """An ONNX model. Call it with its inputs, by position or by name.

    It gives a Tensor, or a tuple if the model has several outputs. It is always compiled: for
    each shape, and for each value of an input that decides a shape.
    """

    def __init__(self, source: Source, backend: str = "") -> None:
        super().__init__()
        network, weights = read(source)
        self.input_names = tuple(declared.name for declared in network.inputs)
        self.output_names = tuple(output.name for output in network.graph.output)
        tensors = {name: wrap(array) for name, array in weights.arrays.items()}
        self.weights = ParameterTuple(
            Parameter(x, name, x.dtype.is_float and name not in weights.frozen)
            for name, x in tensors.items()
        )
        self._network, self._static = network, _StaticInputs()
        self._specialised = jit(self._with_values, backend=backend)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        # Graph mode would compile `construct` whole, and so hide the values that decide shapes.
        is_plain = self._entry() == self.construct
        return (self.construct if is_plain else super().__call__)(*inputs, **named)

    def construct(self, /, *inputs: Any, **named: Any) -> Any:
        later = self.input_names[len(inputs) :]
        if named.keys() != set(later) or len(inputs) > len(self.input_names):
            given = ", ".join([f"{len(inputs)} by position", *named])
            raise TypeError(
                f"the model takes the inputs ({', '.join(self.input_names)}), got {given}"
            )
        ordered = [*inputs, *(named[name] for name in later)]
        tensors = [x if isinstance(x, Tensor) else Tensor(x) for x in ordered]
        if current_graph() is not None:
            return self._with_values(*tensors)
        static = self._static.positions

        def attempt() -> Any:
            arguments = [x.asnumpy() if at in static else x for at, x in enumerate(tensors)]
            return self._specialised(*arguments)

        return until_specialised(attempt, static)

    def _with_values(self, *inputs: Tensor | Array) -> Any:
        """`jit` specialises on the value of an array."""
        tensors = [x if isinstance(x, Tensor) else Tensor(x) for x in inputs]
        staged = stage(self._network, tensors, self.weights, self._static.positions)
        results = [y.copy() for y in staged]
        return results[0] if len(results) == 1 else tuple(results)


def load(source: Source, *, backend: str = "") -> Model:
    """The model in a file, or in a ModelProto, as a Cell. `backend` is that of `jit`."""
    return Model(source, backend)
