"""The primitives into which MindSpore compiles an index on a Tensor with a free axis.

The file builds a grid of positions for GatherNd or a scatter, and these primitives give it the
positions along each axis and the shapes of the grid. The attribute `tuple_index_types` has the
kind of each entry of the index. An int counts as a Tensor.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from msir._mindir.structure import position_in, to_tensor
from msir._mindir.table import TABLE
from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import broadcast
from msir.dialects.symbolic import identical
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.walk import Context
from msir.runtime.functions.creation import iota
from msir.runtime.functions.indexing import checked
from msir.runtime.tensor import Tensor

_NONE, _ELLIPSIS, _SLICE, _TENSOR = 7, 9, 15, 17
_SKIP, _WRITE_ALL, _SCATTER = 0, 1, -1
"""What an assignment does."""


def _kinds(attributes: Mapping[str, Any]) -> list[int]:
    return [kind for kind in attributes.get("tuple_index_types", ()) if kind]


def _spelt_out(kinds: Sequence[int], count: int) -> list[int]:
    """An ellipsis is repeated for each of its axes, so that there are `count` entries."""
    span = count - len(kinds) + 1
    return [each for kind in kinds for each in [kind] * (span if kind == _ELLIPSIS else 1)]


def _extent(x: Tensor, attributes: Mapping[str, Any]) -> int:
    """That of the axis which a node's entry indexes. The mask has the entries that use no axis."""
    kinds = _kinds(attributes)
    at: int = attributes.get("tuple_index_axis", 0)
    mask: int = attributes.get("expand_dims_mask", 0)
    if _ELLIPSIS in kinds[:at]:
        return x.shape[at - len(kinds) + (mask >> at).bit_count()]
    return x.shape[at - (mask % (1 << at)).bit_count()]


@TABLE.rule("SliceToIndices")
def slice_positions(x: Tensor, *bounds: Any, context: Context) -> tuple[Any, ...]:
    """The positions, the shape of `x` with their count first, the bounds, and whether it is empty."""
    attributes = context.node.source.attributes
    pairs = zip(bounds, attributes["init_by_none"], strict=True)
    start, stop, step = (None if is_none else bound for bound, is_none in pairs)
    if not (step is None or (type(step) is int and step > 0)):
        raise unsupported("a negative or computed step in this index of a Tensor with a free axis")
    whole = iota(count := _extent(x, attributes))
    positions = whole[start:stop:step]
    limits = count - whole[start:].shape[0], whole[:stop].shape[0]
    # A slice that may be empty takes the general path, on which no position writes nothing.
    is_empty = int(identical(length := positions.shape[0], 0))
    if not _kinds(attributes):
        # The slice is the whole index, so its positions are the grid.
        positions = positions.reshape(length, 1)
    return positions, (length, *x.shape[1:]), *limits, 1 if step is None else step, is_empty


@TABLE.rule("NormalizeTupleIndex")
def entry_positions(x: Tensor, index: Any = None, *, context: Context) -> Tensor:
    attributes = context.node.source.attributes
    match attributes["origin_index_type"]:
        case "ellipsis_index":
            kinds, at = _kinds(attributes), attributes["tuple_index_axis"]
            if at > x.ndim - len(kinds):
                raise unsupported("an ellipsis that stands for no axis")
            return iota(x.shape[kinds.index(_ELLIPSIS) + at])
        case "none_index":
            return iota(_extent(x, {**attributes, "expand_dims_mask": 0}))
        case "int_index":
            return position_in(index, _extent(x, attributes))
        case "sequence_index":
            positions = index if isinstance(index, Tensor) else to_tensor(index)
            return checked(positions.astype(t.I64), _extent(x, attributes), 0)
        case "bool_sequence_index":
            flags = index if isinstance(index, Tensor) else to_tensor(index)
            return iota(_extent(x, attributes))[flags.astype(t.BOOL)]
        case other:
            raise unsupported(f"an index of the kind '{other}'")


@TABLE.rule("GetTupleIndexInfo")
def grid_shapes(x: Tensor, place: int, *entries: Tensor, context: Context) -> tuple[Any, ...]:
    """Where the Tensors' axes go, their broadcast shape, and their shape within the grid.

    Then come the grid's shape, and that of each slice within it. Here and in `entries`, the axes
    of an ellipsis come last.
    """
    attributes = context.node.source.attributes
    purpose = attributes.get("tuple_index_info_type", "")
    kinds = _spelt_out(_kinds(attributes), x.ndim + attributes["expand_dims_cnt"])
    order = sorted(range(len(kinds)), key=lambda at: kinds[at] == _ELLIPSIS)
    shapes = {at: entry.shape for at, entry in zip(order, entries)}
    tensors = [at for at, kind in enumerate(kinds) if kind == _TENSOR]
    common: Shape = broadcast((), *(shapes[at] for at in tensors))
    if purpose == "setitem_by_tuple_with_tensor" and len(common) < 2:
        common = (1, *common)
    if not purpose.startswith("setitem"):
        are_adjacent = tensors and tensors[-1] - tensors[0] < len(tensors)
        place = tensors[0] if are_adjacent else 0
    if purpose == "pre_setitem_by_tuple":
        return place, common
    slices = [at for at, kind in enumerate(kinds) if kind != _TENSOR]

    def in_grid(own: Sequence[int], middle: Shape) -> Shape:
        extents = [shapes[at][0] if at in own else 1 for at in slices]
        return (*extents[:place], *middle, *extents[place:])

    each = [in_grid([at], (1,) * len(common)) for at in order if at in slices]
    return place, common, in_grid([], common), in_grid(slices, common), *each


@TABLE.rule("RemoveExpandedDims")
def value_shape(
    x: Tensor, value: Any, is_empty: int, common: Shape, place: int, *, context: Context
) -> tuple[int, Shape, int]:
    """What an assignment does, and its value's shape and `place` without the axes of each None."""
    attributes = context.node.source.attributes
    if is_empty:
        return _SKIP, (), place
    count = x.ndim + attributes["expand_dims_cnt"]
    kinds = _spelt_out(_kinds(attributes), count)
    is_real = [kind != _NONE for kind in kinds if kind != _TENSOR] + [True] * (count - len(kinds))
    has_only_true = attributes["has_true"] and not attributes["has_sequence"]
    is_real[place:place] = [False] if has_only_true else [True] * len(common)
    if value.ndim > len(is_real):
        raise ValueError(f"a value of the shape {value.shape} does not fit {len(is_real)} axes")
    shape = [n for n, keep in zip(value.shape[::-1], is_real[::-1]) if keep][::-1]
    action = _WRITE_ALL if attributes["empty_indices_out"] else _SCATTER
    return action, (*shape,), max(place - [*is_real, True].index(True), 0)
