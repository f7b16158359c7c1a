"""Making tensors, and changing their shapes."""

from itertools import accumulate
from math import ceil, prod

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import broadcast
from msir.dialects.symbolic import ceil_div, identical, maximum
from msir.lowering.importers.onnx.rules import Ints, axis_of, chosen, constant, known, rule
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import iota
from msir.runtime.operators.axes import sliced
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import tensor_of


@rule("Constant")
def literal(
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: tuple[float, ...] | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Tensor:
    given = [(value_float, t.F32), (value_floats, t.F32), (value_int, t.I64), (value_ints, t.I64)]
    values = [constant(numbers, dtype) for numbers, dtype in given if numbers is not None]
    if len(values) + (value is not None) != 1:
        raise ValueError("needs exactly one value")
    return values[0] if value is None else value


@rule("ConstantOfShape", known=(0,))
def filled(shape: Ints, value: Tensor | None = None) -> Tensor:
    return apply(ge.BroadcastTo, constant(0, t.F32) if value is None else value.reshape(()), shape)


@rule("EyeLike")
def eye(x: Tensor, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = map(iota, x.shape)
    return (rows.expand_dims(1) + k == columns).astype(dtype_of(dtype) if dtype else x.dtype)


@rule("Range", reads=(0, 1, 2))
def arange(start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    if start.dtype.is_integer:
        low, high, by = (known(x).item() for x in (start, limit, delta))
        if by == 0:
            raise ValueError("needs a delta other than 0")
        return (iota(maximum(ceil_div(high - low, by), 0)) * by + low).astype(start.dtype)
    dtype = dtype_of(stash_type) if start.dtype in t.HALF else start.dtype
    first, last, step = (known(x).astype(dtype.numpy).reshape(()) for x in (start, limit, delta))
    if step == 0:
        raise ValueError("needs a delta other than 0")
    count = ceil((last - first) / step)
    values = iota(max(count, 0)).astype(dtype) * constant(step) + constant(first)
    return values.astype(start.dtype)


@rule("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@rule("Shape")
def shape_of(x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return tensor_of(x.shape[start:end])


@rule("Size")
def size_of(x: Tensor) -> Tensor:
    return tensor_of(x.size)


@rule("Reshape", known=(1,))
def reshape(x: Tensor, shape: Ints, allowzero: int = 0) -> Tensor:
    if not allowzero and 0 in shape[x.ndim :]:
        raise ValueError(f"the 0 in {list(shape)} stands for no axis of {list(x.shape)}")
    copied = x.shape[: 0 if allowzero else len(shape)]
    head = [old if identical(new, old) or new == 0 else new for old, new in zip(copied, shape)]
    return x.reshape((*head, *shape[len(head) :]))


@rule("Flatten")
def flatten(x: Tensor, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return x.reshape((prod(x.shape[:axis]), prod(x.shape[axis:])))


def as_ints(axes: Ints | int) -> Ints:
    """Exporters and ONNX's own functions give a scalar for a list of one."""
    return (axes,) if isinstance(axes, int) else axes


@rule("Squeeze", known=(1,))
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    return x if axes == () else apply(ge.Squeeze, x, axis=() if axes is None else as_ints(axes))


@rule("Unsqueeze", known=(1,))
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return apply(ge.Unsqueeze, x, axes=as_ints(axes))


@rule("Transpose")
def transpose(x: Tensor, perm: Ints | None = None) -> Tensor:
    return shapes.transpose(x, range(x.ndim)[::-1] if perm is None else perm)


@rule("Expand", known=(1,))
def expand(x: Tensor, shape: Ints) -> Tensor:
    return x.broadcast_to(broadcast(x.shape, shape))


@rule("Tile", known=(1,))
def tile(x: Tensor, repeats: Ints) -> Tensor:
    return apply(ge.Tile, x, repeats)


@rule("Concat")
def concat(*inputs: Tensor, axis: int) -> Tensor:
    return shapes.concat(inputs, axis)


@rule("Split", known=(1,))
def split(
    x: Tensor,
    split: Ints | None = None,
    *,
    outputs: int,
    axis: int = 0,
    num_outputs: int | None = None,
) -> list[Tensor]:
    axis, count = axis_of(axis, x.ndim), num_outputs or outputs
    extent = x.shape[axis]
    if split is not None and (sum(split) != extent or min(split) < 0):
        raise ValueError(f"cannot split {extent} elements into {list(split)}")
    ends = list(accumulate(split or [-(-extent // count)] * count, initial=0))
    return [sliced(x, axis, start, stop) for start, stop in zip(ends, ends[1:])]


@rule("Pad", known=(1, 3))
def pad(
    x: Tensor,
    pads: Ints,
    value: Tensor | None = None,
    axes: Ints | None = None,
    mode: str = "constant",
) -> Tensor:
    padded = range(x.ndim) if axes is None else [axis_of(axis, x.ndim) for axis in axes]
    if len(pads) != 2 * len(padded):
        raise ValueError(f"needs {2 * len(padded)} pads, got {list(pads)}")
    given = dict(zip(padded, zip(pads, pads[len(padded) :])))
    pairs = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    if mode == "constant":
        return shapes.pad(x, pairs, 0 if value is None or not value.size else value.reshape(()))
    cut = shapes.pad(x, [(min(before, 0), min(after, 0)) for before, after in pairs])
    added = [(max(before, 0), max(after, 0)) for before, after in pairs]
    mode = chosen("mode", mode, {name: name for name in ("edge", "reflect", "wrap")})
    return shapes.pad_from_edges(cut, added, mode)


@rule("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, upper: int = 1) -> Tensor:
    rows, columns = map(iota, x.shape[-2:])
    diagonal, limit = columns - rows.expand_dims(1), 0 if k is None else k.reshape(())
    return where(diagonal >= limit if upper else diagonal <= limit, x, constant(0, x.dtype))


@rule("DepthToSpace")
def depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    n, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    parts = chosen("mode", mode, {"DCR": (*block, depth), "CRD": (depth, *block)})
    perm = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    cells = x.reshape((n, *parts, height, width)).transpose(perm)
    return cells.reshape((n, depth, height * blocksize, width * blocksize))


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    n, channels, height, width = x.shape
    height, width = height // blocksize, width // blocksize
    perm = chosen("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    cells = x.reshape((n, channels, height, blocksize, width, blocksize)).transpose(perm)
    return cells.reshape((n, channels * blocksize**2, height, width))
