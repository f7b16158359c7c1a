"""A model of any format as a Cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msir.common.api import jit
from msir.dialects.dtypes import UNKNOWN_EXTENT
from msir.lowering.importers.core.containers import Maybe, Stacked, on_host
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.staging import Specialisation
from msir.nn.cell import Cell
from msir.runtime.functions.creation import zeros
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.graph import current_graph
from msir.runtime.tensor.trees import map_tensors


class ImportedModel(Cell):
    """An imported model. Call it with its inputs, by position or by name.

    It gives a Tensor, or a tuple if the model has several outputs. It is always compiled, once
    for all the sizes of its free axes. A sequence is a list, and an absent optional is None.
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
        self._plain = tuple(
            at
            for at, each in enumerate(network.inputs)
            if not (each.is_sequence or each.is_optional)
        )
        self._others = sorted(set(range(len(network.declarations))) - set(self._plain))
        self._specialised = jit(
            self._with_values,
            backend=backend,
            input_signature=[tuple(_placeholder(network.inputs[at]) for at in self._plain)],
        )

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        # Graph mode would compile `construct` whole, and so hide the values that decide shapes.
        is_plain = self._msir_entry() == self.construct
        return (self.construct if is_plain else super().__call__)(*inputs, **named)

    def construct(self, /, *inputs: Any, **named: Any) -> Any:
        values = self._ordered(inputs, named)
        plain = tuple([values[at] for at in self._plain])
        others = {
            at: values[at] for at in self._others if at < len(values) and values[at] is not None
        }
        if current_graph() is not None:
            return _inside_jit(self._with_values(plain, others))
        self._network.check_values(values)

        def attempt(fixed: set[int]) -> Any:
            given = [at for at in sorted(fixed) if at < len(values) and values[at] is not None]
            return self._specialised(plain, others | {at: values[at].asnumpy() for at in given})

        return _on_host(self._specialisation.until_compiled(attempt))

    def _ordered(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A value for each input, and then, if any default is replaced, for each of those."""
        network = self._network
        later = network.declarations[len(inputs) :]
        required = {each.name for each in network.inputs[len(inputs) :] if not each.is_optional}
        allowed = {each.name for each in later} if named else set()
        if not required <= named.keys() <= allowed or len(inputs) > len(network.inputs):
            given = ", ".join([f"{len(inputs)} by position", *named])
            raise TypeError(
                f"the model takes the inputs ({', '.join(self.input_names)}), got {given}"
            )
        later = later if named else later[: len(network.inputs) - len(inputs)]
        values = [*inputs, *(named.get(each.name) for each in later)]
        return [*map(_converted, values, network.declarations)]

    def explain(self) -> str:
        """Why each compilation happened, and for which shapes it was."""
        text: str = self._specialised.explain()
        return text

    def _with_values(self, plain: Sequence[Tensor], others: Mapping[int, Any]) -> Any:
        """`others` are by position. `jit` specialises on the value of an array among them."""
        given = dict(zip(self._plain, plain)) | dict(others)
        values = [given.get(at) for at in range(len(self._network.declarations))]
        inputs = [Tensor(x) if isinstance(x, np.ndarray) else x for x in values]
        staged = self._specialisation.stage(self._network, inputs, self.weights)
        return self._arranged([map_tensors(Tensor.copy, y) for y in staged])

    def _arranged(self, results: Sequence[Any]) -> Any:
        """What a call returns. A format whose outputs have a structure overrides this."""
        return results[0] if len(results) == 1 else tuple(results)


def _converted(value: Any, declared: InputDeclaration) -> Any:
    if declared.is_sequence:
        is_listed = isinstance(value, list | tuple)
        return [x if isinstance(x, Tensor) else Tensor(x) for x in value] if is_listed else value
    return value if value is None or isinstance(value, Tensor) else Tensor(value)


def _inside_jit(result: Any) -> Any:
    if any(isinstance(y, Maybe | Stacked) for y in (result if type(result) is tuple else [result])):
        raise unsupported(
            "inside compiled code, a result whose length or presence is only known at run time",
            "call the model outside the compiled function",
        )
    return result


def _on_host(result: Any) -> Any:
    return tuple(map(on_host, result)) if type(result) is tuple else on_host(result)


def _placeholder(declared: InputDeclaration) -> Tensor:
    """Runtimes let two axes of one name differ, so only operators make them equal."""
    shape = None if declared.extents is None else declared.spec().shape
    if shape is None or UNKNOWN_EXTENT in shape:
        return Tensor(shape=shape, dtype=declared.dtype)
    return zeros(shape, declared.dtype)
