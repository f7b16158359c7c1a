"""Weight-only quantisation of a network."""

from inspect import getattr_static
from typing import TypeVar

from msir.dialects.diagnostics import refusal
from msir.nn.layer._quantized import Quantizable, QuantizedMatrix, install, quantized
from msir.runtime.cell import CellBase
from msir.runtime.parameter import Parameter
from msir.runtime.tensor.graph import current_graph

__all__ = ["quantize"]

Net = TypeVar("Net", bound=CellBase)


def quantize(net: Net, bits: int = 8) -> Net:
    """Store the matrices of the Dense, Linear and Embedding layers of `net` in 8 or 4 bits.

    This changes `net` in place, and returns it. Layers that share a matrix still do. Inputs,
    biases and sums stay in floating point, and the matrices can no longer be trained.
    """
    if not isinstance(net, CellBase):
        raise TypeError(f"quantize takes a Cell, got {type(net).__name__}")
    if not isinstance(bits, int) or bits not in (4, 8):
        raise ValueError(f"bits must be 8 or 4, got {bits!r}")
    if current_graph() is not None:
        raise refusal(TypeError("quantize cannot be compiled"), "call it before the first call")
    places = [
        (path or layer.cls_name, layer, name)
        for path, layer in net.cells_and_names()
        for name in ("weight", "embedding_table")
        if isinstance(getattr_static(type(layer), name, None), Quantizable)
    ]
    if not places:
        raise ValueError(f"{net.cls_name} has no Dense, Linear or Embedding layer to quantize")
    pending = [
        (layer, name) for path, layer, name in places if _is_pending(path, layer, name, bits)
    ]
    # Nothing changes until every matrix has been converted.
    distinct = {id(matrix := getattr(layer, name)): matrix for layer, name in pending}
    converted = {key: QuantizedMatrix.of(matrix, bits) for key, matrix in distinct.items()}
    for layer, name in pending:
        install(layer, name, converted[id(getattr(layer, name))])
    return net


def _is_pending(path: str, layer: CellBase, name: str, bits: int) -> bool:
    if done := quantized(layer, name):
        if done.bits != bits:
            raise ValueError(f"'{path}' has {done.bits} bits already; quantize the float network")
        return False
    matrix = getattr(layer, name, None)
    if not (isinstance(matrix, Parameter) and matrix.dtype.is_float and matrix.ndim == 2):
        raise TypeError(f"the {name} of '{path}' must be a Parameter that holds a matrix of floats")
    if getattr(layer, "max_norm", None) is not None:
        raise ValueError(f"'{path}' has a max_norm, and so writes to the rows that it looks up")
    return True
