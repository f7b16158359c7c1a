"""A network as a Cell, and as a `ge` module."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region, SSAValue

from msir.common.api import jit
from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.dialects.signature import Slot, marks
from msir.dialects.verifier import verify
from msir.nn.cell import Cell
from msir.onnx._reading import Input, Network, Source, read
from msir.onnx._rules import ValueNeeded
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor, contents, storage_of, wrap
from msir.runtime.tensor.control import check
from msir.runtime.tensor.graph import Graph, building, current_graph, new_block

_LARGEST_SPECIALISED = 32
"""A larger input is data, and compiling once for each of its values would never pay."""


def _stage(
    network: Network, inputs: Sequence[Tensor], weights: Sequence[Tensor], deciding: set[int]
) -> list[Tensor]:
    """If this fails for want of the values of small inputs, their positions join `deciding`."""
    try:
        return network.stage(inputs, weights)
    except ValueNeeded as error:
        found = {
            at
            for at, x in enumerate(inputs)
            if isinstance(data := contents(x), SSAValue) and data in error.sources
        }
        if found and all(
            inputs[at].size <= _LARGEST_SPECIALISED and inputs[at].ndim < 2 for at in found
        ):
            deciding |= found
            names = ", ".join(f"'{network.inputs[at].name}'" for at in sorted(found))
            hint(error, f"give a constant for {names}; for ms-opt, give the inputs with --input")
        raise


def _until_specialised(attempt: Callable[[], Any], deciding: set[int]) -> Any:
    while True:
        count = len(deciding)
        try:
            return attempt()
        except ValueNeeded:
            if len(deciding) == count:
                raise


class _Deciding:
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
        self._network, self._deciding = network, _Deciding()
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
        deciding = self._deciding.positions

        def attempt() -> Any:
            arguments = [_spelt(x) if at in deciding else x for at, x in enumerate(tensors)]
            return self._specialised(*arguments)

        return _until_specialised(attempt, deciding)

    def _with_values(self, *inputs: Tensor | tuple[Any, ...]) -> Any:
        tensors = [x if isinstance(x, Tensor) else _unspelt(*x) for x in inputs]
        staged = _stage(self._network, tensors, self.weights, self._deciding.positions)
        results = [y.copy() for y in staged]
        return results[0] if len(results) == 1 else tuple(results)


def _spelt(x: Tensor) -> tuple[Any, ...]:
    """A Tensor as Python values, on which `jit` specialises."""
    return x._array().tobytes().hex(), x.shape, x.dtype


def _unspelt(digits: str, shape: tuple[int, ...], dtype: Any) -> Tensor:
    return wrap(np.frombuffer(bytes.fromhex(digits), dtype.numpy).reshape(shape))


def load(source: Source, *, backend: str = "") -> Model:
    """The model in a file, or in a ModelProto, as a Cell. `backend` is that of `jit`."""
    return Model(source, backend)


def read_module(
    path: str | os.PathLike[str], shapes: Sequence[Spec] | None = None, values: Sequence[Array] = ()
) -> tuple[ModuleOp, dict[str, Array]]:
    """A model as verified `ge` IR for inputs of `shapes`, and its weights by name.

    An input that decides a shape is fixed to its entry in `values`, which the module checks.
    """
    network, weights = read(path)
    specs = [_declared(declared) for declared in network.inputs] if shapes is None else shapes
    network.check(specs)
    slots = [Slot(spec) for spec in specs]
    slots += [Slot(spec_of_array(array), name) for name, array in weights.arrays.items()]
    deciding: set[int] = set()

    def attempt() -> ModuleOp:
        graph = Graph(new_block([slot.spec for slot in slots]))
        arguments = [wrap(argument) for argument in graph.block.args]
        inputs, stored = arguments[: len(specs)], arguments[len(specs) :]
        with building(graph):
            for at in sorted(deciding):
                inputs[at] = _fixed(inputs[at], network.inputs[at].name, values[at])
            # Without values, a second attempt could do no better.
            found = deciding if len(values) == len(specs) else set()
            results = _stage(network, inputs, stored, found)
        returned = graph.insert(
            func.ReturnOp(*(graph.operand(storage_of(y).contents) for y in results))
        )
        signature = graph.block.arg_types, returned.operand_types
        main = func.FuncOp("main", signature, Region(graph.block), arg_attrs=marks(slots))
        return ModuleOp([main])

    module: ModuleOp = _until_specialised(attempt, deciding)
    verify(module)
    return module, weights.arrays


def _fixed(x: Tensor, name: str, value: Array) -> Tensor:
    """`value` as a constant, after a check at run time that `x` equals it."""
    message = f"the module is specialised for {name} = {value.tolist()}"
    check(x == wrap(value), ValueError, message.replace("{", "{{").replace("}", "}}"))
    return wrap(value)


def _declared(declared: Input) -> Spec:
    extents = [n for n in declared.extents or () if isinstance(n, int)]
    if declared.extents is None or len(extents) < len(declared.extents):
        error = ValueError(f"the input '{declared.name}' is {declared}, which is no fixed shape")
        raise hint(error, "give the type of each input with --arg, or its value with --input")
    return Spec(tuple(extents), declared.dtype)
