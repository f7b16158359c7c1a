"""The two operators that enclose a function under `vmap`.

    %index, %row = ge.MapBegin(x = [%rows]) {count = 8}
    %y = the function, on %row
    %ys = ge.MapEnd(index = %index, y = [%y]) {count = 8}

The ops between them, in their block, are the body. It is written for one item and runs once for
each, in order. Nothing outside the body may use a value that differs between items.
"""

from collections.abc import Sequence

from xdsl.irdl import traits_def

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_shape
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, DynamicOutput, Input, Output

__all__ = ["MapBegin", "MapEnd"]


class MapBegin(Operator):
    """The index of one of `count` items, and that item of each of `x`, along its first axis."""

    inputs = (DynamicInput("x", t.ORDINARY),)
    outputs = (Output("index", {t.I64}), DynamicOutput("items", t.ORDINARY))
    attrs = (Attr("count", Kind.INT),)
    portable = False
    traits = traits_def()

    @staticmethod
    def infer(x: Sequence[Spec], count: int) -> list[Spec]:
        if count < 1:
            raise ValueError(f"needs a count of 1 or more, got {count}")
        for rows in x:
            check_shape("x", rows.shape, (count, *rows.shape[1:]))
        return [Spec((), t.I64), *(rows.reshaped(rows.shape[1:]) for rows in x)]


class MapEnd(Operator):
    """Each of `y` for all `count` items of the MapBegin that gives `index`, on a new first axis."""

    inputs = (Input("index", {t.I64}), DynamicInput("y", t.ORDINARY))
    outputs = (DynamicOutput("stacked", t.ORDINARY),)
    attrs = (Attr("count", Kind.INT),)
    portable = False
    traits = traits_def()

    @staticmethod
    def infer(y: Sequence[Spec], count: int) -> list[Spec]:
        return [item.reshaped((count, *item.shape)) for item in y]
