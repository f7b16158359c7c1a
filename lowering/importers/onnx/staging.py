"""Staging a network as `ge`, specialised on the values of the inputs that decide a shape."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region, SSAValue

from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.dialects.signature import Slot, marks
from msir.dialects.verifier import verify
from msir.lowering.importers.onnx.reading import InputDeclaration, Network, read
from msir.lowering.importers.onnx.rules import ValueNeeded
from msir.runtime.tensor import Tensor, contents, storage_of, wrap
from msir.runtime.tensor.control import check
from msir.runtime.tensor.graph import Graph, building, new_block

_LARGEST_SPECIALISED = 32
"""A larger input is data, and compiling once for each of its values would never pay."""


def stage(
    network: Network, inputs: Sequence[Tensor], weights: Sequence[Tensor], static: set[int]
) -> list[Tensor]:
    """If this fails for want of the values of small inputs, their positions join `static`."""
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
            static |= found
            names = ", ".join(f"'{network.inputs[at].name}'" for at in sorted(found))
            hint(error, f"give a constant for {names}; for ms-opt, give the inputs with --input")
        raise


def until_specialised(attempt: Callable[[], Any], static: set[int]) -> Any:
    while True:
        count = len(static)
        try:
            return attempt()
        except ValueNeeded:
            if len(static) == count:
                raise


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
    static: set[int] = set()

    def attempt() -> ModuleOp:
        graph = Graph(new_block([slot.spec for slot in slots]))
        arguments = [wrap(argument) for argument in graph.block.args]
        inputs, stored = arguments[: len(specs)], arguments[len(specs) :]
        with building(graph):
            for at in sorted(static):
                inputs[at] = _fixed(inputs[at], network.inputs[at].name, values[at])
            # Without values, a second attempt could do no better.
            found = static if len(values) == len(specs) else set()
            results = stage(network, inputs, stored, found)
        returned = graph.insert(
            func.ReturnOp(*(graph.operand(storage_of(y).contents) for y in results))
        )
        signature = graph.block.arg_types, returned.operand_types
        main = func.FuncOp("main", signature, Region(graph.block), arg_attrs=marks(slots))
        return ModuleOp([main])

    module: ModuleOp = until_specialised(attempt, static)
    verify(module)
    return module, weights.arrays


def _fixed(x: Tensor, name: str, value: Array) -> Tensor:
    """`value` as a constant, after a check at run time that `x` equals it."""
    message = f"the module is specialised for {name} = {value.tolist()}"
    check(x == wrap(value), ValueError, message.replace("{", "{{").replace("}", "}}"))
    return wrap(value)


def _declared(declared: InputDeclaration) -> Spec:
    extents = [n for n in declared.extents or () if isinstance(n, int)]
    if declared.extents is None or len(extents) < len(declared.extents):
        error = ValueError(f"the input '{declared.name}' is {declared}, which is no fixed shape")
        raise hint(error, "give the type of each input with --arg, or its value with --input")
    return Spec(tuple(extents), declared.dtype)
