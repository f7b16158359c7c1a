"""An ONNX model as a Cell, or as IR."""

import os
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array, Spec
from msir.lowering.importers.core.staging import to_module
from msir.lowering.importers.onnx.reading import Source, read
from msir.nn._imported import ImportedModel


class Model(ImportedModel):
    """An ONNX model. Call it with its inputs, by position or by name.

    It gives a Tensor, or a tuple if the model has several outputs. It is always compiled, once
    for all the sizes of its free axes.
    """

    def __init__(self, source: Source, backend: str = "") -> None:
        super().__init__(read(source), backend)


def load(source: Source, *, backend: str = "") -> Model:
    """The model in a file, or in a ModelProto, as a Cell. `backend` is that of `jit`."""
    return Model(source, backend)


def read_module(
    path: str | os.PathLike[str], shapes: Sequence[Spec] | None = None, values: Sequence[Array] = ()
) -> tuple[ModuleOp, dict[str, Array]]:
    """A model as verified `ge` IR for inputs of `shapes`, and its weights by name.

    A free axis of the model becomes a symbol, unless `shapes` gives it a number. An input that
    decides a shape is fixed to its entry in `values`, which the module checks.
    """
    return to_module(read(path), shapes, values)
