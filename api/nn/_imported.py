"""A model of any format as a Cell."""

from collections.abc import Mapping, Sequence
from typing import Any

from msir.common.api import jit
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.staging import Specialisation
from msir.nn.cell import Cell
from msir.runtime.functions.creation import zeros
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor, spec_of_tensor, wrap
from msir.runtime.tensor.graph import current_graph


class ImportedModel(Cell):
    """An imported model. Call it with its inputs, by position or by name.

    It gives a Tensor, or a tuple if the model has several outputs. It is always compiled, once
    for all the sizes of its free axes.
    """

    def __init__(self, network: Network, backend: str = "") -> None:
        super().__init__()
        weights = network.weights
        self.input_names = tuple(declared.name for declared in network.inputs)
        self.output_names = tuple(network.output_names)
        tensors = {name: wrap(array) for name, array in weights.arrays.items()}
        self.weights = ParameterTuple(
            Parameter(x, name, x.dtype.is_float and name not in weights.frozen)
            for name, x in tensors.items()
        )
        self._network, self._specialisation = network, Specialisation()
        self._specialised = jit(
            self._with_values,
            backend=backend,
            input_signature=[tuple(map(_placeholder, network.inputs))],
        )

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
        tensors = tuple([x if isinstance(x, Tensor) else Tensor(x) for x in ordered])
        if current_graph() is not None:
            return self._with_values(tensors, {})
        self._network.check([spec_of_tensor(x) for x in tensors])

        def attempt(fixed: set[int]) -> Any:
            return self._specialised(tensors, {at: tensors[at].asnumpy() for at in sorted(fixed)})

        return self._specialisation.until_compiled(attempt)

    def explain(self) -> str:
        """Why each compilation happened, and for which shapes it was."""
        text: str = self._specialised.explain()
        return text

    def _with_values(self, inputs: Sequence[Tensor], values: Mapping[int, Array]) -> Any:
        """`jit` specialises on the value of an array."""
        tensors = [Tensor(values[at]) if at in values else x for at, x in enumerate(inputs)]
        staged = self._specialisation.stage(self._network, tensors, self.weights)
        return self._arranged([*map(_copied, staged)])

    def _arranged(self, results: Sequence[Any]) -> Any:
        """What a call returns. A format whose outputs have a structure overrides this."""
        return results[0] if len(results) == 1 else tuple(results)


def _copied(result: Any) -> Any:
    if isinstance(result, list | tuple):
        return type(result)(map(_copied, result))
    return result.copy() if isinstance(result, Tensor) else result


def _placeholder(declared: InputDeclaration) -> Tensor:
    """Runtimes let two axes of one name differ, so only operators make them equal."""
    shape = None if declared.extents is None else declared.spec().shape
    if shape is None or UNKNOWN_EXTENT in shape:
        return Tensor(shape=shape, dtype=declared.dtype)
    return zeros(shape, declared.dtype)
