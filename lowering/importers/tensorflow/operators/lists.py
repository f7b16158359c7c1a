"""TensorLists, and the TensorArrays of TensorFlow 1.

A list is one Tensor with the items along its first axis, so that a loop updates it in place. Until
an item tells their shape, it is `Unwritten`. A TensorArray's `flow`, which orders its reads and
writes in TensorFlow, is that list here.
"""

from dataclasses import dataclass, replace

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.lowering.ge_passes.run_time_shapes import Size, Sizes
from msir.lowering.importers.core.rules import Ints, constant, unsupported
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions.creation import as_new_shape, full
from msir.runtime.functions.dynamic import as_count, fitted, unbounded_extent
from msir.runtime.functions.ragged import resized
from msir.runtime.functions.shape import concat, pad
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import tensor_of


@dataclass(frozen=True)
class Unwritten:
    """A list of `count` zeros. `declared` is what the graph says about their shape, with -1 for open."""

    count: int
    dtype: DType
    declared: Sizes

    def of_shape(self, item: Shape) -> Tensor:
        return full((self.count, *item), constant(0, self.dtype))


Items = Tensor | Unwritten
_ANY_RANK = (-1,)


def _length(items: Items) -> int:
    return items.count if isinstance(items, Unwritten) else items.shape[0]


def _to_read(items: Items, declared: Sizes = _ANY_RANK) -> Tensor:
    if isinstance(items, Tensor):
        return items
    for shape in (items.declared, declared):
        if not any(type(n) is int and n < 0 for n in shape):
            return items.of_shape(as_new_shape(shape))
    raise ValueError("reads a list that has no items, and whose items have no declared shape")


def _to_write(items: Items, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The list and some new `rows` for it, with items of one shape."""
    items = items.of_shape(rows.shape[1:]) if isinstance(items, Unwritten) else items
    fitting = fitted(rows, (rows.shape[0], *items.shape[1:]), ValueError, "a list")
    if fitting is None:
        raise unsupported(f"a list with items of the shapes {items.shape[1:]} and {rows.shape[1:]}")
    return items, fitting


def _resized(items: Items, size: Size) -> Items:
    count = unbounded_extent(size)
    if isinstance(items, Unwritten):
        return replace(items, count=count)
    return resized(items, (count, *items.shape[1:]))


def _scattered(items: Items, places: Tensor, rows: Tensor, may_grow: bool) -> Tensor:
    if may_grow:
        needed = pad(places, [(1, 0)], -1).max().astype(t.I64) + 1
        items = _resized(items, needed.maximum(as_count(_length(items))))
    items, rows = _to_write(items, rows)
    return apply(ge.TensorScatterUpdate, items, places.expand_dims(1), rows)


def _merged(items: Tensor) -> list[Tensor]:
    """The items end to end, and the length of each."""
    count, length, *rest = items.shape
    return [items.reshape((count * length, *rest)), full((count,), as_count(length))]


@rule("TensorListReserve", sizes=(0, 1))
def reserve(shape: Sizes, size: Sizes, element_dtype: DType) -> Items:
    return Unwritten(unbounded_extent(size[0]), element_dtype, shape)


@rule("EmptyTensorList", sizes=(0,), known=(1,))
def empty(shape: Sizes, most: int, element_dtype: DType) -> Items:
    if most != -1:
        raise unsupported("a list with a largest length")
    return Unwritten(0, element_dtype, shape)


@rule("TensorListFromTensor", types=(1,))
def from_tensor(x: Tensor, shape: Tensor, element_dtype: DType) -> Items:
    return x


@rule("TensorListStack", sizes=(1,))
def to_tensor(items: Items, shape: Sizes, element_dtype: DType, num_elements: int = -1) -> Tensor:
    x = _to_read(items, shape)
    wanted = x.shape if num_elements == -1 else (num_elements, *x.shape[1:])
    if (y := fitted(x, wanted, ValueError, "TensorListStack")) is None:
        raise ValueError(f"needs a list of {num_elements} items, got {x.shape[0]}")
    return y


@rule("TensorListGetItem", "TensorListGather", sizes=(2,))
def read(items: Items, places: Tensor, shape: Sizes, element_dtype: DType) -> Tensor:
    return apply(ge.GatherV2, _to_read(items, shape), places, 0)


@rule("TensorListSetItem")
def write(
    items: Items,
    place: Tensor,
    item: Tensor,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool = False,
) -> Items:
    return _scattered(
        items, place.reshape((1,)), item.expand_dims(0), resize_if_index_out_of_bounds
    )


@rule("TensorListScatterIntoExistingList")
def scatter(items: Items, rows: Tensor, places: Tensor, element_dtype: DType) -> Items:
    return _scattered(items, places, rows, may_grow=True)


@rule("TensorListPushBack")
def push(items: Items, item: Tensor, element_dtype: DType) -> Items:
    return concat(_to_write(items, item.expand_dims(0)), 0)


@rule("TensorListPopBack", sizes=(1,))
def pop(items: Items, shape: Sizes, element_dtype: DType) -> list[Tensor]:
    x = _to_read(items, shape)
    return [x[:-1], apply(ge.GatherV2, x, as_count(x.shape[0] - 1), 0)]


@rule("TensorListConcatV2", sizes=(1,))
def concatenated(items: Items, shape: Sizes, lengths: Tensor, element_dtype: DType) -> list[Tensor]:
    """`lengths` only matters for a list whose items have no shape."""
    return _merged(_to_read(items, shape))


rule("TensorListLength", types=(0,))(lambda items: tensor_of(_length(items), t.I32))
rule("TensorListResize", sizes=(1,))(lambda items, size: _resized(items, size[0]))


@dataclass(frozen=True)
class Handle:
    may_grow: bool


@rule("TensorArrayV3", sizes=(0,), also=("clear_after_read", "identical_element_shapes"))
def new_array(
    size: Sizes,
    dtype: DType,
    element_shape: Ints | None = None,
    dynamic_size: bool = False,
    tensor_array_name: str = "",
    **promises: bool,
) -> list[Handle | Items]:
    """The `promises` let TensorFlow free memory and infer shapes."""
    declared = _ANY_RANK if element_shape is None else element_shape
    return [Handle(dynamic_size), Unwritten(unbounded_extent(size[0]), dtype, declared)]


@rule("TensorArrayReadV3", "TensorArrayGatherV3")
def read_array(
    handle: Handle, places: Tensor, items: Items, dtype: DType, element_shape: Ints | None = None
) -> Tensor:
    return read(items, places, _ANY_RANK if element_shape is None else element_shape, dtype)


@rule("TensorArrayWriteV3")
def write_array(handle: Handle, place: Tensor, item: Tensor, items: Items) -> Items:
    return write(items, place, item, item.dtype, handle.may_grow)


@rule("TensorArrayScatterV3")
def scatter_array(handle: Handle, places: Tensor, rows: Tensor, items: Items) -> Items:
    return _scattered(items, places, rows, handle.may_grow)


@rule("TensorArrayConcatV3")
def concatenated_array(
    handle: Handle, items: Items, dtype: DType, element_shape_except0: Ints | None = None
) -> list[Tensor]:
    return _merged(_to_read(items))


rule("TensorArraySizeV3", types=(1,))(lambda handle, items: tensor_of(_length(items), t.I32))
