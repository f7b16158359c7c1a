"""An exported program as a Cell, or as IR."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array, Spec
from msir.lowering.importers.core.network import Network
from msir.lowering.importers.core.staging import to_module
from msir.lowering.importers.torch.program import read, with_random_state
from msir.nn._imported import ImportedModel


class Model(ImportedModel):
    """An exported PyTorch program. Call it with the arguments that `forward` was exported with.

    Its result is nested as that of `forward` was. It is always compiled, once for all the sizes of
    its dynamic axes.
    """

    def __init__(self, path: str | os.PathLike[str], backend: str = "") -> None:
        program = read(path)
        super().__init__(program.network, backend)
        self._program = program

    def construct(self, /, *inputs: Any, **named: Any) -> Any:
        parameters, constants = self._program.parameters, self._program.constants
        if len(inputs) > len(parameters) or named.keys() != {*[*parameters][len(inputs) :]}:
            given = ", ".join([f"{len(inputs)} by position", *named])
            raise TypeError(f"the model takes the inputs ({', '.join(parameters)}), got {given}")
        values = dict(zip(parameters, inputs)) | named
        leaves = [
            (name, leaf)
            for name, part in parameters.items()
            for leaf in part.leaves(values[name], name)
        ]
        for at, wanted in constants.items():
            name, leaf = leaves[at]
            if type(leaf) is not type(wanted) or leaf != wanted:
                raise ValueError(
                    f"the program was exported with {wanted!r} in '{name}', got {leaf!r}"
                )
        return super().construct(
            *(_input(x) for at, (_, x) in enumerate(leaves) if at not in constants)
        )

    def _arranged(self, results: Sequence[Any]) -> Any:
        return self._program.result.filled(iter(results))


def _input(value: Any) -> Any:
    """A tensor of PyTorch's is read through NumPy, and a float keeps its double precision."""
    is_foreign = type(value) is float or type(value).__module__.partition(".")[0] == "torch"
    return np.asarray(value) if is_foreign else value


def load(path: str | os.PathLike[str], *, backend: str = "") -> Model:
    """The program that `torch.export.save` wrote, as a Cell. `backend` is that of `jit`."""
    return Model(path, backend)


def read_network(path: str | os.PathLike[str]) -> Network:
    return with_random_state(read(path).network)


def read_module(
    path: str | os.PathLike[str], shapes: Sequence[Spec] | None = None, values: Sequence[Array] = ()
) -> tuple[ModuleOp, dict[str, Array]]:
    """A program as verified `ge` IR for inputs of `shapes`, and its weights by name.

    A dynamic axis becomes a symbol, unless `shapes` gives it a number.
    """
    return to_module(read_network(path), shapes, values)
