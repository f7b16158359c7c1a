"""The one operator that sorts."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Input, Output

__all__ = ["SortOrder"]


class SortOrder(Operator):
    """The positions that put the last axis in rising order. Ties keep their order; NaN is last."""

    inputs = (Input("x", t.REAL | {t.BOOL}),)
    outputs = (Output("y", {t.I64}),)
    portable = False

    @staticmethod
    def infer(x: Spec) -> Spec:
        if not x.shape:
            raise ValueError("needs a tensor of rank 1 or more")
        return x.cast(t.I64)
