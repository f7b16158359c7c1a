"""Making tensors, and reading their shapes."""

from functools import partial

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.dialects.symbolic import ceil_div, maximum, minimum
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import Ints, constant, unsupported
from msir.lowering.importers.tensorflow.rules import apply_sized, rule
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.dynamic import unbounded_extent
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import known_elements, tensor_of


@rule("Shape", types=(0,))
def shape_of(x: Tensor, out_type: DType = t.I32) -> Tensor:
    return tensor_of(x.shape, out_type)


@rule("ShapeN")
def shapes_of(*inputs: Tensor, out_type: DType = t.I32) -> list[Tensor]:
    return [shape_of(x, out_type) for x in inputs]


@rule("Size", types=(0,))
def size_of(x: Tensor, out_type: DType = t.I32) -> Tensor:
    return tensor_of(x.size, out_type)


rule("Rank", types=(0,))(lambda x: constant(x.ndim, t.I32))
rule("ZerosLike", types=(0,))(partial(apply, ge.ZerosLike))
rule("OnesLike", types=(0,))(partial(apply, ge.OnesLike))


@rule("BroadcastArgs")
def common_shape(a: Tensor, b: Tensor) -> Tensor:
    a, b = (pad(x, [(max(a.size, b.size) - x.size, 0)], 1) for x in (a, b))
    message = "cannot broadcast the shapes {0} and {1}"
    check((a == b) | (a == 1) | (b == 1), ValueError, message, a, b)
    return where(a == 1, b, a)


@rule("Fill", sizes=(0,))
def fill(shape: Sizes, value: Tensor, index_type: DType = t.I32) -> Tensor:
    """`index_type` is the dtype of `shape`."""
    return full(shape, value.reshape(()))


@rule("Empty", sizes=(0,))
def empty(shape: Sizes, dtype: DType, init: bool = False) -> Tensor:
    """Without `init`, any elements will do."""
    return full(shape, constant(0, dtype))


@rule("Range", reads=(0, 1, 2))
def arange(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    first, last, step = bounds = [x.reshape(()) for x in (start, limit, delta)]
    fits = (step != 0) & (((first <= last) & (step > 0)) | ((first >= last) & (step < 0)))
    check(fits, ValueError, "cannot go from {0} to {1} in steps of {2}", *bounds)
    known = [x.item() for x in map(known_elements, bounds) if x is not None]
    if start.dtype.is_float:
        count = unbounded_extent(apply(ge.Ceil, (last - first) / step).astype(t.I64))
    elif len(known) == len(bounds):
        count = maximum(ceil_div(known[1] - known[0], known[2]), 0)
    else:
        count = unbounded_extent(-((first.astype(t.I64) - last) // step))
    return iota(count).astype(start.dtype) * step + first


@rule("LinSpace", sizes=(2,))
def evenly_spaced(start: Tensor, stop: Tensor, num: Sizes) -> Tensor:
    places = iota(unbounded_extent(num[0]))
    last = tensor_of(maximum(places.size - 1, 1))
    step = (stop - start) / last.astype(start.dtype)
    return where(places == last, stop, start + places.astype(start.dtype) * step)


@rule("OneHot", reads=(1,))
def one_hot(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, axis: int = -1) -> Tensor:
    return apply_sized(ge.OneHot, indices, depth, on, off, axis=axis)[0]


def _diagonals(rows: int, columns: int) -> Tensor:
    """For each cell of a matrix, how far it lies above the main diagonal."""
    return iota(columns) - iota(rows).expand_dims(1)


@rule("MatrixBandPart")
def band(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    above = _diagonals(*x.shape[-2:])
    is_kept = ((lower < 0) | (-above <= lower)) & ((upper < 0) | (above <= upper))
    return where(is_kept, x, constant(0, x.dtype))


def _one_diagonal(k: int | Ints) -> int:
    """How several diagonals are aligned does not matter for one."""
    first, *others = (k,) if isinstance(k, int) else k
    if any(other != first for other in others):
        raise unsupported("a band of several diagonals")
    return first


def _with_diagonal(x: Tensor, values: Tensor, k: int) -> Tensor:
    rows, columns = x.shape[-2:]
    spread = pad(values, [*[(0, 0)] * (values.ndim - 1), (max(k, 0), 0)])
    spread = pad(spread, [*[(0, 0)] * (values.ndim - 1), (0, columns - spread.shape[-1])])
    return where(_diagonals(rows, columns) == k, spread.expand_dims(-2), x)


@rule("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", known=(1, 2, 3))
def diagonal_matrix(
    values: Tensor,
    k: int | Ints = 0,
    rows: int = -1,
    columns: int = -1,
    padding: Tensor | None = None,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    k, length = _one_diagonal(k), values.shape[-1]
    if rows == -1 and columns == -1:
        rows = columns = length + abs(k)
    rows = length + max(-k, 0) if rows == -1 else rows
    columns = length + max(k, 0) if columns == -1 else columns
    blank = constant(0, values.dtype) if padding is None else padding
    return _with_diagonal(full((*values.shape[:-1], rows, columns), blank), values, k)


@rule("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", known=(2,))
def set_diagonal(x: Tensor, values: Tensor, k: int | Ints = 0, align: str = "RIGHT_LEFT") -> Tensor:
    return _with_diagonal(x, values, _one_diagonal(k))


@rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", known=(1,))
def diagonal(
    x: Tensor, k: int | Ints = 0, padding: Tensor | None = None, align: str = "RIGHT_LEFT"
) -> Tensor:
    k = _one_diagonal(k)
    row, column = max(-k, 0), max(k, 0)
    places = iota(minimum(x.shape[-2] - row, x.shape[-1] - column))
    return x[..., places + row, places + column]
