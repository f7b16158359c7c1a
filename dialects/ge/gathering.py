"""Gathers and scatters along one axis, and into zeros."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.indexing import Scatter
from msir.dialects.ge.inference import check_choice, check_shape
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import Axes, as_extents, normal_axis, one_number

__all__ = [
    "GatherElements",
    "GatherV2",
    "NonZero",
    "ScatterElements",
    "ScatterNd",
    "UnsortedSegmentSum",
]


class GatherV2(Operator):
    """The items `indices` along `axis`. The first `batch_dims` axes of both are batch axes.

    An index out of range is an IndexError, even if `is_preprocessed` promises that there is none.
    """

    T = t.REAL | t.QUANTIZED | {t.BOOL, t.C128, t.C64, t.STRING}
    inputs = (Input("x", T), Input("indices", t.INDEX), Input("axis", t.INDEX, static=True))
    outputs = (Output("y", T),)
    attrs = (
        Attr("batch_dims", Kind.INT, 0),
        Attr("is_preprocessed", Kind.BOOL, False),
        Attr("negative_index_support", Kind.BOOL, False),
    )

    @staticmethod
    def infer(x: Spec, indices: Spec, axis: Axes, batch_dims: int) -> Spec:
        at = normal_axis(axis, x.ndim)
        batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
        if not 0 <= batch <= min(at, indices.ndim) or x.shape[:batch] != indices.shape[:batch]:
            raise ValueError(
                f"needs {batch_dims} shared axes before axis {at}, got shapes {x.shape} and {indices.shape}"
            )
        return x.reshaped((*x.shape[:at], *indices.shape[batch:], *x.shape[at + 1 :]))


def _check_elements(x: Spec, index: Spec, axis: int) -> None:
    at = normal_axis(axis, x.ndim)
    if index.ndim != x.ndim or any(index.shape[a] > x.shape[a] for a in range(x.ndim) if a != at):
        raise ValueError(
            f"cannot index axis {at} of shape {x.shape} with indices of shape {index.shape}"
        )


class GatherElements(Operator):
    """For `dim` 0, `y[i, j] = x[index[i, j], j]`. A negative index counts from the end."""

    T = t.INTEGER | t.FLOAT | {t.BOOL}
    inputs = (Input("x", T), Input("index", t.INDEX))
    outputs = (Output("y", T),)
    attrs = (Attr("dim", Kind.INT, 0),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec, index: Spec, dim: int) -> Spec:
        _check_elements(x, index, dim)
        return x.reshaped(index.shape)


class ScatterElements(Operator):
    """`data` with `updates` where GatherElements would read.

    `reduction` is "add", "mul", "max", "min", or "none", in which the last update wins.
    """

    inputs = (Input("data", t.NUMBER), Input("indices", t.INDEX), Input("updates", t.NUMBER))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("axis", Kind.INT, 0), Attr("reduction", Kind.STRING, "none"))
    agree = ("data", "updates")
    also = t.ORDINARY

    @staticmethod
    def infer(data: Spec, indices: Spec, updates: Spec, axis: int, reduction: str) -> Spec:
        check_choice("reduction", reduction, ("none", "add", "mul", "max", "min"))
        _check_elements(data, indices, axis)
        check_shape("updates", updates.shape, indices.shape)
        return data


class ScatterNd(Operator):
    """TensorScatterAdd of `x` into zeros."""

    inputs = (Input("indices", t.INDEX), Input("x", t.BASIC), Input("shape", t.INDEX, static=True))
    outputs = (Output("y", t.BASIC),)

    @staticmethod
    def infer(indices: Spec, x: Spec, shape: Axes) -> Spec:
        return Scatter.infer(x.reshaped(as_extents("shape", shape)), indices, x)


class UnsortedSegmentSum(Operator):
    """Row `i` is the sum of the items of `x` whose id is `i`.

    An id that is too large is an IndexError. A negative one drops its item, unless `check_ids` or
    `is_preprocessed` makes it an IndexError too.
    """

    inputs = (
        Input("x", t.NUMBER),
        Input("segment_ids", t.INDEX),
        Input("num_segments", t.INDEX, static=True),
    )
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("is_preprocessed", Kind.BOOL, False), Attr("check_ids", Kind.BOOL, False))

    @staticmethod
    def infer(x: Spec, segment_ids: Spec, num_segments: Axes) -> Spec:
        check_shape("segment_ids", segment_ids.shape, x.shape[: segment_ids.ndim])
        count = as_extents("num_segments", one_number("num_segments", num_segments))
        return x.reshaped(count + x.shape[segment_ids.ndim :])


class NonZero(Operator):
    """A row of coordinates for each element that is not 0, or a column if `transpose`.

    Its shape depends on data, so it is expanded as soon as the shape of `x` is known.
    """

    inputs = (Input("x", t.REAL | {t.BOOL}),)
    outputs = (Output("y", t.INDEX),)
    attrs = (Attr("transpose", Kind.BOOL, False), Attr("dtype", Kind.TYPE, t.I64))

    @staticmethod
    def infer(x: Spec, transpose: bool, dtype: DType) -> Spec:
        check_choice("dtype", dtype, (t.I32, t.I64))
        return Spec((x.ndim, t.UNKNOWN_EXTENT) if transpose else (t.UNKNOWN_EXTENT, x.ndim), dtype)
