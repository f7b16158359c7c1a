"""Convolutions over any number of spatial axes, channels first, and of any numeric dtype."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_shape
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import window_count

__all__ = ["Convolve", "ConvolveTransposed"]

_GEOMETRY = (
    Attr("strides", Kind.LIST_INT),
    Attr("pads", Kind.LIST_INT),
    Attr("dilations", Kind.LIST_INT),
    Attr("groups", Kind.INT, 1),
)
_MOST_AXES = 6


def pad_pairs(pads: Shape) -> list[tuple[int, int]]:
    return list(zip(pads[::2], pads[1::2]))


def _convolved_shape(node: Node, x: Shape, filter: Shape) -> Shape:
    strides, pads, dilations, groups = (node.attrs[attr.name] for attr in _GEOMETRY)
    count = len(strides)
    if not 1 <= count <= _MOST_AXES or (len(dilations), len(pads)) != (count, 2 * count):
        raise ValueError(
            f"needs a stride, a dilation and two pads for each of 1 to {_MOST_AXES} axes"
        )
    if any(cells < 0 for cells in pads):
        raise ValueError(f"needs 'pads' of 0 or more, got {pads}")
    if (
        not len(x) == len(filter) == count + 2
        or groups < 1
        or filter[0] % groups
        or x[1] != filter[1] * groups
    ):
        raise ValueError(
            f"cannot apply a filter of shape {filter} to shape {x} "
            f"over {count} axes in {groups} group(s)"
        )
    padded = (extent + sum(pair) for extent, pair in zip(x[2:], pad_pairs(pads)))
    return x[0], filter[0], *map(window_count, padded, filter[2:], strides, dilations)


class Convolve(Operator):
    """Cross-correlation. `filter` is (outputs, inputs of a group, *window).

    `pads` has the zeros before and after each spatial axis in turn.
    """

    T = t.REAL | t.COMPLEX
    inputs = (Input("x", T), Input("filter", T))
    outputs = (Output("y", T),)
    attrs = _GEOMETRY
    agree = ("x", "filter")
    portable = False

    @staticmethod
    def infer(node: Node, x: Spec, filter: Spec) -> Spec:
        return x.reshaped(_convolved_shape(node, x.shape, filter.shape))


class ConvolveTransposed(Operator):
    """The input gradient of a Convolve whose input has these spatial `extents`."""

    T = t.REAL | t.COMPLEX
    inputs = (Input("x", T), Input("filter", T))
    outputs = (Output("y", T),)
    attrs = (Attr("extents", Kind.LIST_INT), *_GEOMETRY)
    agree = ("x", "filter")
    portable = False

    @staticmethod
    def infer(node: Node, x: Spec, filter: Spec, extents: Shape, groups: int) -> Spec:
        if min(x.ndim, filter.ndim) < 3 or any(extent < 0 for extent in extents):
            raise ValueError(f"cannot give the extents {extents} from shape {x.shape}")
        shape = x.shape[0], filter.shape[1] * groups, *extents
        check_shape("x", x.shape, _convolved_shape(node, shape, filter.shape))
        return x.reshaped(shape)
