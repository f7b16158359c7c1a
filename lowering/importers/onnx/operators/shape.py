"""Making tensors, and changing their shapes."""

from itertools import accumulate
from math import prod
from typing import Any

from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import (
    ceil_div,
    depends_on_data,
    identical,
    known_at_most,
    maximum,
    minimum,
)
from msir.lowering.ge_passes.run_time_shapes import Size, Sizes, expanded, reshaped
from msir.lowering.importers.core.rules import Ints, axis_of, chosen, constant
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import as_new_shape, full, iota
from msir.runtime.functions.dynamic import as_count, unbounded_extent
from msir.runtime.operators.axes import gather_along, sliced
from msir.runtime.tensor import Tensor, contents, wrap
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import known_elements, tensor_of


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


@rule("ConstantOfShape", sizes=(0,))
def filled(shape: Sizes, value: Tensor | None = None) -> Tensor:
    return full(shape, constant(0, t.F32) if value is None else value.reshape(()))


@rule("EyeLike")
def eye(x: Tensor, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = map(iota, x.shape)
    return (rows.expand_dims(1) + k == columns).astype(dtype_of(dtype) if dtype else x.dtype)


def _whole_number(x: Tensor) -> int | None:
    """The value of a scalar, if it is known and whole. Exporters cast extents to floats."""
    held = contents(x)
    if isinstance(held, SSAValue) and isinstance(held.owner, ge.Cast) and x.dtype in (t.F32, t.F64):
        x = wrap(held.owner.operands[0])
    value = None if (elements := known_elements(x)) is None else elements.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return value


@rule("Range", reads=(0, 1, 2))
def arange(start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    dtype = dtype_of(stash_type) if start.dtype in t.HALF else start.dtype
    first, last, step = (x.astype(dtype).reshape(()) for x in (start, limit, delta))
    check(step != 0, ValueError, "needs a delta other than 0")
    low, high, by = map(_whole_number, (start, limit, delta))
    if low is not None and high is not None and by is not None:
        count = maximum(ceil_div(high - low, by), 0)
    elif dtype.is_float:
        count = unbounded_extent(apply(ge.Ceil, (last - first) / step).astype(t.I64).clamp(0))
    else:
        count = unbounded_extent((-((first.astype(t.I64) - last) // step)).clamp(0))
    return (iota(count).astype(dtype) * step + first).astype(start.dtype)


@rule("Identity")
def identity(x: Any = None) -> list[Any]:
    return [x]


@rule("Shape", types=(0,))
def shape_of(x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return tensor_of(x.shape[start:end])


@rule("Size", types=(0,))
def size_of(x: Tensor) -> Tensor:
    return tensor_of(x.size)


@rule("Reshape", sizes=(1,))
def reshape(x: Tensor, shape: Sizes, allowzero: int = 0) -> Tensor:
    return reshaped(x, shape if allowzero else _with_copied_extents(shape, x.shape))


def _with_copied_extents(shape: Sizes, old: Ints) -> Sizes:
    """A 0 stands for the extent that the input has on that axis."""
    if any(isinstance(n, int) and identical(n, 0) for n in shape[len(old) :]):
        raise ValueError(f"the 0 in {list(shape)} stands for no axis of {list(old)}")

    def copied(new: Size, extent: int) -> Size:
        if isinstance(new, int) and not depends_on_data(new):
            return extent if identical(new, extent) or new == 0 else new
        if isinstance(new, int) and (known_at_most(1, new) or identical(new, extent)):
            return new
        return where(as_count(new) == 0, as_count(extent), as_count(new))

    return (*map(copied, shape, old), *shape[len(old) :])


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


rule("Expand", sizes=(1,))(expanded)


@rule("Tile", sizes=(1,))
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    return apply(ge.Tile, x, as_new_shape(repeats))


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
    if split is not None and (sum(split) != extent or any(n < 0 for n in split)):
        raise ValueError(f"cannot split {extent} elements into {list(split)}")
    ends = list(accumulate(split or [-(-extent // count)] * count, initial=0))
    return [sliced(x, axis, start, stop) for start, stop in zip(ends, ends[1:])]


@rule("Pad", known=(3,), sizes=(1,))
def pad(
    x: Tensor,
    pads: Sizes,
    value: Tensor | None = None,
    axes: Ints | None = None,
    mode: str = "constant",
) -> Tensor:
    padded = range(x.ndim) if axes is None else [axis_of(axis, x.ndim) for axis in axes]
    if len(pads) != 2 * len(padded):
        raise ValueError(f"needs {2 * len(padded)} pads, got {list(pads)}")
    given = dict(zip(padded, zip(pads, pads[len(padded) :])))
    mode = chosen("mode", mode, {name: name for name in ("constant", "edge", "reflect", "wrap")})
    fill = 0 if value is None or not value.size else value.reshape(())
    pairs = []
    for axis in range(x.ndim):
        before, after = given.get(axis, (0, 0))
        if isinstance(before, int) and isinstance(after, int):
            pairs.append((before, after))
        else:
            x = _padded_at_run_time(x, axis, as_count(before), as_count(after), mode, fill)
            pairs.append((0, 0))
    if mode == "constant":
        return shapes.pad(x, pairs, fill)
    cut = shapes.pad(x, [(minimum(before, 0), minimum(after, 0)) for before, after in pairs])
    added = [(maximum(before, 0), maximum(after, 0)) for before, after in pairs]
    return shapes.pad_from_edges(cut, added, mode)


def _padded_at_run_time(
    x: Tensor, axis: int, before: Tensor, after: Tensor, mode: str, fill: Size
) -> Tensor:
    extent = x.shape[axis]
    places = iota(unbounded_extent(before + after + extent)) - before
    if mode == "constant":
        spare = shapes.pad(x, [(0, int(at == axis)) for at in range(x.ndim)], fill)
        return gather_along(spare, axis, where((places >= 0) & (places < extent), places, extent))
    first = (-before).clamp(0)
    count, places = extent - first - (-after).clamp(0), places - first
    check(count > 0, ValueError, f"needs a cell to copy for mode {mode}, got {{0}}", count)
    if mode == "reflect":
        period = (2 * count - 2).clamp(1)
        places = (places % period).minimum(-places % period)
    else:
        places = places % count if mode == "wrap" else places.clamp(0).minimum(count - 1)
    return gather_along(x, axis, places + first)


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
