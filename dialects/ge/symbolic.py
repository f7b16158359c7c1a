"""Operators between symbolic extents and the elements of tensors."""

from math import prod

from xdsl.irdl import traits_def

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_choice, check_shape
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.symbolic import is_bound_by_data, is_static

__all__ = ["BindExtent", "Dims"]


class Dims(Operator):
    """A constant whose `values` may be symbolic. An input that must be a Const accepts it too."""

    outputs = (Output("y", t.INDEX),)
    attrs = (
        Attr("values", Kind.LIST_INT),
        Attr("shape", Kind.LIST_INT, ()),
        Attr("dtype", Kind.TYPE, t.I64),
    )
    portable = False

    @staticmethod
    def infer(values: Shape, shape: Shape, dtype: DType) -> Spec:
        check_choice("dtype", dtype, (t.I32, t.I64))
        if not is_static(shape) or min(shape, default=0) < 0 or len(values) != prod(shape):
            raise ValueError(f"cannot put {len(values)} values into the shape {shape}")
        return Spec(shape, dtype)


class BindExtent(Operator):
    """Give the symbol `extent` the value `count`, which must lie in the symbol's range.

    The ops after it, in its block, may use the symbol.
    """

    inputs = (Input("count", {t.I64}),)
    attrs = (Attr("extent", Kind.INT),)
    portable = False
    traits = traits_def()

    @staticmethod
    def infer(count: Spec, extent: int) -> list[Spec]:
        check_shape("count", count.shape, ())
        if not is_bound_by_data(extent):
            raise ValueError("needs a symbol that is declared to come from data")
        return []
