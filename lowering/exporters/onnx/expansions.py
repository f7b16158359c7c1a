"""Definitions, in other operators, of the core operators that ONNX lacks."""

from msir.dialects import ge
from msir.dialects.ge.shapes import Axes, normal_axis
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.scans import prefix_scan
from msir.runtime.operators.gathering import scatter_by_scan
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.rules import Table

expansion = Table()


@expansion(ge.Cumprod, ge.RunningMax)
def by_doubling(node: ge.Node, x: Tensor, axis: Axes) -> Tensor:
    combine = f.mul if node.operator is ge.Cumprod else f.maximum
    axis, direction = normal_axis(axis, x.ndim), -1 if node.attrs.get("reverse") else 1
    steps = widened(x).swapaxes(0, axis)[::direction]
    (totals,) = prefix_scan(lambda earlier, later: [combine(earlier[0], later[0])], steps)
    return totals[::direction].swapaxes(0, axis).astype(x.dtype)


@expansion(ge.ScatterMaximum, ge.ScatterMinimum)
def by_sorting(node: ge.Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """ONNX's own reductions by `max` and `min` do not say that a NaN wins."""
    combine = f.maximum if node.operator is ge.ScatterMaximum else f.minimum
    return scatter_by_scan(combine, x, indices, updates)
