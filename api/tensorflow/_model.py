"""A frozen graph as a Cell, or as IR."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array, Spec
from msir.lowering.importers.core.files import FilePath
from msir.lowering.importers.core.staging import to_module
from msir.lowering.importers.tensorflow.reading import Names, read
from msir.nn._imported import ImportedModel


class Model(ImportedModel):
    """A frozen graph. Call it with its inputs, by position or by name.

    It gives a Tensor, or a tuple if the model has several outputs. It is always compiled, once
    for all the sizes of its free axes.
    """

    def __init__(
        self, path: FilePath, inputs: Names = None, outputs: Names = None, backend: str = ""
    ) -> None:
        super().__init__(read(path, inputs, outputs), backend)


def load(
    path: FilePath, inputs: Names = None, outputs: Names = None, *, backend: str = ""
) -> Model:
    """The graph in a `.pb` or `.pbtxt` file, as a Cell. `backend` is that of `jit`.

    `inputs` and `outputs` name tensors, as "node" or "node:1". By default they are the
    Placeholders, and the outputs of the nodes that nothing uses.
    """
    return Model(path, inputs, outputs, backend)


def read_module(
    path: FilePath,
    shapes: Sequence[Spec] | None = None,
    values: Sequence[Array] = (),
    *,
    inputs: Names = None,
    outputs: Names = None,
) -> tuple[ModuleOp, dict[str, Array]]:
    """A graph as verified `ge` IR for inputs of `shapes`, and its weights by name.

    A free axis becomes a symbol, unless `shapes` gives it a number. An input that decides a
    shape is fixed to its entry in `values`, which the module checks.
    """
    return to_module(read(path, inputs, outputs), shapes, values)
